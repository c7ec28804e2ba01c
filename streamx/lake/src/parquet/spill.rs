//! Bytes that are appended and read back: in memory while they are few, and then in a temporary file that has
//! no name, and so ends with the process.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use parquet::file::reader::{ChunkReader, Length};

use crate::Result;
use crate::store::StoreError;

const IN_MEMORY_BYTES: usize = 8 << 20;
/// Holds a page's header.
const READ_AHEAD_BYTES: usize = 128;

pub(crate) enum Content {
    Memory(Vec<u8>),
    File(File),
}

pub(crate) struct Spill {
    pub content: Content,
    pub length: u64,
}

impl Spill {
    pub fn new() -> Self {
        Self { content: Content::Memory(Vec::new()), length: 0 }
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.try_append(bytes).map_err(|error| {
            let place = format!("a temporary file in {} (TMPDIR)", std::env::temp_dir().display());
            StoreError { action: "write", place, cause: error.to_string() }.into()
        })
    }

    fn try_append(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.content {
            Content::Memory(held) if held.len() + bytes.len() <= IN_MEMORY_BYTES => {
                held.extend_from_slice(bytes)
            }
            Content::Memory(held) => {
                let mut file = tempfile::tempfile()?;
                file.write_all(held)?;
                file.write_all(bytes)?;
                self.content = Content::File(file);
            }
            Content::File(file) => file.write_all(bytes)?,
        }
        self.length += bytes.len() as u64;
        Ok(())
    }
}

pub(crate) struct Reader<'a> {
    spill: &'a Spill,
    offset: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &self.spill.content {
            Content::Memory(held) => held.get(self.offset as usize..).unwrap_or_default().read(buffer)?,
            Content::File(file) => file.read_at(buffer, self.offset)?,
        };
        self.offset += count as u64;
        Ok(count)
    }
}

/// It is as long as the spill, so a Parquet file that was just appended ends where it does.
impl Length for &Spill {
    fn len(&self) -> u64 {
        self.length
    }
}

impl<'a> ChunkReader for &'a Spill {
    type T = BufReader<Reader<'a>>;

    fn get_read(&self, offset: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(READ_AHEAD_BYTES, Reader { spill: self, offset }))
    }

    fn get_bytes(&self, offset: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let mut bytes = vec![0; length];
        Reader { spill: self, offset }.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
