//! A merged file under way.

use crate::Result;
use crate::parquet::{FileBuilder, LargeFile, RowGroup, TimeEncoding};
use crate::schema::Column;

/// No column takes more in the footer for its place in the schema, or for a chunk without values, besides its
/// name. One with values is counted with its row group.
const DESCRIPTION_BYTES: usize = 64;
/// Writers and readers hold a description of each in memory.
const MOST_CHUNKS: usize = 1 << 15;

pub(super) struct Output {
    builder: FileBuilder,
    file: LargeFile,
    groups: usize,
    columns: usize,
    /// At least what the file would take if it ended now.
    bytes: usize,
    /// What the schema takes in the footer, and each row group again.
    description_bytes: usize,
    oldest_event: i64,
    newest_event: i64,
}

pub(super) struct Finished {
    pub file: LargeFile,
    pub oldest_event: i64,
    pub newest_event: i64,
}

impl Output {
    pub fn new(columns: &[Column], times: TimeEncoding, property: Option<(&str, String)>) -> Result<Self> {
        let description_bytes = columns.iter().map(|column| column.name.len() + DESCRIPTION_BYTES).sum();
        let mut builder = FileBuilder::new(columns, times, 0)?;
        let mut bytes = description_bytes;
        if let Some((key, value)) = property {
            builder.set_property(key, &value);
            bytes += key.len() + value.len();
        }
        Ok(Self {
            builder,
            file: LargeFile::new(times),
            groups: 0,
            columns: columns.len(),
            bytes,
            description_bytes,
            oldest_event: i64::MAX,
            newest_event: i64::MIN,
        })
    }

    pub fn has_room_for(&self, group: &RowGroup, largest_bytes: u64) -> bool {
        (self.bytes + group.bytes() + self.description_bytes) as u64 <= largest_bytes
            && (self.groups + 1) * self.columns <= MOST_CHUNKS
    }

    pub fn append(&mut self, group: RowGroup) -> Result<()> {
        self.groups += 1;
        self.bytes += group.bytes() + self.description_bytes;
        self.oldest_event = self.oldest_event.min(group.oldest_event);
        self.newest_event = self.newest_event.max(group.newest_event);
        self.file.append(&mut self.builder, group)
    }

    pub fn finish(mut self) -> Result<Finished> {
        self.file.finish(self.builder)?;
        Ok(Finished { file: self.file, oldest_event: self.oldest_event, newest_event: self.newest_event })
    }
}
