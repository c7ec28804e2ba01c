//! Reads a committed file by ranges, so that a few columns of a wide table cost only their own bytes.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use bytes::Bytes;
use futures_util::future::try_join_all;
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader};
use parquet::arrow::push_decoder::{ParquetPushDecoder, ParquetPushDecoderBuilder};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_schema};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder};
use parquet::schema::types::SchemaDescriptor;

use crate::merge::Appends;
use crate::parquet::Bounds;
use crate::{DataFile, Error, Lake, Result, Table};

/// Holds most footers, and the whole of most small files.
const TAIL_BYTES: u64 = 128 << 10;
const BATCH_ROWS: usize = 8192;
/// A request costs more than reading this many bytes that are not needed.
const BRIDGED_GAP_BYTES: u64 = 256 << 10;

/// Some bytes of a file, and where they are in it.
type Span = (Range<u64>, Bytes);

/// A committed file, wherever it is.
#[derive(Clone)]
pub struct FileReader<'a> {
    lake: &'a Lake,
    table: String,
    file: DataFile,
    /// The tail, and what was fetched ahead.
    held: Vec<Span>,
}

impl Lake {
    /// Fails with [`Error::Replaced`] if the file has left the table, as every later read of it may.
    pub async fn open_file(&self, table: &str, file: &DataFile) -> Result<FileReader<'_>> {
        let mut reader =
            FileReader { lake: self, table: table.to_owned(), file: file.clone(), held: Vec::new() };
        let tail = file.bytes.saturating_sub(TAIL_BYTES)..file.bytes;
        reader.fetch_ahead(&[tail]).await?;
        Ok(reader)
    }

    /// Those in the index, or else those of the file's footer.
    pub async fn bounds(&self, table: &Table, file: &DataFile) -> Result<Arc<Bounds>> {
        if let Some(bounds) = &file.bounds {
            return Ok(bounds.clone());
        }
        let footer = self.open_file(&table.name, file).await?.footer().await?;
        Ok(Arc::new(Bounds::of(&footer, &table.columns)))
    }
}

impl<'a> FileReader<'a> {
    pub async fn footer(&self) -> Result<ParquetMetaData> {
        let decoder = ParquetMetaDataPushDecoder::try_new(self.file.bytes).map_err(|e| self.unreadable(e))?;
        let mut decoder = decoder.with_page_index_policy(PageIndexPolicy::Skip);
        loop {
            match decoder.try_decode().map_err(|e| self.unreadable(e))? {
                DecodeResult::Data(footer) => return Ok(footer),
                DecodeResult::NeedsData(ranges) => {
                    let bytes = self.fetch(&ranges).await?;
                    decoder.push_ranges(ranges, bytes).map_err(|e| self.unreadable(e))?;
                }
                DecodeResult::Finished => return Err(self.unreadable("it has no footer")),
            }
        }
    }

    /// The `written_time`s of the rows that `entries` appended to a file of events that was merged since.
    /// `None` if all its rows count.
    pub async fn written_in(&self, file: &DataFile, entries: &Range<u64>) -> Result<Option<BTreeSet<i64>>> {
        if !file.merged || file.is_within(entries) {
            return Ok(None);
        }
        let appends = Appends::in_footer(&self.footer().await?).map_err(|e| self.unreadable(e))?;
        Ok(appends.map(|appends| appends.times_in(entries)))
    }

    /// Visits the columns that `wanted` picks by name. One row group of them is in memory at a time.
    pub async fn scan(
        &self,
        wanted: impl Fn(&str) -> bool,
        mut visit: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut batches = self.batches(wanted, 0).await?;
        while let Some(batch) = batches.next().await? {
            visit(batch)?;
        }
        Ok(())
    }

