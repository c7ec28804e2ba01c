//! Views of an imported table's current rows.

use metricsd_schemas::names::PARTITION_COLUMNS;
use streamx_lake::Lake;
use streamx_lake::schema::Versions;

use crate::ddl::Dialect;
use crate::definition::Definition;

/// The statement that defines `<table>_latest` or `<table>_current`, to follow the table's own.
pub fn statement(
    lake: &Lake,
    dialect: Dialect,
    database: &str,
    table: &str,
    versions: &Versions,
) -> Option<String> {
    let definition = Definition::of(lake, table)?;
    if dialect == Dialect::Duckdb && definition.hours().is_empty() {
        return None;
    }
    // Athena's tables are Hive's, and its views Trino's.
    let dialect = if dialect == Dialect::Athena { Dialect::Trino } else { dialect };
    let qualified = |name: &str| match dialect {
        Dialect::Duckdb => dialect.name(name),
        _ => format!("{}.{}", dialect.name(database), dialect.name(name)),
    };
    let list = |names: &mut dyn Iterator<Item = &str>| {
        Vec::from_iter(names.map(|name| dialect.name(name))).join(", ")
    };
    let (from, [dt, hour]) = (qualified(table), PARTITION_COLUMNS.map(|name| dialect.name(name)));
    let (suffix, query) = match versions {
        // As a join, so that engines skip the other partitions.
        Versions::Snapshots { time } => (
            "latest",
            format!(
                "SELECT t.* FROM {from} t\n\
                 JOIN (SELECT {dt}, {hour} FROM {from} GROUP BY {dt}, {hour} ORDER BY {dt} DESC, {hour} DESC LIMIT 1) l\n  \
                 ON t.{dt} = l.{dt} AND t.{hour} = l.{hour}\nWHERE t.{} IS NOT NULL",
                dialect.name(time)
            ),
        ),
        Versions::Rows { key, version, deleted } => {
            let (key, version) = (list(&mut key.iter().map(String::as_str)), dialect.name(version));
            let rank = format!("row_number() OVER (PARTITION BY {key} ORDER BY {version} DESC)");
            let deleted = dialect.name(deleted);
            let query = if dialect == Dialect::Duckdb {
                format!("SELECT * FROM {from}\nQUALIFY {rank} = 1 AND NOT {deleted}")
            } else {
                // No column's name has two underscores at its start.
                let (columns, number) =
                    (definition.columns.iter().map(|column| &*column.name), dialect.name("__rank"));
                let columns = list(&mut columns.chain(PARTITION_COLUMNS));
                format!(
                    "SELECT {columns}\nFROM (SELECT t.*, {rank} AS {number} FROM {from} t) v\n\
                     WHERE {number} = 1 AND NOT {deleted}"
                )
            };
            ("current", query)
        }
    };
    let mut name = format!("{table}_{suffix}");
    while lake.table(&name).is_some() {
        name += "_view";
    }
    Some(format!("CREATE OR REPLACE VIEW {} AS\n{query}", qualified(&name)))
}
