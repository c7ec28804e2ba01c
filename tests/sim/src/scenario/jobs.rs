//! Jobs that commit files together with a note of how far they have got, and may have a rival.

use std::ops::Range;

use streamx_lake::env::Env;
use streamx_lake::layout::Hour;
use streamx_lake::parquet::{Buffer, Value, assemble};
use streamx_lake::schema::{ColumnType, Origin};
use streamx_lake::{
    Append, DataFile, Lake, NoteEdits, Notes, Replacement, Result, Table, TableKind, WantedColumn,
};

use super::clients::Client;
use super::plan::LATE;
use crate::oracle::{COUNTED, FIRST_COUNTED, FIRST_IMPORTED, IMPORTED, SNAPSHOT_ROWS};

const NOTE: &str = "next";

/// A job goes by its table's name. Returns its notes, and the serial that it writes next.
pub async fn progress(lake: &Lake, job: &str) -> Result<(Notes, u64)> {
    let notes = lake.notes(job).await?;
    let first = if job == COUNTED { FIRST_COUNTED } else { FIRST_IMPORTED };
    let note = notes.read(lake, NOTE).await?;
    let next = note.map_or(first, |note| serde_json::from_slice(&note).expect("the note is a number"));
    Ok((notes, next))
}

impl Client {
    /// Appends the next few serials.
    pub async fn count(&self) -> Result<()> {
        let table = self.claim(COUNTED, TableKind::Derived).await?;
        let (notes, next) = progress(&self.lake, COUNTED).await?;
        let end = next + self.world.pick(1..4);
        let hour = Hour::of(if self.world.one_in(2) { LATE } else { self.world.now() });
        let mut append = self.note(&notes, end).await?;
        append.add_files(COUNTED, table.created, vec![self.stage(&table, hour, next..end).await?]);
        self.lake.append(append).await?;
        self.world.count("commits of a job's files", 1);
        Ok(())
    }

    /// Replaces the hour with the next snapshot, in one file or two.
    pub async fn import(&self) -> Result<()> {
        let table = self.claim(IMPORTED, TableKind::Imported { job: IMPORTED.into() }).await?;
        let (notes, next) = progress(&self.lake, IMPORTED).await?;
        let hour = Hour::of(LATE);
        let cut = next + self.world.pick(0..SNAPSHOT_ROWS);
        let end = next + SNAPSHOT_ROWS;
        let mut files = Vec::new();
        for serials in [next..cut, cut..end].into_iter().filter(|serials| !serials.is_empty()) {
            files.push(self.stage(&table, hour, serials).await?);
        }
        let note = self.note(&notes, end).await?;
        self.lake.replace(Replacement::of_hour(&table, hour, files), self.grace, note).await?;
        self.world.count("snapshots that were imported", 1);
        Ok(())
    }

    async fn claim(&self, name: &str, kind: TableKind) -> Result<Table> {
        if self.lake.table(name).is_none() {
            let column = WantedColumn {
                origin: Origin::Given("n".into()),
                kind: ColumnType::Double,
                declared_name: None,
            };
            self.lake.claim(&kind, &[(name.to_owned(), vec![column])].into()).await?;
        }
        self.lake.table_named(name)
    }

    async fn note(&self, notes: &Notes, next: u64) -> Result<Append> {
        let mut append = Append::default();
        append.set_notes(notes, NoteEdits::write(&self.lake, NOTE, next.to_string().into()).await?);
        Ok(append)
    }

    async fn stage(&self, table: &Table, hour: Hour, serials: Range<u64>) -> Result<DataFile> {
        let mut buffer = Buffer::default();
        for serial in serials {
            buffer.rows.set(0, Value::Double(serial as f64));
            buffer.rows.end_row();
        }
        let (bytes, file) =
            assemble(vec![buffer], hour, &table.columns, self.lake.time_encoding(), self.world.now())?;
        let name = self.lake.stage(bytes).await?;
        Ok(DataFile { name, oldest_event: hour.start(), newest_event: hour.start(), ..file })
    }
}
