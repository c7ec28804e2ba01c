//! Cuts a column chunk into pages of Parquet's first version, and compresses them.

use std::ops::Range;

use arrow_buffer::BooleanBuffer;
use bytes::Bytes;
use parquet::basic::{Encoding, PageType};
use parquet::column::page::{CompressedPage, Page, PageWriter as _};
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ColumnChunkMetaDataBuilder, PageEncodingStats};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::cell::Cell;
use super::chunk::Cells;
use super::codec::{Codec, Compressor};
use super::dictionary::Dictionary;
use super::rle;

const PAGE_ROWS: usize = 1 << 17;

pub(super) struct PageWriter<'a> {
    column: ColumnDescPtr,
    codec: Codec,
    compressor: &'a mut Compressor,
    /// The page under way, before it is compressed.
    page: &'a mut Vec<u8>,
    out: TrackedWrite<Vec<u8>>,
    plain_bytes: usize,
    dictionary_bytes: Option<usize>,
    data_pages: i32,
}

impl<'a> PageWriter<'a> {
    pub fn new(
        column: ColumnDescPtr,
        codec: Codec,
        compressor: &'a mut Compressor,
        page: &'a mut Vec<u8>,
    ) -> Self {
        Self {
            column,
            codec,
            compressor,
            page,
            out: TrackedWrite::new(Vec::new()),
            plain_bytes: 0,
            dictionary_bytes: None,
            data_pages: 0,
        }
    }

    pub fn write_plain<'c, T: Cell<'c>>(&mut self, cells: &Cells<'_, T>) -> Result<()> {
        let physical = self.column.physical_type();
        let page_bytes = self.codec.page_bytes();
        let fitting = |mut values: Range<usize>| {
            let mut bytes = 0;
            let is_full = |&at: &usize| {
                let size = cells.get(at).size();
                bytes += size;
                bytes > page_bytes && bytes > size
            };
            if T::VARIES { values.find(is_full) } else { None }
        };
        self.write_data(cells, fitting, |values, page| match cells.picks {
            None => T::write(cells.entries[values].iter().copied(), physical, page),
            Some(picks) => {
                T::write(picks[values].iter().map(|&at| cells.entries[at as usize]), physical, page)
            }
        })
    }

    pub fn write_indexed<'c, T: Cell<'c>>(
        &mut self,
        cells: &Cells<'_, T>,
        dictionary: &Dictionary<T>,
    ) -> Result<()> {
        T::write(dictionary.distinct.iter().copied(), self.column.physical_type(), self.page);
        let num_values = dictionary.distinct.len() as u32;
        self.end_page(|buf| Page::DictionaryPage {
            buf,
            num_values,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })?;
        self.dictionary_bytes = Some(self.out.bytes_written());
        let write = |values: Range<usize>, page: &mut Vec<u8>| {
            page.push(dictionary.width() as u8);
            rle::write_indexes(&dictionary.indexes[values], dictionary.width(), page);
        };
        self.write_data(cells, |_| None, write)
    }

    /// `first_left_out` finds the first of some values that does not fit in a page with those before it.
    fn write_data<T>(
        &mut self,
        cells: &Cells<'_, T>,
        first_left_out: impl Fn(Range<usize>) -> Option<usize>,
        write: impl Fn(Range<usize>, &mut Vec<u8>),
    ) -> Result<()> {
        let encoding = self.encoding();
        let mut row = 0;
        let mut value = 0;
        while row < cells.rows {
            let mut rows = PAGE_ROWS.min(cells.rows - row);
            let present = cells.present.map(|present| present.slice(row, rows));
            let mut count = present.as_ref().map_or(rows, BooleanBuffer::count_set_bits);
            if let Some(end) = first_left_out(value..value + count) {
                count = end - value;
                rows = present.as_ref().and_then(|present| present.set_indices().nth(count)).unwrap_or(count);
            }
            self.write_levels(present, rows, count);
            write(value..value + count, self.page);
            self.end_page(|buf| Page::DataPage {
                buf,
                num_values: rows as u32,
                encoding,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            })?;
            self.data_pages += 1;
            row += rows;
            value += count;
        }
        Ok(())
    }

    /// Starts a page with the levels of its `rows`, of which `count` have a value, after their length.
    fn write_levels(&mut self, present: Option<BooleanBuffer>, rows: usize, count: usize) {
        self.page.extend([0; 4]);
        match present.filter(|_| count > 0 && count < rows) {
            Some(present) => rle::write_levels(&present.slice(0, rows), self.page),
            None => rle::write_run((count > 0).into(), rows, 1, self.page),
        }
        let length = self.page.len() as u32 - 4;
        self.page[..4].copy_from_slice(&length.to_le_bytes());
    }

    fn end_page(&mut self, describe: impl FnOnce(Bytes) -> Page) -> Result<()> {
        let compressed = self.compressor.compress(self.codec, self.page)?;
        let page = CompressedPage::new(describe(compressed), self.page.len());
        self.page.clear();
        // One huge value is not held a third time while it is copied out.
        self.page.shrink_to(2 * self.codec.page_bytes());
        self.plain_bytes += SerializedPageWriter::new(&mut self.out).write_page(page)?.uncompressed_size;
        Ok(())
    }

    fn encoding(&self) -> Encoding {
        if self.dictionary_bytes.is_some() { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN }
    }

    /// The pages, and their description as if they started a file.
    pub fn finish(self, rows: usize) -> Result<(Bytes, ColumnChunkMetaDataBuilder)> {
        let encoding = self.encoding();
        // By these, engines know that a value which the dictionary lacks is not in the chunk.
        let dictionary =
            PageEncodingStats { page_type: PageType::DICTIONARY_PAGE, encoding: Encoding::PLAIN, count: 1 };
        let mut page_counts = Vec::from_iter(self.dictionary_bytes.map(|_| dictionary));
        page_counts.push(PageEncodingStats {
            page_type: PageType::DATA_PAGE,
            encoding,
            count: self.data_pages,
        });
        let bytes = Bytes::from(self.out.into_inner()?.into_boxed_slice());
        let metadata = ColumnChunkMetaData::builder(self.column)
            .set_compression(self.codec.compression())
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
            .set_page_encoding_stats(page_counts)
            .set_num_values(rows as i64)
            .set_dictionary_page_offset(self.dictionary_bytes.map(|_| 0))
            .set_data_page_offset(self.dictionary_bytes.unwrap_or(0) as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(self.plain_bytes as i64);
        Ok((bytes, metadata))
    }
}
