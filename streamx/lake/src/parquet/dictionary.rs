//! Decides whether a column chunk takes a dictionary, and builds it.

use foldhash::{HashMap, HashMapExt};

use super::cell::Cell;
use super::chunk::Cells;

const UNSEEN: u32 = u32::MAX;

pub(super) struct Dictionary<T> {
    pub distinct: Vec<T>,
    /// One for each value.
    pub indexes: Vec<u32>,
}

impl<'a, T: Cell<'a>> Dictionary<T> {
    /// `None` if it would not pay. `plain_bytes` is what the values take without one.
    pub fn of(cells: &Cells<'_, T>, plain_bytes: usize) -> Option<Self> {
        // Values that came from dictionaries may be far too large to write out, whatever a sample says.
        let is_shared = cells.picks.is_some() && plain_bytes > 2 * size(cells.entries);
        if !is_shared && !repeats(cells) {
            return None;
        }
        let dictionary = Self::build(cells);
        (4 * size(&dictionary.distinct) <= 3 * plain_bytes).then_some(dictionary)
    }

    fn build(cells: &Cells<'_, T>) -> Self {
        let mut distinct = Vec::new();
        let mut known = HashMap::new();
        let mut latest = None;
        let mut index_of = |cell: T| match latest {
            Some((same, index)) if same == cell => index,
            _ => {
                let index = *known.entry(cell).or_insert_with(|| {
                    distinct.push(cell);
                    distinct.len() as u32 - 1
                });
                latest = Some((cell, index));
                index
            }
        };
        let indexes = match cells.picks {
            None => cells.entries.iter().map(|&cell| index_of(cell)).collect(),
            Some(picks) => {
                // An entry is hashed once, however many rows pick it.
                let mut by_entry = vec![UNSEEN; cells.entries.len()];
                let index = |&pick: &u32| {
                    let index = &mut by_entry[pick as usize];
                    if *index == UNSEEN {
                        *index = index_of(cells.entries[pick as usize]);
                    }
                    *index
                };
                picks.iter().map(index).collect()
            }
        };
        Self { distinct, indexes }
    }

    /// The bits of an index.
    pub fn width(&self) -> usize {
        (self.distinct.len().next_power_of_two().ilog2() as usize).max(1)
    }
}

fn size<'a, T: Cell<'a>>(cells: &[T]) -> usize {
    cells.iter().map(|cell| cell.size()).sum()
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
