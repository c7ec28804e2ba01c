//! Keeps memory and start-up time flat: moves old streams, files and notes to the index.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use metricsd_schemas::time::HOUR_MS;

use crate::ingest::{Stream, StreamKey};
use crate::layout::{ALL_HOURS, Hour};
use crate::state::{Action, State};
use crate::store::REQUESTS_AT_ONCE;
use crate::{Lake, Result};

/// Bounds a round's length while a lake of format 1 moves on.
const MONTHS_A_ROUND: usize = 64;
/// This long after an agent was last heard, the hours that it may have affected have their markers.
const LAST_MARKER_MS: i64 = 3 * HOUR_MS;

impl Lake {
    pub(super) async fn archive_if_due(&self) -> Result<()> {
        self.archive_streams().await?;
        self.archive_months(self.read(|state| self.months_due(state))).await?;
        self.archive_notes().await
    }

    /// Lists anew all months of a table that have changed.
    pub(crate) async fn archive_table(&self, name: &str) -> Result<()> {
        let months = self.read(|state| {
            let months = state.tables.get(name).into_iter().flat_map(|table| &table.months);
            months
                .filter(|(_, month)| month.weight() > 0)
                .map(|(number, _)| (name.to_owned(), *number))
                .collect()
        });
        self.archive_months(months).await
    }

    async fn archive_streams(&self) -> Result<()> {
        let shards = self.read(|state| {
            let enough = self.tuning.archive_streams_from;
            let mut shards = BTreeMap::<_, BTreeMap<StreamKey, Stream>>::new();
            if state.streams.len() < enough {
                return shards;
            }
            let old = old_streams(state, state.clock.trusted(self.env.now()), 2 * enough);
            if old.len() >= enough {
                for (key, stream) in old {
                    let shard = (key.shard(), state.stream_index.get(&key.shard()).cloned());
                    shards.entry(shard).or_default().insert(key.clone(), stream.clone());
                }
            }
            shards
        });
        let writes = shards.into_iter().map(|((shard, root), streams)| async move {
            let name = format!("shard {shard} of the stream index");
            self.unless_set_back(&name, self.if_current(self.write_shard(shard, root, streams))).await
        });
        self.commit_archives(Vec::from_iter(writes)).await
    }

    /// Those of format 1, whose index may hide an hour, and the others once enough has gathered. Heaviest first.
    fn months_due(&self, state: &State) -> Vec<(String, i64)> {
        let all = || {
            let tables = state.tables.iter();
            tables.flat_map(|(name, table)| {
                table.months.iter().map(move |(number, month)| (name, *number, month))
            })
        };
        let is_heavy =
            all().map(|(.., month)| month.weight()).sum::<usize>() >= self.tuning.archive_files_from;
        let due =
            all().filter(|(.., month)| !month.format_1_days.is_empty() || (is_heavy && month.weight() > 0));
        let mut due = Vec::from_iter(
            due.filter(|(table, number, _)| !self.chores.is_resting(&month_name(table, *number))),
        );
        due.sort_by_cached_key(|(.., month)| Reverse(month.weight()));
        due.into_iter().take(MONTHS_A_ROUND).map(|(table, number, _)| (table.clone(), number)).collect()
    }

    async fn archive_months(&self, months: Vec<(String, i64)>) -> Result<()> {
        let writes = months.into_iter().map(|(table, number)| async move {
            let write = self.following_index(|| self.archive_month(&table, number));
            self.unless_set_back(&month_name(&table, number), write).await
        });
        self.commit_archives(Vec::from_iter(writes)).await
    }

    async fn archive_month(&self, table: &str, number: i64) -> Result<Option<Action>> {
        let Some(table) = self.table(table) else { return Ok(None) };
        let (month, listed_at) = self.month(&table.name, number, &ALL_HOURS);
        if month.weight() == 0 {
            return Ok(None);
        }
        let month = &month;
        let archived = Arc::unwrap_or_clone(self.archived_days(month).await?);
        let days = stream::iter(month.unarchived_days()).then(|day| async move {
            Ok((day, self.files_of_month(month, &Hour::of_day(day), |_| true).await?))
        });
        self.write_month(&table, (number, month), listed_at, archived, days).await.map(Some)
    }

    async fn archive_notes(&self) -> Result<()> {
        let jobs = self.read(|state| {
            let recent: usize = state.jobs.values().map(|job| job.recent.len()).sum();
            let is_due = recent >= self.tuning.archive_notes_from;
            let due = state.jobs.iter().filter(|(_, job)| is_due && !job.recent.is_empty());
            Vec::from_iter(due.map(|(name, _)| name.clone()))
        });
        let writes = jobs.into_iter().map(|job| async move {
            let write = async { self.write_notes_index(&job).await.map(Some) };
            self.unless_set_back(&format!("the notes of {job}"), write).await
        });
        self.commit_archives(Vec::from_iter(writes)).await
    }

    /// An object that is missing because a rival's archive came first is no setback.
    async fn if_current(&self, write: impl Future<Output = Result<Action>>) -> Result<Option<Action>> {
        let roots = self.read(|state| state.stream_index.clone());
        let written = write.await;
        if written.is_err() {
            self.catch_up().await?;
            if self.read(|state| state.stream_index != roots) {
                return Ok(None);
            }
        }
        written.map(Some)
    }

    async fn commit_archives(
        &self,
        writes: Vec<impl Future<Output = Result<Option<Option<Action>>>>>,
    ) -> Result<()> {
        let actions: Vec<_> = stream::iter(writes).buffered(REQUESTS_AT_ONCE).try_collect().await?;
        if self.commit_and_follow_up(actions.into_iter().flatten().flatten().collect()).await? {
            self.chores.ask_for_snapshot();
        }
        Ok(())
    }
}

fn month_name(table: &str, number: i64) -> String {
    format!("month {number} of the index of {table}")
}

/// The streams that may leave memory. Of those that have ended, up to `room` stay for the reports that read no
/// index: first those that lack events, and then those of the last day, the newest first.
fn old_streams(state: &State, now: i64, room: usize) -> Vec<(&StreamKey, &Stream)> {
    let ended = state.streams.iter().filter(|(_, stream)| has_ended(stream, now));
    let (mut wanted, mut old): (Vec<_>, Vec<_>) =
        ended.partition(|(_, stream)| stream.is_recent(now) || stream.has_gaps());
    if wanted.len() > room {
        wanted.sort_by_cached_key(|(_, stream)| Reverse((stream.has_gaps(), stream.heard)));
        old.extend(wanted.drain(room..));
    }
    old
}

/// No hour waits for it any more, and none that is about to be finished has to name its agent.
fn has_ended(stream: &Stream, now: i64) -> bool {
    let is_running = stream.is_open() && !stream.is_given_up();
    let is_marked = now - stream.heard > LAST_MARKER_MS && (stream.is_silent() || !is_running);
    !(is_running || stream.has_gaps()) || is_marked || !stream.is_recent(now)
}
