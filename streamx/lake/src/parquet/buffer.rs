//! The rows of one table and hour on their way into a file.

use bytes::Bytes;

use super::field::TimeEncoding;
use super::file::{FileBuilder, RowGroup};
use super::rows::Rows;
use crate::layout::Hour;
use crate::schema::Column;
use crate::{DataFile, Result};

/// A buffer's last rows share a row group with those of the file's other buffers unless they are this many.
const OWN_GROUP_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Buffer {
    groups: Vec<RowGroup>,
    /// Those that are not compressed yet.
    pub rows: Rows,
}

impl Buffer {
    /// Compresses the rows into a row group, and returns the memory that it takes.
    pub fn end_group(&mut self, columns: &[Column], times: TimeEncoding) -> Result<usize> {
        if self.rows.count() == 0 {
            return Ok(0);
        }
        let group = RowGroup::encode(std::mem::take(&mut self.rows), columns, times)?;
        let bytes = group.bytes();
        self.groups.push(group);
        Ok(bytes)
    }
}

/// One file of all the buffers. The description has no name until it is staged.
pub fn assemble(
    buffers: Vec<Buffer>,
    hour: Hour,
    columns: &[Column],
    times: TimeEncoding,
    written_time: i64,
) -> Result<(Bytes, DataFile)> {
    let mut joined = Buffer::default();
    for mut buffer in buffers {
        if buffer.rows.bytes() >= OWN_GROUP_BYTES {
            buffer.end_group(columns, times)?;
        }
        joined.groups.extend(buffer.groups);
        joined.rows.append(buffer.rows);
    }
    joined.end_group(columns, times)?;

    let groups = joined.groups;
    let rows = groups.iter().map(|group| group.rows as u64).sum();
    let oldest_event = groups.iter().map(|group| group.oldest_event).min().unwrap_or(0);
    let newest_event = groups.iter().map(|group| group.newest_event).max().unwrap_or(0);
    let room = groups.iter().map(|group| group.bytes() + 256 * columns.len()).sum();
    let mut file = FileBuilder::new(columns, times, room)?;
    groups.into_iter().try_for_each(|group| file.append(group, written_time))?;
    let content = Bytes::from(file.finish()?);
    let described = DataFile {
        hour,
        rows,
        bytes: content.len() as u64,
        crc32: crc32fast::hash(&content),
        oldest_event,
        newest_event,
        micros: times != TimeEncoding::Millis,
        ..DataFile::default()
    };
    Ok((content, described))
}
