//! Roles from a Spark plan. Its operators come as text, in which `name#12` is a column with its own id.

mod aggregate;
mod condition;
mod description;
mod node;
mod operators;
mod pieces;
mod scan;
mod tables;

use crate::{Fingerprint, Roles, Unanalysed};

#[derive(Clone, Debug)]
pub struct SparkPlan {
    pub fingerprint: Fingerprint,
    /// The text behind the fingerprint: the plan's steps and their base columns, with no literals.
    pub normalised: String,
    pub roles: Roles,
    pub scans: Vec<SparkScan>,
    pub writes: Vec<SparkWrite>,
}

/// One scan. A table may have several; no two share an accumulator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SparkScan {
    /// The catalog's name for the table, or else its path.
    pub table: String,
    pub columns: Vec<String>,
    /// Those that the plan shows to be partition columns.
    pub partition_columns: Vec<String>,
    /// "number of output rows", in task and stage accumulables.
    pub rows_accumulator: Option<i64>,
    /// "size of files read", in SparkListenerDriverAccumUpdates.
    pub bytes_accumulator: Option<i64>,
}

/// Both accumulators come in SparkListenerDriverAccumUpdates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SparkWrite {
    pub table: String,
    /// It only creates the table. From Spark 3.4 an execution nested in it writes the files, and knows only their path.
    pub delegates: bool,
    pub partition_columns: Vec<String>,
    pub rows_accumulator: Option<i64>,
    pub bytes_accumulator: Option<i64>,
}

impl SparkPlan {
    /// From the JSON text of `sparkPlanInfo`, and `physicalPlanDescription`, which may be empty.
    ///
    /// Adaptive updates bring new accumulator ids: parse those plans too for `scans` and `writes`, and keep the
    /// first plan's fingerprint and roles.
    pub fn parse(plan_info: &str, description: &str) -> Result<SparkPlan, Unanalysed> {
        let root = node::parse(plan_info)?;
        let mut walk = operators::Walk::new(description::Description::parse(description));
        walk.node(&root);
        walk.null_tests();
        let mut read: Vec<String> = walk.scans.iter().map(|scan| scan.table.clone()).collect();
        read.sort_unstable();
        read.dedup();
        let written = walk.writes.first().map(|write| write.table.clone());
        let roles = Roles { read, written, ..walk.tally.finish()? };
        let normalised = walk.steps.join(" | ");
        Ok(SparkPlan {
            fingerprint: Fingerprint::of(&normalised),
            normalised,
            roles,
            scans: walk.scans,
            writes: walk.writes,
        })
    }
}
