//! Joins rows of `table_usage` and `column_usage` to their queries.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use streamx_lake::{Lake, Result};

use super::{Depth, Shared};
use crate::rows::{ROLE_COLUMNS, TABLE_COLUMNS, WRITE};
use crate::scan::{Files, Row};
use crate::unread::Unread;
use crate::{COLUMN_USAGE, Query, Scope, TABLE_USAGE, TableUse, Use, UsedColumn};

/// The tables of each of `queries`, which are all in `times`.
pub(super) async fn of(
    lake: &Lake,
    queries: &[Query],
    times: &Scope,
    depth: Depth,
    unread: &mut Vec<Unread>,
) -> Result<Vec<Vec<TableUse>>> {
    let places = queries.iter().enumerate().map(|(place, query)| ((&*query.query_id, query.end_time), place));
    let places = HashMap::from_iter(places);
    let place_of = |row: &Row<'_>| places.get(&(row.text("query_id")?, row.time())).copied();

    // Each table has the places of its uses in `uses`.
    let mut tables = vec![Vec::<(TableUse, Vec<usize>)>::new(); queries.len()];
    let mut lists = Shared::default();
    let add_table = |row: &Row<'_>| {
        let Some(place) = place_of(row) else { return };
        let list = |name| row.text(name).filter(|_| depth == Depth::Columns).unwrap_or_default();
        let (names, counts) = (list("columns"), list("distinct_values"));
        tables[place].push((table(row, lists.get((names, counts), || columns(names, counts))), Vec::new()));
    };
    let files = Files::within(lake, TABLE_USAGE, times).await?;
    unread.extend(files.readable_rows(times, &TABLE_COLUMNS.map(|(name, _)| name), add_table).await?);

    for of_query in &mut tables {
        of_query.sort_by(|(one, _), (other, _)| (one.written, &one.name).cmp(&(other.written, &other.name)));
    }

    let (mut uses, mut known_uses) = (Vec::new(), Shared::default());
    let mut add_use = |row: &Row<'_>| {
        let (of_query, table) = (&mut tables[place_of(row)?], row.text("table_name")?);
        let place =
            of_query.binary_search_by_key(&(false, table), |(found, _)| (found.written, &found.name)).ok()?;
        let (_, own) = &mut of_query[place];
        let (column, other) =
            (row.text("column_name")?, row.text("other_table").zip(row.text("other_column")));
        let spelled = (row.text("role")?, row.text("predicate"), other, row.flag("prunes")?);
        own.push(known_uses.get((column, spelled), || {
            uses.push((column.to_owned(), Use::from_spelled(spelled)));
            uses.len() - 1
        }));
        Some(())
    };
    if depth == Depth::Columns {
        let files = Files::within(lake, COLUMN_USAGE, times).await?;
        let columns = ROLE_COLUMNS.map(|(name, _)| name);
        unread.extend(files.readable_rows(times, &columns, |row| _ = add_use(row)).await?);
    }

    let mut used_lists = Shared::default();
    let mut with_uses = |(table, own): (TableUse, Vec<usize>)| {
        let columns = used_lists.get((Arc::as_ptr(&table.columns), &own), || {
            let mut table = table.clone();
            for (name, used) in own.iter().map(|&place| &uses[place]) {
                if let Some(column) = table.column(name) {
                    column.uses.extend(used.clone());
                }
            }
            table.columns
        });
        TableUse { columns, ..table }
    };
    Ok(tables.into_iter().map(|of_query| of_query.into_iter().map(&mut with_uses).collect()).collect())
}

fn table(row: &Row<'_>, columns: Arc<Vec<UsedColumn>>) -> TableUse {
    TableUse {
        name: row.string("table_name").unwrap_or_default(),
        written: row.text("access") == Some(WRITE),
        bytes: row.int("read_bytes").or_else(|| row.int("written_bytes")),
        rows: row.int("read_rows").or_else(|| row.int("written_rows")),
        partition_columns: row.text("partition_columns").and_then(|list| serde_json::from_str(list).ok()),
        table_rows: row.int("table_rows"),
        columns,
    }
}

fn columns(names: &str, distinct: &str) -> Arc<Vec<UsedColumn>> {
    let names: Vec<String> = serde_json::from_str(names).unwrap_or_default();
    let distinct: BTreeMap<String, i64> = serde_json::from_str(distinct).unwrap_or_default();
    let column = |name| UsedColumn { distinct_values: distinct.get(&name).copied(), name, uses: Vec::new() };
    Arc::new(names.into_iter().map(column).collect())
}
