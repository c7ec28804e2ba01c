//! Turns a batch into a spool frame, with each payload in a form that fits the topic.

use std::borrow::Cow;

use metricsd_schemas::compression::{Compression, compress_hard};
use metricsd_schemas::{MAX_PAYLOAD_BYTES, record};

use super::{Batch, Refusal};
use crate::spool::Frame;

/// Smaller payloads compress better in Kafka's batch, among their neighbours.
const COMPRESS_FROM_BYTES: usize = 32 << 10;
/// Framing a larger body would hold up the other connections.
const INLINE_BYTES: usize = 8 << 20;
/// Envelopes, masks and a compressor's overhead can make a frame larger than its request.
const MAX_FRAME_BYTES: u64 = MAX_PAYLOAD_BYTES as u64 * 3 / 2;

/// `record_bytes` is the largest record that the topic takes.
pub(super) fn is_quick(batch: &Batch, record_bytes: usize) -> bool {
    let envelope = batch.runs.first().map_or(&[][..], |run| &run.envelope);
    batch.body.len() <= INLINE_BYTES.min(room(record_bytes, envelope))
}

/// `None` if there are no events. Also returns how many were dropped.
pub(super) fn frame(batch: Batch, record_bytes: usize) -> Result<(Option<Frame>, u32), Refusal> {
    let receipt = batch.identity().map(|identity| identity.receipt(0)).unwrap_or_default();
    let mut framer = Framer { frame: None, receipt: &receipt, unframed_bytes: batch.body.len() };
    for run in &batch.runs {
        let (mut envelope, room) = (Some(&run.envelope[..]), room(record_bytes, &run.envelope));
        run.payloads.try_for_each(&batch.body, |payload| {
            framer.push(envelope.take(), payload.len(), pack(payload, None, room)?)
        })?;
    }
    Ok((framer.frame, 0))
}

struct Framer<'a> {
    frame: Option<Frame>,
    receipt: &'a [u8],
    unframed_bytes: usize,
}

impl Framer<'_> {
    /// `envelope` is given for the first payload, and whenever it changes.
    #[inline]
    fn push(
        &mut self,
        envelope: Option<&[u8]>,
        given_bytes: usize,
        (compression, packed): (Compression, Cow<'_, [u8]>),
    ) -> Result<(), Refusal> {
        let frame = match (&mut self.frame, envelope) {
            (Some(frame), None) => frame,
            (Some(frame), Some(envelope)) => {
                frame.push_envelope(envelope);
                frame
            }
            (none, envelope) => {
                let expected = self.unframed_bytes - given_bytes + packed.len();
                none.insert(Frame::new(self.receipt, envelope.unwrap_or_default(), expected))
            }
        };
        frame.push(compression, &packed);
        if frame.size() > MAX_FRAME_BYTES { Err(Refusal::TooLarge) } else { Ok(()) }
    }
}

/// The largest payload, once compressed, that the topic takes.
fn room(record_bytes: usize, envelope: &[u8]) -> usize {
    record_bytes.saturating_sub(envelope.len() + record::OVERHEAD_BYTES)
}

#[inline]
fn pack(
    payload: &[u8],
    chosen: Option<Compression>,
    room: usize,
) -> Result<(Compression, Cow<'_, [u8]>), Refusal> {
    let mut packed = (Compression::None, Cow::Borrowed(payload));
    if let Some(chosen) = chosen {
        packed = (chosen, chosen.compress(payload));
    } else if payload.len() >= COMPRESS_FROM_BYTES {
        let snappy = Compression::Snappy.compress(payload);
        if snappy.len() < payload.len() {
            packed = (Compression::Snappy, snappy);
        }
    }
    if packed.1.len() <= room {
        return Ok(packed);
    }
    drop(packed);
    match compress_hard(payload) {
        (compression, smallest) if smallest.len() <= room => Ok((compression, smallest.into())),
        (_, smallest) => Err(Refusal::OverTopicLimit { compressed: smallest.len(), room }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payload_is_compressed_only_as_hard_as_the_topic_needs() {
        let text = b"select 1 ".repeat(100_000);
        assert_eq!(pack(&text[..300], None, usize::MAX).unwrap().0, Compression::None);
        assert_eq!(pack(&text, None, usize::MAX).unwrap().0, Compression::Snappy);
        assert_eq!(pack(&text, None, 1000).unwrap().0, Compression::Zstd);
        assert_eq!(pack(&text, Some(Compression::None), 1000).unwrap().0, Compression::Zstd);
        assert!(matches!(pack(&text, None, 10), Err(Refusal::OverTopicLimit { .. })));
    }
}
