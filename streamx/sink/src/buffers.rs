//! One decoder's rows that wait for a flush, by table and hour, within its share of a memory budget.
//!
//! The largest are compressed into row groups as they grow, so a flush interval's worth of events usually
//! fits, and still becomes one file per table and hour.

use std::collections::BTreeMap;

use streamx_lake::Result;
use streamx_lake::layout::Hour;
use streamx_lake::parquet::{Buffer, Rows, TimeEncoding};

use crate::metrics::METRICS;
use crate::shred::{Event, Output, Shredder};
use crate::warnings::Warnings;

/// Compressing less than this saves too little to be worth a row group.
const SMALLEST_GROUP_BYTES: usize = 64 << 10;
/// Arrow's offsets into a column of text have 31 bits, whatever the budget.
const LARGEST_GROUP_BYTES: usize = 1 << 30;

pub(crate) type Partition = (usize, Hour);

#[derive(Clone, Copy, Default)]
pub(crate) struct Fill {
    pub row_bytes: usize,
    pub group_bytes: usize,
}

pub(crate) struct Buffers {
    /// For all rows that are not compressed, and for those of one table and hour.
    most_row_bytes: usize,
    most_group_bytes: usize,
    time_encoding: TimeEncoding,
    by_partition: BTreeMap<Partition, Buffer>,
    /// The only one with room reserved, which `row_bytes` does not count.
    busiest: Option<Partition>,
    row_bytes: usize,
    group_bytes: usize,
    largest_rows_bytes: usize,
}

impl Output for Buffers {
    #[inline]
    fn append(&mut self, table: usize, hour: Hour, fill: impl FnOnce(&mut Rows)) {
        let rows = &mut self.by_partition.entry((table, hour)).or_default().rows;
        let before = rows.bytes();
        fill(rows);
        self.row_bytes += rows.bytes() - before;
        self.largest_rows_bytes = self.largest_rows_bytes.max(rows.bytes());
    }

    fn note_broken_json(&mut self, event: &Event<'_>) {
        static BROKEN: Warnings = Warnings::new();
        METRICS.broken.inc();
        BROKEN.warn(format_args!(
            "the event {} of the type {} starts like JSON but is not valid, so it is kept whole, with no columns",
            event.id, event.event_type
        ));
    }
}

impl Buffers {
    /// `budget` is shared by `sharers` of these.
    pub fn new(budget: usize, sharers: usize, time_encoding: TimeEncoding) -> Self {
        let most_row_bytes = budget * 3 / 8 / sharers;
        let most_group_bytes = (budget / 8).min(most_row_bytes * 2 / 3).min(LARGEST_GROUP_BYTES);
        let by_partition = BTreeMap::new();
        Self {
            most_row_bytes,
            most_group_bytes,
            time_encoding,
            by_partition,
            busiest: None,
            row_bytes: 0,
            group_bytes: 0,
            largest_rows_bytes: 0,
        }
    }

    pub fn fill(&self) -> Fill {
        Fill { row_bytes: self.row_bytes, group_bytes: self.group_bytes }
    }

    #[inline]
    pub fn needs_compressing(&self) -> bool {
        self.largest_rows_bytes > self.most_group_bytes
            || (self.row_bytes > self.most_row_bytes && self.largest_rows_bytes >= SMALLEST_GROUP_BYTES)
    }

    pub fn compress(&mut self, shredder: &Shredder) -> Result<()> {
        while self.needs_compressing() {
            let largest = self.by_partition.iter_mut().max_by_key(|(_, buffer)| buffer.rows.bytes());
            let (&partition, buffer) = largest.expect("something is buffered");
            let room = (buffer.rows.bytes() > self.most_group_bytes).then(|| buffer.rows.room());
            self.row_bytes -= buffer.rows.bytes();
            self.group_bytes += buffer.end_group(&shredder.shape(partition.0).columns, self.time_encoding)?;
            if let Some(room) = room {
                buffer.rows = Rows::with_room(room);
                if let Some(former) = self.busiest.replace(partition).filter(|former| *former != partition) {
                    self.by_partition.entry(former).and_modify(|buffer| buffer.rows.give_up_room());
                }
            }
            self.largest_rows_bytes =
                self.by_partition.values().map(|buffer| buffer.rows.bytes()).max().unwrap_or(0);
        }
        Ok(())
    }

    pub fn take(&mut self) -> BTreeMap<Partition, Buffer> {
        (self.row_bytes, self.group_bytes, self.largest_rows_bytes) = (0, 0, 0);
        std::mem::take(&mut self.by_partition)
    }
}
