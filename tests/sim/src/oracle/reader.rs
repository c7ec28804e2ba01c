//! What makes an answer right, given the answers that the same kind of reader got before.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::{FIRST_IMPORTED, IMPORTED, Removals, SNAPSHOT_ROWS};

#[derive(Clone, Default)]
pub struct Reader {
    /// By partition: the serials of the last answer, each with when it first showed.
    shown: BTreeMap<String, BTreeMap<u64, i64>>,
    /// Those that show, or ever did.
    seen: BTreeSet<u64>,
}

impl Reader {
    /// Takes the partition's answer at this instant, in order.
    pub fn see(&mut self, partition: &str, serials: &[u64], removals: &Removals, now: i64) -> Result<()> {
        expect_once(serials)?;
        let shown = self.shown.entry(partition.to_owned()).or_default();
        let gone = shown.extract_if(.., |serial, _| serials.binary_search(serial).is_err());
        let gone = Vec::from_iter(gone.map(|(serial, _)| serial));
        if partition.starts_with(IMPORTED) {
            ensure!(!serials.is_empty() || gone.is_empty(), "the import shows no rows");
            ensure!(gone.last() < serials.first() || gone.is_empty(), "an older snapshot is back");
            expect_one_snapshot(serials)?;
        } else {
            for &serial in &gone {
                ensure!(removals.may_take(partition, serial, now), "row {serial} is gone");
                // A removal takes all that the hour has at one instant.
                let staged = removals.staged(serial);
                let older = shown.iter().find(|(_, since)| Some(**since) < staged);
                ensure!(older.is_none(), "row {serial} is gone, and the older {older:?} is not");
            }
        }
        for &serial in serials {
            if let Entry::Vacant(new) = shown.entry(serial) {
                ensure!(self.seen.insert(serial), "row {serial} is back, or in two partitions");
                new.insert(now);
            }
        }
        Ok(())
    }

    pub fn rows_in(&self, partition: &str) -> usize {
        self.shown.get(partition).map_or(0, BTreeMap::len)
    }

    pub fn rows_under(&self, prefix: String) -> impl Iterator<Item = (&str, u64)> {
        let partitions = self.shown.iter().filter(move |(partition, _)| partition.starts_with(&prefix));
        partitions.flat_map(|(partition, rows)| rows.keys().map(|&serial| (partition.as_str(), serial)))
    }

    pub fn expect_removed(&self, removals: &Removals, now: i64) -> Result<()> {
        for (partition, rows) in &self.shown {
            let left = rows.iter().find(|(_, since)| removals.must_take(partition, **since, now));
            ensure!(left.is_none(), "{partition} still has the removed row {left:?}");
        }
        Ok(())
    }
}

/// `serials` are in order.
pub fn expect_once(serials: &[u64]) -> Result<()> {
    let twice = serials.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
    ensure!(twice.is_none(), "row {} is visible twice", twice.unwrap_or_default());
    Ok(())
}

/// `serials` are in order. Before the first snapshot there are none.
pub fn expect_one_snapshot(serials: &[u64]) -> Result<()> {
    let Some(&first) = serials.first() else { return Ok(()) };
    let is_whole = (first - FIRST_IMPORTED).is_multiple_of(SNAPSHOT_ROWS)
        && serials.iter().copied().eq(first..first + SNAPSHOT_ROWS);
    ensure!(is_whole, "the import's rows {serials:?} are not one whole snapshot");
    Ok(())
}
