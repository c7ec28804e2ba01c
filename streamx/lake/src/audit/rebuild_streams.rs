//! Rebuilds damaged nodes of the stream index from the `event_id`s in the tables.
//!
//! That brings back what drops a resend. Their agents, ends and gaps stay unknown.

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use futures_util::{StreamExt, TryStreamExt, stream};
use metricsd_schemas::id::{EventId, StreamId};
use metricsd_schemas::names::FIXED_COLUMNS;

use super::Rebuilt;
use crate::index::{Damaged, Shard};
use crate::ingest::{Numbers, Stream, StreamKey};
use crate::layout::{ALL_HOURS, Hour};
use crate::log::Outcome;
use crate::schema::EVENT_ID;
use crate::state::{Action, State};
use crate::store::REQUESTS_AT_ONCE;
use crate::{DataFile, Error, Extent, Lake, Result, scan};

/// A table that has expired leaves a gap wherever it had an event. Past this many, a stream's oldest are closed.
const MOST_RANGES: usize = 1 << 16;

type Ids = BTreeMap<StreamId, Numbers>;
/// By shard.
type Damage = BTreeMap<u8, Vec<Damaged>>;

fn shard_of(stream: StreamId) -> u8 {
    StreamKey::rebuilt(stream).shard()
}

impl Lake {
    /// `None` if nothing is damaged.
    pub(super) async fn rebuild_stream_index(&self) -> Result<Option<Rebuilt>> {
        let mut damage = Damage::new();
        let mut shards = stream::iter(0..=u8::MAX)
            .map(|number| async move { Ok::<_, Error>((number, self.shard(number).await?.damaged)) })
            .buffered(REQUESTS_AT_ONCE);
        while let Some((number, nodes)) = shards.try_next().await? {
            damage.extend((!nodes.is_empty()).then_some((number, nodes)));
        }
        if damage.is_empty() {
            return Ok(None);
        }
        let ids = self.ids_in_tables(&damage).await?;
        for &number in damage.keys() {
            while !self.try_rebuild_shard(number, &ids).await? {}
        }
        let objects = damage.into_values().flatten().map(|node| node.key).collect();
        Ok(Some(Rebuilt { objects, table: None, lost: Extent::default() }))
    }

    /// Hour by hour through all tables, since a stream's numbers are spread over those, and join up that way.
    async fn ids_in_tables(&self, damage: &Damage) -> Result<Ids> {
        let tables = Vec::from_iter(self.tables().into_iter().filter(|table| table.holds_events()));
        let hours = BTreeSet::from_iter(tables.iter().flat_map(|table| self.hours(&table.name, &ALL_HOURS)));
        let mut ids = Ids::new();
        for hour in hours {
            let having = tables.iter().filter(|table| self.has_hour(&table.name, hour));
            let reads =
                having.map(|table| scan::retrying(move || self.ids_in_hour(&table.name, hour, damage)));
            let mut reads = stream::iter(Vec::from_iter(reads)).buffered(REQUESTS_AT_ONCE);
            let mut touched = BTreeSet::new();
            while let Some(found) = reads.try_next().await? {
                for (stream, numbers) in found {
                    ids.entry(stream).or_default().extend(numbers);
                    touched.insert(stream);
                }
            }
            for stream in touched {
                ids.entry(stream).and_modify(close_oldest_gaps);
            }
        }
        Ok(ids)
    }

    async fn ids_in_hour(&self, table: &str, hour: Hour, damage: &Damage) -> Result<Ids> {
        let mut ids = Ids::new();
        for file in self.files(table, &(hour..hour.next())).await? {
            match self.add_ids_in_file(table, &file, damage, &mut ids).await {
                // The audit names it. Its events are gone, so a resend of them is welcome.
                Err(Error::Unreadable { .. }) => {}
                other => other?,
            }
        }
        Ok(ids)
    }

    async fn add_ids_in_file(
        &self,
        table: &str,
        file: &DataFile,
        damage: &Damage,
        ids: &mut Ids,
    ) -> Result<()> {
        let is_lost = |id: &EventId| {
            damage
                .get(&shard_of(id.stream))
                .is_some_and(|nodes| nodes.iter().any(|node| node.covers(id.stream)))
        };
        let add = |batch: RecordBatch| {
            let texts =
                batch.columns().iter().filter_map(|column| column.as_string_opt::<i32>()).flatten().flatten();
            for EventId { stream, number } in texts.filter_map(|text| text.parse().ok()).filter(is_lost) {
                ids.entry(stream).or_default().insert(number..number + 1);
            }
            Ok(())
        };
        self.open_file(table, file).await?.scan(|name| name == FIXED_COLUMNS[EVENT_ID], add).await
    }

    /// False if a worker has changed the shard meanwhile.
    async fn try_rebuild_shard(&self, number: u8, ids: &Ids) -> Result<bool> {
        let mut shard = self.shard(number).await?;
        let in_memory = BTreeSet::from_iter(shard.recent.keys().map(|key| key.stream));
        let own =
            ids.iter().filter(|(stream, _)| shard_of(**stream) == number && !in_memory.contains(stream));
        shard.archived.extend(own.map(|(stream, ids)| (StreamKey::rebuilt(*stream), rebuilt_stream(ids))));
        let recount = Action::RecountLosses { shard: number, streams: archived_losses(&shard) };
        let rewrite = [self.rewrite_shard(number, shard).await?];
        let plan = |state: &State| {
            restore(state, number, ids).chain(rewrite.clone()).chain([recount.clone()]).collect()
        };
        match self.try_commit(plan).await? {
            Outcome::Committed(_) => self.follow_up(&rewrite).await.map(|()| true),
            Outcome::Refused { .. } => self.discard(&rewrite).await.map(|()| false),
            Outcome::InDoubt => Ok(false),
        }
    }
}

fn close_oldest_gaps(numbers: &mut Numbers) {
    if numbers.len() > MOST_RANGES
        && let Some(middle) = numbers.iter().nth(numbers.len() - MOST_RANGES / 2)
    {
        let closed = numbers.first().map_or(0, |first| first.start)..middle.end;
        numbers.insert(closed);
    }
}

/// Its gaps may be rows that have expired, so they are no finding. Their events are still taken if they come.
fn rebuilt_stream(ids: &Numbers) -> Stream {
    let stream = Stream { ids: ids.clone(), ..Stream::default() };
    Stream { accepted_loss: stream.missing(), ..stream }
}

fn archived_losses(shard: &Shard) -> u64 {
    shard.archived.iter().filter(|(key, stream)| stream.has_gaps() && !shard.recent.contains_key(key)).count()
        as u64
}

/// A stream that was heard again while its node was damaged was taken for new, and lacks its older ids.
fn restore(state: &State, shard: u8, ids: &Ids) -> impl Iterator<Item = Action> {
    state.streams.keys().filter(move |key| key.shard() == shard).filter_map(|key| {
        let stream = Stream { ids: ids.get(&key.stream)?.clone(), ..Stream::default() };
        Some(Action::RestoreStream { key: key.clone(), stream })
    })
}
