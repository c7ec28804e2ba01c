//! Turns batches into files and notes, and commits them with the position that accounts for them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use streamx_lake::env::offload;
use streamx_lake::maintain::Duties;
use streamx_lake::{Append, Lake, NoteEdits, TableWriter};

use super::range::Entries;
use super::records::{Reader, Records, Spill};
use crate::notes::ImportNotes;
use crate::plan::Plan;
use crate::position::{Position, Progress};

const NOTES_AT_ONCE: usize = 4;
/// How many scattered batches wait for one commit, and for how long. What is staged for an hour is swept away.
const MOST_SPILLED: usize = 128;
const LONGEST_SPILL: Duration = Duration::from_secs(1200);
const UNSPILLED: &str = "cannot sort rows by partition in a temporary file (TMPDIR)";

/// Rows that are new or changed, and rows that the source no longer has.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub rows: u64,
    pub deleted: u64,
}

#[derive(Default)]
pub(super) struct Batch {
    pub records: Records,
    pub notes: Vec<(String, Entries)>,
    pub note_bytes: usize,
    pub outdated_notes: Vec<String>,
    pub counts: Counts,
    /// What this batch and those before it add up to, unless it ends in the middle of a range.
    pub progress: Option<Progress>,
    pub is_last: bool,
}

impl Batch {
    pub fn bytes(&self) -> usize {
        self.records.bytes() + self.note_bytes
    }
}

pub(super) struct Committer {
    lake: Arc<Lake>,
    table: String,
    batch_bytes: usize,
    plan: Arc<Plan>,
    pub notes: ImportNotes,
    position: Position,
    /// What is staged, and waits for a commit.
    files: Append,
    edits: NoteEdits,
    spill: Option<Spill>,
    last_commit: Instant,
    staged: Counts,
    pub committed: Counts,
}

impl Committer {
    pub fn new(
        lake: Arc<Lake>,
        table: &str,
        batch_bytes: usize,
        plan: Arc<Plan>,
        notes: ImportNotes,
        position: Position,
    ) -> Self {
        Self {
            lake,
            table: table.to_owned(),
            batch_bytes,
            plan,
            notes,
            position,
            files: Append::default(),
            edits: NoteEdits::default(),
            spill: None,
            last_commit: Instant::now(),
            staged: Counts::default(),
            committed: Counts::default(),
        }
    }

    pub async fn store(&mut self, batch: Batch) -> Result<()> {
        let Batch { records, notes, outdated_notes, counts, progress, is_last, .. } = batch;
        self.staged =
            Counts { rows: self.staged.rows + counts.rows, deleted: self.staged.deleted + counts.deleted };
        self.stage_notes(notes, outdated_notes).await?;
        if self.spill.is_some() || records.are_scattered() {
            let mut spill = self.spill.take().map_or_else(Spill::new, Ok).context(UNSPILLED)?;
            let adding = offload(&*self.lake.env, move || spill.add(records).map(|()| spill));
            self.spill = Some(adding.join().await.context(UNSPILLED)?);
        } else {
            self.stage_files(Reader::of_batch(records)?).await?;
        }
        let is_due = is_last || self.last_commit.elapsed() >= LONGEST_SPILL;
        let may_wait = !is_due && self.spill.as_ref().is_some_and(|spill| spill.batches() < MOST_SPILLED);
        let has_news = !self.files.is_empty() || !self.edits.is_empty();
        let Some(progress) = progress.filter(|_| has_news && !may_wait) else {
            return Ok(());
        };
        if let Some(spill) = self.spill.take() {
            self.stage_files(Reader::of_spill(spill)?).await?;
        }
        self.position.progress = progress;
        let edits = std::mem::take(&mut self.edits);
        self.notes.commit(&self.lake, &self.position, edits, std::mem::take(&mut self.files)).await?;
        self.committed = self.staged;
        self.last_commit = Instant::now();
        // Or the list of a long import's files would grow in memory.
        Ok(self.lake.maintain(&Duties::default()).await?)
    }

    async fn stage_notes(&mut self, notes: Vec<(String, Entries)>, outdated: Vec<String>) -> Result<()> {
        let lake = &*self.lake;
        let notes = stream::iter(notes).map(|(key, entries)| async move {
            let bytes = offload(&*lake.env, move || entries.encode()).join().await?;
            anyhow::Ok(NoteEdits::write(lake, &key, bytes.into()).await?)
        });
        for edit in notes.buffered(NOTES_AT_ONCE).try_collect::<Vec<_>>().await? {
            self.edits.extend(edit);
        }
        for key in outdated {
            self.edits.forget(key);
        }
        Ok(())
    }

    async fn stage_files(&mut self, reader: Reader) -> Result<()> {
        let mut rest = Some(reader);
        while let Some(reader) = rest {
            let writer = TableWriter::new(&self.lake, &self.table);
            let mut writer = writer.context("the lake's table was dropped meanwhile")?;
            let (plan, room) = (self.plan.clone(), self.batch_bytes * 3 / 2);
            let filling = move || fill(&mut writer, reader, &plan, room).map(|rest| (writer, rest));
            (writer, rest) = offload(&*self.lake.env, filling).join().await?;
            self.files.extend(writer.stage(&self.lake).await?);
        }
        Ok(())
    }
}

/// Returns the reader if the writer was full before its end.
fn fill(
    writer: &mut TableWriter,
    mut reader: Reader,
    plan: &Plan,
    mut room: usize,
) -> Result<Option<Reader>> {
    while room > 0 {
        let Some(record) = reader.next()? else { return Ok(None) };
        let rows = writer.rows_at(record.partition());
        let before = rows.bytes();
        plan.write(record.values(), record.stamp(), record.is_deleted(), rows)?;
        room = room.saturating_sub(rows.bytes() - before);
    }
    Ok(Some(reader))
}
