//! Says what a record is: an agent's event, another producer's JSON, or something to reject.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use metricsd_schemas::heartbeat::HEARTBEAT_TYPE;
use metricsd_schemas::names::{self, MAX_NAME_BYTES, REJECTED_TABLE};
use metricsd_schemas::record::{Format, Record};
use metricsd_schemas::{MAX_PAYLOAD_BYTES, without_bom};

use crate::feed::Source;
use crate::json::Scanner;
use crate::shred::{Event, Outcome, Output, Shredder, Tables};

/// Which types records may have.
#[derive(Clone, Debug, Default)]
pub struct Routing {
    /// If there are any, other types are rejected.
    pub allowed_types: BTreeSet<String>,
    /// The type of plain JSON records, by topic, or under `None` for every topic.
    pub plain_types: BTreeMap<Option<String>, String>,
}

impl Routing {
    fn plain_type(&self, topic: &str) -> Cow<'_, str> {
        let configured = self.plain_types.get(&Some(topic.to_owned())).or(self.plain_types.get(&None));
        configured.map(|name| name.as_str().into()).unwrap_or_else(|| {
            let name = names::snake_case(topic);
            let name = &name[..name.len().min(MAX_NAME_BYTES - "topic_".len())];
            if names::event_type(name).is_ok() { name.to_owned() } else { format!("topic_{name}") }.into()
        })
    }

    fn check<'a>(&self, typed: &'a str) -> Result<Cow<'a, str>, String> {
        if typed == HEARTBEAT_TYPE {
            return Ok(typed.into());
        }
        let name = names::event_type(typed).map_err(|error| error.to_string())?;
        if self.allowed_types.is_empty() || self.allowed_types.contains(&*name) {
            Ok(name)
        } else {
            Err(format!("the type {name} is not one of the allowed types"))
        }
    }
}

/// A record and where it was read.
pub(crate) struct Raw<'a> {
    pub source: &'a Source,
    pub position: u64,
    pub timestamp: i64,
    pub value: &'a [u8],
}

impl<'a> Raw<'a> {
    pub fn decode(&self) -> Result<Option<Record<'a>>, String> {
        if Record::is_map(self.value) {
            Record::decode(self.value).map(Some).map_err(|e| e.to_string())
        } else {
            Ok(None)
        }
    }

    /// The id of a record that has none of its own.
    fn place(&self) -> String {
        format!("{}/{}", self.source.name, self.position)
    }
}

pub(crate) struct Decoder<'a, T, O> {
    pub routing: &'a Routing,
    pub shredder: &'a mut Shredder,
    pub tables: &'a T,
    pub output: &'a mut O,
}

impl<T: Tables, O: Output> Decoder<'_, T, O> {
    /// Writes one row, in the record's table or in `rejected`. False if it must wait for columns.
    pub fn write(&mut self, raw: &Raw<'_>, decoded: &Result<Option<Record<'_>>, String>) -> bool {
        let outcome = match decoded {
            Ok(Some(record)) => self.write_event(record),
            Ok(None) => self.write_plain(raw),
            Err(reason) => Err(reason.clone()),
        };
        match outcome.unwrap_or_else(Outcome::Rejected) {
            Outcome::Rejected(reason) => {
                self.reject(raw, decoded.as_ref().ok().and_then(Option::as_ref), &reason)
            }
            outcome => outcome == Outcome::Written,
        }
    }

    fn write_event(&mut self, record: &Record<'_>) -> Result<Outcome, String> {
        let event_type = &*self.routing.check(record.event_type)?;
        let payload = record.compression.decompress(record.payload, MAX_PAYLOAD_BYTES);
        let payload = &*payload.map_err(|error| format!("cannot read the payload: {error}"))?;
        let Record { id, event_time, received_time, format, ref dimensions, .. } = *record;
        let event = Event { id, event_type, event_time, received_time, dimensions, format, payload };
        Ok(self.shredder.shred(&event, self.tables, self.output))
    }

    fn write_plain(&mut self, raw: &Raw<'_>) -> Result<Outcome, String> {
        let mut scanner = Scanner::new(without_bom(raw.value));
        let is_json = simdutf8::basic::from_utf8(raw.value).is_ok()
            && scanner.skip(0).and_then(|()| scanner.finish()).is_ok();
        if !is_json {
            return Err("the record is neither a metricsd record nor JSON".into());
        }
        let (id, event_type) = (raw.place(), self.routing.plain_type(&raw.source.topic));
        let event = bare_event(raw, &id, self.routing.check(&event_type).map(|_| &*event_type)?);
        Ok(self.shredder.shred(&event, self.tables, self.output))
    }

    #[cold]
    fn reject(&mut self, raw: &Raw<'_>, record: Option<&Record<'_>>, reason: &str) -> bool {
        let place = raw.place();
        let mut dimensions = vec![("reason", reason), ("topic", &raw.source.topic), ("place", &place)];
        dimensions.extend(record.map(|record| ("event_type", record.event_type)));
        let event = Event {
            dimensions: &dimensions,
            ..bare_event(raw, record.map_or(&place, |record| record.id), REJECTED_TABLE)
        };
        let written = self.shredder.shred_verbatim(&event, self.tables, self.output) == Outcome::Written;
        crate::metrics::METRICS.rejected.inc_by(written.into());
        written
    }
}

fn bare_event<'a>(raw: &Raw<'a>, id: &'a str, event_type: &'a str) -> Event<'a> {
    let (received_time, payload) = (raw.timestamp, raw.value);
    Event { id, event_type, event_time: None, received_time, dimensions: &[], format: Format::Raw, payload }
}
