//! What a worker has read since its last flush began: rows, ids and positions.

use std::sync::Arc;

use metricsd_schemas::heartbeat::HEARTBEAT_TYPE;
use metricsd_schemas::id::EventId;
use metricsd_schemas::record::Record;
use metricsd_schemas::{MAX_PAYLOAD_BYTES, time};
use streamx_lake::log::{Advance, Reread, Table};
use streamx_lake::{Error, Lake, Result};

use crate::buffers::Buffers;
use crate::decode::{Decoder, Raw};
use crate::feed::{self, Batch, Source};
use crate::flush::Flush;
use crate::metrics::METRICS;
use crate::shred::{Shredder, Tables};
use crate::streams::Streams;
use crate::worker::WorkerSettings;

pub(crate) struct Pending {
    lake: Arc<Lake>,
    settings: Arc<WorkerSettings>,
    sources: Vec<Source>,
    /// By source: the progress since the last flush, and what to pass over after a rewind.
    advances: Vec<Advance>,
    rereads: Vec<Option<Reread>>,
    shredder: Shredder,
    streams: Streams,
    pub buffers: Buffers,
    oldest_received: Option<i64>,
    /// When the latest record was read.
    heard: i64,
}

/// The lake at one moment.
struct View {
    lake: Arc<Lake>,
    now: i64,
}

impl Tables for View {
    fn table(&self, name: &str) -> Option<Table> {
        let outline = |table: &Table| Table {
            created: table.created,
            columns: table.columns.clone(),
            ..Table::default()
        };
        self.lake.read(|state| state.tables.get(name).map(outline))
    }

    fn has_room_for(&self, name: &str) -> bool {
        self.lake.read(|state| state.has_room_for(name))
    }

    fn now(&self) -> i64 {
        self.now
    }
}

impl Pending {
    /// Starts from the log's positions, as the lake last read them.
    pub fn new(lake: Arc<Lake>, settings: Arc<WorkerSettings>, sources: Vec<Source>) -> Self {
        let logged =
            |source: &Source| lake.read(|state| state.sources.get(&source.name).cloned().unwrap_or_default());
        let start = |logged: streamx_lake::log::Source| {
            let (position, newest_record) = (logged.position, logged.newest_record);
            (Advance { from: position, to: position, newest_record, ..Advance::default() }, logged.reread)
        };
        let (advances, rereads) = sources.iter().map(logged).map(start).unzip();
        let (shredder, buffers) =
            (Shredder::new(settings.declarations.clone()), Buffers::new(settings.buffer_bytes));
        let streams = Streams::default();
        Self {
            lake,
            settings,
            sources,
            advances,
            rereads,
            shredder,
            streams,
            buffers,
            oldest_received: None,
            heard: 0,
        }
    }

    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    pub fn positions(&self) -> Vec<Option<u64>> {
        self.advances.iter().map(|advance| advance.to).collect()
    }

    pub async fn read(&mut self, batch: &Batch) -> Result<()> {
        let view = View { lake: self.lake.clone(), now: self.lake.env.now() };
        let sources = self.sources.clone();
        let raw = |record: &feed::Record| Raw {
            source: &sources[record.source],
            position: record.position,
            timestamp: record.timestamp.unwrap_or(view.now),
            value: &batch.bytes[record.value.clone()],
        };
        self.heard = if batch.records.is_empty() { self.heard } else { view.now };
        let mut waiting = Vec::new();
        for record in &batch.records {
            let (raw, advance) = (raw(record), &mut self.advances[record.source]);
            advance.to = Some(record.position + 1);
            advance.newest_record = advance.newest_record.max(record.timestamp.unwrap_or(0));
            if raw.value.is_empty() {
                METRICS.empty.inc();
                continue;
            }
            let decoded = raw.decode();
            let is_new = match &decoded {
                Ok(Some(event)) if self.continues_run(&raw, event) => true,
                Ok(Some(event)) => self.admit(&raw, event, view.now).await?,
                _ => !self.rereads[record.source]
                    .is_some_and(|reread| reread.covers(raw.position, raw.timestamp)),
            };
            if !is_new {
                METRICS.duplicates.inc();
                continue;
            }
            let received = decoded.as_ref().ok().and_then(|event| Some(event.as_ref()?.received_time));
            self.oldest_received.get_or_insert(received.unwrap_or(raw.timestamp));
            if !self.decoder(&view).write(&raw, &decoded) {
                waiting.push(raw);
            } else if self.buffers.needs_compressing() {
                self.buffers.compress(&self.lake, &self.shredder).await?;
            }
        }
        while !waiting.is_empty() {
            self.claim_columns(&view).await?;
            for raw in std::mem::take(&mut waiting) {
                if !self.decoder(&view).write(&raw, &raw.decode()) {
                    waiting.push(raw);
                }
                self.buffers.compress(&self.lake, &self.shredder).await?;
            }
        }
        METRICS.read.inc_by(batch.records.len() as u64);
        batch.progress.iter().for_each(|(source, progress)| self.note_progress(*source, progress));
        self.buffers.collect(usize::MAX).await
    }

