//! Compares the store with the files that the log says it holds, while workers go on writing.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use crate::log::{Action, DataFile};
use crate::publish::REQUESTS_AT_ONCE;
use crate::{Lake, Result, layout};

/// Keys are relative to the lake.
#[derive(Debug, Default, Serialize)]
pub struct FileAudit {
    pub checked: u64,
    pub missing: Vec<String>,
    pub altered: Vec<String>,
    /// In a table's folder, where engines read them, but not in the log.
    pub unknown: Vec<String>,
    #[serde(skip)]
    live: BTreeMap<String, Logged>,
}

#[derive(Clone, Debug)]
struct Logged {
    table: String,
    /// The entry that last changed its day.
    changed: u64,
    file: DataFile,
}

impl FileAudit {
    pub fn is_clean(&self) -> bool {
        self.missing.is_empty() && self.altered.is_empty() && self.unknown.is_empty()
    }

    /// What takes a missing file out of its table.
    pub(super) fn removal(&self, key: &str) -> Option<Action> {
        let Logged { table, changed, file } =
            self.live.get(key).filter(|_| self.missing.iter().any(|k| k == key))?.clone();
        Some(Action::RemoveFiles { table, day: file.hour.day(), changed, files: vec![file] })
    }
}

/// A file counts as missing only if it was published before the listing and is still live after it, and
/// as unknown only if the log has it neither before nor after.
pub(super) async fn audit(lake: &Lake, checksums: bool) -> Result<FileAudit> {
    let (entries, unpublished, unpurged) =
        lake.read(|s| (s.log_length, s.unpublished.clone(), s.unpurged.clone()));
    let mut before = logged_files(lake).await?;
    let mut listed: BTreeMap<_, _> =
        lake.store.list("").await?.into_iter().map(|o| (o.key, o.bytes)).collect();
    let mut audit = FileAudit::default();

    // Reading the files may have caught up with the log.
    let moving = lake.read(|state| state.unpublished.clone());
    let published = before
        .iter()
        .filter(|(_, l)| !unpublished.contains_key(&l.file.name) && !moving.contains_key(&l.file.name));
    let checks = published.map(|(key, logged)| {
        check(lake, key.clone(), logged.file.clone(), listed.get(key).copied(), checksums)
    });
    let found: Vec<_> = stream::iter(Vec::from_iter(checks)).buffered(REQUESTS_AT_ONCE).try_collect().await?;

    lake.catch_up().await?;
    audit.live = logged_files(lake).await?;
    for (key, condition) in found.into_iter().filter(|(key, _)| audit.live.contains_key(key)) {
        audit.checked += 1;
        match condition {
            Condition::Whole => {}
            Condition::Missing => audit.missing.push(key),
            Condition::Altered => audit.altered.push(key),
        }
    }
    audit.missing.extend((0..entries).map(layout::entry_key).filter(|key| !listed.contains_key(key)));

    before.extend(audit.live.clone());
    let tables: Vec<_> = lake.read(|state| {
        for (name, (table, hour, _)) in state.unpurged.iter().chain(&unpurged) {
            listed.remove(&layout::data_key(table, *hour, name));
        }
        state.tables.keys().map(|table| format!("{table}/")).collect()
    });
    let is_stray = |key: &String| {
        let in_table = key.find('/').is_some_and(|slash| tables.iter().any(|table| *table == key[..=slash]));
        in_table && !before.contains_key(key) && key.rsplit('/').next() != Some(layout::MARKER)
    };
    audit.unknown = listed.into_keys().filter(is_stray).collect();
    Ok(audit)
}

async fn logged_files(lake: &Lake) -> Result<BTreeMap<String, Logged>> {
    let days: Vec<_> = lake.read(|state| {
        state
            .tables
            .iter()
            .flat_map(|(name, table)| table.days.keys().map(|day| (name.clone(), *day)))
            .collect()
    });
    let mut logged = BTreeMap::new();
    for (table, day) in days {
        let (files, day) = lake.files(&table, day).await?;
        logged.extend(
            files
                .into_iter()
                .map(|file| (file.key(&table), Logged { table: table.clone(), changed: day.changed, file })),
        );
    }
    Ok(logged)
}

enum Condition {
    Whole,
    Missing,
    Altered,
}

async fn check(
    lake: &Lake,
    key: String,
    file: DataFile,
    size: Option<u64>,
    checksum: bool,
) -> Result<(String, Condition)> {
    let condition = match size {
        None => Condition::Missing,
        Some(size) if size != file.bytes => Condition::Altered,
        Some(_) if !checksum => Condition::Whole,
        Some(_) => match lake.store.get(&key).await? {
            None => Condition::Missing,
            Some(bytes) if crc32fast::hash(&bytes) != file.crc32 => Condition::Altered,
            Some(_) => Condition::Whole,
        },
    };
    Ok((key, condition))
}
