//! Which partitions may point to the wrong folder. A metastore lists only their names cheaply, so reading
//! where they all point would cost more with each year of the lake.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use streamx_lake::Lake;
use streamx_lake::layout::Hour;

use crate::definition::Definition;

/// How many of a table's hours are read for having changed last, and how many for its being their turn.
const SAMPLE: usize = 500;

/// When the catalog was last seen to hold `before`.
pub(crate) fn since(lake: &Lake, table: &str, before: &Definition, now: &Definition) -> BTreeSet<Hour> {
    let old = before.partitions.aside();
    let new = now.partitions.aside();
    let moved = old.keys().chain(new.keys()).filter(|hour| old.get(hour) != new.get(hour));
    let mut suspects: BTreeSet<Hour> = moved.copied().collect();
    // A whole swap may have gone by unseen, and another worker's part in it may have been left undone.
    let last_seen = before.partitions.last_swap();
    if now.partitions.last_swap() != last_seen {
        let changed = by_last_change(lake, table, now).into_iter().take(SAMPLE);
        suspects.extend(changed.filter(|&(entry, _)| entry >= last_seen).map(|(_, hour)| hour));
    }
    suspects
}

/// When nothing is known of the catalog.
pub(crate) fn at_survey(lake: &Lake, table: &str, now: &Definition) -> BTreeSet<Hour> {
    let hours = Vec::from_iter(by_last_change(lake, table, now).into_iter().map(|(_, hour)| hour));
    sample(hours, Hour::of(lake.env.now()))
}

/// The latest first, each with its entry.
fn by_last_change(lake: &Lake, table: &str, definition: &Definition) -> Vec<(u64, Hour)> {
    let with_entry = |hour: Hour| (lake.last_change(table, &(hour..Hour(hour.0 + 1))), hour);
    let mut hours = Vec::from_iter(definition.hours().into_iter().map(with_entry));
    hours.sort_unstable_by_key(|&changed| Reverse(changed));
    hours
}

/// The first of `hours`, and a share of the others. The turn goes by the clock, so restarts do not reset it.
fn sample(hours: Vec<Hour>, now: Hour) -> BTreeSet<Hour> {
    let (latest, others) = hours.split_at(SAMPLE.min(hours.len()));
    let turns = others.len().div_ceil(SAMPLE) as i64;
    let due = others.iter().filter(|hour| (now.0 - hour.0) % turns == 0);
    latest.iter().chain(due).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_survey_reads_a_small_table_whole_and_a_large_one_in_turns() {
        let hours = |count: i64| Vec::from_iter((0..count).rev().map(Hour));
        for count in [0, 1, 500, 1000] {
            assert_eq!(sample(hours(count), Hour(7)).len(), count as usize);
        }
        let five_years = 5 * 365 * 24;
        let mut seen = BTreeSet::new();
        for now in 50_000..50_000 + 4 * 24 {
            let read = sample(hours(five_years), Hour(now));
            assert!(read.len() <= 2 * SAMPLE && read.contains(&Hour(five_years - 1)));
            seen.extend(read);
        }
        assert_eq!(seen.len(), five_years as usize);
    }
}
