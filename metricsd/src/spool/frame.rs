//! A frame holds the events of one request, so they survive a crash all or none.
//!
//! ```text
//! header  "MSF1", body length u32, first number u64, received time i64, events u32,
//!         body CRC-32, header CRC-32                                  (little-endian)
//! body    receipt, envelope, (payload | envelope)...
//! each    varint(length * 8 + kind), bytes
//! ```
//!
//! A payload's kind is its compression. An envelope after the first has kind 7, and describes the
//! payloads that follow it.
//!
//! The header's checksum also covers the stream and the frame's offset, so a frame quoted inside a
//! payload is never taken for a real one when a reader searches past damage.

use metricsd_schemas::compression::Compression;
use metricsd_schemas::id::StreamId;

pub(super) const MAGIC: &[u8; 4] = b"MSF1";
pub(super) const HEADER_BYTES: usize = 36;
const LATER_ENVELOPE: u8 = 7;

/// A frame that has no place in a stream yet.
pub struct Frame {
    bytes: Vec<u8>,
    events: u32,
}

impl Frame {
    /// `receipt` is what recognises a repeat of the request, or empty. `envelope` is an encoded
    /// [`metricsd_schemas::record::Envelope`].
    pub fn new(receipt: &[u8], envelope: &[u8], payload_bytes: usize) -> Self {
        let room = HEADER_BYTES + receipt.len() + envelope.len() + payload_bytes + payload_bytes / 64 + 16;
        let mut bytes = Vec::with_capacity(room);
        bytes.resize(HEADER_BYTES, 0);
        put_part(&mut bytes, 0, receipt);
        put_part(&mut bytes, 0, envelope);
        Self { bytes, events: 0 }
    }

    pub fn push(&mut self, compression: Compression, payload: &[u8]) {
        put_part(&mut self.bytes, compression as u8, payload);
        self.events += 1;
    }

    /// Gives the payloads pushed from now on another envelope.
    pub fn push_envelope(&mut self, envelope: &[u8]) {
        put_part(&mut self.bytes, LATER_ENVELOPE, envelope);
    }

    /// What is kept of a frame once its events are shipped.
    pub(super) fn stub(receipt: &[u8], events: u32) -> Self {
        Self { events, ..Self::new(receipt, &[], 0) }
    }

    pub(super) fn has_receipt(&self) -> bool {
        self.bytes[HEADER_BYTES] != 0
    }

    pub fn events(&self) -> u32 {
        self.events
    }

    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Fills in the header and returns the bytes to write at `offset` of a segment.
    pub(super) fn place(
        &mut self,
        stream: StreamId,
        offset: u64,
        first_number: u64,
        received_time: i64,
    ) -> &[u8] {
        let (header, body) = self.bytes.split_at_mut(HEADER_BYTES);
        header[..4].copy_from_slice(MAGIC);
        header[4..8].copy_from_slice(&(body.len() as u32).to_le_bytes());
        header[8..16].copy_from_slice(&first_number.to_le_bytes());
        header[16..24].copy_from_slice(&received_time.to_le_bytes());
        header[24..28].copy_from_slice(&self.events.to_le_bytes());
        header[28..32].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        let checksum = header_checksum(header, stream, offset);
        header[32..].copy_from_slice(&checksum);
        &self.bytes
    }
}

fn header_checksum(header: &[u8], stream: StreamId, offset: u64) -> [u8; 4] {
    let mut covered = [0; 56];
    covered[..32].copy_from_slice(&header[..32]);
    covered[32..48].copy_from_slice(&stream.0.to_le_bytes());
    covered[48..].copy_from_slice(&offset.to_le_bytes());
    crc32fast::hash(&covered).to_le_bytes()
}

fn put_part(out: &mut Vec<u8>, kind: u8, bytes: &[u8]) {
    let mut tag = bytes.len() << 3 | usize::from(kind);
    while tag >= 0x80 {
        out.push(tag as u8 | 0x80);
        tag >>= 7;
    }
    out.push(tag as u8);
    out.extend_from_slice(bytes);
}

/// Takes the next payload off the front of a body, and updates `envelope` if another comes before it.
#[inline]
pub(super) fn take_payload<'a>(
    body: &mut &'a [u8],
    envelope: &mut &'a [u8],
) -> Option<(Compression, &'a [u8])> {
    loop {
        match take_part(body)? {
            (LATER_ENVELOPE, later) => *envelope = later,
            (kind, payload) => return Some((*Compression::ALL.get(usize::from(kind))?, payload)),
        }
    }
}

/// Takes the next part off the front of a body, with its kind.
pub(super) fn take_part<'a>(body: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let last = body.iter().take(5).position(|byte| byte & 0x80 == 0)?;
    let tag = body[..=last].iter().rev().fold(0, |tag, byte| tag << 7 | usize::from(byte & 0x7f));
    let (part, rest) = body[last + 1..].split_at_checked(tag >> 3)?;
    *body = rest;
    Some((tag as u8 & 7, part))
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub body_bytes: usize,
    pub first_number: u64,
    pub received_time: i64,
    pub events: u32,
    body_checksum: u32,
}

impl Header {
    pub fn parse(bytes: &[u8], stream: StreamId, offset: u64) -> Option<Self> {
        let bytes = bytes.first_chunk::<HEADER_BYTES>()?;
        if !bytes.starts_with(MAGIC) || bytes[32..] != header_checksum(bytes, stream, offset) {
            return None;
        }
        Some(Self {
            body_bytes: u32::from_le_bytes(*bytes[4..].first_chunk()?) as usize,
            first_number: u64::from_le_bytes(*bytes[8..].first_chunk()?),
            received_time: i64::from_le_bytes(*bytes[16..].first_chunk()?),
            events: u32::from_le_bytes(*bytes[24..].first_chunk()?),
            body_checksum: u32::from_le_bytes(*bytes[28..].first_chunk()?),
        })
    }

    pub fn matches(&self, body: &[u8]) -> bool {
        crc32fast::hash(body) == self.body_checksum
    }

    pub fn frame_bytes(&self) -> u64 {
        (HEADER_BYTES + self.body_bytes) as u64
    }

    pub fn next_number(&self) -> u64 {
        self.first_number.saturating_add(self.events.into())
    }
}
