//! Finds a committed file, which may be staged, in a side folder, or in its hour's own.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use bytes::Bytes;

use crate::layout::{self, Hour};
use crate::state::{Phase, State};
use crate::{DataFile, Error, Lake, Result};

/// Where outside readers find a table's files, as of one instant.
pub struct FileKeys {
    table: String,
    /// Files that may be nowhere but among the staged ones.
    staged: HashSet<String>,
    side_folders: HashMap<Hour, String>,
}

impl FileKeys {
    /// The key that lasts longest from now. `None` if the file may not have one yet.
    pub fn key(&self, file: &DataFile) -> Option<String> {
        let aside = || self.side_folders.get(&file.hour).map(|folder| format!("{folder}/{}", file.name));
        (!self.is_moving(&file.name)).then(|| aside().unwrap_or_else(|| file.key(&self.table)))
    }

    pub fn is_moving(&self, name: &str) -> bool {
        self.staged.contains(name)
    }
}

impl Lake {
    pub fn file_keys(&self, table: &str) -> FileKeys {
        self.read(|state| {
            let unpublished = state.unpublished.iter().filter(|(_, (of, _))| of == table);
            let mut staged = HashSet::from_iter(unpublished.map(|(name, _)| name.clone()));
            let mut side_folders = HashMap::new();
            for (&hour, swap) in state.swaps.get(table).into_iter().flatten() {
                match swap.phase {
                    Phase::Aside | Phase::Homing if swap.has_side => {
                        side_folders.insert(hour, layout::side_folder(table, &swap.name, hour));
                    }
                    _ => staged.extend(swap.incoming.iter().cloned()),
                }
            }
            FileKeys { table: table.to_owned(), staged, side_folders }
        })
    }

    /// Fails with [`Error::Replaced`] if the file is gone because the table no longer has it.
    pub async fn read_file(&self, table: &str, file: &DataFile, range: Range<u64>) -> Result<Bytes> {
        let home = file.key(table);
        if let Some(bytes) = self.look_for_file(table, file, &range).await? {
            return Ok(bytes);
        }
        if !self.is_live(table, file).await? {
            return Err(Error::Replaced(home));
        }
        // The first look went by a state that may have been days old.
        match self.look_for_file(table, file, &range).await? {
            Some(bytes) => Ok(bytes),
            None if self.is_live(table, file).await? => Err(Error::unreadable(&home, "it is missing")),
            None => Err(Error::Replaced(home)),
        }
    }

    async fn is_live(&self, table: &str, file: &DataFile) -> Result<bool> {
        self.catch_up().await?;
        Ok(self.list_hour(table, file.hour).await?.files.iter().any(|live| live.name == file.name))
    }

    async fn look_for_file(&self, table: &str, file: &DataFile, range: &Range<u64>) -> Result<Option<Bytes>> {
        for key in self.read(|state| places(state, table, file)) {
            match self.store.get_range(&key, range.clone()).await? {
                Some(bytes) if bytes.len() as u64 == range.end - range.start => return Ok(Some(bytes)),
                Some(_) => {
                    return Err(Error::unreadable(&file.key(table), "it is shorter than the log says"));
                }
                None => {}
            }
        }
        Ok(None)
    }
}

/// In the order in which a file moves, so that it cannot slip between two looks.
fn places(state: &State, table: &str, file: &DataFile) -> Vec<String> {
    let mut keys = Vec::new();
    let swap = state.swap(table, file.hour).filter(|swap| swap.incoming.contains(&file.name));
    let may_be_staged = swap.is_some_and(|swap| swap.phase == Phase::Filling || !swap.has_side);
    if may_be_staged || state.unpublished.contains_key(&file.name) {
        keys.push(layout::staged_key(&file.name));
    }
    keys.extend(swap.and_then(|swap| swap.side_key(table, file.hour, &file.name)));
    keys.push(file.key(table));
    keys
}
