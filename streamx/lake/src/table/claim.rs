//! Claims tables and columns in the log, and names the columns. A name depends only on the columns
//! before it, so every worker agrees on it.

use std::collections::{BTreeMap, HashSet};

use metricsd_schemas::names::{self, MAX_NAME_BYTES, PARTITION_COLUMNS};

use crate::schema::{self, Column, ColumnType, Origin};
use crate::state::{Action, State};
use crate::{Claim, Lake, Result, Table, TableKind};

/// A table of this width takes no more inferred fields. See [`Width::admits`] for what it still takes.
pub const MAX_COLUMNS: usize = 1000;
/// A table has room for this many dimensions, however many fields it has.
const ASSURED_DIMENSIONS: usize = 128;
/// Reports depend on the first five, and the others are what most sites group by.
const RESERVED_DIMENSIONS: [&str; 10] = [
    "cluster",
    "cluster_id",
    "cluster_name",
    "agent_host",
    "app_id",
    "account_id",
    "env",
    "environment",
    "region",
    "team",
];

/// Leaves room for a prefix and a suffix.
const MAX_BASE_BYTES: usize = MAX_NAME_BYTES - 24;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WantedColumn {
    pub origin: Origin,
    pub kind: ColumnType,
    pub declared_name: Option<String>,
}

/// How many columns a table has.
#[derive(Clone, Copy, Default)]
pub struct Width {
    pub columns: usize,
    dimensions: usize,
}

impl Width {
    pub fn of(columns: &[Column]) -> Self {
        let mut width = Self::default();
        columns.iter().for_each(|column| width.add(&column.origin));
        width
    }

    pub fn add(&mut self, origin: &Origin) {
        self.columns += 1;
        self.dimensions += usize::from(matches!(origin, Origin::Dimension(_)));
    }

    /// Past `limit`, a table still takes what is declared, and dimensions, so that no sender can shut them out.
    pub fn admits(self, origin: &Origin, is_declared: bool, limit: usize) -> bool {
        self.columns < limit
            || match origin {
                Origin::Dimension(name) => {
                    is_declared
                        || self.dimensions < ASSURED_DIMENSIONS
                        || RESERVED_DIMENSIONS.contains(&name.as_str())
                }
                Origin::Field(_) => is_declared,
                Origin::Fixed | Origin::Given(_) => false,
            }
    }
}

impl Lake {
    /// Creates the tables, those of events with the fixed columns, and appends the columns that are missing, as
    /// far as the limits allow. A table of another kind gets none. Returns how many of the new columns are
    /// siblings: further types for a field that has a column.
    pub async fn claim(
        &self,
        kind: &TableKind,
        wanted: &BTreeMap<String, Vec<WantedColumn>>,
    ) -> Result<usize> {
        self.claim_admitted(kind, wanted, |_| HashSet::new()).await
    }

    /// Like [`Lake::claim`] for tables of events, without those that `refused` names, given all that there are.
    pub async fn claim_except(
        &self,
        wanted: &BTreeMap<String, Vec<WantedColumn>>,
        refused: impl Fn(&[Table]) -> HashSet<String> + Send + Sync,
    ) -> Result<usize> {
        self.claim_admitted(&TableKind::Events, wanted, |state| refused(&state.summaries())).await
    }

    /// What appends one table's missing columns, for a job that commits it together with its notes.
    pub fn plan_claim(&self, table: &str, kind: &TableKind, wanted: &[WantedColumn]) -> Option<Claim> {
        self.read(|state| plan(state, table, kind, wanted)).map(|(claim, _)| claim)
    }

    async fn claim_admitted(
        &self,
        kind: &TableKind,
        wanted: &BTreeMap<String, Vec<WantedColumn>>,
        refused: impl Fn(&State) -> HashSet<String> + Send + Sync,
    ) -> Result<usize> {
        let mut siblings = 0;
        self.commit_idempotent(|state| {
            let refused = refused(state);
            let admitted = wanted.iter().filter(|(table, _)| !refused.contains(*table));
            let plans =
                Vec::from_iter(admitted.filter_map(|(table, wanted)| plan(state, table, kind, wanted)));
            siblings = plans.iter().map(|(_, siblings)| siblings).sum();
            plans.into_iter().map(|(claim, _)| Action::ClaimColumns(claim)).collect()
        })
        .await?;
        Ok(siblings)
    }
}

/// With how many of its columns are siblings.
fn plan(state: &State, table: &str, kind: &TableKind, wanted: &[WantedColumn]) -> Option<(Claim, usize)> {
    let existing = match state.tables.get(table) {
        Some(table) if table.summary.kind != *kind => return None,
        Some(table) => &table.summary.columns[..],
        None => &[],
    };
    let (columns, siblings) = extend(existing, wanted);
    let claim = Claim { table: table.to_owned(), kind: kind.clone(), first: existing.len(), columns };
    (!claim.columns.is_empty()).then_some((claim, siblings))
}

