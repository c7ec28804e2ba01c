//! The log of a table with many partitions, for measuring split plans. The files themselves are not made.

use std::path::Path;

use anyhow::Result;
use metricsd_schemas::time::HOUR_MS;
use streamx_lake::layout::Hour;
use streamx_lake::{Append, DataFile};

use crate::past::Past;
use crate::world::{START, World};

const TABLE: &str = "events";

/// A commit for each day, with the upkeep that a worker does.
pub fn save(folder: &Path, hours: i64, files_an_hour: i64) -> Result<()> {
    World::run(0, START, async |world| {
        let past = Past::new(world, [TABLE.to_owned()]).await?;
        let created = past.lake.table_named(TABLE)?.created;
        let span = HOUR_MS / files_an_hour;
        let end = Hour::of(START).day() * 24;
        for day in Vec::from_iter((end - hours..end).map(Hour)).chunk_by(|a, b| a.day() == b.day()) {
            let mut files = Vec::new();
            for &hour in day {
                for oldest_event in (0..files_an_hour).map(|part| hour.start() + part * span) {
                    let newest_event = oldest_event + span - 1;
                    files.push(DataFile { oldest_event, newest_event, ..past.stage(hour).await? });
                }
            }
            let mut append = Append::default();
            append.add_files(TABLE, created, files);
            past.lake.append(append).await?;
            past.maintain().await?;
        }
        past.bucket.lock().save_own_files(folder)
    })
}
