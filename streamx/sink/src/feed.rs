//! What passes between a worker and the thread that reads its sources, be they Kafka's or a spool.
//!
//! The reader announces its sources, the worker answers with the log's positions, and batches flow
//! until either side needs a new start. Each start has an epoch, and batches of earlier ones are dropped.

use std::ops::Range;
use std::sync::mpsc;

use streamx_lake::ingest::{Advance, Family};
use tokio::sync::mpsc as async_mpsc;

/// A reader sends a batch once it holds this much.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// Its name in the commit log.
    pub name: String,
    pub topic: String,
}

#[derive(Clone, Debug, Default)]
pub struct Assignment {
    pub sources: Vec<Source>,
    /// Every source that the worker's group reads.
    pub families: Vec<Family>,
}

pub enum Notice {
    /// Asks for a [`Command::Start`], after committing what was read so far.
    Assigned(Assignment),
    /// Asks for a commit before the sources go to another worker. The sender is dropped when it is done.
    Revoked(mpsc::Sender<()>),
    /// Asks for a commit of all that was sent, and drops the sender when it is done. If the commit lost a
    /// conflict, a [`Command::Start`] has been sent by then.
    Drained(mpsc::Sender<()>),
}

pub enum Command {
    /// Read these sources from these positions. `None` is a source's beginning. A reader whose sources have
    /// changed since ignores it, and gets another. No record before a position is newer than its
    /// source's `newest_records`, unless the source was cut back and refilled.
    Start { epoch: u64, sources: Vec<Source>, positions: Vec<Option<u64>>, newest_records: Vec<i64> },
    /// Everything before these positions is in the lake.
    Committed { epoch: u64, positions: Vec<Option<u64>> },
}

pub struct Record {
    /// Its source's index in the assignment.
    pub source: usize,
    pub position: u64,
    pub timestamp: Option<i64>,
    pub value: Range<usize>,
}

#[derive(Default)]
pub struct Batch {
    pub epoch: u64,
    pub bytes: Vec<u8>,
    pub records: Vec<Record>,
    /// Progress of sources that holds once the records are read. Its `from` is not used.
    pub progress: Vec<(usize, Advance)>,
}

impl Batch {
    pub fn new(epoch: u64) -> Self {
        Self { epoch, ..Self::default() }
    }

    pub fn push(&mut self, source: usize, position: u64, timestamp: Option<i64>, value: &[u8]) {
        let start = self.bytes.len();
        if start == 0 {
            self.bytes.reserve(BATCH_BYTES + BATCH_BYTES / 8);
        }
        self.bytes.extend_from_slice(value);
        self.records.push(Record { source, position, timestamp, value: start..self.bytes.len() });
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.progress.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() + self.records.len() * size_of::<Record>() >= BATCH_BYTES
    }
}

/// The reader's end. Dropping `batches` makes the worker commit and finish.
pub struct Reader {
    pub notices: async_mpsc::UnboundedSender<Notice>,
    pub batches: async_mpsc::Sender<Batch>,
    pub commands: mpsc::Receiver<Command>,
}

/// The worker's end.
pub struct Feed {
    pub(crate) notices: async_mpsc::UnboundedReceiver<Notice>,
    pub(crate) batches: async_mpsc::Receiver<Batch>,
    pub(crate) commands: mpsc::Sender<Command>,
}

pub fn connect() -> (Reader, Feed) {
    let (notices, batches, commands) =
        (async_mpsc::unbounded_channel(), async_mpsc::channel(4), mpsc::channel());
    (
        Reader { notices: notices.0, batches: batches.0, commands: commands.1 },
        Feed { notices: notices.1, batches: batches.1, commands: commands.0 },
    )
}
