//! Stage, commit, publish: how rows reach a table without a reader ever seeing them twice.

use std::fs::File;
use std::sync::Arc;

use bytes::Bytes;

use crate::ingest::{Advance, Stream, StreamKey};
use crate::log::Outcome;
use crate::state::Action;
use crate::{Claim, DataFile, Error, Lake, NoteEdits, Notes, Result, layout};

/// Staged files, with the positions and notes that account for them. One entry commits all or nothing of it.
#[derive(Default)]
pub struct Append(pub(super) Vec<Action>);

impl Append {
    /// `created` is that of the table that they were written for.
    pub fn add_files(&mut self, table: &str, created: u64, files: Vec<DataFile>) {
        if !files.is_empty() {
            self.0.push(Action::AddFiles { table: table.to_owned(), created, files });
        }
    }

    pub fn claim(&mut self, claim: Claim) {
        self.0.push(Action::ClaimColumns(claim));
    }

    /// Holds only if all its ids are new.
    pub fn record_stream(&mut self, key: StreamKey, news: Stream) {
        self.0.push(Action::RecordStream { key, news });
    }

    /// Holds only if it continues from the source's position.
    pub fn advance(&mut self, source: String, advance: Advance) {
        self.0.push(Action::AdvanceSource { source, advance });
    }

    /// Holds only if the job is still at the version of `notes`.
    pub fn set_notes(&mut self, notes: &Notes, edits: NoteEdits) {
        self.0.push(notes.edited(edits));
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Lake {
    /// Writes an object out of readers' sight, and returns the name to commit it by.
    pub async fn stage(&self, bytes: Bytes) -> Result<String> {
        let key = self.store.put_new(&|| self.new_staged_key(), bytes).await?;
        Ok(key[layout::STAGED.len()..].to_owned())
    }

    /// As [`Lake::stage`], from a local file of `length` bytes.
    pub async fn stage_file(&self, file: File, length: u64) -> Result<String> {
        let key = self.store.put_file(&|| self.new_staged_key(), Arc::new(file), length).await?;
        Ok(key[layout::STAGED.len()..].to_owned())
    }

    fn new_staged_key(&self) -> String {
        layout::staged_key(&self.new_object_name())
    }

    /// Commits, and publishes the files. Returns the log's length after the entry.
    pub async fn append(&self, Append(actions): Append) -> Result<u64> {
        match self.try_commit(|_| actions.clone()).await? {
            Outcome::Committed(position) => {
                self.follow_up(&actions).await?;
                Ok(position)
            }
            Outcome::InDoubt => Err(Outcome::doubt()),
            Outcome::Refused { cause, .. } => {
                self.discard(&actions).await?;
                Err(Error::Conflict(cause))
            }
        }
    }
}
