//! What the lake knows of one agent's stream of numbered events.

use metricsd_schemas::id::StreamId;
use metricsd_schemas::time::DAY_MS;
use serde::{Deserialize, Serialize};

use crate::file::is_default;

/// Half-open ranges of event numbers or offsets.
pub type Numbers = rangemap::RangeSet<u64>;

/// Ids count per topic, so that whoever may write one topic cannot shadow the events of another.
/// Written as `<topic>/<stream>`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct StreamKey {
    pub topic: String,
    pub stream: StreamId,
}

impl StreamKey {
    /// Of a stream that was rebuilt from the tables, whose rows do not name its topic. It counts for all topics.
    pub(crate) fn rebuilt(stream: StreamId) -> Self {
        Self { topic: String::new(), stream }
    }

    pub(crate) fn is_rebuilt(&self) -> bool {
        self.topic.is_empty()
    }

    /// Which part of the index holds the stream once it is archived.
    pub(crate) fn shard(&self) -> u8 {
        self.stream.0 as u8
    }
}

impl From<StreamKey> for String {
    fn from(key: StreamKey) -> Self {
        format!("{}/{}", key.topic, key.stream)
    }
}

impl TryFrom<String> for StreamKey {
    type Error = metricsd_schemas::id::BadId;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (topic, stream) = text.rsplit_once('/').unwrap_or_default();
        Ok(Self { topic: topic.to_owned(), stream: stream.parse()? })
    }
}

/// News of a stream has the same shape, and merges in any order, any number of times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stream {
    /// The numbers whose events are committed.
    #[serde(skip_serializing_if = "is_default")]
    pub ids: Numbers,
    #[serde(skip_serializing_if = "is_default")]
    pub agent: String,
    /// By its heartbeats, the stream has at least the numbers below this.
    #[serde(skip_serializing_if = "is_default")]
    pub announced: u64,
    /// A heartbeat said that the stream ends before this number.
    #[serde(skip_serializing_if = "is_default")]
    pub sealed_at: Option<u64>,
    /// By the agent's clock: its latest heartbeat on this stream.
    #[serde(skip_serializing_if = "is_default")]
    pub last_heartbeat: i64,
    /// By the agent's clock: when a later start of the agent told of this stream.
    #[serde(skip_serializing_if = "is_default")]
    pub succeeded: i64,
    /// By the sink's clock: when there last was news.
    #[serde(skip_serializing_if = "is_default")]
    pub heard: i64,
    /// By the sink's clock: when numbers last turned out to be missing.
    #[serde(skip_serializing_if = "is_default")]
    pub gap_since: i64,
    /// By the sink's clock: when it stopped holding back finished hours.
    #[serde(skip_serializing_if = "is_default")]
    pub declared_silent: i64,
    /// Numbers that the agent has announced as parked on its disk.
    #[serde(skip_serializing_if = "is_default")]
    pub parked: Numbers,
    /// Missing numbers that an operator knows of.
    #[serde(skip_serializing_if = "is_default")]
    pub accepted_loss: Numbers,
    /// An operator knows that the stream's end, from this number on, is unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub accepted_tail: Option<u64>,
}

impl Stream {
    pub fn merge(&mut self, news: &Self) {
        for (own, new) in [
            (&mut self.ids, &news.ids),
            (&mut self.parked, &news.parked),
            (&mut self.accepted_loss, &news.accepted_loss),
        ] {
            own.extend(new.iter().cloned());
        }
        // The stream's own heartbeats name its agent; a clone of its disk has another name.
        if self.agent.is_empty() || news.last_heartbeat > self.last_heartbeat {
            self.agent.clone_from(&news.agent);
        }
        self.announced = self.announced.max(news.announced);
        self.sealed_at = self.sealed_at.max(news.sealed_at);
        self.last_heartbeat = self.last_heartbeat.max(news.last_heartbeat);
        self.succeeded = self.succeeded.max(news.succeeded);
        self.heard = self.heard.max(news.heard);
        self.gap_since = self.gap_since.max(news.gap_since);
        self.declared_silent = self.declared_silent.max(news.declared_silent);
        self.accepted_tail = self.accepted_tail.max(news.accepted_tail);
    }

    /// Merges news that is not from the index, and notes a gap that it opens.
    pub(crate) fn record(&mut self, news: &Self) {
        let known = self.next();
        self.merge(news);
        if self.ids.gaps(&(known..self.next())).next().is_some() {
            self.gap_since = self.heard;
        }
    }

    pub(crate) fn declare_silent(&mut self, time: i64) {
        self.declared_silent = time.max(self.heard + 1);
    }

    /// One past the highest number known to exist.
    pub fn next(&self) -> u64 {
        self.announced.max(self.ids.last().map_or(0, |range| range.end))
    }

    /// A clone of the agent's disk seals a stream that the original may go on with.
    pub(crate) fn is_sealed(&self) -> bool {
        self.sealed_at >= Some(self.next())
    }

    /// Whether its agent may still be adding to it.
    pub fn is_open(&self) -> bool {
        !self.is_sealed() && self.last_heartbeat >= self.succeeded
    }

    pub(crate) fn is_silent(&self) -> bool {
        self.declared_silent > self.heard
    }

    /// Whether an operator has said that nothing more is to be expected of it.
    pub(crate) fn is_given_up(&self) -> bool {
        self.accepted_tail >= Some(self.next())
    }

    /// Whether it was heard in the day before `now`.
    pub(crate) fn is_recent(&self, now: i64) -> bool {
        now.saturating_sub(self.heard) <= DAY_MS
    }

    pub(crate) fn has_gaps(&self) -> bool {
        !self.missing().is_empty()
    }

    /// Whether all of `numbers` were announced as parked.
    pub fn has_parked(&self, numbers: &Numbers) -> bool {
        numbers.iter().all(|range| self.parked.gaps(range).next().is_none())
    }

    /// Until a heartbeat names its agent, the stream stands for it.
    pub fn agent_name(&self, key: &StreamKey) -> String {
        if self.agent.is_empty() { key.stream.to_string() } else { self.agent.clone() }
    }

    /// Numbers that exist, are not committed, and have not been accepted as lost.
    pub fn missing(&self) -> Numbers {
        let mut missing: Numbers = self.ids.gaps(&(0..self.next())).collect();
        self.accepted_loss.iter().for_each(|range| missing.remove(range.clone()));
        missing
    }
}
