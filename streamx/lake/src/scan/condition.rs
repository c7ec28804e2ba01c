//! Which rows a scan yields, and so which files and row groups it can pass over.

use std::ops::{Bound, RangeBounds};

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Float32Type, Float64Type, Int64Type, TimestampMicrosecondType, TimestampMillisecondType,
};
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, TimeUnit};
use parquet::bloom_filter::Sbbf;

use crate::parquet::{Extremes, Scalar};
use crate::schema::{Column, ColumnType};
use crate::{Error, Result};

/// A column's value is in a range. A null is in none.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub column: String,
    pub range: (Bound<Scalar>, Bound<Scalar>),
}

impl Condition {
    pub fn equals(column: &str, value: Scalar) -> Self {
        Self::within(column, value.clone()..=value)
    }

    pub fn within(column: &str, range: impl RangeBounds<Scalar>) -> Self {
        Self { column: column.to_owned(), range: (range.start_bound().cloned(), range.end_bound().cloned()) }
    }

    pub(super) fn check_type(&self, Column { name, kind, .. }: &Column) -> Result<()> {
        let fits = |value: &Scalar| match value {
            Scalar::Bool(_) => *kind == ColumnType::Boolean,
            Scalar::Int(_) => kind.is_timestamp() || matches!(kind, ColumnType::Bigint | ColumnType::Date),
            Scalar::Double(_) => matches!(kind, ColumnType::Double | ColumnType::Float),
            Scalar::Text(_) => matches!(kind, ColumnType::String | ColumnType::Json),
        };
        let misfit = [&self.range.0, &self.range.1].into_iter().find_map(|end| match end {
            Bound::Included(value) | Bound::Excluded(value) => Some(value).filter(|value| !fits(value)),
            Bound::Unbounded => None,
        });
        match misfit {
            Some(value) => {
                Err(Error::Invalid(format!("the column {name} is a {kind}, and {value:?} is not")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn may_hold_within(&self, extremes: &Extremes) -> bool {
        extremes.as_ref().is_some_and(|(min, max)| {
            (self.range.0.as_ref(), Bound::Unbounded).contains(max)
                && (Bound::Unbounded, self.range.1.as_ref()).contains(min)
        })
    }

    /// The one value that it admits.
    pub(super) fn only_value(&self) -> Option<&Scalar> {
        match &self.range {
            (Bound::Included(low), Bound::Included(high)) if low == high => Some(low),
            _ => None,
        }
    }

    pub(super) fn may_be_in(&self, filter: &Sbbf) -> bool {
        match self.only_value() {
            Some(Scalar::Text(text)) => filter.check(text.as_bytes()),
            Some(Scalar::Int(number)) => filter.check(number),
            _ => true,
        }
    }

    /// The rows for which it holds.
    pub(super) fn test(&self, array: &dyn Array, kind: ColumnType) -> BooleanBuffer {
        let holds = match array.data_type() {
            DataType::Boolean => array
                .as_boolean()
                .values()
                .iter()
                .map(|flag| self.range.contains(&Scalar::Bool(flag)))
                .collect(),
            DataType::Int64 => self.test_numbers::<Int64Type>(array, Scalar::Int),
            DataType::Date32 => self.test_numbers::<Date32Type>(array, |day| Scalar::Int(day.into())),
            DataType::Float32 => {
                self.test_numbers::<Float32Type>(array, |number| Scalar::Double(number.into()))
            }
            DataType::Float64 => self.test_numbers::<Float64Type>(array, Scalar::Double),
            DataType::Timestamp(TimeUnit::Millisecond, _) => {
                self.test_numbers::<TimestampMillisecondType>(array, Scalar::Int)
            }
            DataType::Timestamp(..) => {
                let unit = if kind == ColumnType::Timestamp { 1000 } else { 1 };
                self.test_numbers::<TimestampMicrosecondType>(array, |time| {
                    Scalar::Int(time.div_euclid(unit))
                })
            }
            DataType::Utf8 => {
                let range = (text(&self.range.0), text(&self.range.1));
                let texts = array.as_string::<i32>();
                BooleanBuffer::collect_bool(texts.len(), |row| {
                    RangeBounds::<str>::contains(&range, texts.value(row))
                })
            }
            // No scalar fits the other types, so the range has no ends.
            _ => BooleanBuffer::new_set(array.len()),
        };
        match array.nulls() {
            Some(nulls) => &holds & nulls.inner(),
            None => holds,
        }
    }

    fn test_numbers<T: ArrowPrimitiveType>(
        &self,
        array: &dyn Array,
        scalar: impl Fn(T::Native) -> Scalar,
    ) -> BooleanBuffer {
        let numbers = array.as_primitive::<T>().values();
        BooleanBuffer::collect_bool(numbers.len(), |row| self.range.contains(&scalar(numbers[row])))
    }
}

fn text(end: &Bound<Scalar>) -> Bound<&str> {
    end.as_ref().map(|value| if let Scalar::Text(text) = value { text.as_str() } else { "" })
}
