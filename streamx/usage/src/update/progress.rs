//! How far the update has come, and what it holds back.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use streamx_lake::layout::Hour;
use streamx_lake::{Append, Lake, NoteEdits, Notes, Result};

use super::drops::Drops;
use super::window::Window;
use crate::engines::hive::Hive;
use crate::engines::spark;
use crate::summary::write::summed_hours;
use crate::{DERIVED_TABLES, notes, packed};

const KEY: &str = "usage/progress";
const VERSION: u8 = 2;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The rows that earlier entries of the log appended have been read.
    pub cursor: u64,
    /// When the last of those rows were written.
    pub heard: i64,
    /// The entries from the cursor on, while they have been read in part.
    pub window: Option<Window>,
    pub drops: Drops,
    /// During a rebuild: the tables to drop first, each with the entry that created it.
    pub doomed_tables: BTreeMap<String, u64>,
    pub hive: Hive,
    pub spark: spark::Index,
}

#[derive(Deserialize)]
struct Version1 {
    /// An entry, a file of it, and a row.
    cursor: (u64, IgnoredAny, IgnoredAny),
    dropped_hours: BTreeSet<Hour>,
    doomed_tables: BTreeMap<String, u64>,
    /// Drops before this entry were of an earlier build's rows.
    built_from: u64,
    hive: Hive,
    spark: spark::Index,
}

impl Progress {
    pub async fn load(lake: &Lake, notes: &Notes) -> Result<Self> {
        match notes::read(lake, notes, KEY).await? {
            None => Ok(Self::default()),
            Some(note) if note.first() == Some(&1) => {
                Self::upgrade(lake, notes, packed::unpack(&note)?).await
            }
            Some(note) => packed::decode(&packed::section_of_version(VERSION, &note, 0)?),
        }
    }

    /// An entry that was read in part is read again. No query gets a second row by that.
    async fn upgrade(lake: &Lake, notes: &Notes, old: Version1) -> Result<Self> {
        let Version1 { cursor: (entry, ..), dropped_hours, doomed_tables, built_from, hive, spark } = old;
        let mut drops = Drops { seen_to: entry.max(built_from), hours: dropped_hours };
        // Of a table that release 0.1 dropped whole, the lake keeps no removal.
        let is_old = |name: &&str| lake.table(name).is_some_and(|table| table.created < drops.seen_to);
        if !DERIVED_TABLES.iter().all(is_old) {
            drops.hours.extend(summed_hours(notes));
        }
        Ok(Self {
            cursor: lake.position_in_format_1(entry).await?,
            heard: spark.last_heard(),
            window: None,
            drops,
            doomed_tables,
            hive,
            spark,
        })
    }

    pub async fn stage(&self, lake: &Lake) -> Result<NoteEdits> {
        NoteEdits::write(lake, KEY, packed::note_of_version(VERSION, &[packed::compress(self)])).await
    }

    /// When each held query ended.
    pub fn held(&self) -> impl Iterator<Item = i64> {
        self.hive.held().chain(self.spark.held())
    }

    /// Reads no note, since one that is damaged is a reason to start over.
    pub async fn start_over(lake: &Lake) -> Result<()> {
        let notes = notes::current_or_none(lake).await?;
        let tables = DERIVED_TABLES.iter().filter_map(|name| lake.table(name));
        let doomed_tables = tables.map(|table| (table.name, table.created)).collect();
        let mut edits = Self { doomed_tables, ..Self::default() }.stage(lake).await?;
        for key in notes.keys_under(notes::PREFIX).into_iter().filter(|&key| key != KEY) {
            edits.forget(key);
        }
        let mut append = Append::default();
        append.set_notes(&notes, edits);
        lake.append(append).await?;
        Ok(())
    }
}
