//! One file that may not fit in memory. Readers see a file whole or not at all, which no set of files gives.

use super::Rows;
use super::field::TimeEncoding;
use super::file::{FileBuilder, RowGroup};
use super::spill::{Content, Spill};
use crate::layout::Hour;
use crate::schema::Column;
use crate::{DataFile, Result};

pub struct LargeFile {
    spill: Spill,
    rows: u64,
    times: TimeEncoding,
    checksum: crc32fast::Hasher,
}

impl LargeFile {
    /// Makes a row group of each batch. It blocks, so it needs a thread of its own.
    /// `written` is told the size after each, and may refuse it.
    pub fn write<E: From<crate::Error>>(
        batches: impl Iterator<Item = Rows>,
        columns: &[Column],
        times: TimeEncoding,
        written: impl Fn(u64) -> Result<(), E>,
    ) -> Result<Self, E> {
        let mut large = Self::new(times);
        let mut builder = FileBuilder::new(columns, times, 0)?;
        for rows in batches {
            large.append(&mut builder, RowGroup::encode(rows, columns, times)?)?;
            written(large.bytes())?;
        }
        large.finish(builder)?;
        Ok(large)
    }

    pub(crate) fn new(times: TimeEncoding) -> Self {
        Self { spill: Spill::default(), rows: 0, times, checksum: crc32fast::Hasher::new() }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.spill.length()
    }

    pub(crate) fn append(&mut self, builder: &mut FileBuilder, group: RowGroup) -> Result<()> {
        self.rows += group.rows as u64;
        builder.append(group, 0)?;
        self.extend(&builder.take()?)
    }

    pub(crate) fn finish(&mut self, builder: FileBuilder) -> Result<()> {
        self.extend(&builder.finish()?)
    }

    fn extend(&mut self, bytes: &[u8]) -> Result<()> {
        self.checksum.update(bytes);
        self.spill.append(bytes)
    }

    /// Its content, and its description, which has no name or times yet.
    pub(crate) fn into_parts(self, hour: Hour) -> Result<(Content, DataFile)> {
        let file = DataFile {
            hour,
            rows: self.rows,
            bytes: self.spill.length(),
            crc32: self.checksum.finalize(),
            micros: self.times != TimeEncoding::Millis,
            ..DataFile::default()
        };
        Ok((self.spill.into_content()?, file))
    }
}
