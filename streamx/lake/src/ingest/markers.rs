//! Writes the `_SUCCESS` of each hour that is finished.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use metricsd_schemas::time;
use serde::Serialize;

use super::finished::{Doubts, finished};
use super::{StreamKey, Watermarks};
use crate::layout::{self, Hour};
use crate::state::{Action, Marker, State, TableState};
use crate::store::REQUESTS_AT_ONCE;
use crate::{Lake, Result, TableKind};

/// A marker's own format.
const VERSION: u32 = 1;
/// Bounds an entry's size.
const MARKERS_A_ROUND: usize = 4096;

#[derive(Serialize)]
struct Success {
    version: u32,
    rows: u64,
    files: usize,
    finished_at: String,
    #[serde(flatten)]
    doubts: Doubts,
}

/// An hour that is finished as entry `changed` left it.
struct FinishedHour {
    table: String,
    hour: Hour,
    changed: u64,
    doubts: Doubts,
}

impl State {
    /// Only the job that derives a table knows when it has passed an hour.
    fn tables_that_workers_finish(&self) -> impl Iterator<Item = (&String, &TableState)> {
        self.tables.iter().filter(|(_, table)| table.summary.kind != TableKind::Derived)
    }
}

impl Lake {
    /// Whether it is worth an entry to say that a source has been read this far, with nothing new in it:
    /// an hour that is over waits for its marker, or missing events may now be known as lost.
    pub fn awaits_progress(&self, source: &str, now: i64) -> bool {
        self.read(|state| {
            let read_through = state.sources.get(source).map_or(0, |source| source.read_through);
            let mut tables = state.tables_that_workers_finish();
            let mut streams = state.streams.values();
            tables.any(|(_, table)| table.unmarked.range(..Hour::of(now)).next().is_some())
                || streams.any(|stream| stream.gap_since >= read_through && !stream.missing().is_empty())
        })
    }

    /// Writes or refreshes the marker of every finished hour that has changed.
    pub(crate) async fn finish_hours(&self, watermarks: &Watermarks) -> Result<()> {
        let now = self.env.now();
        let mut due = Vec::new();
        let mut silent = BTreeSet::new();
        self.read(|state| {
            for (name, table) in state.tables_that_workers_finish() {
                for (&hour, &changed) in table.unmarked.range(..Hour::of(now)) {
                    let Some(finished) = finished(state, watermarks, hour, now) else { break };
                    if state.may_be_marked(name, hour) && due.len() < MARKERS_A_ROUND {
                        silent.extend(
                            finished.silent.iter().map(|key| (key.clone(), state.streams[key].heard)),
                        );
                        due.push(FinishedHour {
                            table: name.clone(),
                            hour,
                            changed,
                            doubts: finished.doubts,
                        });
                    }
                }
            }
        });
        self.mark(due, silent).await
    }

    /// Marks the hours of derived `tables` that are finished in all `sources` and are not `held`, naming the
    /// agents that the sources' markers name. False, with nothing done, if a source has rows that were appended
    /// at or after the `position_read` by the job that derives them.
    pub async fn finish_derived_hours(
        &self,
        tables: &[&str],
        sources: &[&str],
        position_read: u64,
        held: &BTreeSet<Hour>,
    ) -> Result<bool> {
        let now = self.env.now();
        let hours = self.read(|state| {
            let sources = Vec::from_iter(sources.iter().filter_map(|source| state.tables.get(*source)));
            let is_marked = |source: &TableState, hour| {
                !source.unmarked.contains_key(&hour) && !state.is_marking(&source.summary.name, hour)
            };
            let mut hours = BTreeMap::<_, Vec<_>>::new();
            for (name, table) in tables.iter().filter_map(|&name| Some((name, state.tables.get(name)?))) {
                for (&hour, &changed) in table.unmarked.range(..Hour::of(now)) {
                    let is_finished =
                        !held.contains(&hour) && sources.iter().all(|source| is_marked(source, hour));
                    if is_finished && state.may_be_marked(name, hour) {
                        hours.entry(hour).or_default().push((name, changed));
                    }
                }
            }
            sources.iter().all(|source| source.summary.last_append < position_read).then_some(hours)
        });
        let Some(hours) = hours else { return Ok(false) };
        let mut due = Vec::new();
        for (hour, tables) in hours {
            let mut doubts = Doubts::default();
            for source in sources.iter().filter(|source| self.has_hour(source, hour)) {
                let mut more = self.doubts_in_marker(source, hour).await?;
                doubts.silent_agents.append(&mut more.silent_agents);
                doubts.incomplete_agents.append(&mut more.incomplete_agents);
            }
            for (table, changed) in tables {
                due.push(FinishedHour { table: table.into(), hour, changed, doubts: doubts.clone() });
            }
        }
        self.mark(due, BTreeSet::new()).await.map(|()| true)
    }

