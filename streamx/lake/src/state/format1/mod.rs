//! The entries and snapshots of release 0.1. They are added up as that release did it, and the sum is then
//! [`State::upgraded`], so that every process arrives at the same state wherever it began.

mod upgrade;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;

use super::Marker;
use crate::DataFile;
use crate::ingest::{Advance, SourceProgress, Stream, StreamKey};
use crate::layout::Hour;
use crate::schema::{Column, Timestamps};

#[derive(Deserialize)]
pub(crate) struct Entry {
    lake: String,
    pub token: String,
    time: i64,
    actions: Vec<Action>,
}

impl Entry {
    pub fn added_files(&self) -> impl Iterator<Item = &DataFile> {
        self.actions.iter().flat_map(|action| match action {
            Action::AddFiles { files, .. } => &files[..],
            _ => &[],
        })
    }
}

/// Without the fields that only decided whether one could be written.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    CreateLake { timestamps: Timestamps },
    ClaimColumns { table: String, columns: Vec<Column> },
    AddFiles { table: String, files: Vec<DataFile> },
    FinishHour { marker: Marker },
    Published { names: BTreeSet<String> },
    RemoveFiles { table: String, files: Vec<DataFile> },
    Purged { names: BTreeSet<String> },
    ReopenHour { table: String, hour: Hour },
    DropTable { table: String },
    RecordStream { key: StreamKey, news: Stream },
    RestoreStream { key: StreamKey, stream: Stream },
    MarkSilent { keys: Vec<StreamKey> },
    OpenSource { source: String },
    AdvanceSource { source: String, advance: Advance },
    RetireSource { source: String },
    AcceptLostOffsets { source: String },
    SetNote { key: String, object: Option<String> },
    FenceStaging { log_length: u64 },
    ArchiveStreams { shard: u8, object: String, streams: BTreeMap<StreamKey, Stream> },
    ArchiveFiles { table: String, day: i64, object: String },
}

#[derive(Default, Deserialize)]
pub(crate) struct State {
    id: String,
    pub log_length: u64,
    timestamps: Timestamps,
    tables: BTreeMap<String, Table>,
    sources: BTreeMap<String, SourceProgress>,
    streams: BTreeMap<StreamKey, Stream>,
    stream_index: BTreeMap<u8, String>,
    unpublished: BTreeMap<String, (String, Hour)>,
    unpublished_markers: Vec<Marker>,
    /// Removed files that may still be in the store: by name, their table and hour, and the entry.
    unpurged: BTreeMap<String, (String, Hour, u64)>,
    staging_fence: u64,
    #[serde(default)]
    notes: BTreeMap<String, String>,
    #[serde(skip)]
    last_token: String,
    #[serde(skip)]
    last_time: i64,
}

#[derive(Default, Deserialize)]
struct Table {
    created: u64,
    columns: Arc<Vec<Column>>,
    rows: u64,
    files: u64,
    bytes: u64,
    newest_event: Option<i64>,
    last_commit: Option<i64>,
    last_removal: u64,
    days: BTreeMap<i64, Day>,
    unmarked: BTreeMap<Hour, u64>,
}

/// A day's files are those in its index object, less `removed`, and `added`.
#[derive(Default, Deserialize)]
struct Day {
    files: u64,
    /// A bit for each hour that has any.
    hours: u32,
    changed: u64,
    index: Option<String>,
    added: Vec<DataFile>,
    removed: BTreeSet<String>,
}

fn bit(hour: Hour) -> u32 {
    1 << hour.0.rem_euclid(24)
}

