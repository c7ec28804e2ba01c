//! Reads a column of the lake's own files back into cells. Values of a dictionary stay shared.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, SerializedPageReader};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::cell::{Cell, is_word};
use super::codec::{self, Decompressor};
use super::field::{TimeEncoding, descriptor};
use super::rle;
use super::spill::Spill;
use crate::schema::Column;

/// The pick of a row that has no value.
pub(crate) const NULL: u32 = u32::MAX;
const MOST_PAGE_ROWS: usize = 1 << 25;
/// Up to this size, one read for a chunk costs less than two for each page.
const WHOLE_CHUNK_BYTES: u64 = 128 << 10;

/// Where a column chunk is in a spill.
#[derive(Clone)]
pub(crate) struct StoredChunk {
    pub bytes: Range<u64>,
    pub compression: Compression,
}

impl StoredChunk {
    /// Yields pages that are still compressed.
    fn reader<'a>(&self, spill: &'a Spill, column: &ColumnDescPtr) -> Result<Box<dyn PageReader + 'a>> {
        let length = self.bytes.end - self.bytes.start;
        let metadata = ColumnChunkMetaData::builder(column.clone()).set_total_compressed_size(length as i64);
        if length <= WHOLE_CHUNK_BYTES {
            let bytes = Arc::new(spill.get_bytes(self.bytes.start, length as usize)?);
            return Ok(Box::new(SerializedPageReader::new(bytes, &metadata.build()?, 0, None)?));
        }
        let metadata = metadata.set_data_page_offset(self.bytes.start as i64).build()?;
        Ok(Box::new(SerializedPageReader::new(Arc::new(spill), &metadata, 0, None)?))
    }

    /// The rows of each page, and its size once decompressed. A dictionary has no rows.
    pub fn page_sizes(&self, spill: &Spill, column: &ColumnDescPtr) -> Result<Vec<(usize, usize)>> {
        let size = |page: Page| {
            let rows = if page.is_data_page() { page.num_values() as usize } else { 0 };
            Ok((rows, codec::plain_size(self.compression, page.buffer())?))
        };
        self.reader(spill, column)?.map(|page| size(page?)).collect()
    }

    /// The pages that hold `rows`.
    pub fn read(
        &self,
        spill: &Spill,
        column: &ColumnDescPtr,
        rows: Range<usize>,
        decompressor: &mut Decompressor,
    ) -> Result<Pages> {
        let mut reader = self.reader(spill, column)?;
        let mut pages = Pages { dictionary: None, data: Vec::new() };
        let mut row = 0;
        while row < rows.end {
            let page = reader.get_next_page()?.ok_or_else(|| damaged("has too few rows"))?;
            let count = page.num_values() as usize;
            if count > MOST_PAGE_ROWS {
                return Err(damaged("has a page of more rows than a flush holds"));
            }
            // The library can skip a page unread, but panics on a damaged header if it does.
            if page.is_data_page() && row + count <= rows.start {
                row += count;
                continue;
            }
            let content = decompressor.decompress(self.compression, page.buffer())?;
            match page {
                Page::DictionaryPage { .. } => pages.dictionary = Some((content, count)),
                Page::DataPage {
                    encoding: encoding @ (Encoding::PLAIN | Encoding::RLE_DICTIONARY), ..
                } => {
                    let wanted = rows.start.saturating_sub(row)..count.min(rows.end - row);
                    let is_indexed = encoding == Encoding::RLE_DICTIONARY;
                    pages.data.push(DataPage { content, rows: count, wanted, is_indexed });
                    row += count;
                }
                _ => return Err(damaged("has an encoding that streamx does not write")),
            }
        }
        Ok(pages)
    }
}

/// Decompressed pages of one chunk.
pub(crate) struct Pages {
    /// With its count of values.
    dictionary: Option<(Bytes, usize)>,
    data: Vec<DataPage>,
}

struct DataPage {
    content: Bytes,
    rows: usize,
    wanted: Range<usize>,
    is_indexed: bool,
}

/// One column of the rows of several chunks.
pub(crate) struct Decoded<T> {
    pub entries: Vec<T>,
    /// For each row, its entry or [`NULL`].
    pub picks: Vec<u32>,
    pub has_nulls: bool,
}