    /// Gives the markers of the compacted hours that are `wanted` their new count of files.
    pub(crate) async fn recount_markers(&self, wanted: impl Fn(&str, Hour) -> bool + Send) -> Result<()> {
        let mut hours = Vec::new();
        self.read(|state| {
            for (name, table) in &state.tables {
                let ready = table.miscounted.iter().filter(|(hour, _)| !state.is_marking(name, **hour));
                let due = ready.filter(|(hour, _)| wanted(name, **hour));
                hours.extend(due.map(|(hour, changed)| (name.clone(), *hour, *changed)));
            }
        });
        let reads = stream::iter(hours).map(|(table, hour, changed)| async move {
            let doubts = self.doubts_in_marker(&table, hour).await?;
            Result::<_>::Ok(FinishedHour { table, hour, changed, doubts })
        });
        self.mark(reads.buffered(REQUESTS_AT_ONCE).try_collect().await?, BTreeSet::new()).await
    }

    /// A marker that is not ours, such as the empty one of a Hadoop job, names nobody.
    async fn doubts_in_marker(&self, table: &str, hour: Hour) -> Result<Doubts> {
        let marker = self.store.get(&layout::marker_key(table, hour)).await?;
        Ok(marker.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default())
    }

    /// `silent` are the streams that were given up on, each with when it was last heard.
    fn mark(&self, due: Vec<FinishedHour>, silent: BTreeSet<(StreamKey, i64)>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let staging = stream::iter(due).map(|finished| async move {
                let folder = finished.hour.folder(&finished.table);
                self.unless_set_back(&folder, self.stage_marker(finished)).await
            });
            let staged: Vec<_> = staging.buffered(REQUESTS_AT_ONCE).try_collect().await?;
            let staged = Vec::from_iter(staged.into_iter().flatten());
            if staged.is_empty() {
                return Ok(());
            }
            let mut held = Vec::new();
            let mut outdated = Vec::new();
            self.commit(|state| {
                (held, outdated) = staged.iter().cloned().partition(|action| state.admits(action));
                let is_still_silent = |(key, heard): &&(StreamKey, i64)| {
                    state.streams.get(key).is_some_and(|stream| stream.heard == *heard && !stream.is_silent())
                };
                let keys = Vec::from_iter(silent.iter().filter(is_still_silent).map(|(key, _)| key.clone()));
                held.iter()
                    .cloned()
                    .chain((!keys.is_empty()).then_some(Action::MarkSilent { keys }))
                    .collect()
            })
            .await?;
            self.discard(&outdated).await?;
            self.publish_own(&held).await
        })
    }

    async fn stage_marker(
        &self,
        FinishedHour { table, hour, changed, doubts }: FinishedHour,
    ) -> Result<Action> {
        let files = self.list_hour(&table, hour).await?.files;
        // Until a compaction has come home, the folder has the old files in place of the new.
        let (incoming, outgoing) = self.read(|state| {
            state.swap(&table, hour).map_or((0, 0), |swap| (swap.incoming.len(), swap.outgoing.len()))
        });
        let success = Success {
            version: VERSION,
            rows: files.iter().map(|file| file.rows).sum(),
            files: (files.len() + outgoing).saturating_sub(incoming),
            finished_at: time::format(self.env.now()),
            doubts,
        };
        let name = self.stage(serde_json::to_vec(&success).expect("plain data").into()).await?;
        Ok(Action::FinishHour { marker: Marker { name, table, hour }, changed })
    }
}
