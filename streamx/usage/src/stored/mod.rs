//! Reads whole queries back from the derived tables.

mod tables;

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};
use streamx_lake::{Lake, Result};

use crate::rows::QUERY_COLUMNS;
use crate::scan::{Files, Row};
use crate::unread::{self, Unread};
use crate::{Dimensions, QUERIES, Query, Scope};

#[rustfmt::skip]
const UNSUMMED: [&str; 10] = [
    "user", "source", "query_type", "error_code", "submit_time", "start_time", "peak_memory_bytes",
    "written_rows", "normalized_query", "tables",
];

/// How much of a query to read.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Depth {
    /// Neither its text nor its tables.
    Query,
    Tables,
    Columns,
}

/// The rows of `queries` with these fingerprints and end times, as [`crate::summary::Run`] has them, for
/// their ids, texts, users and clusters. Their `tables` are empty.
pub async fn runs(lake: &Lake, scope: &Scope, wanted: &[(&str, i64)]) -> Result<Vec<Query>> {
    let mut times = Vec::from_iter(wanted.iter().map(|&(_, time)| time));
    times.sort_unstable();
    let (wanted, mut found) = (HashSet::from_iter(wanted.iter().copied()), Vec::new());
    let files = Files::holding(lake, QUERIES, &times).await?;
    files
        .rows(scope, &QUERY_COLUMNS.map(|(name, _)| name), |row| {
            if row.text("fingerprint").is_some_and(|fingerprint| wanted.contains(&(fingerprint, row.time())))
            {
                found.push(query(row, row.dimensions().into()));
            }
        })
        .await?;
    Ok(found)
}

/// Visits the queries in `scope`, as far as summaries use them. With their tables, all of them are in memory
/// at once.
pub(crate) async fn queries(
    lake: &Lake,
    scope: &Scope,
    depth: Depth,
    visit: impl FnMut(&Query),
) -> Result<()> {
    unread::refuse(readable_queries(lake, scope, depth, visit).await?)
}

/// Like [`queries`], but it goes on past files that are missing or damaged, and returns those.
pub(crate) async fn readable_queries(
    lake: &Lake,
    scope: &Scope,
    depth: Depth,
    mut visit: impl FnMut(&Query),
) -> Result<Vec<Unread>> {
    let mut columns = QUERY_COLUMNS.map(|(name, _)| name).to_vec();
    columns.retain(|name| !UNSUMMED.contains(name));
    let (mut queries, mut dimensions) = (Vec::new(), Shared::default());
    let read = |row: &Row<'_>| {
        let query =
            query(row, dimensions.get(Vec::from_iter(row.each_dimension()), || row.dimensions().into()));
        if depth == Depth::Query { visit(&query) } else { queries.push(query) }
    };
    let mut unread = Files::within(lake, QUERIES, scope).await?.readable_rows(scope, &columns, read).await?;
    if !queries.is_empty() {
        let times = Scope { filters: Vec::new(), ..scope.clone() };
        let tables = tables::of(lake, &queries, &times, depth, &mut unread).await?;
        queries.into_iter().zip(tables).for_each(|(query, tables)| visit(&Query { tables, ..query }));
    }
    Ok(unread)
}

/// Values that many rows have are made once, and found again by a hash of what they are made from.
#[derive(Default)]
struct Shared<T>(RandomState, HashMap<u64, T>);

impl<T: Clone> Shared<T> {
    fn get(&mut self, source: impl Hash, make: impl FnOnce() -> T) -> T {
        self.1.entry(self.0.hash_one(source)).or_insert_with(make).clone()
    }
}

fn query(row: &Row<'_>, dimensions: Arc<Dimensions>) -> Query {
    Query {
        query_id: row.string("query_id").unwrap_or_default(),
        engine: row.string("engine").unwrap_or_default(),
        dimensions,
        user: row.string("user"),
        source: row.string("source"),
        queue: row.string("queue"),
        state: row.string("state"),
        query_type: row.string("query_type"),
        error_code: row.string("error_code"),
        submit_time: row.int("submit_time"),
        start_time: row.int("start_time"),
        end_time: row.time(),
        queued_time_s: row.double("queued_time_s"),
        running_time_s: row.double("running_time_s"),
        wall_time_s: row.double("wall_time_s"),
        cpu_time_s: row.double("cpu_time_s"),
        peak_memory_bytes: row.int("peak_memory_bytes"),
        read_bytes: row.int("read_bytes"),
        read_rows: row.int("read_rows"),
        written_bytes: row.int("written_bytes"),
        written_rows: row.int("written_rows"),
        spilled_bytes: row.int("spilled_bytes"),
        fingerprint: row.string("fingerprint"),
        normalized_query: row.string("normalized_query"),
        unanalysed_reason: row.string("unanalysed_reason"),
        unresolved_columns: row.int("unresolved_columns"),
        tables: Vec::new(),
    }
}
