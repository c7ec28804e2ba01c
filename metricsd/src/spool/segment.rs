//! A segment is a file of frames from one stream. This reads one, whole or damaged.

use std::io;
use std::sync::Arc;

use metricsd_schemas::id::StreamId;

use super::disk::DiskFile;
use super::frame::{HEADER_BYTES, Header, MAGIC};

const READ_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Segment {
    /// Orders a lane's segments, across streams.
    pub number: u64,
    pub stream: StreamId,
    /// How much of the file is synced, and so may be shipped.
    pub size: u64,
}

impl Segment {
    pub fn name(&self) -> String {
        format!("{:012}-{}.seg", self.number, self.stream)
    }

    pub fn from_file(name: &str, size: u64) -> Option<Self> {
        let (number, stream) = name.strip_suffix(".seg")?.split_once('-')?;
        Some(Self { number: number.parse().ok()?, stream: stream.parse().ok()?, size })
    }
}

/// What a segment holds at some offset.
pub(super) enum Found {
    Frame(Header),
    /// Bytes that fail their checksum, up to the next frame or the end.
    Damage {
        end: u64,
    },
    /// Nothing more, or only what an interrupted write leaves: a cut frame, or zeros.
    End,
}

pub(super) struct SegmentReader {
    file: Arc<dyn DiskFile>,
    stream: StreamId,
    buffer: Vec<u8>,
    /// The part of the file that `buffer` holds.
    buffered: std::ops::Range<u64>,
}

impl SegmentReader {
    pub fn new(file: Arc<dyn DiskFile>, stream: StreamId) -> Self {
        Self { file, stream, buffer: Vec::new(), buffered: 0..0 }
    }

    /// Looks at `offset` of a segment that ends at `size`. A read error is never taken for damage.
    pub fn find(&mut self, offset: u64, size: u64) -> io::Result<Found> {
        if size.saturating_sub(offset) < HEADER_BYTES as u64 {
            return Ok(Found::End);
        }
        let stream = self.stream;
        match Header::parse(self.bytes(offset, HEADER_BYTES, size)?, stream, offset) {
            Some(header) if header.frame_bytes() > size - offset => Ok(Found::End),
            Some(header) if header.matches(self.body(offset, &header, size)?) => Ok(Found::Frame(header)),
            Some(header) => Ok(Found::Damage { end: offset + header.frame_bytes() }),
            None => self.search(offset, size),
        }
    }

    pub fn body(&mut self, offset: u64, header: &Header, size: u64) -> io::Result<&[u8]> {
        self.bytes(offset + HEADER_BYTES as u64, header.body_bytes, size)
    }

    fn search(&mut self, mut offset: u64, size: u64) -> io::Result<Found> {
        let (stream, mut all_zero) = (self.stream, true);
        loop {
            let length = (size - offset).min(READ_BYTES as u64);
            let bytes = self.bytes(offset, length as usize, size)?;
            let is_header = |&at: &usize| Header::parse(&bytes[at..], stream, offset + at as u64).is_some();
            if let Some(at) = memchr::memmem::find_iter(bytes, MAGIC).find(is_header) {
                return Ok(Found::Damage { end: offset + at as u64 });
            }
            all_zero &= bytes.iter().all(|&byte| byte == 0);
            if offset + length == size {
                return Ok(if all_zero { Found::End } else { Found::Damage { end: size } });
            }
            offset += length - HEADER_BYTES as u64;
        }
    }

    /// Reads ahead, but never past `size`: later bytes may not be synced.
    pub fn bytes(&mut self, offset: u64, length: usize, size: u64) -> io::Result<&[u8]> {
        if offset < self.buffered.start || offset + length as u64 > self.buffered.end {
            let ahead = length.max((size - offset).min(READ_BYTES as u64) as usize);
            if self.buffer.len() < ahead || self.buffer.len() > 16 * ahead.max(READ_BYTES) {
                self.buffer = vec![0; ahead.max(READ_BYTES)];
            }
            self.buffered = 0..0;
            self.file.read_at(&mut self.buffer[..ahead], offset)?;
            self.buffered = offset..offset + ahead as u64;
        }
        Ok(&self.buffer[(offset - self.buffered.start) as usize..][..length])
    }
}
