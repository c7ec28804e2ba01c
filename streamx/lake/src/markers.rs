//! Decides when an hour is finished, and writes its `_SUCCESS`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use metricsd_schemas::time;
use serde::Serialize;

use crate::layout::Hour;
use crate::log::{self, Action, Marker, Source, State, Stream, StreamKey};
use crate::publish::REQUESTS_AT_ONCE;
use crate::{Lake, Result};

/// How many times the lateness an hour waits for an agent that is heard, but has not got past it.
const BACKLOG_PATIENCE: i64 = 4;

/// What a worker knows that the log does not.
pub struct Watermarks {
    /// How the names of the sources start that this worker's group reads. They hold an hour back for
    /// as long as they lag; any other source only while someone keeps reading it.
    pub own_sources: Vec<String>,
    /// How long an hour waits for a silent agent, or for events that are missing.
    pub lateness: Duration,
}

#[derive(Serialize)]
struct Success {
    version: u32,
    rows: u64,
    files: usize,
    finished_at: String,
    /// Agents that were not heard after the hour's end, and no longer hold it back.
    silent_agents: BTreeSet<String>,
    /// Agents of which some events have not arrived.
    incomplete_agents: BTreeSet<String>,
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
        let counts = |(name, source): &(&String, &Source)| {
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
    Incomplete,
}

fn standing(stream: &Stream, hour: Hour, reading: Reading) -> Standing {
    if stream.is_open() && stream.last_heartbeat < hour.end() {
        let is_silent = stream.is_silent() || reading.has_waited(stream.heard, 1);
        // An agent that is heard but stays behind is draining a backlog, or has a slow clock.
        return if is_silent || reading.has_waited(hour.end(), BACKLOG_PATIENCE) {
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

/// An hour that is finished, as entry `changed` left it.
struct Finished {
    changed: u64,
    silent: Vec<(StreamKey, String)>,
    incomplete: BTreeSet<String>,
}

fn finished(state: &State, watermarks: &Watermarks, hour: Hour, now: i64) -> Option<Finished> {
    let reading = Reading::of(state, watermarks, hour, now)?;
    let mut finished = Finished { changed: 0, silent: Vec::new(), incomplete: BTreeSet::new() };
    for (key, stream) in &state.streams {
        let agent = || stream.agent_name(key);
        match standing(stream, hour, reading) {
            Standing::Delivered => {}
            Standing::Awaited => return None,
            Standing::Silent => finished.silent.push((key.clone(), agent())),
            Standing::Incomplete => drop(finished.incomplete.insert(agent())),
        }
    }
    Some(finished)
}

impl State {
    /// Whether it is worth an entry to say that a source has been read this far, with nothing new in it:
    /// an hour that is over waits for its marker, or missing events may now be known as lost.
    pub fn awaits_progress(&self, source: &str, now: i64) -> bool {
        let read_through = self.sources.get(source).map_or(0, |source| source.read_through);
        self.tables.values().any(|table| table.unmarked.range(..Hour::of(now)).next().is_some())
            || self
                .streams
                .values()
                .any(|stream| stream.gap_since >= read_through && !stream.missing().is_empty())
    }
}

impl Lake {
    /// Writes or refreshes the marker of every finished hour that has changed.
    pub async fn finish_hours(&self, watermarks: &Watermarks) -> Result<()> {
        let now = self.env.now();
        let mut days = BTreeMap::<_, Vec<_>>::new();
        let mut silent = BTreeSet::new();
        self.read(|state| {
            for (name, table) in &state.tables {
                for (&hour, &changed) in table.unmarked.range(..Hour::of(now)) {
                    let Some(finished) = finished(state, watermarks, hour, now) else { break };
                    if !state.is_publishing(name, hour) {
                        silent.extend(
                            finished.silent.iter().map(|(key, _)| (key.clone(), state.streams[key].heard)),
                        );
                        days.entry((name.clone(), hour.day()))
                            .or_default()
                            .push((hour, Finished { changed, ..finished }));
                    }
                }
            }
        });
        if days.is_empty() {
            return Ok(());
        }
        let staging = stream::iter(days).map(|((table, day), hours)| self.stage_markers(table, day, hours));
        let staged: Vec<Vec<_>> = staging.buffered(REQUESTS_AT_ONCE).try_collect().await?;

        let mut outdated = Vec::new();
        self.commit_with(|state| {
            let holds = |action: &Action| log::check(state, &BTreeMap::new(), action).is_ok();
            let mut actions;
            (actions, outdated) = staged.iter().flatten().cloned().partition(holds);
            let still_silent = |(key, heard): &&(StreamKey, i64)| {
                state.streams.get(key).is_some_and(|stream| stream.heard == *heard && !stream.is_silent())
            };
            let keys: Vec<_> = silent.iter().filter(still_silent).map(|(key, _)| key.clone()).collect();
            actions.extend((!keys.is_empty()).then_some(Action::MarkSilent { keys }));
            actions
        })
        .await?;
        let names = outdated.into_iter().filter_map(|action| match action {
            Action::FinishHour { marker, .. } => Some(marker.name),
            _ => None,
        });
        self.discard(names.collect()).await?;
        self.publish().await
    }

    async fn stage_markers(
        &self,
        table: String,
        day: i64,
        hours: Vec<(Hour, Finished)>,
    ) -> Result<Vec<Action>> {
        let (files, _) = self.files(&table, day).await?;
        let mut actions = Vec::new();
        for (hour, Finished { changed, silent, incomplete }) in hours {
            let files = || files.iter().filter(|file| file.hour == hour);
            let success = Success {
                version: log::VERSION,
                rows: files().map(|file| file.rows).sum(),
                files: files().count(),
                finished_at: time::format(self.env.now()),
                silent_agents: silent.into_iter().map(|(_, agent)| agent).collect(),
                incomplete_agents: incomplete,
            };
            let name = self.stage(serde_json::to_vec(&success).expect("plain data").into()).await?;
            actions.push(Action::FinishHour { marker: Marker { name, table: table.clone(), hour }, changed });
        }
        Ok(actions)
    }
}
