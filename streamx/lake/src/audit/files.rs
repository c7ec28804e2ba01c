//! Compares the store with the files that the log says it holds, while workers go on writing.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::layout::{self, ALL_HOURS};
use crate::{DataFile, Error, Lake, Result};

/// Keys are relative to the lake.
#[derive(Debug, Default, Serialize)]
pub struct FileAudit {
    pub checked: u64,
    pub missing: Vec<String>,
    pub altered: Vec<String>,
    /// In a table's folder, where engines read them, but not in the log.
    pub unknown: Vec<String>,
    #[serde(skip)]
    pub(super) lost: BTreeMap<String, (String, DataFile)>,
}

impl FileAudit {
    pub fn is_clean(&self) -> bool {
        self.missing.is_empty() && self.altered.is_empty() && self.unknown.is_empty()
    }
}

pub(super) async fn audit(lake: &Lake, checksums: bool) -> Result<FileAudit> {
    let mut audit = FileAudit::default();
    for table in lake.tables() {
        let listed = lake.store.list(&format!("{}/", table.name)).await?;
        lake.catch_up().await?;
        let mut unknown = BTreeSet::from_iter(listed.into_iter().map(|object| object.key));
        for file in lake.files(&table.name, &ALL_HOURS).await? {
            let key = file.key(&table.name);
            unknown.remove(&key);
            audit.checked += 1;
            match lake.read_file(&table.name, &file, 0..file.bytes).await {
                Ok(bytes) if checksums && crc32fast::hash(&bytes) != file.crc32 => audit.altered.push(key),
                Ok(_) | Err(Error::Replaced(_)) => {}
                Err(Error::Unreadable { .. }) => {
                    audit.missing.push(key.clone());
                    audit.lost.insert(key, (table.name.clone(), file));
                }
                Err(error) => return Err(error),
            }
        }
        for swap in lake.swaps() {
            unknown.retain(|key| !key.starts_with(&swap.hour.folder(&swap.table)));
        }
        audit.unknown.extend(unknown.into_iter().filter(|key| !key.ends_with(layout::MARKER)));
    }
    Ok(audit)
}
