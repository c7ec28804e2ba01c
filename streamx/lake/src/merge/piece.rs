//! Some rows that wait in the spill, and what it costs to have them in memory.

use std::ops::{Add, Range};

use parquet::basic::{Compression, ZstdLevel};
use parquet::file::reader::ChunkReader;

use crate::Result;
use crate::parquet::{Spill, StoredChunk};

/// Consecutive rows of a row group. All that grows with the rows or the columns is in the spill.
pub(super) struct Piece {
    /// The input that it is from, unless an earlier step carried it over.
    pub input: Option<usize>,
    pub holds_millis: bool,
    /// Within the row group.
    pub rows: Range<usize>,
    pub keys: Words,
    pub greatest_key: u64,
    pub chunks: Directory,
    pub weight: Weight,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub rows: usize,
    pub chunks: usize,
    /// Of the largest column, decompressed.
    pub column_bytes: usize,
    /// About what the rows take in a file.
    pub file_bytes: usize,
}

impl Weight {
    pub fn is_within(self, limit: Self) -> bool {
        self.rows <= limit.rows
            && self.chunks <= limit.chunks
            && self.column_bytes <= limit.column_bytes
            && self.file_bytes <= limit.file_bytes
    }

    /// How many steps it takes at least.
    pub fn steps(self, limit: Self) -> usize {
        let by_rows = self.rows.div_ceil(limit.rows);
        let by_column = self.column_bytes.div_ceil(limit.column_bytes);
        let by_file = self.file_bytes.div_ceil(limit.file_bytes);
        by_rows.max(by_column).max(by_file)
    }
}

impl Add for Weight {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            chunks: self.chunks + other.chunks,
            column_bytes: self.column_bytes + other.column_bytes,
            file_bytes: self.file_bytes + other.file_bytes,
        }
    }
}

/// Where some numbers are in the spill.
#[derive(Clone, Copy)]
pub(super) struct Words {
    offset: u64,
    count: usize,
}

impl Words {
    pub fn write(spill: &mut Spill, words: impl Iterator<Item = u64>) -> Result<Self> {
        let bytes = Vec::from_iter(words.map(u64::to_le_bytes));
        let written = Self { offset: spill.length(), count: bytes.len() };
        spill.append(bytes.as_flattened())?;
        Ok(written)
    }

    pub fn read(self, spill: &Spill) -> Result<Vec<u64>> {
        let bytes = spill.get_bytes(self.offset, 8 * self.count)?;
        Ok(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect())
    }
}

/// Lists a row group's chunks that have values, by position, in order.
#[derive(Clone, Copy)]
pub(super) struct Directory(Words);

impl Directory {
    pub fn write(spill: &mut Spill, chunks: &[(usize, StoredChunk)]) -> Result<Self> {
        let record = |(position, chunk): &(usize, StoredChunk)| {
            let codec = match chunk.compression {
                Compression::UNCOMPRESSED => 0,
                Compression::SNAPPY => 1,
                _ => 2,
            };
            [*position as u64, codec, chunk.bytes.start, chunk.bytes.end]
        };
        Words::write(spill, chunks.iter().flat_map(record)).map(Self)
    }

    pub fn read(self, spill: &Spill) -> Result<Vec<(usize, StoredChunk)>> {
        let codecs =
            [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::ZSTD(ZstdLevel::default())];
        let chunk = |&[position, codec, start, end]: &[u64; 4]| {
            (position as usize, StoredChunk { bytes: start..end, compression: codecs[codec as usize] })
        };
        Ok(self.0.read(spill)?.as_chunks().0.iter().map(chunk).collect())
    }
}
