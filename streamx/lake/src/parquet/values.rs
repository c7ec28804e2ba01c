//! One column of some rows, as it is gathered, and its way to the encoder.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use parquet::errors::Result;

use super::cell::is_word;
use super::chunk::{Cells, Chunk, Encoder, Purpose};
use super::field::{TimeEncoding, descriptor, int96};
use crate::schema::{Column, ColumnType};

/// A decimal of up to this many digits fits a word.
pub(super) const SHORT_DECIMAL_DIGITS: u8 = 18;

/// The values that are present, without places for the nulls.
pub(super) struct Values {
    /// The row after the latest value's.
    pub end: usize,
    /// The rows before `end` that have no value.
    pub gaps: Vec<Range<u32>>,
    /// The bits of each number, or the end of each value in `text`.
    pub words: Vec<u64>,
    pub text: Vec<u8>,
}

impl Values {
    pub fn new() -> Self {
        Self { end: 0, gaps: Vec::new(), words: Vec::new(), text: Vec::new() }
    }

    pub fn repeated(number: i64, rows: usize) -> Self {
        Self { end: rows, words: vec![number as u64; rows], ..Self::new() }
    }

    pub fn numbers(&self) -> impl Iterator<Item = i64> {
        self.words.iter().map(|&word| word as i64)
    }

    pub fn texts(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        self.words
            .iter()
            .map(move |&end| &self.text[std::mem::replace(&mut start, end as usize)..end as usize])
    }

    /// Which of `rows` rows have a value. `None` if all do.
    pub fn present(&self, rows: usize) -> Option<BooleanBuffer> {
        if self.words.len() == rows {
            return None;
        }
        let mut present = BooleanBufferBuilder::new(rows);
        let gaps = self.gaps.iter().map(|gap| gap.start as usize..gap.end as usize);
        for gap in gaps.chain(std::iter::once(self.end..rows)) {
            present.append_n(gap.start - present.len(), true);
            present.append_n(gap.len(), false);
        }
        Some(present.finish())
    }

    pub fn encode(
        mut self,
        position: usize,
        column: &Column,
        rows: usize,
        encoder: &mut Encoder,
    ) -> Result<Chunk> {
        let descriptor = descriptor(position, column, encoder.times)?;
        let present = self.present(rows);
        let present = present.as_ref();
        if is_word(&descriptor) {
            self.convert_words(column.kind, encoder.times);
            let cells = Cells { rows, present, entries: &self.words, picks: None };
            return encoder.encode(column, &descriptor, &cells, Purpose::Flush);
        }
        let digits: Vec<_>;
        let times: Vec<_>;
        let entries: Vec<&[u8]> = match column.kind {
            ColumnType::Decimal { precision, .. } => {
                digits = self.big_endian_digits(precision);
                digits.iter().map(|digits| &digits[16 - descriptor.type_length() as usize..]).collect()
            }
            kind if kind.is_timestamp() => {
                let unit_ns = if kind == ColumnType::Timestamp { 1_000_000 } else { 1000 };
                times = self.numbers().map(|time| int96(time, unit_ns)).collect();
                times.iter().map(|time| &time[..]).collect()
            }
            _ => self.texts().collect(),
        };
        let cells = Cells { rows, present, entries: &entries, picks: None };
        encoder.encode(column, &descriptor, &cells, Purpose::Flush)
    }

    fn convert_words(&mut self, kind: ColumnType, times: TimeEncoding) {
        let words = self.words.iter_mut();
        match kind {
            ColumnType::Float => {
                words.for_each(|word| *word = (f64::from_bits(*word) as f32).to_bits().into())
            }
            ColumnType::Timestamp if times == TimeEncoding::Micros => {
                words.for_each(|word| *word = (*word as i64).saturating_mul(1000) as u64);
            }
            _ => {}
        }
    }

    fn big_endian_digits(&self, precision: u8) -> Vec<[u8; 16]> {
        if precision <= SHORT_DECIMAL_DIGITS {
            return self.numbers().map(|digits| i128::from(digits).to_be_bytes()).collect();
        }
        self.text.as_chunks().0.iter().map(|&digits| i128::from_le_bytes(digits).to_be_bytes()).collect()
    }
}
