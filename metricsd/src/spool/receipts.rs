//! Receipts outlive their segment: before it is freed, its frames that have one are copied, without
//! their events, to `<segment>.<newest received time>.receipts`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::Arc;

use metricsd_schemas::id::EventId;
use parking_lot::Mutex;

use super::disk::Disk;
use super::frame::{self, Frame};
use super::segment::{Found, Segment, SegmentReader};

const SUFFIX: &str = ".receipts";

/// A request that was written with something to recognise its repeats by.
pub struct Receipt<'a> {
    /// As given to [`Frame::new`].
    pub bytes: &'a [u8],
    pub first_id: EventId,
    pub events: u32,
    pub received_time: i64,
}

pub(super) struct Receipts {
    disk: Arc<dyn Disk>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Older receipts are of no more use.
    since: i64,
    /// The numbers of the segments that may hold receipts.
    segments: BTreeSet<u64>,
    /// By name: the file's newest time, and how to read it.
    files: BTreeMap<String, (i64, Segment)>,
}

pub(super) struct File {
    name: String,
    bytes: Vec<u8>,
}

pub(super) enum Unsaved {
    /// The disk is full, and only freeing the segment can change that.
    NoRoom(File),
    Failed(io::Error),
}

impl Receipts {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, state: Mutex::default() }
    }

    pub fn notice_file(&self, name: &str, size: u64) {
        let mut state = self.state.lock();
        state.segments.extend(Segment::from_file(name, size).map(|segment| segment.number));
        if let Some((segment, newest)) = name.strip_suffix(SUFFIX).and_then(|stem| stem.rsplit_once('.'))
            && let Some(file) = newest.parse().ok().zip(Segment::from_file(segment, size))
        {
            state.files.insert(name.to_owned(), file);
        }
    }

    pub fn expect_in(&self, segment: Segment) {
        self.state.lock().segments.insert(segment.number);
    }

    pub fn forget_before(&self, time: i64) {
        let mut state = self.state.lock();
        state.since = time;
        state.files.retain(|name, (newest, _)| *newest >= time || self.disk.remove(name).is_err());
    }

    pub fn read(
        &self,
        segments: &[Segment],
        since: i64,
        mut visit: impl FnMut(Receipt<'_>),
    ) -> io::Result<()> {
        self.forget_before(since);
        let files = self.state.lock().files.clone();
        for (name, (_, segment)) in files {
            self.scan(&name, segment, &mut visit)?;
        }
        // A long backlog is read only as far back as the window reaches.
        let mut in_window = true;
        for segment in segments.iter().rev() {
            let mut found = false;
            if in_window {
                let oldest = self.scan(&segment.name(), *segment, |receipt| {
                    found = true;
                    visit(receipt);
                })?;
                in_window = oldest >= since;
            }
            if !found {
                self.state.lock().segments.remove(&segment.number);
            }
        }
        Ok(())
    }

    pub fn save(&self, segment: Segment) -> Result<(), Unsaved> {
        if !self.state.lock().segments.contains(&segment.number) {
            return Ok(());
        }
        let (mut bytes, mut newest) = (Vec::new(), 0);
        self.scan(&segment.name(), segment, |Receipt { bytes: receipt, first_id, events, received_time }| {
            let (mut stub, offset) = (Frame::stub(receipt, events), bytes.len() as u64);
            bytes.extend_from_slice(stub.place(segment.stream, offset, first_id.number, received_time));
            newest = newest.max(received_time);
        })
        .map_err(Unsaved::Failed)?;
        let file = File { name: format!("{}.{newest}{SUFFIX}", segment.name()), bytes };
        let written = if file.bytes.is_empty() { Ok(()) } else { self.write(&file) };
        let result = match written {
            Ok(()) => Ok(()),
            Err(e) if matches!(e.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                Err(Unsaved::NoRoom(file))
            }
            Err(error) => return Err(Unsaved::Failed(error)),
        };
        self.state.lock().segments.remove(&segment.number);
        result
    }

    pub fn write(&self, File { name, bytes }: &File) -> io::Result<()> {
        self.disk.replace(name, bytes)?;
        self.notice_file(name, bytes.len() as u64);
        Ok(())
    }

    /// Visits a file's receipts that are still of use, and returns the time of its oldest frame.
    fn scan(&self, name: &str, segment: Segment, mut visit: impl FnMut(Receipt<'_>)) -> io::Result<i64> {
        let (since, mut oldest, mut offset) = (self.state.lock().since, i64::MAX, 0);
        let mut reader = match self.disk.open(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(oldest),
            file => SegmentReader::new(file?, segment.stream),
        };
        loop {
            offset = match reader.find(offset, segment.size)? {
                Found::Frame(header) => {
                    let (events, received_time) = (header.events, header.received_time);
                    let mut body = reader.body(offset, &header, segment.size)?;
                    let (_, bytes) = frame::take_part(&mut body).unwrap_or_default();
                    if !bytes.is_empty() && received_time >= since {
                        let first_id = EventId { stream: segment.stream, number: header.first_number };
                        visit(Receipt { bytes, first_id, events, received_time });
                    }
                    oldest = oldest.min(received_time);
                    offset + header.frame_bytes()
                }
                Found::Damage { end } => end,
                Found::End => return Ok(oldest),
            };
        }
    }
}
