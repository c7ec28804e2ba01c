//! An entry as it is stored.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::state::{Action, Tip, format1};
use crate::versioned::{Document, VERSION};
use crate::{DataFile, Lake, Result, layout};

/// Holds the fields up to the token.
const HEAD_BYTES: u64 = 128;

/// More than are written between the naming of a file and its commit.
const ENTRIES_SEARCHED: u64 = 256;

/// Its actions take effect together or not at all.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub version: u32,
    pub lake: String,
    /// Random, so that a writer recognises its own entry after a lost reply.
    pub token: String,
    /// The token of the entry that it follows, which is empty for the first. A void entry has none: it only
    /// takes up its number, and the next follows the one before it.
    pub previous: Option<String>,
    pub time: i64,
    pub actions: Vec<Action>,
}

impl Entry {
    pub fn void() -> Self {
        Self {
            version: VERSION,
            lake: String::new(),
            token: String::new(),
            previous: None,
            time: 0,
            actions: Vec::new(),
        }
    }

    /// As the state has it after this entry, which has this `number`.
    fn file(&self, name: &str, number: u64) -> Option<DataFile> {
        self.actions.iter().find_map(|action| {
            let (files, appends) = match action {
                Action::AddFiles { files, .. } => (files, true),
                Action::Replace(replace) => (&replace.outputs, replace.appends),
                _ => return None,
            };
            let file = files.iter().find(|file| file.name == name)?.clone();
            Some(if appends { file.appended_by(number, self.time) } else { file })
        })
    }

    pub fn encode(&self) -> Bytes {
        serde_json::to_vec(self).expect("an entry is plain data").into()
    }
}

pub(super) enum StoredEntry {
    Format1(format1::Entry),
    Chained(Entry),
    Void,
}

impl StoredEntry {
    pub fn token(&self) -> Option<&str> {
        match self {
            Self::Format1(entry) => Some(&entry.token),
            Self::Chained(entry) => Some(&entry.token),
            Self::Void => None,
        }
    }
}

impl Lake {
    pub(super) async fn entry(&self, number: u64) -> Result<Option<StoredEntry>> {
        let key = layout::entry_key(number);
        let Some(bytes) = self.store.get(&key).await? else { return Ok(None) };
        let document = Document::new(&key, bytes)?;
        if document.version == 1 {
            return Ok(Some(StoredEntry::Format1(document.parse()?)));
        }
        let entry: Entry = document.parse()?;
        Ok(Some(if entry.previous.is_some() { StoredEntry::Chained(entry) } else { StoredEntry::Void }))
    }

    /// Whether the store still has the very entry that `tip` names.
    pub(super) async fn holds(&self, tip: &Tip) -> Result<bool> {
        let Some(head) = self.store.get_range(&layout::entry_key(tip.number), 0..HEAD_BYTES).await? else {
            return Ok(false);
        };
        Ok(String::from_utf8_lossy(&head).contains(&format!("\"token\":\"{}\"", tip.token)))
    }

    /// What the entry that committed a file says of it, if the log still has that entry.
    pub(crate) async fn file_as_committed(&self, name: &str) -> Result<Option<DataFile>> {
        let Some(named_at) = layout::number_in(name) else { return Ok(None) };
        for number in named_at..named_at.saturating_add(ENTRIES_SEARCHED) {
            let found = match self.entry(number).await? {
                None => break,
                Some(StoredEntry::Void) => None,
                Some(StoredEntry::Format1(entry)) => {
                    entry.added_files().find(|file| file.name == name).cloned().map(DataFile::dated_by_name)
                }
                Some(StoredEntry::Chained(entry)) => entry.file(name, number),
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// For a cursor that release 0.1 stored: a position from which [`Lake::changes`] misses nothing. Its files
    /// count as appended when they were named, which is a moment before their entry.
    pub async fn position_in_format_1(&self, entry: u64) -> Result<u64> {
        let end = self.read(|state| state.format_1_length).min(entry + ENTRIES_SEARCHED);
        let mut position = entry;
        for number in entry..end {
            if let Some(StoredEntry::Format1(later)) = self.entry(number).await? {
                let named_at = later.added_files().filter_map(|file| layout::number_in(&file.name));
                position = named_at.fold(position, u64::min);
            }
        }
        Ok(position)
    }
}