/// The columns to append to `existing`, and how many of them are siblings.
fn extend(existing: &[Column], wanted: &[WantedColumn]) -> (Vec<Column>, usize) {
    let holds_events = !wanted.iter().any(|wanted| matches!(wanted.origin, Origin::Given(_)));
    if existing.first().is_some_and(|first| (first.origin == Origin::Fixed) != holds_events) {
        return (Vec::new(), 0);
    }
    let mut columns =
        if existing.is_empty() && holds_events { schema::fixed_columns() } else { existing.to_vec() };
    let mut taken: HashSet<String> =
        columns.iter().map(|column| column.name.clone()).chain(PARTITION_COLUMNS.map(Into::into)).collect();
    let mut width = Width::of(&columns);
    let mut siblings = 0;
    for wanted in wanted {
        let has_room = width.admits(&wanted.origin, wanted.declared_name.is_some(), MAX_COLUMNS);
        let same_origin = || columns.iter().filter(|column| column.origin == wanted.origin);
        if !has_room || same_origin().any(|column| column.kind == wanted.kind) {
            continue;
        }
        let first = same_origin().next();
        siblings += usize::from(first.is_some());
        let base = preferred_name(wanted, first, &columns, &taken);
        let numbered = (2..).map(|number| format!("{base}_{number}"));
        let name =
            [base.clone()].into_iter().chain(numbered).find(|name| !taken.contains(name)).expect("endless");
        taken.insert(name.clone());
        width.add(&wanted.origin);
        columns.push(Column { name, kind: wanted.kind, origin: wanted.origin.clone() });
    }
    (columns.split_off(existing.len()), siblings)
}

fn preferred_name(
    wanted: &WantedColumn,
    first: Option<&Column>,
    columns: &[Column],
    taken: &HashSet<String>,
) -> String {
    if let Some(declared) = wanted.declared_name.as_ref().filter(|name| !taken.contains(*name)) {
        return declared.clone();
    }
    if let Some(first) = first {
        return format!("{}_{}", shortened(&first.name), wanted.kind.name());
    }
    let (prefix, keys) = match &wanted.origin {
        Origin::Field(path) => ("payload", &path.0[..]),
        Origin::Dimension(name) => ("dimension", std::slice::from_ref(name)),
        Origin::Given(name) => ("source", std::slice::from_ref(name)),
        Origin::Fixed => unreachable!("the fixed columns come with the table"),
    };
    let name =
        wanted.declared_name.as_deref().map_or_else(|| identifier(keys), |name| shortened(name).to_owned());
    // A clash with another kind of origin says which this is; one within a kind is only numbered.
    let same_kind =
        |column: &Column| std::mem::discriminant(&column.origin) == std::mem::discriminant(&wanted.origin);
    let held_by_own_kind = columns.iter().any(|column| column.name == name && same_kind(column));
    if taken.contains(&name) && !held_by_own_kind { format!("{prefix}_{name}") } else { name }
}

fn identifier(keys: &[String]) -> String {
    let words = keys.iter().map(|key| names::snake_case(&deunicode::deunicode(key)).into_owned());
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    match shortened(&name) {
        name if names::is_identifier(name) => name.to_owned(),
        name => format!("field_{name}").trim_end_matches('_').to_owned(),
    }
}

fn shortened(name: &str) -> &str {
    &name[..name.len().min(MAX_BASE_BYTES)]
}

#[cfg(test)]
mod tests {
    use metricsd_schemas::declaration::FieldPath;

    use super::*;

    fn field(keys: &[&str], kind: ColumnType) -> WantedColumn {
        let origin = Origin::Field(FieldPath(keys.iter().map(|&key| key.into()).collect()));
        WantedColumn { origin, kind, declared_name: None }
    }

    fn names(wanted: &[WantedColumn]) -> Vec<String> {
        extend(&schema::fixed_columns(), wanted).0.into_iter().map(|column| column.name).collect()
    }

    #[test]
    fn every_origin_gets_a_valid_name_of_its_own() {
        let long = "k".repeat(500);
        let cases: [(&[&str], &str); 11] = [
            (&["Task Info", "Task ID"], "task_info_task_id"),
            (&["a", "b"], "a_b"),
            (&["a_b"], "a_b_2"),
            (&["A-B"], "a_b_3"),
            (&["Größe"], "grosse"),
            (&["2xx"], "field_2xx"),
            (&[""], "field"),
            (&["`; --"], "field_2"),
            (&["dt"], "payload_dt"),
            (&["event_id"], "payload_event_id"),
            (&[&long], &long[..MAX_BASE_BYTES]),
        ];
        assert_eq!(
            names(&cases.map(|(keys, _)| field(keys, ColumnType::String))),
            cases.map(|(_, name)| name)
        );
    }

    #[test]
    fn a_second_type_is_a_sibling_and_a_repeat_is_nothing() {
        let wanted =
            [ColumnType::Double, ColumnType::String, ColumnType::Double].map(|kind| field(&["x"], kind));
        assert_eq!(names(&wanted), ["x", "x_string"]);
    }

    #[test]
    fn events_and_a_job_never_share_a_table() {
        let given = [WantedColumn { origin: Origin::Given("x".into()), ..field(&[], ColumnType::Date) }];
        assert!(names(&given).is_empty());
        assert!(extend(&extend(&[], &given).0, &[field(&["y"], ColumnType::String)]).0.is_empty());
    }

    #[test]
    fn a_dimension_and_a_field_never_share_a_column() {
        let origin = Origin::Dimension("user".into());
        let dimension = WantedColumn { origin, kind: ColumnType::String, declared_name: None };
        let field = field(&["user"], ColumnType::String);
        assert_eq!(names(&[dimension.clone(), field.clone()]), ["user", "payload_user"]);
        assert_eq!(names(&[field, dimension]), ["user", "dimension_user"]);
    }
}
