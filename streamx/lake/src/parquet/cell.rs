//! A value as Parquet stores it, and the plain encoding.

use std::hash::Hash;

use parquet::basic::Type as Physical;
use parquet::bloom_filter::Sbbf;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use super::statistics;

/// A `u64` has the bits of a boolean or a number. A `&[u8]` is text, binary, a decimal or an INT96.
pub(crate) trait Cell<'a>: Copy + Ord + Hash {
    /// Whether the values of a column may differ in size.
    const VARIES: bool;

    /// About what it takes in a plain page.
    fn size(self) -> usize;

    /// The bits of a word.
    fn number(self) -> Option<i64>;

    fn write(cells: impl ExactSizeIterator<Item = Self>, physical: Physical, page: &mut Vec<u8>);

    /// `None` if the page ends before `count` values.
    fn read(page: &'a [u8], count: usize, column: &ColumnDescriptor, cells: &mut Vec<Self>) -> Option<()>;

    fn statistics(cells: impl Iterator<Item = Self>, column: &ColumnDescriptor, nulls: u64) -> Statistics;

    fn add_to(self, filter: &mut Sbbf);
}

/// Whether the column's cells are `u64`.
pub(crate) fn is_word(column: &ColumnDescriptor) -> bool {
    !matches!(column.physical_type(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY | Physical::INT96)
}

impl Cell<'_> for u64 {
    const VARIES: bool = false;

    fn size(self) -> usize {
        8
    }

    fn number(self) -> Option<i64> {
        Some(self as i64)
    }

    fn write(cells: impl ExactSizeIterator<Item = Self>, physical: Physical, page: &mut Vec<u8>) {
        match physical {
            Physical::BOOLEAN => {
                let start = page.len();
                page.resize(start + cells.len().div_ceil(8), 0);
                cells.enumerate().for_each(|(at, flag)| page[start + at / 8] |= (flag as u8) << (at % 8));
            }
            Physical::INT32 | Physical::FLOAT => page.extend(cells.flat_map(|c| (c as u32).to_le_bytes())),
            _ => page.extend(cells.flat_map(u64::to_le_bytes)),
        }
    }

    fn read(page: &[u8], count: usize, column: &ColumnDescriptor, cells: &mut Vec<Self>) -> Option<()> {
        match column.physical_type() {
            Physical::BOOLEAN => {
                let bits = page.get(..count.div_ceil(8))?;
                cells.extend((0..count).map(|at| u64::from(bits[at / 8] >> (at % 8) & 1)));
            }
            Physical::INT32 | Physical::FLOAT => {
                let words = page.as_chunks().0.get(..count)?;
                cells.extend(words.iter().map(|&word| u64::from(u32::from_le_bytes(word))));
            }
            _ => cells.extend(page.as_chunks().0.get(..count)?.iter().map(|&word| u64::from_le_bytes(word))),
        }
        Some(())
    }

    fn statistics(cells: impl Iterator<Item = Self>, column: &ColumnDescriptor, nulls: u64) -> Statistics {
        statistics::of_words(cells, column.physical_type(), nulls)
    }

    fn add_to(self, filter: &mut Sbbf) {
        filter.insert(&self.to_le_bytes()[..]);
    }
}

impl<'a> Cell<'a> for &'a [u8] {
    const VARIES: bool = true;

    fn size(self) -> usize {
        4 + self.len()
    }

    fn number(self) -> Option<i64> {
        None
    }

    fn write(cells: impl ExactSizeIterator<Item = Self>, physical: Physical, page: &mut Vec<u8>) {
        for cell in cells {
            if physical == Physical::BYTE_ARRAY {
                page.extend_from_slice(&(cell.len() as u32).to_le_bytes());
            }
            page.extend_from_slice(cell);
        }
    }

    fn read(
        mut page: &'a [u8],
        count: usize,
        column: &ColumnDescriptor,
        cells: &mut Vec<Self>,
    ) -> Option<()> {
        let fixed_length = match column.physical_type() {
            Physical::BYTE_ARRAY => None,
            Physical::INT96 => Some(12),
            _ => Some(column.type_length() as usize),
        };
        for _ in 0..count {
            let length = match fixed_length {
                Some(length) => length,
                None => u32::from_le_bytes(*page.split_off(..4)?.first_chunk()?) as usize,
            };
            cells.push(page.split_off(..length)?);
        }
        Some(())
    }

    fn statistics(cells: impl Iterator<Item = Self>, column: &ColumnDescriptor, nulls: u64) -> Statistics {
        statistics::of_bytes(cells, column.physical_type(), nulls)
    }

    fn add_to(self, filter: &mut Sbbf) {
        filter.insert(self);
    }
}
