//! One row of a scan.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Float64Type, Int64Type, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
};
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::{DataType, TimeUnit};
use streamx_lake::Lake;
use streamx_lake::schema::Origin;

use crate::engines::limits::{dimension_value, shortened};
use crate::scope::{self, Dimensions, Scope, same_key};

/// The columns that a scan reads: those asked for, the time, the dimensions, and those that it filters by.
pub(crate) struct Projection {
    names: Vec<String>,
    time: usize,
    /// Each one's own name, and its place in `names`.
    dimensions: Vec<(String, usize)>,
    scope: Scope,
    range: Range<i64>,
}

impl Projection {
    pub fn new(lake: &Lake, table: &str, columns: &[&str], scope: &Scope) -> Self {
        let found = lake.table(table).map(|table| (table.columns.clone(), table.holds_events()));
        let (stored, holds_events) = found.unwrap_or_default();
        let mut names = Vec::from_iter(columns.iter().map(|&name| name.to_owned()));
        names.push(if holds_events { "event_time" } else { "end_time" }.into());
        let mut dimensions = Vec::new();
        for column in stored.iter() {
            if let Origin::Dimension(name) = &column.origin {
                dimensions.push((name.clone(), names.len()));
            } else if !scope.filters_by(&column.name) {
                continue;
            }
            names.push(column.name.clone());
        }
        Self { names, time: columns.len(), dimensions, scope: scope.clone(), range: scope.range() }
    }

    pub fn wants(&self, name: &str) -> bool {
        self.names.iter().any(|wanted| wanted == name)
    }

    pub fn visit(&self, batch: &RecordBatch, visit: &mut impl FnMut(&Row<'_>)) {
        let values =
            self.names.iter().map(|name| batch.column_by_name(name).map_or(Values::None, Values::of));
        let values = Vec::from_iter(values);
        for at in 0..batch.num_rows() {
            let row = Row { projection: self, values: &values, at };
            if self.range.contains(&row.time()) && self.scope.passes(|key| row.value_of(key)) {
                visit(&row);
            }
        }
    }
}

enum Values {
    None,
    Text(StringArray),
    Int(Int64Array),
    Double(Float64Array),
    Flag(BooleanArray),
}

impl Values {
    fn of(array: &ArrayRef) -> Self {
        match array.data_type() {
            DataType::Utf8 => Self::Text(array.as_string().clone()),
            DataType::Int64 => Self::Int(array.as_primitive().clone()),
            DataType::Float64 => Self::Double(array.as_primitive::<Float64Type>().clone()),
            DataType::Boolean => Self::Flag(array.as_boolean().clone()),
            DataType::Timestamp(TimeUnit::Millisecond, _) => {
                Self::Int(array.as_primitive::<TimestampMillisecondType>().reinterpret_cast())
            }
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                let micros = array.as_primitive::<TimestampMicrosecondType>();
                Self::Int(micros.unary::<_, Int64Type>(|micros| micros.div_euclid(1000)))
            }
            // INT96.
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                let nanos = array.as_primitive::<TimestampNanosecondType>();
                Self::Int(nanos.unary::<_, Int64Type>(|nanos| nanos.div_euclid(1_000_000)))
            }
            _ => Self::None,
        }
    }
}

/// A column of a scan: its name, or (which is quicker) its place among those asked for.
pub trait Key: Copy {
    fn place(self, names: &[String]) -> Option<usize>;
}

impl Key for usize {
    fn place(self, _: &[String]) -> Option<usize> {
        Some(self)
    }
}

impl Key for &str {
    fn place(self, names: &[String]) -> Option<usize> {
        names.iter().position(|name| name == self)
    }
}

/// A value is `None` if it is null, or if its column was not asked for.
pub struct Row<'a> {
    projection: &'a Projection,
    values: &'a [Values],
    at: usize,
}

impl<'a> Row<'a> {
    fn values(&self, column: impl Key) -> &'a Values {
        column.place(&self.projection.names).and_then(|place| self.values.get(place)).unwrap_or(&Values::None)
    }

    /// A string, or JSON text.
    pub fn text(&self, column: impl Key) -> Option<&'a str> {
        match self.values(column) {
            Values::Text(values) if values.is_valid(self.at) => Some(values.value(self.at)),
            _ => None,
        }
    }

    pub fn string(&self, column: impl Key) -> Option<String> {
        self.text(column).map(str::to_owned)
    }

    /// A string, cut to the length that ids and names may have.
    pub(crate) fn name(&self, column: impl Key) -> Option<String> {
        self.text(column).map(shortened)
    }

    /// A bigint, or a timestamp as epoch milliseconds.
    pub fn int(&self, column: impl Key) -> Option<i64> {
        match self.values(column) {
            Values::Int(values) if values.is_valid(self.at) => Some(values.value(self.at)),
            _ => None,
        }
    }

    pub fn double(&self, column: impl Key) -> Option<f64> {
        match self.values(column) {
            Values::Double(values) if values.is_valid(self.at) => Some(values.value(self.at)),
            _ => self.int(column).map(|number| number as f64),
        }
    }

    pub(crate) fn flag(&self, column: impl Key) -> Option<bool> {
        match self.values(column) {
            Values::Flag(values) if values.is_valid(self.at) => Some(values.value(self.at)),
            _ => None,
        }
    }

    /// Its place in its batch.
    pub(crate) fn index(&self) -> usize {
        self.at
    }

    /// `event_time`, or in a derived table `end_time`.
    pub fn time(&self) -> i64 {
        self.int(self.projection.time).unwrap_or_default()
    }

    pub(crate) fn dimension(&self, name: &str) -> Option<&'a str> {
        self.each_dimension().find(|(own, _)| same_key(own, name)).map(|(_, value)| value)
    }

    pub(crate) fn dimensions(&self) -> Dimensions {
        self.each_dimension().map(|(name, value)| (name.to_owned(), dimension_value(value))).collect()
    }

    /// The first that it has of the dimensions `cluster`, `cluster_id`, `cluster_name` and `agent_host`.
    pub fn cluster(&self) -> Option<&'a str> {
        scope::cluster(|name| self.dimension(name))
    }

    pub(crate) fn each_dimension(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.projection.dimensions.iter().filter_map(|(name, place)| Some((&**name, self.text(*place)?)))
    }

    pub(crate) fn value_of(&self, key: &str) -> Option<&'a str> {
        let column = || self.projection.names.iter().position(|name| same_key(name, key));
        self.dimension(key).or_else(|| self.text(column()?))
    }
}
