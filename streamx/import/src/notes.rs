//! What the lake remembers for one table's import: its [`Position`], and a note for each key range.

use anyhow::{Context, Result};
use streamx_lake::{Append, Lake, NoteEdits, Notes, TableKind};

use crate::incremental::Entries;
use crate::position::Position;

/// The notes at one version. A commit on top of them fails if another import has committed since.
#[derive(Clone)]
pub(crate) struct ImportNotes {
    /// Also the key of the position.
    job: String,
    notes: Notes,
}

impl ImportNotes {
    pub async fn load(lake: &Lake, table: &str) -> Result<Self> {
        let job = format!("import/{table}");
        let notes = lake.notes(&job).await?;
        Ok(Self { job, notes })
    }

    /// The kind of the table that these notes belong to.
    pub fn table_kind(&self) -> TableKind {
        TableKind::Imported { job: self.job.clone() }
    }

    /// `None` before the first import.
    pub async fn position(&self, lake: &Lake) -> Result<Option<Position>> {
        let Some(bytes) = self.notes.read(lake, &self.job).await? else { return Ok(None) };
        let position =
            Position::decode(&bytes).with_context(|| format!("cannot read the note {}", self.job))?;
        Ok(Some(position))
    }

    pub fn range_key(&self, number: u64) -> String {
        format!("{}/{number}", self.job)
    }

    pub fn has_range(&self, number: u64) -> bool {
        self.notes.contains(&self.range_key(number))
    }

    pub async fn read_range(&self, lake: &Lake, number: u64) -> Result<Entries> {
        let key = self.range_key(number);
        let bytes = self.notes.read(lake, &key).await?;
        let bytes = bytes.with_context(|| format!("the note {key} is missing"))?;
        Entries::decode(&bytes).with_context(|| format!("cannot read the note {key}"))
    }

    /// What puts `position` and the `edits` of ranges in place of these notes.
    pub async fn stage(&self, lake: &Lake, position: &Position, mut edits: NoteEdits) -> Result<Append> {
        edits.extend(NoteEdits::write(lake, &self.job, serde_json::to_vec(position)?.into()).await?);
        let mut append = Append::default();
        append.set_notes(&self.notes, edits);
        Ok(append)
    }

    /// Commits `position` and `edits` together with `append`, and moves on to the version that this makes.
    pub async fn commit(
        &mut self,
        lake: &Lake,
        position: &Position,
        edits: NoteEdits,
        mut append: Append,
    ) -> Result<()> {
        append.extend(self.stage(lake, position, edits).await?);
        let version = lake.append(append).await?;
        let notes = lake.notes(&self.job).await?;
        // Otherwise these stay behind, so that the next commit loses to the rival that came between.
        if notes.version() == version {
            self.notes = notes;
        }
        Ok(())
    }
}
