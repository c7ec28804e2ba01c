//! A catalog's partitions, and the readers that go by them. Such a reader never fails, and may go on
//! using a location for the grace period after the catalog has left it.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::folder::{Folder, Place};
use super::reader::{Reader, expect_once, expect_one_snapshot};
use super::{IMPORTED, Removals};

#[derive(Clone, Default)]
pub struct Catalog {
    grace_ms: i64,
    /// The folder of each partition.
    pub locations: BTreeMap<String, String>,
    /// Until when a reader may use each folder that the catalog has named.
    used_until: BTreeMap<String, i64>,
    reader: Reader,
}

impl Catalog {
    pub fn new(grace: Duration) -> Self {
        Self { grace_ms: grace.as_millis() as i64, ..Self::default() }
    }

    fn is_in_use(&self, folder: &str, now: i64) -> bool {
        self.used_until.get(folder).is_some_and(|&until| now < until)
    }

    pub fn expect_unused(&self, folder: &str, now: i64) -> Result<()> {
        ensure!(self.used_until.get(folder) != Some(&i64::MAX), "the catalog points at its folder");
        ensure!(!self.is_in_use(folder, now), "the catalog left its folder less than a grace period ago");
        Ok(())
    }

    /// `None` if the catalog lacks the partition.
    pub fn rows_in(&self, partition: &str) -> Option<usize> {
        self.locations.contains_key(partition).then(|| self.reader.rows_in(partition))
    }

    /// The folder at `place` has changed.
    pub fn observe(
        &mut self,
        place: &Place<'_>,
        folder: &Folder,
        removals: &Removals,
        now: i64,
    ) -> Result<()> {
        if !self.is_in_use(place.folder, now) {
            return Ok(());
        }
        let serials = folder.serials();
        if self.locations.get(&place.partition).is_some_and(|location| location == place.folder) {
            self.reader.see(&place.partition, &serials, removals, now)
        } else if place.partition.starts_with(IMPORTED) {
            expect_one_snapshot(&serials)
        } else {
            expect_once(&serials)
        }
    }

    /// `folder` is what `location` holds.
    pub fn point(
        &mut self,
        partition: &str,
        location: Option<&str>,
        folder: &Folder,
        removals: &Removals,
        now: i64,
    ) -> Result<()> {
        if let Some(left) = self.locations.remove(partition) {
            self.used_until.insert(left, now + self.grace_ms);
        }
        if let Some(location) = location {
            self.locations.insert(partition.to_owned(), location.to_owned());
            self.used_until.insert(location.to_owned(), i64::MAX);
        }
        ensure!(folder.guards.is_empty(), "it meets a guard");
        self.reader.see(partition, &folder.serials(), removals, now)
    }
}
