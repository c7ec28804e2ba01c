//! What one folder of a table holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::DoubleType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde::Deserialize;
use streamx_lake::layout;

use super::TABLES;

/// An object in a table's folder, or in a side folder of one.
pub struct Place<'a> {
    pub key: &'a str,
    pub folder: &'a str,
    pub name: &'a str,
    pub partition: String,
}

impl<'a> Place<'a> {
    pub fn of(key: &'a str) -> Option<Self> {
        let (folder, name) = key.rsplit_once('/')?;
        let (table, _) = folder.trim_start_matches(layout::MOVING).split_once('/')?;
        if !TABLES.contains(&table) {
            return None;
        }
        let (_, hour) = folder.split_once("/dt=")?;
        Some(Self { key, folder, name, partition: format!("{table}/dt={hour}") })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct Marker {
    pub rows: usize,
    pub files: usize,
}

#[derive(Clone, Default)]
pub struct Folder {
    pub files: BTreeMap<String, Arc<[u64]>>,
    pub guards: BTreeSet<String>,
    pub marker: Option<Marker>,
}

impl Folder {
    /// In order, and as often as they are there.
    pub fn serials(&self) -> Vec<u64> {
        let mut serials = Vec::from_iter(self.files.values().flat_map(|serials| serials.iter().copied()));
        serials.sort();
        serials
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.guards.is_empty() && self.marker.is_none()
    }
}

/// `None` unless the object is a Parquet file with the column `n`.
pub fn serials(object: &Bytes) -> Result<Option<Vec<u64>>> {
    if !object.starts_with(b"PAR1") {
        return Ok(None);
    }
    let reader = SerializedFileReader::new(object.clone())?;
    let columns = reader.metadata().file_metadata().schema_descr().columns();
    let Some(position) = columns.iter().position(|column| column.name() == "n") else { return Ok(None) };
    let mut values = Vec::new();
    for group in 0..reader.num_row_groups() {
        let column = reader.get_row_group(group)?.get_column_reader(position)?;
        let mut column = get_typed_column_reader::<DoubleType>(column);
        column.read_records(usize::MAX, Some(&mut Vec::new()), None, &mut values)?;
    }
    Ok(Some(values.into_iter().map(|serial| serial as u64).collect()))
}
