//! Reads the tables as a plain directory reader would, at every change of the store.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use parquet::data_type::DoubleType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use streamx_lake::layout::{self, Hour};

use crate::world::START;

/// Each event has a serial number of its own, in the field `n`.
pub const TABLE: &str = "t";

#[derive(Default)]
pub struct Oracle {
    pub visible: BTreeSet<u64>,
    /// By hour's folder: the rows that are visible, and those that its marker counts.
    hours: BTreeMap<String, (u64, Option<u64>)>,
}

impl Oracle {
    pub fn observe(&mut self, key: &str, old: Option<&Bytes>, new: Option<&Bytes>) -> Result<()> {
        if key.starts_with(layout::LOG) {
            ensure!(old.is_none(), "the log entry {key} was changed");
        }
        let Some((folder, name)) = key.rsplit_once('/').filter(|_| key.starts_with("t/")) else {
            return Ok(());
        };
        let new = new.with_context(|| format!("{key} was deleted"))?;
        let (rows, marked) = self.hours.entry(folder.to_owned()).or_default();
        if name == layout::MARKER {
            let counted = serde_json::from_slice::<serde_json::Value>(new)?["rows"].as_u64();
            ensure!(counted >= *marked, "an older marker replaced a newer one in {folder}");
            ensure!(counted <= Some(*rows), "the marker in {folder} counts rows that are not visible");
            *marked = counted;
        } else if let Some(old) = old {
            ensure!(old == new, "{key} was overwritten with other bytes");
        } else {
            for serial in serials(new.clone())? {
                ensure!(self.visible.insert(serial), "event {serial} is visible twice");
                *rows += 1;
            }
        }
        Ok(())
    }

    /// Of the hours that are over: the first of the run, and those before it.
    pub fn are_all_marked(&self) -> bool {
        self.hours.range(..=Hour::of(START).folder(TABLE)).all(|(_, (rows, marked))| Some(*rows) == *marked)
    }
}

fn serials(file: Bytes) -> Result<Vec<u64>> {
    let reader = SerializedFileReader::new(file)?;
    let columns = reader.metadata().file_metadata().schema_descr().columns();
    let position =
        columns.iter().position(|column| column.name() == "n").context("a file lacks the column n")?;
    let mut values = Vec::new();
    for group in 0..reader.num_row_groups() {
        let column = reader.get_row_group(group)?.get_column_reader(position)?;
        let mut column = parquet::column::reader::get_typed_column_reader::<DoubleType>(column);
        column.read_records(usize::MAX, Some(&mut Vec::new()), None, &mut values)?;
    }
    Ok(values.into_iter().map(|serial| serial as u64).collect())
}
