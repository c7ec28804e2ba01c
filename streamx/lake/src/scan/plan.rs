//! A request, resolved against a table's columns: what to read of each file, and what to keep of each batch.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_schema::Schema;
use arrow_select::filter::filter_record_batch;
use parquet::bloom_filter::Sbbf;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::reader::{FileReader, arrow_schema};
use super::{Condition, Request};
use crate::parquet::{self as files, Scalar, TimeEncoding};
use crate::schema::ColumnType;
use crate::{DataFile, Error, Result, Table};

pub(super) struct Plan {
    pub table: Table,
    /// Those of the request, if the table's rows have a time.
    times: Option<Range<i64>>,
    /// With the position of each one's column.
    conditions: Vec<(usize, Condition)>,
    /// The columns that are yielded, with the types that they have where a file lacks them.
    yielded: Schema,
}

impl Plan {
    pub fn new(table: Table, request: &Request, encoding: TimeEncoding) -> Result<Self> {
        let position = |name: &String| {
            let found = table.columns.iter().position(|column| column.name == *name);
            found.ok_or_else(|| Error::Invalid(format!("the table {} has no column {name}", table.name)))
        };
        let mut conditions = Vec::new();
        for condition in &request.conditions {
            let position = position(&condition.column)?;
            condition.check_type(&table.columns[position])?;
            conditions.push((position, condition.clone()));
        }
        let time_column = table.time_column().filter(|_| request.times != super::ALL_TIMES);
        if let Some(position) = time_column {
            let range = Scalar::Int(request.times.start)..Scalar::Int(request.times.end);
            conditions.push((position, Condition::within(&table.columns[position].name, range)));
        }
        let positions = match &request.columns {
            Some(names) => names.iter().map(position).collect::<Result<_>>()?,
            None => Vec::from_iter(0..table.columns.len()),
        };
        let all = arrow_schema(&files::schema(&table.columns, encoding)?)?;
        let yielded = all.project(&positions).map_err(ParquetError::from)?;
        Ok(Self { times: time_column.map(|_| request.times.clone()), table, conditions, yielded })
    }

    pub fn reads(&self, name: &str) -> bool {
        self.yielded.fields().iter().any(|field| field.name() == name)
            || self.conditions.iter().any(|(_, condition)| condition.column == name)
    }

    /// Judges by what the log and the index say.
    pub fn may_match(&self, file: &DataFile) -> bool {
        let overlaps = |times: &Range<i64>| file.oldest_event < times.end && times.start <= file.newest_event;
        let may_hold = |(position, condition): &(usize, Condition)| {
            let extremes = file.bounds.as_ref().and_then(|bounds| bounds.get(*position));
            extremes.is_none_or(|extremes| condition.may_hold_within(extremes))
        };
        self.times.as_ref().is_none_or(overlaps) && self.conditions.iter().all(may_hold)
    }

    /// Those that neither their statistics nor their bloom filters rule out.
    pub async fn row_groups(&self, file: &FileReader<'_>, footer: &ParquetMetaData) -> Result<Vec<usize>> {
        let mut kept = Vec::new();
        for (number, group) in footer.row_groups().iter().enumerate() {
            if self.is_within_statistics(group) && self.passes_bloom_filters(file, group).await? {
                kept.push(number);
            }
        }
        Ok(kept)
    }

    fn is_within_statistics(&self, group: &RowGroupMetaData) -> bool {
        self.conditions.iter().all(|(position, condition)| {
            let Some(chunk) = group.columns().get(*position) else { return false };
            files::extremes(chunk, self.kind(*position)).is_none_or(|known| condition.may_hold_within(&known))
        })
    }

    async fn passes_bloom_filters(&self, file: &FileReader<'_>, group: &RowGroupMetaData) -> Result<bool> {
        for (position, condition) in &self.conditions {
            let chunk = group.column(*position);
            let place = chunk.bloom_filter_offset().zip(chunk.bloom_filter_length());
            let Some((start, length)) = place.filter(|_| condition.only_value().is_some()) else { continue };
            let range = start as u64..start as u64 + length as u64;
            let filter = Sbbf::from_bytes(&file.fetch(&[range]).await?[0]).map_err(|e| file.unreadable(e))?;
            if !condition.may_be_in(&filter) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn kind(&self, position: usize) -> ColumnType {
        self.table.columns[position].kind
    }

    /// The rows that match, in the columns that were asked for.
    pub fn keep(&self, read: &RecordBatch) -> Result<RecordBatch> {
        let column = |field: &Arc<arrow_schema::Field>| match read.schema_ref().fields().find(field.name()) {
            Some((at, field)) => (field.clone(), read.column(at).clone()),
            None => (field.clone(), new_null_array(field.data_type(), read.num_rows())),
        };
        let (fields, arrays): (Vec<_>, _) = self.yielded.fields().iter().map(column).unzip();
        let options = RecordBatchOptions::new().with_row_count(Some(read.num_rows()));
        let batch = RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options);
        let tests = self.conditions.iter().map(|(at, test)| test.test(&read[&test.column], self.kind(*at)));
        let kept = match tests.reduce(|one, other| &one & &other) {
            Some(rows) => batch.and_then(|batch| filter_record_batch(&batch, &BooleanArray::new(rows, None))),
            None => batch,
        };
        Ok(kept.map_err(ParquetError::from)?)
    }
}
