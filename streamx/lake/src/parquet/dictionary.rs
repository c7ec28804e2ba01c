//! Decides whether a column chunk takes a dictionary, and builds it.

use foldhash::{HashMap, HashMapExt};

use super::cell::Cell;
use super::chunk::{Cells, Purpose};
use super::statistics::min_max;

const UNSEEN: u32 = u32::MAX;

pub(super) struct Dictionary<T> {
    pub distinct: Vec<T>,
    /// One for each value.
    pub indexes: Vec<u32>,
}

impl<'a, T: Cell<'a>> Dictionary<T> {
    /// `None` if it would not pay. `plain_bytes` is what the values take without one.
    pub fn of(cells: &Cells<'_, T>, plain_bytes: usize, purpose: Purpose) -> Option<Self> {
        // Values that came from dictionaries may be far too large to write out, whatever a sample says.
        let is_shared = cells.picks.is_some() && is_within(cells.entries, plain_bytes / 2);
        if !is_shared && (purpose == Purpose::Spill || !repeats(cells)) {
            return None;
        }
        let dictionary = Self::build(cells);
        is_within(&dictionary.distinct, plain_bytes / 4 * 3).then_some(dictionary)
    }

    fn build(cells: &Cells<'_, T>) -> Self {
        let Some(picks) = cells.picks else { return Self::index(cells.entries) };
        // An entry is looked up once, however many rows pick it.
        let mut by_entry = marks(cells.entries, picks);
        let Self { distinct, indexes } = Self::index(&Vec::from_iter(picked(cells.entries, &by_entry)));
        by_entry
            .iter_mut()
            .filter(|is_picked| **is_picked == 1)
            .zip(indexes)
            .for_each(|(slot, at)| *slot = at);
        Self { distinct, indexes: picks.iter().map(|&pick| by_entry[pick as usize]).collect() }
    }

    fn index(cells: &[T]) -> Self {
        let mut distinct = Vec::new();
        let mut add = |cell: T| {
            distinct.push(cell);
            distinct.len() as u32 - 1
        };
        let indexes = match narrow_range(cells) {
            Some((least, span)) => {
                let mut known = vec![UNSEEN; span + 1];
                let index = |&cell: &T| {
                    let index = &mut known[(cell.number().unwrap_or(least) - least) as usize];
                    if *index == UNSEEN {
                        *index = add(cell);
                    }
                    *index
                };
                cells.iter().map(index).collect()
            }
            None => {
                let mut known = HashMap::new();
                let mut latest = None;
                let index = |&cell: &T| match latest {
                    Some((same, index)) if same == cell => index,
                    _ => latest.insert((cell, *known.entry(cell).or_insert_with(|| add(cell)))).1,
                };
                cells.iter().map(index).collect()
            }
        };
        Self { distinct, indexes }
    }

    /// The bits of an index.
    pub fn width(&self) -> usize {
        (self.distinct.len().next_power_of_two().ilog2() as usize).max(1)
    }
}

/// 1 for each entry that is picked, and 0 for the others.
pub(super) fn marks<T>(entries: &[T], picks: &[u32]) -> Vec<u32> {
    let mut marks = vec![0; entries.len()];
    picks.iter().for_each(|&pick| marks[pick as usize] = 1);
    marks
}

pub(super) fn picked<T: Copy>(entries: &[T], marks: &[u32]) -> impl Iterator<Item = T> {
    entries.iter().zip(marks).filter(|(_, mark)| **mark == 1).map(|(&cell, _)| cell)
}

/// The least of some numbers and the distance to the greatest, if a table of them all is cheaper than hashing.
fn narrow_range<'a, T: Cell<'a>>(cells: &[T]) -> Option<(i64, usize)> {
    cells.first()?.number()?;
    let (least, greatest) = min_max(cells.iter().filter_map(|cell| cell.number()))?;
    let span = greatest.abs_diff(least) as usize;
    (span <= 4 * cells.len()).then_some((least, span))
}

fn is_within<'a, T: Cell<'a>>(cells: &[T], bytes: usize) -> bool {
    cells.iter().try_fold(bytes, |left, cell| left.checked_sub(cell.size())).is_some()
}

/// Whether values repeat enough, judged from a sample.
fn repeats<'a, T: Cell<'a>>(cells: &Cells<'_, T>) -> bool {
    let count = cells.count();
    let size = (4 * count.isqrt()).min(count);
    // A multiplier near the golden ratio scatters the sample over data that repeats in a cycle.
    let scattered = (0..size as u64).map(|n| (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % count);
    let mut sample = Vec::from_iter(scattered);
    sample.sort_unstable();
    sample.dedup();
    let mut distinct = Vec::from_iter(sample.iter().map(|&at| cells.get(at)).map(|cell| (cell.size(), cell)));
    distinct.sort_unstable();
    distinct.dedup();
    // Drawing s values from d distinct ones repeats about s² / 2d of them; a dictionary needs d < count / 2.
    (sample.len() - distinct.len()) * count > sample.len() * sample.len() || distinct.len() * 2 < sample.len()
}
