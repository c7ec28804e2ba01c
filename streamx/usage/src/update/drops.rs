//! Finds the hours that have lost rows of the derived tables, whose summaries are to be made again.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use streamx_lake::layout::Hour;
use streamx_lake::{Lake, Notes, Result};

use crate::DERIVED_TABLES;
use crate::summary::write::summed_hours;

const HOURS_A_STEP: usize = 64;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Drops {
    /// Those before this entry are in `hours`, or have been dealt with.
    pub seen_to: u64,
    pub hours: BTreeSet<Hour>,
}

impl Drops {
    /// Takes as many of the hours as one step should sum.
    pub async fn next_hours(&mut self, lake: &Lake, notes: &Notes) -> Result<Vec<Hour>> {
        let entries = self.seen_to..lake.position();
        let mut removed = Vec::new();
        for table in DERIVED_TABLES {
            removed.extend(lake.changes(table, entries.clone()).await?.removed);
        }
        self.seen_to = entries.end;
        if !removed.is_empty() {
            let summed = summed_hours(notes);
            self.hours.extend(removed.into_iter().flat_map(|hours| summed.range(hours)));
        }
        Ok(std::iter::from_fn(|| self.hours.pop_first()).take(HOURS_A_STEP).collect())
    }
}
