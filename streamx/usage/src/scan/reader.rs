//! Reads files hour by hour, so that an hour whose files are replaced meanwhile can be read again.

use std::ops::Range;

use arrow_array::RecordBatch;
use streamx_lake::layout::Hour;
use streamx_lake::scan::FileReader;
use streamx_lake::{DataFile, Error, Lake, Result};

use super::{Opener, Projection, Row};
use crate::unread::Unread;

/// An hour's rows are held back until all are read, or until they take this much.
const MOST_HELD_BYTES: usize = 32 << 20;

pub(super) struct Reader<'a, V> {
    pub lake: &'a Lake,
    pub table: &'a str,
    /// The entries of the log whose rows are wanted.
    pub entries: &'a Range<u64>,
    pub projection: Projection,
    pub visit: V,
}

/// What has been read of an hour.
#[derive(Default)]
struct Held {
    batches: Vec<RecordBatch>,
    bytes: usize,
    unread: Vec<Unread>,
}

impl<V: FnMut(&Row<'_>)> Reader<'_, V> {
    pub async fn read(mut self, files: &[DataFile]) -> Result<Vec<Unread>> {
        let mut files = files.to_vec();
        files.sort_by_key(|file| file.hour);
        let table = self.table;
        let mut opener = Opener::new(self.lake, files.iter().map(|file| (table, file)));
        let mut unread = Vec::new();
        for files in files.chunk_by(|one, other| one.hour == other.hour) {
            let mut outcome = self.read_hour(files, &mut opener).await?;
            while outcome.is_none() {
                let files = self.list_again(files[0].hour).await?;
                let mut opener = Opener::new(self.lake, files.iter().map(|file| (table, file)));
                outcome = self.read_hour(&files, &mut opener).await?;
            }
            unread.extend(outcome.into_iter().flatten());
        }
        Ok(unread)
    }

    /// `None` if a file was replaced, and no row has been visited.
    async fn read_hour(
        &mut self,
        files: &[DataFile],
        opener: &mut Opener<'_>,
    ) -> Result<Option<Vec<Unread>>> {
        let mut held = Held::default();
        for (place, file) in files.iter().enumerate() {
            match self.read_file(opener.next().await, &mut held).await {
                Ok(()) => {}
                Err(Error::Replaced(_)) if held.bytes <= MOST_HELD_BYTES => {
                    opener.skip(files.len() - place - 1);
                    return Ok(None);
                }
                Err(error) => held.unread.push(Unread::of(file, error)?),
            }
        }
        self.release(&mut held);
        Ok(Some(held.unread))
    }

    async fn read_file(&mut self, file: Result<FileReader<'_>>, held: &mut Held) -> Result<()> {
        let file = file?;
        let mut batches = file.batches(|name| self.projection.wants(name), 0).await?;
        while let Some(batch) = batches.next().await? {
            held.bytes += batch.get_array_memory_size();
            held.batches.push(batch);
            if held.bytes > MOST_HELD_BYTES {
                self.release(held);
            }
        }
        Ok(())
    }

    fn release(&mut self, held: &mut Held) {
        for batch in held.batches.drain(..) {
            self.projection.visit(&batch, &mut self.visit);
        }
    }

    async fn list_again(&self, hour: Hour) -> Result<Vec<DataFile>> {
        let files = self.lake.files(self.table, &(hour..Hour(hour.0 + 1))).await?;
        super::appended_in(self.table, files, self.entries)
    }
}
