//! Where a job's notes are. Only the latest changes are in memory.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Job {
    /// The log's length after the last change of its notes.
    pub version: u64,
    /// The object that lists its older notes.
    pub index: Option<String>,
    /// The entry that created the job or last gave it an index.
    pub archived: u64,
    /// By key: the entry that changed a note, and its object unless it is forgotten.
    pub recent: BTreeMap<String, (u64, Option<String>)>,
}
