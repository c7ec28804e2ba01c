//! What arrived of an agent's events, from the ids and heartbeats in the log. No IO.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use metricsd_schemas::time;
use serde::{Serialize, Serializer};

use super::inclusive;
use crate::ingest::{Numbers, Stream, StreamKey};
use crate::state::State;

/// An agent in a crash loop has one with a finding for each start.
const STREAMS_LISTED: usize = 100;

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It stopped, and everything that it acknowledged is here.
    #[default]
    Complete,
    /// Everything up to its last heartbeat is here.
    Running,
    /// Events are missing that may be on a partition that has not been read yet.
    Delayed,
    /// Events are missing that wait on the agent's disk, because the broker refused them.
    Parked,
    /// It vanished without a clean stop, so it may have acknowledged events that nobody has heard of.
    UnknownTail,
    Lost,
}

#[derive(Debug, Default, Serialize)]
pub struct AgentAudit {
    pub agent: String,
    pub verdict: Verdict,
    /// How many times it has started.
    pub starts: u64,
    /// Heartbeats count as events.
    pub arrived: u64,
    pub missing: u64,
    pub accepted_as_lost: u64,
    #[serde(serialize_with = "as_time")]
    pub last_heard: i64,
    /// Those that are neither complete nor running, the worst first.
    pub streams: Vec<StreamAudit>,
    /// How many more such streams it has.
    pub unlisted_streams: u64,
}

#[derive(Debug, Serialize)]
pub struct StreamAudit {
    pub stream: StreamKey,
    pub verdict: Verdict,
    pub missing: Vec<[u64; 2]>,
    /// Events may have been acknowledged from this number on.
    pub unknown_from: Option<u64>,
}

fn as_time<S: Serializer>(millis: &i64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&time::format(*millis))
}

impl AgentAudit {
    pub(super) fn named(agent: String) -> Self {
        Self { agent, ..Self::default() }
    }

    pub(super) fn add(&mut self, stream: &Stream, found: StreamAudit) {
        let arrived = count(&stream.ids);
        let missing = count(&stream.missing());
        self.verdict = found.verdict.max(self.verdict);
        self.starts += 1;
        self.arrived += arrived;
        // A forged id can claim any number of them.
        self.missing = self.missing.saturating_add(missing);
        self.accepted_as_lost = self.accepted_as_lost.saturating_add(stream.next() - arrived - missing);
        self.last_heard = stream.heard.max(self.last_heard);
        if found.verdict > Verdict::Running {
            let place = self.streams.partition_point(|listed| listed.verdict >= found.verdict);
            self.streams.insert(place, found);
        }
        if self.streams.len() > STREAMS_LISTED {
            self.streams.pop();
            self.unlisted_streams += 1;
        }
    }

    /// Sorts the worst first. A gap comes before an unknown tail, of which a fleet of spot nodes has hundreds.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        Reverse((self.verdict == Verdict::Lost, self.missing > 0, self.verdict, self.last_heard))
    }
}

/// What a verdict depends on, beside the stream.
pub(super) struct Judge {
    silent_before: i64,
    /// By topic, how far the slowest of its sources has been read. The gaps of other topics never close.
    read_through: BTreeMap<String, i64>,
}

impl Judge {
    /// To be made before the streams are read: ids that are committed meanwhile can only close gaps.
    pub fn new(state: &State, now: i64, lateness: Duration) -> Self {
        let mut read_through = BTreeMap::new();
        for source in state.sources.values().filter(|source| !source.retired) {
            if let Some(topic) = &source.topic {
                let time = read_through.entry(topic.clone()).or_insert(source.read_through);
                *time = source.read_through.min(*time);
            }
        }
        Self { silent_before: now.saturating_sub(lateness.as_millis() as i64), read_through }
    }

    pub fn judge(&self, key: &StreamKey, stream: &Stream) -> StreamAudit {
        let missing = stream.missing();
        let has_vanished = !stream.is_open() || stream.heard < self.silent_before;
        let is_unknown = has_vanished && !stream.is_sealed() && !stream.is_given_up();
        let tail = match (is_unknown, has_vanished) {
            (true, _) => Verdict::UnknownTail,
            (false, true) => Verdict::Complete,
            (false, false) => Verdict::Running,
        };
        StreamAudit {
            stream: key.clone(),
            verdict: tail.max(self.judge_gaps(key, stream, &missing, has_vanished)),
            missing: inclusive(&missing),
            unknown_from: is_unknown.then(|| stream.next()),
        }
    }

    /// A gap is a loss once every source has been read past the time when it was seen, and its agent has had the
    /// chance to announce the events as parked.
    fn judge_gaps(&self, key: &StreamKey, stream: &Stream, missing: &Numbers, has_vanished: bool) -> Verdict {
        let has_reported = has_vanished || stream.last_heartbeat > stream.gap_since;
        let is_read = self.read_through.get(&key.topic).is_none_or(|&time| time >= stream.gap_since);
        if missing.is_empty() {
            Verdict::Complete
        } else if stream.has_parked(missing) {
            Verdict::Parked
        } else if has_reported && is_read {
            Verdict::Lost
        } else {
            Verdict::Delayed
        }
    }
}

fn count(numbers: &Numbers) -> u64 {
    numbers.iter().map(|range| range.end - range.start).sum()
}
