//! Rows that wait for a flush, by table and hour, within a memory budget.
//!
//! The largest are compressed into row groups on other threads as they grow, so a flush interval's
//! worth of events usually fits, and still becomes one file per table and hour.

use std::collections::{BTreeMap, VecDeque};

use streamx_lake::env::{Offloaded, offload};
use streamx_lake::layout::Hour;
use streamx_lake::parquet::{RowGroup, Rows};
use streamx_lake::{Lake, Result};

use crate::shred::{Output, Shredder};

/// Compressing less than this saves too little to be worth a row group.
const SMALLEST_GROUP_BYTES: usize = 64 << 10;

pub(crate) type Partition = (usize, Hour);

#[derive(Default)]
pub(crate) struct Buffer {
    pub groups: Vec<RowGroup>,
    pub rows: Rows,
}

pub(crate) struct Buffers {
    budget: usize,
    by_partition: BTreeMap<Partition, Buffer>,
    /// Oldest first, with the size of the rows that each job holds.
    encoding: VecDeque<(Partition, usize, Offloaded<Result<RowGroup>>)>,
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
}

impl Buffers {
    pub fn new(budget: usize) -> Self {
        let (by_partition, encoding) = (BTreeMap::new(), VecDeque::new());
        Self { budget, by_partition, encoding, row_bytes: 0, group_bytes: 0, largest_rows_bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.row_bytes + self.encoding_bytes() + self.group_bytes
    }

    fn encoding_bytes(&self) -> usize {
        self.encoding.iter().map(|(_, bytes, _)| bytes).sum()
    }

    fn has_too_many_rows(&self) -> bool {
        self.row_bytes > self.budget * 3 / 8
    }

    #[inline]
    pub fn needs_compressing(&self) -> bool {
        self.largest_rows_bytes > self.budget / 8
            || (self.has_too_many_rows() && self.largest_rows_bytes >= SMALLEST_GROUP_BYTES)
    }

    /// Whether only a flush can make room.
    pub fn is_full(&self) -> bool {
        self.group_bytes > self.budget * 3 / 8 || self.has_too_many_rows()
    }

    pub async fn compress(&mut self, lake: &Lake, shredder: &Shredder) -> Result<()> {
        while self.needs_compressing() {
            self.collect(self.budget / 4).await?;
            let largest = self.by_partition.iter_mut().max_by_key(|(_, buffer)| buffer.rows.bytes());
            let (&partition, buffer) = largest.expect("something is buffered");
            let rows = std::mem::take(&mut buffer.rows);
            let (bytes, columns) = (rows.bytes(), shredder.layout(partition.0).columns.clone());
            let timestamps = lake.read(|state| state.timestamps);
            let job = offload(&*lake.env, move || RowGroup::encode(rows, &columns, timestamps));
            self.encoding.push_back((partition, bytes, job));
            self.row_bytes -= bytes;
            self.largest_rows_bytes =
                self.by_partition.values().map(|buffer| buffer.rows.bytes()).max().unwrap_or(0);
        }
        Ok(())
    }

    /// Takes the row groups that are ready, and waits until no more than `limit` bytes are being encoded.
    pub async fn collect(&mut self, limit: usize) -> Result<()> {
        loop {
            let must_wait = self.encoding_bytes() > limit;
            let Some((partition, _, job)) =
                self.encoding.pop_front_if(|(.., job)| must_wait || job.is_done())
            else {
                return Ok(());
            };
            let group = job.join().await?;
            self.group_bytes += group.bytes();
            self.by_partition.entry(partition).or_default().groups.push(group);
        }
    }

    pub fn tables(&self) -> impl Iterator<Item = usize> {
        self.by_partition.keys().map(|(table, _)| *table)
    }

    pub async fn finish(mut self) -> Result<BTreeMap<Partition, Buffer>> {
        self.collect(0).await?;
        Ok(self.by_partition)
    }
}