impl State {
    pub fn apply(&mut self, entry: &Entry) -> Result<(), &'static str> {
        if self.log_length == 0 {
            self.id.clone_from(&entry.lake);
        } else if entry.lake != self.id {
            return Err("it belongs to another lake");
        }
        entry.actions.iter().for_each(|action| self.apply_action(action, entry.time));
        self.log_length += 1;
        self.end_with(entry);
        Ok(())
    }

    /// A snapshot lacks what the next entry needs of the last.
    pub fn end_with(&mut self, last: &Entry) {
        self.last_token.clone_from(&last.token);
        self.last_time = last.time;
    }

    fn apply_action(&mut self, action: &Action, time: i64) {
        let entry = self.log_length;
        match action {
            Action::CreateLake { timestamps } => self.timestamps = *timestamps,
            Action::ClaimColumns { table, columns } => {
                let table =
                    self.tables.entry(table.clone()).or_insert(Table { created: entry, ..Table::default() });
                Arc::make_mut(&mut table.columns).extend(columns.iter().cloned());
            }
            Action::AddFiles { table, files } => {
                self.unpublished
                    .extend(files.iter().map(|file| (file.name.clone(), (table.clone(), file.hour))));
                self.change_table(table, |table| files.iter().for_each(|file| table.add(file, entry, time)));
            }
            Action::FinishHour { marker } => {
                self.change_table(&marker.table, |table| table.unmarked.remove(&marker.hour));
                self.unpublished_markers.push(marker.clone());
            }
            Action::Published { names } => {
                self.unpublished.retain(|name, _| !names.contains(name));
                self.unpublished_markers.retain(|marker| !names.contains(&marker.name));
            }
            Action::RemoveFiles { table, files } => {
                let unpurged = |file: &DataFile| (file.name.clone(), (table.clone(), file.hour, entry));
                self.unpurged.extend(files.iter().map(unpurged));
                self.change_table(table, |table| files.iter().for_each(|file| table.remove(file, entry)));
            }
            Action::Purged { names } => self.unpurged.retain(|name, _| !names.contains(name)),
            Action::ReopenHour { table, hour } => {
                self.change_table(table, |table| table.unmarked.insert(*hour, entry));
            }
            Action::DropTable { table } => {
                self.tables.remove(table);
            }
            Action::RecordStream { key, news } => self.streams.entry(key.clone()).or_default().record(news),
            Action::RestoreStream { key, stream } => {
                self.streams.entry(key.clone()).or_default().merge(stream)
            }
            Action::MarkSilent { keys } => {
                for key in keys {
                    self.streams.entry(key.clone()).and_modify(|stream| stream.declare_silent(time));
                }
            }
            Action::OpenSource { source } => self.source(source).open(time),
            Action::AdvanceSource { source, advance } => self.source(source).advance(advance, time),
            Action::RetireSource { source } => self.source(source).retired = true,
            Action::AcceptLostOffsets { source } => self.source(source).lost.clear(),
            Action::SetNote { key, object: Some(object) } => {
                self.notes.insert(key.clone(), object.clone());
            }
            Action::SetNote { key, object: None } => {
                self.notes.remove(key);
            }
            Action::FenceStaging { log_length } => self.staging_fence = self.staging_fence.max(*log_length),
            Action::ArchiveStreams { shard, object, streams } => {
                self.stream_index.insert(*shard, object.clone());
                self.streams.retain(|key, _| !streams.contains_key(key));
            }
            Action::ArchiveFiles { table, day, object } => self.change_table(table, |table| {
                if let Some(day) = table.days.get_mut(day) {
                    day.index = Some(object.clone());
                    day.added.clear();
                    day.removed.clear();
                }
            }),
        }
    }

    fn change_table<T>(&mut self, name: &str, change: impl FnOnce(&mut Table) -> T) {
        self.tables.get_mut(name).map(change);
    }

    fn source(&mut self, name: &str) -> &mut SourceProgress {
        self.sources.entry(name.to_owned()).or_default()
    }
}

impl Table {
    fn add(&mut self, file: &DataFile, entry: u64, time: i64) {
        self.rows += file.rows;
        self.files += 1;
        self.bytes += file.bytes;
        self.newest_event = self.newest_event.max(Some(file.newest_event));
        self.last_commit = Some(time);
        self.unmarked.insert(file.hour, entry);
        let day = self.days.entry(file.hour.day()).or_default();
        day.files += 1;
        day.changed = entry;
        day.hours |= bit(file.hour);
        day.added.push(file.clone());
    }

    fn remove(&mut self, file: &DataFile, entry: u64) {
        let Some(day) = self.days.get_mut(&file.hour.day()) else { return };
        self.rows -= file.rows;
        self.files -= 1;
        self.bytes -= file.bytes;
        self.unmarked.remove(&file.hour);
        self.last_removal = entry;
        day.files -= 1;
        day.changed = entry;
        day.hours &= !bit(file.hour);
        if let Some(place) = day.added.iter().position(|added| added.name == file.name) {
            day.added.remove(place);
        } else {
            day.removed.insert(file.name.clone());
        }
        if day.files == 0 {
            self.days.remove(&file.hour.day());
        }
    }
}
