//! Goes through the hours that are due, table by table, and shows how far it is.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use streamx_lake::layout::Hour;
use streamx_lake::maintain::Compacted;
use streamx_lake::{ALL_HOURS, Lake, Table};

/// Late rows that keep coming are left to the workers, or the command would never end.
const ATTEMPTS_AN_HOUR: u32 = 3;
const TICK: Duration = Duration::from_millis(200);

pub struct Merging<'a> {
    lake: &'a Lake,
    only_table: Option<&'a str>,
    grace: Duration,
    attempts: BTreeMap<(String, Hour), u32>,
    done: Compacted,
    bar: ProgressBar,
}

impl<'a> Merging<'a> {
    pub fn new(lake: &'a Lake, only_table: Option<&'a str>, grace: Duration) -> Self {
        let style =
            ProgressStyle::with_template("{spinner} {wide_bar} {pos} of {len} hours, {elapsed}  {msg}");
        let bar = ProgressBar::new(0).with_style(style.expect("the template is valid"));
        bar.enable_steady_tick(TICK);
        Self { lake, only_table, grace, attempts: BTreeMap::new(), done: Compacted::default(), bar }
    }

    pub fn tables(&self) -> Vec<Table> {
        let mut tables = self.lake.tables();
        tables.retain(|table| self.only_table.is_none_or(|only| table.name == only));
        tables
    }

    /// Merges all that is due, as far as the lake has room for the swaps. False if nothing was merged.
    pub async fn pass(&mut self) -> Result<bool> {
        let hours_before = self.done.hours;
        let with_hours = |table: Table| (self.lake.hours(&table.name, &ALL_HOURS), table.name);
        let tables = Vec::from_iter(self.tables().into_iter().map(with_hours));
        self.bar.set_length(tables.iter().map(|(hours, _)| hours.len() as u64).sum());
        let mut passed = 0;
        for (hours, table) in tables {
            self.bar.set_message(table.clone());
            passed += hours.len();
            // The newest hours come first.
            self.merge_table(&table, |hour| passed - hours.partition_point(|&other| other < hour)).await?;
            self.bar.set_position(passed as u64);
        }
        self.bar.set_message("waiting for the catalogs and the grace period");
        Ok(self.done.hours > hours_before)
    }

    pub fn finish(self) -> Compacted {
        self.bar.finish_and_clear();
        self.done
    }

    async fn merge_table(&mut self, table: &str, place_on_bar: impl Fn(Hour) -> usize) -> Result<()> {
        while self.lake.has_room_for_swaps() {
            let mut batch = self.lake.hours_to_compact(table).await?;
            batch.retain(|due| {
                let attempts = self.attempts.entry((due.table.clone(), due.hour)).or_default();
                *attempts += 1;
                *attempts <= ATTEMPTS_AN_HOUR
            });
            let Some(oldest) = batch.iter().map(|due| due.hour).min() else { break };
            self.done += self.lake.compact(batch, self.grace).await?;
            self.bar.set_position(place_on_bar(oldest) as u64);
        }
        Ok(())
    }
}
