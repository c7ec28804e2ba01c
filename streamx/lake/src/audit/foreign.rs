//! Reads a Parquet file that another program wrote, as rows of one of the lake's tables. It blocks.

use std::fs::File;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType,
    TimestampMillisecondType,
};
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{self, LogicalType};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::types::ColumnDescriptor;

use crate::parquet::{Rows, Value};
use crate::scan::arrow_schema;
use crate::schema::{Column, ColumnType};

/// Some programs write the folder's values into the file too.
const PARTITION_COLUMNS: [&str; 2] = ["dt", "hour"];

/// Why the file cannot be taken.
pub(super) type Refusal = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy)]
pub(super) enum Cell<'a> {
    Plain(Value<'a>),
    Decimal { precision: u8, digits: i128 },
}

impl Cell<'_> {
    pub fn set_in(self, rows: &mut Rows, position: usize) {
        match self {
            Self::Plain(value) => rows.set(position, value),
            Self::Decimal { precision, digits } => rows.set_decimal(position, precision, digits),
        }
    }
}

/// Visits each row, as its cells by the positions of the table's `columns`.
pub(super) fn read(
    file: File,
    columns: &[Column],
    mut visit: impl FnMut(&[Option<Cell<'_>>]) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    for batch in batches(file)? {
        let batch = batch?;
        let arrays = by_position(&batch, columns)?;
        let mut cells = vec![None; columns.len()];
        for row in 0..batch.num_rows() {
            for &(position, array) in &arrays {
                cells[position] =
                    array.is_valid(row).then(|| cell(array, row, &columns[position])).transpose()?;
            }
            visit(&cells)?;
        }
    }
    Ok(())
}

fn batches(file: File) -> Result<ParquetRecordBatchReader, Refusal> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file)?;
    let mut columns = footer.file_metadata().schema_descr().columns().iter();
    // The reader would take them for microseconds, as it is asked to for INT96.
    if let Some(column) = columns.find(|column| holds_nanos(column)) {
        return Err(format!("its column {} is in nanoseconds", column.name().escape_debug()).into());
    }
    let schema = arrow_schema(footer.file_metadata().schema_descr())?;
    let metadata =
        ArrowReaderMetadata::try_new(footer.into(), ArrowReaderOptions::new().with_schema(schema.into()))?;
    Ok(ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata).build()?)
}

fn holds_nanos(column: &ColumnDescriptor) -> bool {
    [true, false].iter().any(|&is_utc| {
        column.logical_type_ref() == Some(&LogicalType::timestamp(is_utc, basic::TimeUnit::NANOS))
    })
}

/// Columns are matched by name. Those that the file lacks are null.
fn by_position<'a>(
    batch: &'a RecordBatch,
    columns: &[Column],
) -> Result<Vec<(usize, &'a dyn Array)>, Refusal> {
    let mut arrays = Vec::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let name = field.name().to_lowercase();
        match columns.iter().position(|column| column.name == name) {
            Some(position) if array.logical_null_count() < array.len() => {
                arrays.push((position, array.as_ref()))
            }
            Some(_) => {}
            None if PARTITION_COLUMNS.contains(&&*name) => {}
            None => return Err(format!("the table has no column {}", name.escape_debug()).into()),
        }
    }
    Ok(arrays)
}

fn cell<'a>(array: &'a dyn Array, row: usize, column: &Column) -> Result<Cell<'a>, Refusal> {
    let value = match (column.kind, array.data_type()) {
        (ColumnType::Boolean, DataType::Boolean) => Value::Bool(array.as_boolean().value(row)),
        (ColumnType::Bigint, DataType::Int64) => Value::Int(array.as_primitive::<Int64Type>().value(row)),
        (ColumnType::Bigint, DataType::Int32) => {
            Value::Int(array.as_primitive::<Int32Type>().value(row).into())
        }
        (ColumnType::Date, DataType::Date32) => {
            Value::Int(array.as_primitive::<Date32Type>().value(row).into())
        }
        (ColumnType::Double, DataType::Float64) => {
            Value::Double(array.as_primitive::<Float64Type>().value(row))
        }
        (ColumnType::Float, DataType::Float32) => {
            Value::Double(array.as_primitive::<Float32Type>().value(row).into())
        }
        (ColumnType::String | ColumnType::Json, DataType::Utf8) => {
            Value::Bytes(array.as_string::<i32>().value(row).as_bytes())
        }
        (ColumnType::Binary, DataType::Binary) => Value::Bytes(array.as_binary::<i32>().value(row)),
        (kind, DataType::Timestamp(unit, _)) if kind.is_timestamp() => {
            Value::Int(time(array, row, *unit, column)?)
        }
        (ColumnType::Decimal { precision, scale }, &DataType::Decimal128(has_precision, has_scale))
            if has_precision <= precision && has_scale == scale as i8 =>
        {
            return Ok(Cell::Decimal {
                precision,
                digits: array.as_primitive::<Decimal128Type>().value(row),
            });
        }
        (kind, other) => {
            return Err(format!("its column {} is {other}, and the table's is {kind}", column.name).into());
        }
    };
    Ok(Cell::Plain(value))
}

/// In the unit that [`Rows`] takes for the column.
fn time(array: &dyn Array, row: usize, unit: TimeUnit, column: &Column) -> Result<i64, Refusal> {
    let micros = match unit {
        TimeUnit::Millisecond => {
            array.as_primitive::<TimestampMillisecondType>().value(row).saturating_mul(1000)
        }
        TimeUnit::Microsecond => array.as_primitive::<TimestampMicrosecondType>().value(row),
        other => return Err(format!("its column {} has the unit {other:?}", column.name).into()),
    };
    match column.kind {
        ColumnType::Timestamp if micros % 1000 == 0 => Ok(micros / 1000),
        ColumnType::Timestamp => Err(format!("its column {} is finer than milliseconds", column.name).into()),
        _ => Ok(micros),
    }
}
