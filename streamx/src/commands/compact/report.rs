//! What `compact` did, what it left, and what that waits for.

use anyhow::Result;
use bytesize::ByteSize;
use metricsd_config::report::counted;
use serde::Serialize;
use streamx_lake::layout::Hour;
use streamx_lake::maintain::Compacted;
use streamx_lake::{ALL_HOURS, Lake, SwapStatus, Table};

use crate::swaps::Waiting;

#[derive(Serialize)]
pub struct Report {
    compacts: bool,
    hours: u64,
    rows: u64,
    files_in: u64,
    files_out: u64,
    bytes_in: u64,
    bytes_out: u64,
    /// Those of hours that are not over.
    files_left: u64,
    files_in_milliseconds: u64,
    swaps: u64,
    /// More hours may be due, and wait for those swaps to end.
    is_at_swap_limit: bool,
    #[serde(flatten)]
    waiting: Waiting,
    pub failed: Vec<String>,
}

impl Report {
    pub async fn new(
        lake: &Lake,
        tables: &[Table],
        done: Compacted,
        unfinished: &[SwapStatus],
    ) -> Result<Self> {
        let not_over = Hour::of(lake.env.now())..ALL_HOURS.end;
        let mut files_left = 0;
        for table in tables {
            files_left += lake.extent(&table.name, &not_over).await?.files as u64;
        }
        Ok(Self {
            compacts: lake.compacts(),
            hours: done.hours,
            rows: done.rows,
            files_in: done.files_in,
            files_out: done.files_out,
            bytes_in: done.bytes_in,
            bytes_out: done.bytes_out,
            files_left,
            files_in_milliseconds: lake.tables().iter().map(|table| table.files_in_millis).sum(),
            swaps: unfinished.len() as u64,
            is_at_swap_limit: !lake.has_room_for_swaps(),
            waiting: Waiting::of(unfinished),
            failed: done.failed,
        })
    }

    pub fn describe(&self, was_enabled: bool) -> String {
        let files = |count| counted(count, "file", "files");
        let hours = |count| counted(count, "hour", "hours");
        let mut lines = Vec::new();
        if was_enabled {
            lines.push("The lake now compacts.".into());
        }
        if self.hours > 0 {
            lines.push(format!(
                "Compacted {} with {}: {} of {} became {} of {}.",
                hours(self.hours),
                counted(self.rows, "row", "rows"),
                files(self.files_in),
                ByteSize(self.bytes_in),
                files(self.files_out),
                ByteSize(self.bytes_out)
            ));
        } else if self.failed.is_empty() && !self.is_at_swap_limit {
            lines.push("There was nothing to compact.".into());
        }
        if !self.failed.is_empty() {
            let count = hours(self.failed.len() as u64);
            lines.push(format!("Could not compact {count}; `streamx audit` names every damaged file."));
        }
        if self.files_left > 0 {
            lines.push(format!("Left {} in hours that are not over.", files(self.files_left)));
        }
        if self.files_in_milliseconds > 0 {
            lines.push(format!("The lake still has {} in milliseconds.", files(self.files_in_milliseconds)));
        }
        if self.swaps > 0 {
            lines.push(format!(
                "The swap of {} waits until {}. Workers finish it, and so does another `streamx compact`.",
                hours(self.swaps),
                self.waiting.describe()
            ));
        }
        if self.is_at_swap_limit {
            lines.push("The lake takes no more swaps at once, so any further hours wait for those.".into());
        }
        lines.join("\n")
    }
}