impl<T> Decoded<T> {
    pub fn with_capacity(rows: usize) -> Self {
        Self { entries: Vec::with_capacity(rows), picks: Vec::with_capacity(rows), has_nulls: false }
    }

    pub fn add_nulls(&mut self, rows: usize) {
        self.picks.resize(self.picks.len() + rows, NULL);
        self.has_nulls = true;
    }

    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Decoded<U> {
        let entries = self.entries.into_iter().map(convert).collect();
        Decoded { entries, picks: self.picks, has_nulls: self.has_nulls }
    }
}

impl<'a, T: Cell<'a>> Decoded<T> {
    pub fn of(pages: &'a Pages, column: &ColumnDescriptor) -> Result<Self> {
        let mut decoded = Self::with_capacity(0);
        decoded.add(pages, column)?;
        Ok(decoded)
    }

    pub fn add(&mut self, pages: &'a Pages, column: &ColumnDescriptor) -> Result<()> {
        let first = self.entries.len() as u32;
        if let Some((content, count)) = &pages.dictionary {
            T::read(content, *count, column, &mut self.entries)
                .ok_or_else(|| damaged("has a cut dictionary"))?;
        }
        let dictionary = first..self.entries.len() as u32;
        for page in &pages.data {
            self.add_page(page, column, &dictionary).ok_or_else(|| damaged("has a damaged page"))?;
        }
        Ok(())
    }

    fn add_page(
        &mut self,
        page: &'a DataPage,
        column: &ColumnDescriptor,
        dictionary: &Range<u32>,
    ) -> Option<()> {
        let (length, rest) = page.content.split_first_chunk()?;
        let (packed_levels, values) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        let mut levels = Vec::new();
        let mut count = page.rows;
        if !rle::are_all_present(packed_levels, page.rows) {
            rle::read(packed_levels, 1, page.rows, &mut levels)?;
            count = levels.iter().filter(|&&level| level != 0).count();
        }

        let start = self.picks.len();
        if !page.is_indexed {
            let first = self.entries.len() as u32;
            T::read(values, count, column, &mut self.entries)?;
            self.picks.extend(first..first + count as u32);
        } else if count > 0 {
            let (&width, indexes) = values.split_first()?;
            rle::read(indexes, width.into(), count, &mut self.picks)?;
            let added = &mut self.picks[start..];
            (added.iter().fold(0, |most, &index| index.max(most)) < dictionary.len() as u32).then_some(())?;
            added.iter_mut().for_each(|index| *index += dictionary.start);
        }

        if count < page.rows {
            self.has_nulls = true;
            let mut picks = self.picks.split_off(start).into_iter();
            levels
                .iter_mut()
                .for_each(|row| *row = if *row == 0 { NULL } else { picks.next().unwrap_or(NULL) });
            self.picks.extend(levels);
        }
        self.picks.truncate(start + page.wanted.end);
        self.picks.drain(start..start + page.wanted.start);
        Some(())
    }
}

/// For the fuzzer: decodes any bytes as an uncompressed chunk. For each row, whether it has a value.
#[doc(hidden)]
pub fn decode_chunk(bytes: &[u8], column: &Column, rows: Range<usize>) -> crate::Result<Vec<bool>> {
    fn present<'a, T: Cell<'a>>(decoded: Decoded<T>) -> Vec<bool> {
        decoded.picks.iter().map(|&pick| pick != NULL && decoded.entries[pick as usize].size() > 0).collect()
    }
    let mut spill = Spill::default();
    spill.append(bytes)?;
    let column = descriptor(0, column, TimeEncoding::Int96)?;
    let chunk = StoredChunk { bytes: 0..spill.length(), compression: Compression::UNCOMPRESSED };
    let pages = chunk.read(&spill, &column, rows, &mut Decompressor::default())?;
    Ok(if is_word(&column) {
        present(Decoded::<u64>::of(&pages, &column)?)
    } else {
        present(Decoded::<&[u8]>::of(&pages, &column)?)
    })
}

fn damaged(fault: &str) -> ParquetError {
    ParquetError::General(format!("a column {fault}"))
}
