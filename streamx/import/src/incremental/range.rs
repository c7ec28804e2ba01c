//! What the lake has of one range of keys: a summary in the position, and its rows' keys in a note.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::mysql::Key;
use crate::position::VERSION;

/// Bounds a range's memory when keys are long.
pub(super) const MOST_KEY_BYTES: u64 = 4 << 20;

/// The keys after the last of the range before it, through its own last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Range {
    pub last: Key,
    pub rows: u64,
    pub key_bytes: u64,
    /// The XOR of its rows' fingerprints.
    pub digest: u64,
    /// The check column's highest value, or empty. Rows above it are the likely changes, and no more than that.
    pub newest: String,
    /// The number of the note with its [`Entries`].
    pub note: u64,
}

impl Range {
    /// Longer is higher, which is right for times and counters.
    #[inline]
    pub fn raise_newest(&mut self, value: &[u8]) {
        if (value.len(), value) > (self.newest.len(), self.newest.as_bytes())
            && value.len() <= 64
            && let Ok(value) = str::from_utf8(value)
        {
            value.clone_into(&mut self.newest);
        }
    }

    pub(super) fn extend(&mut self, next: Self) {
        self.raise_newest(next.newest.as_bytes());
        (self.rows, self.key_bytes) = (self.rows + next.rows, self.key_bytes + next.key_bytes);
        (self.last, self.digest) = (next.last, self.digest ^ next.digest);
    }
}

/// Each row's key, and the fingerprint of its content.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Entries {
    keys: Vec<u8>,
    lengths: Vec<u32>,
    contents: Vec<u64>,
}

/// Entries to look up.
pub(super) type Known = BTreeMap<Vec<u8>, u64>;

/// A range that is being made.
#[derive(Default)]
pub(super) struct Draft {
    pub range: Range,
    pub entries: Entries,
}

impl Draft {
    #[inline]
    pub fn push(&mut self, key: &[u8], content: u64, fingerprint: u64) {
        let Self { range, entries } = self;
        (range.rows, range.key_bytes) = (range.rows + 1, range.key_bytes + key.len() as u64);
        range.digest ^= fingerprint;
        entries.keys.extend_from_slice(key);
        entries.lengths.push(key.len() as u32);
        entries.contents.push(content);
    }
}

impl Entries {
    pub fn extend(&mut self, next: Self) {
        self.keys.extend(next.keys);
        self.lengths.extend(next.lengths);
        self.contents.extend(next.contents);
    }

    pub fn bytes(&self) -> usize {
        self.keys.len() + 12 * self.lengths.len()
    }

    pub(super) fn known(&self) -> Known {
        let mut keys = &self.keys[..];
        let keys = self.lengths.iter().filter_map(move |&length| keys.split_off(..length as usize));
        keys.map(<[u8]>::to_vec).zip(self.contents.iter().copied()).collect()
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(8 + self.bytes());
        bytes.extend([VERSION, self.lengths.len() as u32].iter().flat_map(|word| word.to_le_bytes()));
        bytes.extend(self.lengths.iter().flat_map(|length| length.to_le_bytes()));
        bytes.extend(self.contents.iter().flat_map(|content| content.to_le_bytes()));
        bytes.extend_from_slice(&self.keys);
        Ok(metricsd_schemas::compression::zstd_with_checksum(&bytes))
    }

    pub fn decode(compressed: &[u8]) -> Result<Self> {
        let bytes = zstd::decode_all(compressed)?;
        let mut rest = &bytes[..];
        let mut take = |length: usize| rest.split_off(..length).context("it is cut short");
        let words =
            |bytes: &[u8]| Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes));
        let head = words(take(8)?);
        ensure!(head[0] == VERSION, "it has format version {}; this release reads {VERSION}", head[0]);
        let lengths = words(take(4 * head[1] as usize)?);
        let contents =
            take(8 * lengths.len())?.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let keys = take(lengths.iter().map(|&length| length as usize).sum())?.to_vec();
        Ok(Self { keys, lengths, contents })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_come_back_whole_or_not_at_all() {
        let (mut random, mut draft, mut known) =
            (fastrand::Rng::with_seed(9), Draft::default(), Known::new());
        for number in 0..100 {
            let (key, content) = (vec![number; random.usize(1..20)], random.u64(..));
            draft.push(&key, content, 0);
            known.insert(key, content);
        }
        let bytes = draft.entries.encode().unwrap();
        assert_eq!(Entries::decode(&bytes).unwrap().known(), known);
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1 << random.u8(..8);
            assert!(Entries::decode(&damaged).ok().is_none_or(|entries| entries == draft.entries));
            assert!(Entries::decode(&bytes[..at]).is_err());
        }
    }
}
