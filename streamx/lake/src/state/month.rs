//! A table's files in 32 days: those that an index object leads to, and what has changed since.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::ArchiveMonth;
use crate::file::is_default;
use crate::layout::{Hour, HoursOfMonth};
use crate::{DataFile, Extent};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Month {
    /// The hours that have files.
    pub hours: HoursOfMonth,
    /// Those that may have files to merge.
    #[serde(skip_serializing_if = "is_default")]
    pub loose: HoursOfMonth,
    /// The object that names each day's index object.
    pub index: Option<String>,
    /// What the files hold that it leads to. A rebuilt index must agree.
    pub extent: Extent,
    /// It has the changes of the entries before this one.
    pub listed_at: u64,
    /// No row was appended before the first of these entries, or after the last.
    pub appended: (u64, u64),
    /// By day, the index objects of format 1, until the month gets its own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub format_1_days: BTreeMap<i64, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub deltas: BTreeMap<Hour, Delta>,
}

/// What has happened to an hour since its month was archived. Each file comes with the entry that did it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Delta {
    pub changed: u64,
    pub added: BTreeMap<String, (u64, DataFile)>,
    /// Also files that were only in `added`, since an archive that is on its way may list them.
    pub removed: BTreeMap<String, u64>,
}

impl Month {
    pub(super) fn add(&mut self, file: DataFile, entry: u64) {
        let first = if self.appended == (0, 0) { file.first_entry } else { self.appended.0 };
        self.appended = (first.min(file.first_entry), self.appended.1.max(file.last_entry));
        self.hours.insert(file.hour);
        self.delta(file.hour, entry).added.insert(file.name.clone(), (entry, file));
    }

    pub(super) fn remove(&mut self, hour: Hour, name: &str, entry: u64) {
        let delta = self.delta(hour, entry);
        delta.added.remove(name);
        delta.removed.insert(name.to_owned(), entry);
    }

    fn delta(&mut self, hour: Hour, entry: u64) -> &mut Delta {
        let delta = self.deltas.entry(hour).or_default();
        delta.changed = entry;
        delta
    }

    /// Changes that came after the listing stay in memory, so an archive never races a flush.
    pub(super) fn archive(&mut self, archive: &ArchiveMonth) {
        self.deltas.retain(|_, delta| delta.changed >= archive.listed_at);
        for delta in self.deltas.values_mut() {
            delta.added.retain(|_, (entry, _)| *entry >= archive.listed_at);
            delta.removed.retain(|_, entry| *entry >= archive.listed_at);
        }
        // Release 0.1 hid a whole hour when one of its files was removed.
        for hour in archive.hours.iter(archive.month).filter(|hour| !self.deltas.contains_key(hour)) {
            if !self.hours.contains(hour) {
                self.hours.insert(hour);
                self.loose.insert(hour);
            }
        }
        self.format_1_days.clear();
        self.index.clone_from(&archive.index);
        self.extent = archive.extent;
        self.listed_at = archive.listed_at;
    }

    /// The days that an archive has to list anew.
    pub fn unarchived_days(&self) -> BTreeSet<i64> {
        self.deltas.keys().map(|hour| hour.day()).chain(self.format_1_days.keys().copied()).collect()
    }

    /// The days that have files, or had some when it was archived. `number` is its own.
    pub fn days(&self, number: i64) -> BTreeSet<i64> {
        self.hours.iter(number).map(Hour::day).chain(self.unarchived_days()).collect()
    }

    /// How much of it is in memory.
    pub fn weight(&self) -> usize {
        let files: usize = self.deltas.values().map(|delta| delta.added.len() + delta.removed.len()).sum();
        files + self.format_1_days.len()
    }
}
