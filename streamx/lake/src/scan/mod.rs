//! Reads a table's rows: it prunes by hour, bounds and bloom filters, projects, and filters.
//!
//! A time in a batch is in milliseconds or microseconds, by file. Its Arrow type says which.

mod condition;
mod plan;
mod reader;

use std::collections::VecDeque;
use std::ops::Range;

use arrow_array::RecordBatch;
use futures_util::future::try_join_all;

pub use self::condition::Condition;
use self::plan::Plan;
pub(crate) use self::reader::arrow_schema;
pub use self::reader::{Batches, FileReader};
use crate::layout::Hour;
pub use crate::parquet::Scalar;
use crate::{DataFile, Error, Lake, Result};

const ALL_TIMES: Range<i64> = i64::MIN..i64::MAX;
/// What is fetched of an hour before its first batch.
const AHEAD_BYTES: u64 = 32 << 20;
const FILES_AT_ONCE: usize = 16;
/// Each further attempt takes another swap of an hour that is being read.
const MOST_ATTEMPTS: usize = 10;

#[derive(Clone, Debug)]
pub struct Request {
    pub table: String,
    /// Epoch milliseconds. An imported table gives the whole of each hour that they touch.
    pub times: Range<i64>,
    /// In the order that batches have them. `None` is all.
    pub columns: Option<Vec<String>>,
    /// All must hold.
    pub conditions: Vec<Condition>,
}

impl Default for Request {
    fn default() -> Self {
        Self { table: String::new(), times: ALL_TIMES, columns: None, conditions: Vec::new() }
    }
}

/// Yields hour by hour, and each hour whole as of one instant.
pub struct Scan<'a> {
    lake: &'a Lake,
    request: Request,
    /// Made at the first call.
    plan: Option<Plan>,
    /// The one under way is the first.
    hours: VecDeque<Hour>,
    hour: Option<HourScan<'a>>,
}

impl Lake {
    pub fn scan(&self, request: Request) -> Scan<'_> {
        let times = &request.times;
        let touched = Hour::of(times.start)..Hour(Hour::of(times.end.saturating_sub(1)).0 + 1);
        let hours = if times.is_empty() { Vec::new() } else { self.hours(&request.table, &touched) };
        Scan { lake: self, request, plan: None, hours: hours.into(), hour: None }
    }
}

impl Scan<'_> {
    /// No batch is empty. An hour that is replaced before its first batch is listed again. Later, that is
    /// [`Error::Replaced`], which only an hour too large to fetch ahead can meet.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let lake = self.lake;
        let plan = match &mut self.plan {
            Some(plan) => plan,
            none => {
                let name = &self.request.table;
                let table = lake.table(name).ok_or_else(|| Error::NoTable(name.clone()))?;
                none.insert(Plan::new(table, &self.request, lake.time_encoding())?)
            }
        };
        let mut attempts = 1;
        while let Some(&hour) = self.hours.front() {
            let next = match &mut self.hour {
                Some(under_way) => under_way.next(lake, plan).await?,
                none => match HourScan::start(lake, plan, hour).await {
                    Ok((started, first)) => {
                        *none = Some(started);
                        first
                    }
                    Err(Error::Replaced(_)) if attempts < MOST_ATTEMPTS => {
                        attempts += 1;
                        continue;
                    }
                    Err(error) => return Err(error),
                },
            };
            if next.is_some() {
                return Ok(next);
            }
            self.hours.pop_front();
            self.hour = None;
            attempts = 1;
        }
        Ok(None)
    }
}

struct HourScan<'a> {
    opened: VecDeque<Batches<'a>>,
    unopened: VecDeque<DataFile>,
}

impl<'a> HourScan<'a> {
    /// With its first batch.
    async fn start(lake: &'a Lake, plan: &Plan, hour: Hour) -> Result<(Self, Option<RecordBatch>)> {
        let mut files = lake.files(&plan.table.name, &(hour..Hour(hour.0 + 1))).await?;
        if lake.table(&plan.table.name).is_none_or(|table| table.created != plan.table.created) {
            // Its successor has other columns.
            return Err(Error::Replaced(hour.folder(&plan.table.name)));
        }
        files.retain(|file| plan.may_match(file));
        let mut scan = Self { opened: VecDeque::new(), unopened: files.into() };
        let first = scan.next(lake, plan).await?;
        Ok((scan, first))
    }

    async fn next(&mut self, lake: &'a Lake, plan: &Plan) -> Result<Option<RecordBatch>> {
        loop {
            if self.opened.is_empty() {
                self.open_files(lake, plan).await?;
            }
            let Some(batches) = self.opened.front_mut() else { return Ok(None) };
            let Some(read) = batches.next().await? else {
                self.opened.pop_front();
                continue;
            };
            let kept = plan.keep(&read)?;
            if kept.num_rows() > 0 {
                return Ok(Some(kept));
            }
        }
    }

    /// Opens the next files, and fetches what is needed of them, as far as the budget goes.
    async fn open_files(&mut self, lake: &'a Lake, plan: &Plan) -> Result<()> {
        let mut room = AHEAD_BYTES;
        while room > 0 && !self.unopened.is_empty() {
            let files = Vec::from_iter(self.unopened.drain(..FILES_AT_ONCE.min(self.unopened.len())));
            let opening = Vec::from_iter(files.iter().map(|file| Opening::new(lake, plan, file)));
            let mut fetches = Vec::new();
            for mut file in try_join_all(opening).await? {
                room = file.fit_in(room);
                fetches.push(file.fetch_ahead());
            }
            self.opened.extend(try_join_all(fetches).await?);
        }
        Ok(())
    }
}

/// A file whose footer has been read.
struct Opening<'a> {
    reader: FileReader<'a>,
    decoder: parquet::arrow::push_decoder::ParquetPushDecoderBuilder,
    requests: Vec<Range<u64>>,
}

impl<'a> Opening<'a> {
    async fn new(lake: &'a Lake, plan: &Plan, file: &DataFile) -> Result<Self> {
        let reader = lake.open_file(&plan.table.name, file).await?;
        let footer = reader.footer().await?;
        let groups = plan.row_groups(&reader, &footer).await?;
        let chunks = groups.iter().flat_map(|&group| footer.row_group(group).columns());
        let read = chunks.filter(|chunk| plan.reads(chunk.column_descr().name()));
        let ranges = read.map(|chunk| chunk.byte_range()).map(|(start, length)| start..start + length);
        let requests = reader::requests(ranges);
        let decoder = reader.decoder(footer, |name| plan.reads(name))?.with_row_groups(groups);
        Ok(Self { reader, decoder, requests })
    }

    /// Gives up fetching ahead unless all of it fits, and returns the room that is left.
    fn fit_in(&mut self, room: u64) -> u64 {
        let held = self.reader.held_bytes() + self.decoder.metadata().memory_size() as u64;
        let needed: u64 = self.requests.iter().map(|range| range.end - range.start).sum();
        if held + needed > room {
            self.requests.clear();
        }
        room.saturating_sub(held + needed)
    }

    async fn fetch_ahead(mut self) -> Result<Batches<'a>> {
        self.reader.fetch_ahead(&self.requests).await?;
        self.reader.into_batches(self.decoder)
    }
}

/// Runs a whole read again, a few times at most, while files that it reads are replaced under it.
pub async fn retrying<T, F: Future<Output = Result<T>>>(mut read: impl FnMut() -> F) -> Result<T> {
    for _ in 1..MOST_ATTEMPTS {
        match read().await {
            Err(Error::Replaced(_)) => {}
            outcome => return outcome,
        }
    }
    read().await
}
