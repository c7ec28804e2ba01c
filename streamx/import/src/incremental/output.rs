//! Gathers rows and ranges into batches, each of which is committed while the next is read.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, Result};
use streamx_lake::Lake;
use tokio::task::JoinHandle;

use super::committer::{Batch, Committer, Counts};
use super::range::{Draft, Entries, MOST_KEY_BYTES, Range};
use crate::notes::ImportNotes;
use crate::plan::{Plan, Stamp};
use crate::position::{Position, Progress};
use crate::settings::Limits;

pub(super) struct Output<'a> {
    lake: &'a Lake,
    limits: &'a Limits,
    /// As of the last commit that was waited for.
    notes: ImportNotes,
    /// Its ranges are those that have been compared with the source; `waiting` are the rest.
    pub progress: Progress,
    pub waiting: VecDeque<Range>,
    /// The entries of the last compared range, while they are in no note.
    unsaved: Option<Entries>,
    batch: Batch,
    /// Whether the last batch ended in the middle of a range, and so waits for its commit.
    has_staged: bool,
    committer: Option<Committer>,
    working: Option<JoinHandle<(Committer, Result<()>)>>,
}

impl<'a> Output<'a> {
    pub fn new(
        lake: &'a Arc<Lake>,
        table: &str,
        limits: &'a Limits,
        plan: Arc<Plan>,
        notes: ImportNotes,
        position: Position,
    ) -> Self {
        let mut progress = position.progress.clone();
        Self {
            lake,
            limits,
            notes: notes.clone(),
            waiting: std::mem::take(&mut progress.ranges).into(),
            progress,
            unsaved: None,
            batch: Batch::default(),
            has_staged: false,
            committer: Some(Committer::new(lake.clone(), table, limits.batch, plan, notes, position)),
            working: None,
        }
    }

    /// Adds a row to the partition of `time`. Returns whether to call [`Self::stage`].
    #[inline]
    pub fn write<'v>(
        &mut self,
        time: i64,
        stamp: Stamp,
        is_deleted: bool,
        values: impl Iterator<Item = Option<&'v [u8]>>,
    ) -> bool {
        self.batch.records.push(time, stamp, is_deleted, values);
        // Most batches end sooner, with a range, and are committed at once.
        self.batch.bytes() >= self.limits.batch * 3 / 2
    }

    pub fn counts(&mut self) -> &mut Counts {
        &mut self.batch.counts
    }

    /// The entries of a range that is about to be replaced.
    pub async fn take_entries(&mut self, range: &Range) -> Result<Entries> {
        let entries = self.notes.read_range(self.lake, range.note).await?;
        self.batch.outdated_notes.push(self.notes.range_key(range.note));
        Ok(entries)
    }

    pub async fn keep(&mut self, range: Range) -> Result<()> {
        if self.unsaved.is_some() && self.last_has_room_for(&range) {
            let entries = self.take_entries(&range).await?;
            return self.add(Draft { range, entries }).await;
        }
        self.save_last();
        self.progress.ranges.push(range);
        Ok(())
    }

    /// Small neighbours are joined, so frequent imports and deleted history leave no trail of ranges.
    pub async fn add(&mut self, Draft { range, entries }: Draft) -> Result<()> {
        let fits = self.last_has_room_for(&range);
        if fits && self.unsaved.is_none() {
            self.idle().await?;
        }
        // A note that still waits for its commit cannot be replaced.
        let is_logged = |last: &Range| self.notes.has_range(last.note);
        let is_open = self.unsaved.is_some() || self.progress.ranges.last().is_some_and(is_logged);
        let Some(mut last) = self.progress.ranges.pop_if(|_| fits && is_open) else {
            self.save_last();
            self.progress.ranges.push(range);
            self.unsaved = Some(entries);
            return Ok(());
        };
        let mut joined = match self.unsaved.take() {
            Some(unsaved) => unsaved,
            None => self.take_entries(&last).await?,
        };
        joined.extend(entries);
        last.extend(range);
        self.progress.ranges.push(last);
        self.unsaved = Some(joined);
        Ok(())
    }

    fn last_has_room_for(&self, next: &Range) -> bool {
        self.progress.ranges.last().is_some_and(|last| {
            last.rows + next.rows <= self.limits.range_rows
                && last.key_bytes + next.key_bytes <= MOST_KEY_BYTES
        })
    }

    fn save_last(&mut self) {
        if let (Some(entries), Some(mut last)) = (self.unsaved.take(), self.progress.ranges.last().cloned()) {
            self.progress.last_note += 1;
            last.note = self.progress.last_note;
            self.batch.note_bytes += entries.bytes();
            self.batch.notes.push((self.notes.range_key(last.note), entries));
            self.progress.ranges.pop();
            self.progress.ranges.push(last);
        }
    }

    /// To be called where the ranges account for exactly the rows that have been written.
    pub async fn checkpoint(&mut self) -> Result<()> {
        if self.has_staged || self.batch.bytes() >= self.limits.batch { self.commit().await } else { Ok(()) }
    }

    pub async fn finish(&mut self) -> Result<()> {
        self.batch.is_last = true;
        self.commit().await
    }

    async fn commit(&mut self) -> Result<()> {
        self.save_last();
        let mut progress = self.progress.clone();
        progress.ranges.extend(self.waiting.iter().cloned());
        self.batch.progress = Some(progress);
        self.stage().await
    }

    /// Hands the batch over.
    pub async fn stage(&mut self) -> Result<()> {
        self.idle().await?;
        let batch = std::mem::take(&mut self.batch);
        self.has_staged = batch.progress.is_none();
        let mut committer = self.committer.take().context("an earlier commit has failed")?;
        self.working = Some(tokio::spawn(async move {
            let result = committer.store(batch).await;
            (committer, result)
        }));
        Ok(())
    }

    /// Waits for the batch that is on its way.
    pub async fn idle(&mut self) -> Result<()> {
        let Some(working) = self.working.take() else { return Ok(()) };
        let (committer, result) = working.await?;
        self.notes = committer.notes.clone();
        self.committer = Some(committer);
        result
    }

    pub fn committed(&self) -> Counts {
        self.committer.as_ref().map(|committer| committer.committed).unwrap_or_default()
    }
}