    fn decoder<'a>(&'a mut self, view: &'a View) -> Decoder<'a, View, Buffers> {
        Decoder {
            routing: &self.settings.routing,
            shredder: &mut self.shredder,
            tables: view,
            output: &mut self.buffers,
        }
    }

    #[inline]
    fn continues_run(&mut self, raw: &Raw<'_>, event: &Record<'_>) -> bool {
        event.event_type != HEARTBEAT_TYPE
            && EventId::split(event.id)
                .is_ok_and(|(stream, number)| self.streams.continues(&raw.source.topic, stream, number))
    }

    async fn admit(&mut self, raw: &Raw<'_>, event: &Record<'_>, now: i64) -> Result<bool> {
        // Decoding checked the id.
        let Ok(id) = event.id.parse() else { return Ok(true) };
        let is_new = self.streams.admit(&self.lake, &raw.source.topic, id).await?;
        if is_new && event.event_type == HEARTBEAT_TYPE {
            let payload = event.compression.decompress(event.payload, MAX_PAYLOAD_BYTES).unwrap_or_default();
            if let Ok(heartbeat) = serde_json::from_slice(&payload) {
                // One heartbeat from a clock that is far out must not stand for all later ones.
                let time = if time::is_plausible(event.received_time, now) {
                    event.received_time.min(now)
                } else {
                    now
                };
                self.streams.note_heartbeat(&raw.source.topic, id, time, &heartbeat);
            }
        }
        Ok(is_new)
    }

    async fn claim_columns(&mut self, view: &View) -> Result<()> {
        METRICS.siblings.inc_by(self.lake.claim(&self.shredder.wanted()).await? as u64);
        self.shredder.refresh(view).map_err(|table| Error::Conflict(format!("the table {table} was dropped")))
    }

    fn note_progress(&mut self, source: usize, progress: &Advance) {
        let advance = &mut self.advances[source];
        advance.to = progress.to.or(advance.to);
        advance.read_through = advance.read_through.max(progress.read_through);
        advance.reachable_since = advance.reachable_since.max(progress.reachable_since);
        advance.lost.extend(progress.lost.iter().cloned());
        if let Some(rewound) = progress.rewound {
            advance.rewound = Some(Reread { newest_record: advance.newest_record, ..rewound });
            self.rereads[source] = advance.rewound;
        }
    }

    /// Everything so far as a flush, unless there is nothing to tell. The flush before must be committed.
    pub fn take_flush(&mut self) -> Option<Flush> {
        let now = self.lake.env.now();
        let has_moved = |advance: &Advance| advance.to != advance.from || advance.rewound.is_some();
        let has_news = |advance: &Advance| has_moved(advance) || advance.read_through > 0;
        let is_awaited = |(source, advance): (&Source, &Advance)| {
            has_news(advance) && self.lake.read(|state| state.awaits_progress(&source.name, now))
        };
        if !(self.advances.iter().any(has_moved) || self.sources.iter().zip(&self.advances).any(is_awaited)) {
            return None;
        }
        let mut advances = Vec::new();
        for (source, advance) in
            self.sources.iter().zip(&mut self.advances).filter(|(_, advance)| has_news(advance))
        {
            let next = Advance {
                from: advance.to,
                to: advance.to,
                newest_record: advance.newest_record,
                ..Advance::default()
            };
            advances.push((source.name.clone(), std::mem::replace(advance, next)));
        }
        let buffers = std::mem::replace(&mut self.buffers, Buffers::new(self.settings.buffer_bytes));
        let layouts = buffers.tables().map(|table| (table, self.shredder.layout(table).clone())).collect();
        let (streams, oldest_received) = (self.streams.take_news(self.heard), self.oldest_received.take());
        Some(Flush { buffers, layouts, streams, advances, oldest_received })
    }
}
