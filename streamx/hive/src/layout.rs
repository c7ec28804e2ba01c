//! Reads how anyone's table is laid out, for advice. It changes nothing.

use std::collections::BTreeMap;

use crate::Address;
use crate::catalog::{Catalog, Result, unless_missing};
use crate::metastore::Metastore;
use crate::record::{
    BUCKET_COLUMNS, NAME, PARTITION_KEYS, PROPERTIES, Record, SORT_COLUMNS, TABLE_STORAGE, TABLE_TYPE, TYPE,
};

/// Names and types are in lower case.
#[derive(Clone, Debug, Default)]
pub struct TableLayout {
    pub is_view: bool,
    /// `None` for Iceberg and Delta Lake, which keep their layout in their own files.
    pub partition_columns: Option<Vec<String>>,
    pub sort_columns: Vec<String>,
    pub bucket_columns: Vec<String>,
    /// Hive's type of each column.
    pub types: BTreeMap<String, String>,
    /// These two are known once the table has been analysed.
    pub rows: Option<u64>,
    pub distinct_values: BTreeMap<String, u64>,
}

pub struct TableLayouts(Metastore);

impl TableLayouts {
    pub fn new(replicas: &[Address]) -> Self {
        Self(Metastore::new(replicas.to_vec(), ""))
    }

    /// With the distinct values of the `wanted` columns. `None` if there is no such table.
    pub async fn of(&mut self, database: &str, name: &str, wanted: &[&str]) -> Result<Option<TableLayout>> {
        self.0.database = database.to_owned();
        let Some(table) = unless_missing(self.0.table(name).await)? else { return Ok(None) };
        let property = |key| table.field(PROPERTIES).and_then(|properties| properties.property(key));
        let stored = |field| table.field(TABLE_STORAGE).map_or(&[][..], |storage| storage.items_of(field));
        let (columns, keys) = (table.columns(TABLE_STORAGE), table.items_of(PARTITION_KEYS));
        let is_delta =
            property("spark.sql.sources.provider").is_some_and(|it| it.eq_ignore_ascii_case("delta"));
        let typed = columns
            .iter()
            .chain(keys)
            .map(|it| (it.text_of(NAME).to_lowercase(), it.text_of(TYPE).to_lowercase()));
        let mut layout = TableLayout {
            is_view: table.text_of(TABLE_TYPE) == "VIRTUAL_VIEW",
            partition_columns: (property("table_type").is_none() && !is_delta).then(|| names(keys)),
            sort_columns: names(stored(SORT_COLUMNS)),
            bucket_columns: stored(BUCKET_COLUMNS).iter().map(|name| name.text().to_lowercase()).collect(),
            types: typed.collect(),
            rows: property("numRows").and_then(|rows| rows.parse().ok()).filter(|&rows| rows > 0),
            distinct_values: BTreeMap::new(),
        };
        // A partitioned table has statistics only for each partition.
        if keys.is_empty() && !layout.is_view {
            let wanted = wanted.iter().filter(|name| layout.types.contains_key(**name));
            layout.distinct_values =
                self.0.distinct_values(name, wanted.map(|&name| name.into()).collect()).await?;
        }
        Ok(Some(layout))
    }
}

fn names(columns: &[impl Record]) -> Vec<String> {
    columns.iter().map(|column| column.text_of(NAME).to_lowercase()).collect()
}
