//! Reads some columns of any table, also while its files are replaced.
//!
//! Only a large hour that is replaced while it is read fails, with `Replaced`. So each report runs within
//! [`retrying`].

mod opener;
mod reader;
mod row;

use std::ops::Range;

use streamx_lake::layout::Hour;
pub use streamx_lake::scan::retrying;
use streamx_lake::{DataFile, Error, Lake, Result};

pub(crate) use self::opener::Opener;
use self::reader::Reader;
pub(crate) use self::row::Projection;
pub use self::row::{Key, Row};
use crate::Scope;
use crate::unread::{self, Unread};

const ALL_ENTRIES: Range<u64> = 0..u64::MAX;

/// Files of one table, as it had them at some time. In place of one that has been replaced since, a reader
/// gets all that its hour then has.
pub struct Files<'a> {
    lake: &'a Lake,
    table: &'a str,
    entries: Range<u64>,
    /// By hour. Their `rows` tell what reading them would cost.
    pub list: Vec<DataFile>,
}

impl<'a> Files<'a> {
    pub(crate) fn new(lake: &'a Lake, table: &'a str, list: Vec<DataFile>) -> Self {
        Self { lake, table, entries: ALL_ENTRIES, list }
    }

    /// Those that may hold rows in the scope's range.
    pub async fn within(lake: &'a Lake, table: &'a str, scope: &Scope) -> Result<Self> {
        let range = scope.range();
        let mut list = lake.files(table, &scope.hours()).await?;
        list.retain(|file| file.oldest_event < range.end && file.newest_event >= range.start);
        Ok(Self::new(lake, table, list))
    }

    /// Those whose ranges hold any of `times`, which are sorted.
    pub(crate) async fn holding(lake: &'a Lake, table: &'a str, times: &[i64]) -> Result<Self> {
        let mut list = Vec::new();
        for times in times.chunk_by(|&one, &other| Hour::of(one).day() == Hour::of(other).day()) {
            let span = Scope::default().within(times[0]..times[times.len() - 1] + 1);
            list.extend(lake.files(table, &span.hours()).await?.into_iter().filter(|file| {
                let first = times.partition_point(|&time| time < file.oldest_event);
                times.get(first).is_some_and(|&time| time <= file.newest_event)
            }));
        }
        Ok(Self::new(lake, table, list))
    }

    /// Those with the rows that `entries` of the log appended. Both this and reading them fail with `Replaced`
    /// once such rows have been merged with others.
    pub async fn appended(lake: &'a Lake, table: &'a str, entries: Range<u64>) -> Result<Self> {
        let mut list = appended_in(table, lake.changes(table, entries.clone()).await?.added, &entries)?;
        list.sort_by_key(|file| file.hour);
        Ok(Self { lake, table, entries, list })
    }

    /// Takes away those from `first` on.
    pub fn split_off(&mut self, first: usize) -> Self {
        Self { list: self.list.split_off(first), entries: self.entries.clone(), ..*self }
    }

    /// Visits their rows in `scope`, hour by hour, in no order within an hour. Rows are placed by `event_time`,
    /// and those of derived tables by `end_time`. A table or column that the lake lacks has no rows or values.
    /// Of the derived tables, only `queries` has dimensions.
    pub async fn rows(&self, scope: &Scope, columns: &[&str], visit: impl FnMut(&Row<'_>)) -> Result<()> {
        unread::refuse(self.readable_rows(scope, columns, visit).await?)
    }

    /// Like [`Files::rows`], but it goes on past files that are missing or damaged, and returns those.
    pub(crate) async fn readable_rows(
        &self,
        scope: &Scope,
        columns: &[&str],
        visit: impl FnMut(&Row<'_>),
    ) -> Result<Vec<Unread>> {
        let Self { lake, table, entries, list } = self;
        let projection = Projection::new(lake, table, columns, scope);
        Reader { lake, table, entries, projection, visit }.read(list).await
    }
}

fn appended_in(table: &str, mut files: Vec<DataFile>, entries: &Range<u64>) -> Result<Vec<DataFile>> {
    files.retain(|file| overlaps(file, entries));
    match files.iter().find(|file| !file.is_within(entries)) {
        Some(mixed) => Err(Error::Replaced(mixed.key(table))),
        None => Ok(files),
    }
}

/// Whether `entries` of the log may have appended any of the file's rows.
pub(crate) fn overlaps(file: &DataFile, entries: &Range<u64>) -> bool {
    file.first_entry < entries.end && file.last_entry >= entries.start
}
