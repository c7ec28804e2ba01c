//! The one path from any interface into the spool: limits, dimensions, compression.

mod dimensions;
mod refusal;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use metricsd_schemas::compression::{Compression, compress_hard};
use metricsd_schemas::id::EventId;
use metricsd_schemas::record::{self, Envelope, Format};
use metricsd_schemas::{names, time, without_bom};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub use self::dimensions::AgentDimensions;
pub use self::refusal::Refusal;
use crate::metrics::METRICS;
use crate::ship::TopicLimit;
use crate::spool::{Frame, Queue};

const MEMORY_BYTES: usize = 128 << 20;
const MEMORY_WAIT: Duration = Duration::from_secs(10);
/// Smaller payloads compress better in Kafka's batch, among their neighbours.
const COMPRESS_FROM_BYTES: usize = 32 << 10;
/// Framing a larger body would hold up the other connections.
const INLINE_BYTES: usize = 8 << 20;

pub type Pairs<'a> = Vec<(Cow<'a, str>, Cow<'a, str>)>;

/// What a caller says of its events, not yet checked.
#[derive(Debug, Default, PartialEq)]
pub struct Description<'a> {
    pub event_type: Cow<'a, str>,
    pub event_time: Option<Cow<'a, str>>,
    pub dimensions: Pairs<'a>,
    pub format: Format,
}

pub enum Payloads {
    One(Bytes),
    /// One event a line, blank lines aside.
    Lines(Bytes),
}

pub struct Accepted {
    pub events: u32,
    /// The others follow in order. `None` if there were no events.
    pub first_id: Option<EventId>,
}

pub struct Intake {
    dimensions: Arc<AgentDimensions>,
    queue: Arc<Queue>,
    limit: Arc<TopicLimit>,
    memory: Arc<Semaphore>,
}

impl Intake {
    pub fn new(dimensions: Arc<AgentDimensions>, queue: Arc<Queue>, limit: Arc<TopicLimit>) -> Self {
        Self { dimensions, queue, limit, memory: Arc::new(Semaphore::new(MEMORY_BYTES)) }
    }

    /// Takes a share of the memory for requests, before the bytes are read.
    pub async fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Refusal> {
        if let Ok(permit) = self.memory.clone().try_acquire_many_owned(bytes as u32) {
            return Ok(permit);
        }
        let waiting = tokio::time::timeout(MEMORY_WAIT, self.memory.clone().acquire_many_owned(bytes as u32));
        Box::pin(waiting).await.ok().and_then(Result::ok).ok_or(Refusal::Busy)
    }

    /// Checks a description, and encodes it as its events' envelope.
    pub fn envelope(&self, description: Description<'_>) -> Result<Vec<u8>, Refusal> {
        let Description { event_type, event_time: given_time, mut dimensions, format } = description;
        let event_type = names::event_type(&event_type)?;
        self.dimensions.admit(&mut dimensions)?;
        let parsed = given_time.as_deref().and_then(time::parse);
        let event_time =
            parsed.map(|time| time.millis).filter(|&millis| time::is_plausible(millis, time::now()));
        // A time that makes no sense is no reason to lose the event, nor to lose what the caller said.
        if let Some(nonsense) = given_time.filter(|_| event_time.is_none()) {
            dimensions::check("event_time", &nonsense)?;
            dimensions.push(("event_time".into(), nonsense));
        }
        let dimensions =
            self.dimensions.iter().chain(dimensions.iter().map(|(name, value)| (&**name, &**value)));
        let mut encoded = Vec::with_capacity(256);
        Envelope { event_type: &event_type, event_time, dimensions: dimensions.collect(), format }
            .encode(&mut encoded);
        Ok(encoded)
    }

    /// Returns once all the events are synced; on a refusal, none is acknowledged.
    pub async fn submit(
        &self,
        envelope: Vec<u8>,
        payloads: Payloads,
        memory: OwnedSemaphorePermit,
    ) -> Result<Accepted, Refusal> {
        let room = self.limit.record_bytes().saturating_sub(envelope.len() + record::OVERHEAD_BYTES);
        let (Payloads::One(body) | Payloads::Lines(body)) = &payloads;
        let frame = if body.len() <= INLINE_BYTES.min(room) {
            frame(&envelope, payloads, room)
        } else {
            let framing = tokio::task::spawn_blocking(move || frame(&envelope, payloads, room));
            framing.await.map_err(|_| Refusal::Busy)?
        };
        let frame = frame.inspect_err(|_| self.limit.doubt())?;
        let events = frame.events();
        let first_id = if events == 0 { None } else { Some(self.queue.append(frame, memory).await?) };
        METRICS.accepted.inc_by(events.into());
        Ok(Accepted { events, first_id })
    }
}

/// `room` is the largest payload, once compressed, that the topic takes.
fn frame(envelope: &[u8], payloads: Payloads, room: usize) -> Result<Frame, Refusal> {
    match payloads {
        Payloads::One(body) => {
            let (compression, packed) = pack(&body, room)?;
            let mut frame = Frame::new(&[], envelope, packed.len());
            frame.push(compression, &packed);
            Ok(frame)
        }
        Payloads::Lines(body) => {
            let mut frame = Frame::new(&[], envelope, body.len());
            for line in lines(&body) {
                let (compression, packed) = pack(line, room)?;
                frame.push(compression, &packed);
            }
            Ok(frame)
        }
    }
}

fn pack(payload: &[u8], room: usize) -> Result<(Compression, Cow<'_, [u8]>), Refusal> {
    let mut packed = (Compression::None, Cow::Borrowed(payload));
    if payload.len() >= COMPRESS_FROM_BYTES {
        let snappy = Compression::Snappy.compress(payload);
        if snappy.len() < payload.len() {
            packed = (Compression::Snappy, snappy);
        }
    }
    if packed.1.len() <= room {
        return Ok(packed);
    }
    match compress_hard(payload) {
        (compression, smallest) if smallest.len() <= room => Ok((compression, smallest.into())),
        (_, smallest) => Err(Refusal::OverTopicLimit { compressed: smallest.len(), room }),
    }
}

/// Splits on `\n` alone: engines write raw U+2028 inside strings.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text).chain([text.len()]);
    ends.map(move |end| without_bom(&text[std::mem::replace(&mut start, end + 1)..end]))
        .map(|line| line.strip_suffix(b"\r").unwrap_or(line))
        .filter(|line| !line.iter().all(u8::is_ascii_whitespace))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_as_people_save_them_are_the_same_events() {
        let saved = "\u{feff}{\"a\":1}\r\n\r\n \t\n{\"b\":\"\u{2028}\"}";
        assert_eq!(
            Vec::from_iter(lines(saved.as_bytes())),
            [b"{\"a\":1}", "{\"b\":\"\u{2028}\"}".as_bytes()]
        );
    }

    #[test]
    fn a_payload_is_compressed_only_as_hard_as_the_topic_needs() {
        let text = b"select 1 ".repeat(100_000);
        assert_eq!(pack(&text[..300], usize::MAX).unwrap().0, Compression::None);
        assert_eq!(pack(&text, usize::MAX).unwrap().0, Compression::Snappy);
        assert_eq!(pack(&text, 1000).unwrap().0, Compression::Zstd);
        assert!(matches!(pack(&text, 10), Err(Refusal::OverTopicLimit { .. })));
    }
}
