//! Reads the latest rows of `queries`, at a cost that does not depend on the lake's size.

use std::cmp::Reverse;

use streamx_lake::{Lake, Result, Table};
use streamx_usage::scan::{Files, Row};
use streamx_usage::{QUERIES, Scope};

/// Filters may pass few rows, so the search ends after this many.
const MOST_SCANNED: u64 = 2_000_000;

pub struct Latest<T> {
    /// With their end times, the earliest first.
    pub rows: Vec<(i64, T)>,
    /// Whether the scope may hold earlier ones.
    pub truncated: bool,
}

/// At most `most` of the rows of which `read` makes something.
pub async fn latest<T>(
    lake: &Lake,
    scope: &Scope,
    columns: &[&str],
    most: usize,
    read: impl FnMut(&Row<'_>) -> Option<T>,
) -> Result<Latest<T>> {
    scope.check(lake).await?;
    let scope = &scope.until_now(lake);
    latest_in(Files::within(lake, QUERIES, scope).await?, scope, columns, most, read).await
}

/// Like [`latest`], in some of the table's files.
pub async fn latest_in<T>(
    mut files: Files<'_>,
    scope: &Scope,
    columns: &[&str],
    most: usize,
    mut read: impl FnMut(&Row<'_>) -> Option<T>,
) -> Result<Latest<T>> {
    let (mut found, mut scanned) = (Latest { rows: Vec::new(), truncated: false }, 0);
    while !files.list.is_empty() && found.rows.len() < most && scanned < MOST_SCANNED {
        // Whole hours, since an hour's files overlap in time.
        let (enough, mut first) = (scanned + (most - found.rows.len()) as u64, files.list.len());
        while first > 0 && (scanned < enough || files.list[first - 1].hour == files.list[first].hour) {
            first -= 1;
            scanned += files.list[first].rows;
        }
        let keep = |row: &Row<'_>| {
            found.rows.extend(read(row).map(|value| (row.time(), value)));
            if found.rows.len() >= 2 * most {
                found.keep(most);
            }
        };
        files.split_off(first).rows(scope, columns, keep).await?;
    }
    found.keep(most);
    found.truncated |= !files.list.is_empty();
    found.rows.sort_by_key(|(time, _)| *time);
    Ok(found)
}

impl<T> Latest<T> {
    fn keep(&mut self, most: usize) {
        if self.rows.len() > most {
            self.rows.select_nth_unstable_by_key(most, |(time, _)| Reverse(*time));
            self.rows.truncate(most);
            self.truncated = true;
        }
    }
}

/// Changes whenever the rows of `queries` do, and not when their files are merged.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Version {
    pub created: u64,
    last_append: u64,
    last_removal: u64,
}

impl Version {
    pub fn of(lake: &Lake) -> Self {
        let Table { created, last_append, last_removal, .. } = lake.table(QUERIES).unwrap_or_default();
        Self { created, last_append, last_removal }
    }
}
