//! Decides whether an hour is finished. No IO.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{SourceProgress, Stream, StreamKey};
use crate::layout::Hour;
use crate::state::State;

/// How many times the lateness an hour waits for an agent that is heard, but has not got past it.
const BACKLOG_PATIENCE: i64 = 4;

/// An agent that dies was alive for at most this long after its last heartbeat.
const HEARTBEAT_EVERY_MS: i64 = 60_000;

/// What a worker knows that the log does not.
#[derive(Clone)]
pub struct Watermarks {
    /// How the names of the sources start that this worker's group reads. They hold an hour back for
    /// as long as they lag; any other source only while someone keeps reading it.
    pub own_sources: Vec<String>,
    /// How long an hour waits for a silent agent, or for events that are missing.
    pub lateness: Duration,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Doubts {
    /// Agents that were not heard after the hour's end, and no longer hold it back.
    pub silent_agents: BTreeSet<String>,
    /// Agents of which some events have not arrived.
    pub incomplete_agents: BTreeSet<String>,
}

/// How far all sources that count have been read, and since when all have been reachable.
#[derive(Clone, Copy)]
struct Reading {
    through: i64,
    reachable_since: i64,
    lateness: i64,
}

impl Reading {
    fn of(state: &State, watermarks: &Watermarks, hour: Hour, now: i64) -> Option<Self> {
        let lateness = watermarks.lateness.as_millis() as i64;
        let counts = |(name, source): &(&String, &SourceProgress)| {
            let is_own = watermarks.own_sources.iter().any(|own| name.starts_with(own));
            let is_read = source.reachable_since > 0 && now - source.updated.max(hour.end()) <= lateness;
            !source.retired && (is_own || is_read)
        };
        let sources = || state.sources.iter().filter(counts).map(|(_, source)| source);
        let through =
            sources().map(|source| source.read_through).min().filter(|&through| through >= hour.end())?;
        Some(Self {
            through,
            reachable_since: sources().map(|source| source.reachable_since).max()?,
            lateness,
        })
    }

    /// Only time counts in which anything sent after `since` would have been read.
    fn has_waited(self, since: i64, times_lateness: i64) -> bool {
        self.through - since.max(self.reachable_since) > times_lateness * self.lateness
    }
}

enum Standing {
    Delivered,
    Awaited,
    Silent,
    /// It fell silent well before the hour.
    LongGone,
    Incomplete,
}

impl Stream {
    /// The hours in which its agent may have acknowledged events after its last sign of life.
    pub(crate) fn last_hours(&self, lateness: i64) -> RangeInclusive<Hour> {
        let last_sign = if self.last_heartbeat > 0 { self.last_heartbeat } else { self.heard };
        Hour::of(last_sign)..=Hour::of(last_sign.saturating_add(lateness.max(HEARTBEAT_EVERY_MS)))
    }
}

fn standing(stream: &Stream, hour: Hour, reading: Reading) -> Standing {
    if stream.is_open() && !stream.is_given_up() && stream.last_heartbeat < hour.end() {
        let is_silent = stream.is_silent() || reading.has_waited(stream.heard, 1);
        let is_gone = is_silent && reading.through - stream.heard > reading.lateness;
        // An agent that is heard but stays behind is draining a backlog, or has a slow clock.
        return if is_gone && hour > *stream.last_hours(reading.lateness).end() {
            Standing::LongGone
        } else if is_silent || reading.has_waited(hour.end(), BACKLOG_PATIENCE) {
            Standing::Silent
        } else {
            Standing::Awaited
        };
    }
    let missing = stream.missing();
    if missing.is_empty() || stream.gap_since < hour.start() {
        return Standing::Delivered;
    }
    // Parked events will not come by waiting. Others may be on a partition that is behind.
    if stream.has_parked(&missing) || reading.through - stream.gap_since > reading.lateness {
        Standing::Incomplete
    } else {
        Standing::Awaited
    }
}

#[derive(Default)]
pub(super) struct Finished {
    pub silent: Vec<StreamKey>,
    pub doubts: Doubts,
}

pub(super) fn finished(state: &State, watermarks: &Watermarks, hour: Hour, now: i64) -> Option<Finished> {
    let reading = Reading::of(state, watermarks, hour, now)?;
    let mut finished = Finished::default();
    for (key, stream) in &state.streams {
        let agent = || stream.agent_name(key);
        match standing(stream, hour, reading) {
            Standing::Delivered => {}
            Standing::Awaited => return None,
            Standing::Silent => {
                finished.silent.push(key.clone());
                finished.doubts.silent_agents.insert(agent());
            }
            Standing::LongGone => finished.silent.extend((!stream.is_silent()).then(|| key.clone())),
            Standing::Incomplete => {
                finished.doubts.incomplete_agents.insert(agent());
            }
        }
    }
    Some(finished)
}
