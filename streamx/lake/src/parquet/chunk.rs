//! Encodes one column of one row group, plain or with a dictionary: the encodings that every engine reads.

use arrow_buffer::BooleanBuffer;
use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::bloom_filter::Sbbf;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::ColumnDescPtr;

use super::cell::Cell;
use super::codec::{Codec, Compressor};
use super::dictionary::{Dictionary, marks, picked};
use super::field::TimeEncoding;
use super::pages::PageWriter;
use crate::schema::{Column, ColumnType, EVENT_ID};

/// Nobody looks values of this mean length up by their bounds.
const LONG_VALUE_BYTES: usize = 512;
const FAR_VALUE_BYTES: usize = 4 << 10;
const SMALL_SPILL_BYTES: usize = 16 << 10;

/// One column of some rows.
pub(crate) struct Cells<'a, T> {
    pub rows: usize,
    /// Which rows have a value. `None` if all do.
    pub present: Option<&'a BooleanBuffer>,
    pub entries: &'a [T],
    /// The entry of each value. Without them, the entries are the values.
    pub picks: Option<&'a [u32]>,
}

impl<T: Copy> Cells<'_, T> {
    pub(super) fn count(&self) -> usize {
        self.picks.map_or(self.entries.len(), <[u32]>::len)
    }

    #[inline]
    pub(super) fn get(&self, value: usize) -> T {
        self.entries[self.picks.map_or(value, |picks| picks[value] as usize)]
    }

    fn values(&self) -> impl ExactSizeIterator<Item = T> {
        (0..self.count()).map(|value| self.get(value))
    }
}

/// What a chunk is written for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Flush,
    /// A merged file, which stays, and so is worth bloom filters.
    Merge,
    /// Only the merge that writes it reads it.
    Spill,
}

pub(crate) struct Encoder {
    pub times: TimeEncoding,
    compressor: Compressor,
    /// Room for a page, which each chunk takes in turn.
    page: Vec<u8>,
}

impl Encoder {
    pub fn new(times: TimeEncoding) -> Self {
        Self { times, compressor: Compressor::default(), page: Vec::new() }
    }

    pub fn encode<'a, T: Cell<'a>>(
        &mut self,
        column: &Column,
        descriptor: &ColumnDescPtr,
        cells: &Cells<'_, T>,
        purpose: Purpose,
    ) -> Result<Chunk> {
        let physical = descriptor.physical_type();
        let count = cells.count();
        let plain_bytes = if T::VARIES { cells.values().map(T::size).sum() } else { 8 * count };
        let may_repeat = physical != Physical::BOOLEAN && !column.is_fixed(EVENT_ID) && count > 0;
        let dictionary = may_repeat.then(|| Dictionary::of(cells, plain_bytes, purpose)).flatten();

        let codec = self.codec(purpose, count, plain_bytes);
        let mut pages = PageWriter::new(descriptor.clone(), codec, &mut self.compressor, &mut self.page);
        match &dictionary {
            Some(dictionary) => pages.write_indexed(cells, dictionary)?,
            None => pages.write_plain(cells)?,
        }
        let (bytes, mut metadata) = pages.finish(cells.rows)?;

        let distinct = match &dictionary {
            Some(dictionary) => Cells { entries: &dictionary.distinct, picks: None, ..*cells },
            None => Cells { ..*cells },
        };
        let is_long = dictionary.is_none() && plain_bytes > LONG_VALUE_BYTES * count;
        if count == 0 || (purpose != Purpose::Spill && is_ordered(column, physical) && !is_long) {
            let nulls = (cells.rows - count) as u64;
            metadata = metadata.set_statistics(T::statistics(distinct.values(), descriptor, nulls));
        }
        let has_filter = purpose == Purpose::Merge && is_id(column) && count > 0;
        let bloom_filter = has_filter.then(|| bloom_filter(&distinct));
        Ok(Chunk { bytes, metadata: metadata.build()?, bloom_filter })
    }

    fn codec(&self, purpose: Purpose, count: usize, plain_bytes: usize) -> Codec {
        match purpose {
            // Only text shrinks by enough to repay the time.
            Purpose::Spill if plain_bytes <= (16 * count).max(SMALL_SPILL_BYTES) => Codec::None,
            Purpose::Spill => Codec::Zstd,
            // Such a lake is for Hive before 4, which reads zstd only with a native library that few have.
            _ if self.times == TimeEncoding::Int96 => Codec::Snappy,
            Purpose::Merge if plain_bytes > FAR_VALUE_BYTES * count => Codec::ZstdFar,
            _ => Codec::Zstd,
        }
    }
}

/// The order of the others means nothing to a query, and INT96 has no agreed one.
fn is_ordered(column: &Column, physical: Physical) -> bool {
    physical != Physical::INT96
        && !column.is_fixed(EVENT_ID)
        && !matches!(column.kind, ColumnType::Json | ColumnType::Binary)
}

fn is_id(column: &Column) -> bool {
    matches!(column.kind, ColumnType::String | ColumnType::Bigint)
        && (column.name == "id" || column.name.ends_with("_id"))
}

/// Its size is a power of two, which gives 8 to 16 bits a value, and 3% to 0.1% of false hits.
fn bloom_filter<'a, T: Cell<'a>>(cells: &Cells<'_, T>) -> Sbbf {
    let mut filter = Sbbf::new_with_num_of_bytes(cells.count());
    match cells.picks {
        // Entries are in the order of memory, which picks are not.
        Some(picks) => {
            picked(cells.entries, &marks(cells.entries, picks)).for_each(|cell| cell.add_to(&mut filter))
        }
        None => cells.entries.iter().for_each(|cell| cell.add_to(&mut filter)),
    }
    filter
}

pub(crate) struct Chunk {
    pub bytes: Bytes,
    pub metadata: ColumnChunkMetaData,
    bloom_filter: Option<Sbbf>,
}

impl Chunk {
    /// About what it takes in memory, which is more than it and its description take in a file.
    pub(super) fn size(&self) -> usize {
        let filter = self.bloom_filter.as_ref().map_or(0, |filter| 32 * filter.num_blocks());
        self.bytes.len() + filter + size_of::<Self>()
    }

    pub(super) fn append_to(self, group: &mut SerializedRowGroupWriter<'_, Vec<u8>>) -> Result<()> {
        let written = ColumnCloseResult {
            bytes_written: self.bytes.len() as u64,
            rows_written: self.metadata.num_values() as u64,
            metadata: self.metadata,
            bloom_filter: self.bloom_filter,
            column_index: None,
            offset_index: None,
        };
        group.append_column(&self.bytes, written)
    }
}
