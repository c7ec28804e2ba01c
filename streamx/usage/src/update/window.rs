//! How far a window of the log has been read, in terms that outlast the merging of its files.

use serde::{Deserialize, Serialize};
use streamx_lake::layout::Hour;
use xxhash_rust::xxh3::Xxh3;

use super::backlog::EventFile;
use crate::engines::EventTable;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Window {
    /// The first entry after it.
    pub end: u64,
    /// When the newest of the rows read so far was written.
    pub heard: Option<i64>,
    bookmark: Option<Bookmark>,
}

/// The next row to read, in a list of the window's files.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Place {
    pub file: usize,
    pub row: usize,
}

/// Earlier tables and hours have been read, and of this hour some files, the last of them perhaps in part.
#[derive(Clone, Serialize, Deserialize)]
struct Bookmark {
    table: EventTable,
    hour: Hour,
    whole_files: usize,
    row: usize,
    /// A hash of the names of the files begun.
    names: u64,
}

impl Window {
    pub fn until(end: u64) -> Self {
        Self { end, heard: None, bookmark: None }
    }

    /// If files that were begun have been merged since, their hour is read again. No query gets a second row by that.
    pub fn place_in(&self, files: &[&EventFile]) -> Place {
        let Some(Bookmark { table, hour, whole_files, row, names }) = self.bookmark else {
            return Place::default();
        };
        let first = first_of_hour(files, table, hour);
        let place = Place { file: first + whole_files, row };
        if names_begun(files, first, place) == Some(names) { place } else { Place { file: first, row: 0 } }
    }

    pub fn stop_at(&mut self, files: &[&EventFile], place: Place) {
        let EventFile { table, file } = files[place.file];
        let first = first_of_hour(files, *table, file.hour);
        self.bookmark = Some(Bookmark {
            table: *table,
            hour: file.hour,
            whole_files: place.file - first,
            row: place.row,
            names: names_begun(files, first, place).expect("the place is in the list"),
        });
    }
}

fn first_of_hour(files: &[&EventFile], table: EventTable, hour: Hour) -> usize {
    files.partition_point(|found| (found.table, found.file.hour) < (table, hour))
}

fn names_begun(files: &[&EventFile], first: usize, place: Place) -> Option<u64> {
    let mut hash = Xxh3::new();
    for found in files.get(first..place.file + usize::from(place.row > 0))? {
        hash.update(found.file.name.as_bytes());
    }
    Some(hash.digest())
}
