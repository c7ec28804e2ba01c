//! Matches the names in a query with the tables that its event reports.

use std::borrow::Cow;
use std::rc::Rc;

use foldhash::HashMap;

use super::scope::{Column, Open, Relation};
use super::{Context, Dialect, ReportedTable, TableName};
use crate::lineage::{Lineage, Name};
use crate::tally::Tally;

pub struct Tables<'a> {
    context: &'a Context<'a>,
    dialect: Dialect,
    read: HashMap<TableName, (Name, Rc<Relation>)>,
    written: Vec<TableName>,
}

impl<'a> Tables<'a> {
    pub fn new(context: &'a Context<'a>, dialect: Dialect) -> Self {
        Tables { context, dialect, read: HashMap::default(), written: Vec::new() }
    }

    pub fn read(&mut self, name: TableName, tally: &mut Tally) -> Rc<Relation> {
        if let Some((_, relation)) = self.read.get(&name) {
            return relation.clone();
        }
        if !tally.spend(self.context.tables.len()) {
            return Rc::new(Relation::unknown());
        }
        let (qualified, reports) = self.identify(&name);
        tally.spend(qualified.len());
        tally.keep(reports.iter().map(|report| report.columns.len()).sum());
        let table = tally.name(&qualified);
        let columns = reports.iter().flat_map(|report| &report.columns);
        let mut names: Vec<Name> = columns.map(|column| tally.name(&folded(column))).collect();
        names.sort_unstable();
        names.dedup();
        let relation = Rc::new(Relation {
            open: vec![Open { table: Some(table), listed: !names.is_empty() }],
            columns: names.iter().map(|&name| Column::new(name, Lineage::of(Some(table), name))).collect(),
            filtered: false,
        });
        self.read.insert(name, (table, relation.clone()));
        relation
    }

    pub fn write(&mut self, name: TableName) {
        self.written.push(name);
    }

    pub fn tables_read(&self, tally: &mut Tally) -> Vec<String> {
        sorted(self.read.values().map(|(table, _)| tally.copy(*table)).collect())
    }

    pub fn table_written(&self) -> Option<String> {
        self.written.first().map(|name| self.identify(name).0)
    }

    pub fn named(self) -> Vec<TableName> {
        sorted(self.read.into_keys().chain(self.written).collect())
    }

    /// The table's full name, and the event's reports of it.
    fn identify(&self, name: &TableName) -> (String, Vec<&'a ReportedTable>) {
        let default = |part: Option<&'a str>| part.filter(|part| !part.is_empty());
        let written = [name.catalog.as_deref(), name.schema.as_deref()];
        let full =
            [written[0].or(default(self.context.catalog)), written[1].or(default(self.context.schema))];
        let matching = |[catalog, schema]: [Option<&str>; 2], indirect_too: bool| {
            let same = |reported: &str, part: &str| folded(reported) == folded(part);
            let agrees = |reported: &str, part: Option<&str>| {
                reported.is_empty() || part.is_none_or(|part| same(reported, part))
            };
            let mut reports: Vec<&ReportedTable> = self.context.tables.iter().collect();
            reports.retain(|report| {
                report.table.len() == name.table.len()
                    && same(&report.table, &name.table)
                    && agrees(&report.schema, schema)
                    && agrees(&report.catalog, catalog)
                    && (indirect_too || !report.indirect)
            });
            let one = |pair: &[&ReportedTable]| {
                same(&pair[0].catalog, &pair[1].catalog) && same(&pair[0].schema, &pair[1].schema)
            };
            (!reports.is_empty() && reports.windows(2).all(one)).then_some(reports)
        };
        // In Presto, a table of the same name in another schema may be what a view reads.
        let scale = full[1].and_then(scale_schema);
        let reports = matching(full, full[1].is_some())
            .or_else(|| matching([full[0], Some(scale.as_deref()?)], false))
            .or_else(|| matching(written, false).filter(|_| self.dialect != Dialect::Presto));
        let parts = match reports.as_deref() {
            Some([report, ..]) => [&report.catalog, &report.schema, &report.table].map(Cow::from),
            _ => [full[1].and(full[0]), full[1], Some(&name.table)].map(|part| folded(part.unwrap_or(""))),
        };
        let parts: Vec<&str> = parts.iter().map(|part| &**part).filter(|part| !part.is_empty()).collect();
        (parts.join("."), reports.unwrap_or_default())
    }
}

/// Presto's TPC connectors report the schema `tiny` as `sf0.01`, and `sf1` as `sf1.0`.
fn scale_schema(schema: &str) -> Option<String> {
    let scale: f64 = if schema == "tiny" { 0.01 } else { schema.strip_prefix("sf")?.parse().ok()? };
    Some(format!("sf{scale:?}"))
}

fn folded(name: &str) -> Cow<'_, str> {
    let lower = name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    if lower { Cow::Borrowed(name) } else { Cow::Owned(name.to_lowercase()) }
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}
