//! The files of the days that plans have needed, in a compact form. A day is read again once the lake says
//! that it has changed.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use streamx_lake::Lake;
use streamx_lake::layout::Hour;

use crate::Result;
use crate::file::File;

/// One table's day at one instant.
#[derive(Clone)]
pub struct Day {
    /// Since the epoch.
    pub number: i64,
    pub files: Arc<[File]>,
    /// What [`Lake::last_change`] gave before the files were read.
    last_change: u64,
}

impl Day {
    pub fn is_current(&self, lake: &Lake, table: &str) -> bool {
        lake.last_change(table, &Hour::of_day(self.number)) == self.last_change
    }
}

/// By table and number.
#[derive(Default)]
pub struct DayCache(Mutex<HashMap<String, HashMap<i64, Day>>>);

impl DayCache {
    pub async fn get(&self, lake: &Lake, table: &str, number: i64) -> Result<Day> {
        let known = self.0.lock().get(table).and_then(|days| days.get(&number).cloned());
        if let Some(day) = known.filter(|day| day.is_current(lake, table)) {
            return Ok(day);
        }
        let hours = Hour::of_day(number);
        let last_change = lake.last_change(table, &hours);
        let files = lake.files(table, &hours).await?.iter().map(File::of).collect();
        let day = Day { number, files, last_change };
        self.0.lock().entry(table.to_owned()).or_default().insert(number, day.clone());
        Ok(day)
    }

    /// Lets go of the days that have changed or were removed.
    pub fn forget_outdated(&self, lake: &Lake) {
        self.0.lock().retain(|table, days| {
            days.retain(|_, day| day.is_current(lake, table));
            !days.is_empty()
        });
    }

    pub fn files(&self) -> usize {
        self.0.lock().values().flat_map(HashMap::values).map(|day| day.files.len()).sum()
    }

    pub fn bytes(&self) -> usize {
        let slots: usize = self.0.lock().values().map(HashMap::capacity).sum();
        slots * size_of::<(i64, Day)>() + self.files() * size_of::<File>()
    }
}
