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
/// What gathers for one write, once there is a file.
const WRITE_BYTES: usize = 256 << 10;
/// Holds a page's header.
const READ_AHEAD_BYTES: usize = 128;

pub(crate) enum Content {
    Memory(Vec<u8>),
    File(File),
}

#[derive(Default)]
pub(crate) struct Spill {
    file: Option<File>,
    file_length: u64,
    /// What follows the file's bytes.
    tail: Vec<u8>,
}

impl Spill {
    pub fn length(&self) -> u64 {
        self.file_length + self.tail.len() as u64
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let most = if self.file.is_some() { WRITE_BYTES } else { IN_MEMORY_BYTES };
        if self.tail.len() + bytes.len() > most {
            return self.write_through(bytes).map_err(unwritable);
        }
        self.tail.extend_from_slice(bytes);
        Ok(())
    }

    fn write_through(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all(&self.tail)?;
        file.write_all(bytes)?;
        self.file_length += (self.tail.len() + bytes.len()) as u64;
        self.tail.clear();
        self.tail.shrink_to(WRITE_BYTES);
        Ok(())
    }

    pub fn into_content(self) -> Result<Content> {
        let Some(mut file) = self.file else { return Ok(Content::Memory(self.tail)) };
        file.write_all(&self.tail).map_err(unwritable)?;
        Ok(Content::File(file))
    }
}

fn unwritable(error: io::Error) -> crate::Error {
    let place = format!("a temporary file in {} (TMPDIR)", std::env::temp_dir().display());
    StoreError { action: "write", place, cause: error.to_string() }.into()
}

pub(crate) struct Reader<'a> {
    spill: &'a Spill,
    offset: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Spill { file, file_length, tail } = self.spill;
        let count = match file {
            Some(file) if self.offset < *file_length => file.read_at(buffer, self.offset)?,
            _ => tail.get((self.offset - file_length) as usize..).unwrap_or_default().read(buffer)?,
        };
        self.offset += count as u64;
        Ok(count)
    }
}

/// It is as long as the spill, so a Parquet file that was just appended ends where it does.
impl Length for &Spill {
    fn len(&self) -> u64 {
        self.length()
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
