//! A source is anything read in order: a Kafka partition under its topic's id, or a spool.

use serde::{Deserialize, Serialize};

use super::Numbers;

/// Sources that are registered together.
#[derive(Clone, Debug, Default)]
pub struct Family {
    /// How their names start. The log's other sources with this prefix no longer exist.
    pub prefix: String,
    pub sources: Vec<String>,
    /// The topic whose streams are spread over them, if any.
    pub topic: Option<String>,
}

impl Family {
    /// One source that has each of its streams whole, and in order.
    pub fn of_one(source: &str) -> Self {
        Self { prefix: source.to_owned(), sources: vec![source.to_owned()], topic: None }
    }
}

/// How far a source has been read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceProgress {
    /// The next position to read, or `None` if nothing has been.
    pub position: Option<u64>,
    /// Everything that reached the source before this time has been committed.
    pub read_through: i64,
    /// Since when its reader has reached it without a break.
    pub reachable_since: i64,
    /// The newest timestamp among its committed records.
    pub newest_record: i64,
    /// When an entry last named it.
    pub updated: i64,
    /// Positions that were deleted before they were read.
    pub lost: Numbers,
    pub reread: Option<Reread>,
    pub retired: bool,
    /// Its [`Family::topic`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
}

/// After a rewind: the records below `position` were committed before, up to the first that is newer than
/// `newest_record`. That one came after the cut, and so did all behind it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reread {
    pub position: u64,
    pub newest_record: i64,
}

impl Reread {
    /// `newest_read` is the newest timestamp that the source has had, up to the record at `position`.
    pub fn covers(self, position: u64, newest_read: i64) -> bool {
        position < self.position && newest_read <= self.newest_record
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Advance {
    /// Must be the source's position in the log.
    pub from: Option<u64>,
    pub to: Option<u64>,
    pub read_through: i64,
    pub reachable_since: i64,
    pub newest_record: i64,
    #[serde(skip_serializing_if = "Numbers::is_empty")]
    pub lost: Numbers,
    /// Set if the source was cut back below its position, and reading began again at its start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewound: Option<Reread>,
}

impl SourceProgress {
    /// A restart or a hiccup this short does not start the wait for silent agents over.
    pub const BRIEF_BREAK_MS: i64 = 60_000;

    pub(crate) fn open(&mut self, time: i64) {
        self.updated = time;
        self.retired = false;
    }

    pub(crate) fn advance(&mut self, advance: &Advance, time: i64) {
        self.position = advance.to;
        if advance.reachable_since > self.read_through + Self::BRIEF_BREAK_MS {
            self.reachable_since = advance.reachable_since;
        }
        self.read_through = self.read_through.max(advance.read_through);

        self.newest_record = self.newest_record.max(advance.newest_record);
        self.lost.extend(advance.lost.iter().cloned());
        self.reread = advance.rewound.or(self.reread).filter(|reread| Some(reread.position) > advance.to);
        self.updated = time;
    }
}