    /// Like [`FileReader::scan`] from row `first`, for a reader that may stop early.
    pub async fn batches(&self, wanted: impl Fn(&str) -> bool, first: usize) -> Result<Batches<'a>> {
        let builder = self.decoder(self.footer().await?, wanted)?;
        self.clone().into_batches(if first > 0 { builder.with_offset(first) } else { builder })
    }

    pub(super) fn decoder(
        &self,
        footer: ParquetMetaData,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<ParquetPushDecoderBuilder> {
        let schema = footer.file_metadata().schema_descr_ptr();
        let options = ArrowReaderOptions::new().with_schema(arrow_schema(&schema)?.into());
        let metadata =
            ArrowReaderMetadata::try_new(footer.into(), options).map_err(|e| self.unreadable(e))?;
        let leaves = (0..schema.num_columns()).filter(|&leaf| wanted(schema.column(leaf).name()));
        let builder = ParquetPushDecoderBuilder::new_with_metadata(metadata);
        Ok(builder.with_projection(ProjectionMask::leaves(&schema, leaves)).with_batch_size(BATCH_ROWS))
    }

    pub(super) fn into_batches(self, builder: ParquetPushDecoderBuilder) -> Result<Batches<'a>> {
        let decoder = builder.build().map_err(|e| self.unreadable(e))?;
        Ok(Batches { file: self, decoder, group: None })
    }

    /// Later reads of these ranges need no request, so they succeed even if the file is gone by then.
    pub(super) async fn fetch_ahead(&mut self, ranges: &[Range<u64>]) -> Result<()> {
        let spans = self.fetch_missing(ranges).await?;
        self.held.extend(spans);
        Ok(())
    }

    pub(super) async fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let fetched = self.fetch_missing(ranges).await?;
        let bytes = |range| cut(&self.held, range).or_else(|| cut(&fetched, range));
        let all: Option<_> = ranges.iter().map(bytes).collect();
        all.ok_or_else(|| self.unreadable("its footer points past its end"))
    }

    async fn fetch_missing(&self, ranges: &[Range<u64>]) -> Result<Vec<Span>> {
        let is_missing =
            |range: &&Range<u64>| range.end <= self.file.bytes && cut(&self.held, range).is_none();
        let requests = requests(ranges.iter().filter(is_missing).cloned()).into_iter().map(async |span| {
            let bytes = self.lake.read_file(&self.table, &self.file, span.clone()).await?;
            Ok((span, bytes))
        });
        try_join_all(Vec::from_iter(requests)).await
    }

    pub(super) fn held_bytes(&self) -> u64 {
        self.held.iter().map(|(span, _)| span.end - span.start).sum()
    }

    pub(super) fn unreadable(&self, cause: impl ToString) -> Error {
        Error::unreadable(&self.file.key(&self.table), cause)
    }
}

/// Ranges that lie close together share a request.
pub(super) fn requests(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut spans = Vec::from_iter(ranges);
    spans.sort_unstable_by_key(|range| range.start);
    spans.dedup_by(|next, span| {
        let joins = next.start <= span.end + BRIDGED_GAP_BYTES;
        if joins {
            span.end = span.end.max(next.end);
        }
        joins
    });
    spans
}

fn cut(spans: &[Span], range: &Range<u64>) -> Option<Bytes> {
    let (span, bytes) = spans.iter().find(|(span, _)| span.start <= range.start && range.end <= span.end)?;
    Some(bytes.slice((range.start - span.start) as usize..(range.end - span.start) as usize))
}

/// INT96 is read as microseconds, since nanoseconds hold only the years from 1677 to 2262.
pub(crate) fn arrow_schema(parquet: &SchemaDescriptor) -> Result<Schema> {
    let in_micros = |field: &Arc<Field>| match field.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
            Field::clone(field).with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        _ => Field::clone(field),
    };
    Ok(Schema::new(Vec::from_iter(parquet_to_arrow_schema(parquet, None)?.fields().iter().map(in_micros))))
}

pub struct Batches<'a> {
    file: FileReader<'a>,
    decoder: ParquetPushDecoder,
    group: Option<ParquetRecordBatchReader>,
}

impl Batches<'_> {
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Self { file, decoder, group } = self;
        loop {
            if let Some(batch) = group.as_mut().and_then(Iterator::next) {
                return batch.map(Some).map_err(|e| file.unreadable(e));
            }
            *group = None;
            match decoder.try_next_reader().map_err(|e| file.unreadable(e))? {
                DecodeResult::Data(next) => *group = Some(next),
                DecodeResult::NeedsData(ranges) => {
                    let bytes = file.fetch(&ranges).await?;
                    decoder.push_ranges(ranges, bytes).map_err(|e| file.unreadable(e))?;
                }
                DecodeResult::Finished => return Ok(None),
            }
        }
    }
}
