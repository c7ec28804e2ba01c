//! Decides which files of which hours to merge, and shares that work among workers by leases in the log.

use std::time::Duration;

use serde::Serialize;

use crate::layout::Hour;
use crate::merge::merge;
use crate::state::{Action, State, TableState};
use crate::{DataFile, Error, Extent, Lake, Replacement, Result, Table, TableKind};

/// A merged file is rewritten with late ones only if it is this small, or at most this many times their size.
/// So however late rows trickle in, each byte of a large hour is rewritten only a few times.
const SMALL_FILE_BYTES: u64 = 1 << 20;
const LARGEST_RATIO: u64 = 4;

/// What one entry replaces, unless a single hour has more.
const BATCH_HOURS: usize = 64;
const BATCH_FILES: usize = 4096;
const BATCH_BYTES: u64 = 64 << 20;

/// Every worker holds every swap in memory until it ends, so a backlog is taken on in parts.
const MOST_SWAPS: usize = 4096;
const MOST_OUTGOING_FILES: usize = 200_000;
/// A table whose catalog lags by more gets no further swaps from workers.
const LONGEST_CATALOG_LAG_MS: i64 = 600_000;

/// A lease covers a slow merge. One that ends too soon only lets a rival do the same work.
const SHORTEST_LEASE_MS: i64 = 15_000;
const LEASE_MS_A_FILE: i64 = 50;
const LEASED_BYTES_A_MS: u64 = 1000;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(3600);

/// Files of one hour that are to be merged.
#[derive(Clone, Debug)]
pub struct Due {
    pub table: String,
    pub hour: Hour,
    pub files: Vec<DataFile>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Compacted {
    pub hours: u64,
    pub files_in: u64,
    pub files_out: u64,
    pub rows: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    /// How many hours could not be merged, and why not.
    pub failures: u64,
    pub failed: Vec<String>,
}

impl std::ops::AddAssign for Compacted {
    fn add_assign(&mut self, other: Self) {
        self.hours += other.hours;
        self.files_in += other.files_in;
        self.files_out += other.files_out;
        self.rows += other.rows;
        self.bytes_in += other.bytes_in;
        self.bytes_out += other.bytes_out;
        self.failures += other.failures;
        self.failed.extend(other.failed);
    }
}

/// Who is looking for work.
#[derive(Clone, Copy, PartialEq)]
enum Asker {
    /// It takes every hour that is over, and any file in milliseconds.
    Command,
    /// It takes hours that are marked, and lets late files gather for this long.
    Worker(Duration),
}

fn work_name(table: &str, hour: Hour) -> String {
    format!("merging {}", hour.folder(table))
}

impl Lake {
    /// The next part of what a table has to merge now. Hours that have a swap are left until that has ended.
    pub async fn hours_to_compact(&self, table: &str) -> Result<Vec<Due>> {
        self.find_work(&[table.to_owned()], Asker::Command).await
    }

    /// What this handle has compacted since it was opened, without the causes of failures.
    pub fn compaction_totals(&self) -> Compacted {
        self.chores.compacted.lock().clone()
    }

    /// Merges and replaces. An hour that a rival took is passed over. One that fails is not offered again soon.
    pub async fn compact(&self, hours: Vec<Due>, grace: Duration) -> Result<Compacted> {
        let mut compacted = Compacted::default();
        let mut replacements = Vec::new();
        for Due { table, hour, files } in hours {
            let Some(table) = self.table(&table) else { continue };
            match merge(self, &table, &files).await {
                Ok(outputs) => replacements.push(Replacement::of_files(&table, files, outputs, 0)),
                Err(Error::Replaced(_)) => {}
                Err(error @ Error::Restored(_)) => return Err(error),
                Err(error) => {
                    self.chores.rest(&work_name(&table.name, hour), PAUSE_AFTER_FAILURE);
                    compacted.failures += 1;
                    compacted.failed.push(format!("cannot compact {}: {error}", hour.folder(&table.name)));
                }
            }
        }
        for replace in self.replace_each(replacements, grace).await? {
            compacted.hours += 1;
            compacted.files_in += replace.taken.files as u64;
            compacted.files_out += replace.outputs.len() as u64;
            compacted.rows += replace.taken.rows;
            compacted.bytes_in += replace.taken.bytes;
            compacted.bytes_out += Extent::of(&replace.outputs).bytes;
        }
        *self.chores.compacted.lock() += Compacted { failed: Vec::new(), ..compacted.clone() };
        Ok(compacted)
    }

    /// A worker's turn. Says whether it merged anything.
    pub(super) async fn compact_some(&self, grace: Duration) -> Result<bool> {
        let tables = self.read(|state| self.tables_with_room(state));
        let mut hours = self.find_work(&tables, Asker::Worker(grace)).await?;
        let from = self.env.now();
        let work = Extent::of(&Vec::from_iter(hours.iter().flat_map(|due| due.files.clone())));
        let length =
            SHORTEST_LEASE_MS + LEASE_MS_A_FILE * work.files as i64 + (work.bytes / LEASED_BYTES_A_MS) as i64;
        let lease = |due: &Due| Action::LeaseHour {
            table: due.table.clone(),
            hour: due.hour,
            from,
            until: from + length,
        };
        let mut leased = self.commit_each(&Vec::from_iter(hours.iter().map(lease))).await?.into_iter();
        hours.retain(|_| leased.next() == Some(true));
        let compacted = self.compact(hours, grace).await?;
        compacted.failed.iter().for_each(|failure| tracing::warn!("{failure}"));
        Ok(compacted.hours > 0)
    }

    fn tables_with_room(&self, state: &State) -> Vec<String> {
        let outgoing: usize = state.all_swaps().map(|(.., swap)| swap.outgoing.len()).sum();
        if !state.compacts || state.all_swaps().count() >= MOST_SWAPS || outgoing >= MOST_OUTGOING_FILES {
            return Vec::new();
        }
        let lagging_since = self.env.now() - LONGEST_CATALOG_LAG_MS;
        let lags = |table: &String| {
            let mut swaps = state.swaps.get(table).into_iter().flat_map(|swaps| swaps.values());
            swaps.any(|swap| {
                let mut behind = state.catalogs_behind(table, swap);
                swap.moved_at < lagging_since && behind.any(|catalog| !state.catalogs[catalog].retired)
            })
        };
        state.tables.keys().filter(|table| !lags(table)).cloned().collect()
    }

    /// One batch. Hours that turn out to have nothing worth merging are noted as such.
    async fn find_work(&self, tables: &[String], asker: Asker) -> Result<Vec<Due>> {
        let mut batch = Vec::new();
        let mut size = Extent::default();
        let mut left = Vec::new();
        for (table, hour) in self.read(|state| self.candidates(state, tables, asker)) {
            if size.hours >= BATCH_HOURS || size.files >= BATCH_FILES || size.bytes >= BATCH_BYTES {
                break;
            }
            let Some(table) = self.table(&table) else { continue };
            let name = work_name(&table.name, hour);
            let listing = match asker {
                Asker::Command => Some(self.list_hour(&table.name, hour).await?),
                Asker::Worker(_) => self.unless_set_back(&name, self.list_hour(&table.name, hour)).await?,
            };
            let Some(listing) = listing else { continue };
            let must_convert = |file: &DataFile| self.read(|state| state.micros && state.is_in_millis(file));
            let files = choose(&table, &listing.files, self.tuning.largest_file_bytes, must_convert);
            if files.is_empty() {
                left.push(Action::LeaveHour { table: table.name, hour, listed_at: listing.listed_at });
            } else if files.iter().any(must_convert) || self.is_ripe(&name, hour, &listing.files, asker) {
                size += Extent::of(&files);
                batch.push(Due { table: table.name, hour, files });
            }
        }
        self.commit_each(&left).await?;
        Ok(batch)
    }

    /// Newest first, so that a backlog does not hold up the hours that are read most.
    fn candidates(&self, state: &State, tables: &[String], asker: Asker) -> Vec<(String, Hour)> {
        let now = self.env.now();
        let is_free = |table: &TableState, hour: Hour| match asker {
            Asker::Command => hour.end() <= now || table.summary.files_in_millis > 0,
            Asker::Worker(_) => {
                !table.unmarked.contains_key(&hour)
                    && table.leases.get(&hour).is_none_or(|&until| until <= now)
            }
        };
        let mut candidates = Vec::new();
        for (name, table) in tables.iter().filter_map(|name| state.tables.get_key_value(name)) {
            let loose = table.months.iter().rev().flat_map(|(number, month)| month.loose.iter(*number).rev());
            let free = loose.filter(|&hour| is_free(table, hour) && state.swap(name, hour).is_none());
            let awake = free.filter(|&hour| !self.chores.is_resting(&work_name(name, hour)));
            let most = if asker == Asker::Command { usize::MAX } else { BATCH_HOURS };
            candidates.extend(awake.take(most).map(|hour| (name.clone(), hour)));
        }
        candidates.sort_by_key(|(_, hour)| std::cmp::Reverse(*hour));
        candidates
    }

    fn is_ripe(&self, name: &str, hour: Hour, files: &[DataFile], asker: Asker) -> bool {
        let now = self.env.now();
        let Asker::Worker(gather) = asker else { return hour.end() <= now };
        if !files.iter().any(|file| file.merged) {
            return true;
        }
        let first_late =
            files.iter().filter(|file| !file.merged).map(|file| file.committed).min().unwrap_or(0);
        let waited = Duration::from_millis(now.saturating_sub(first_late).max(0) as u64);
        let left = gather.saturating_sub(waited);
        self.chores.rest(name, left);
        left.is_zero()
    }
}

/// Those of an hour's files that are worth merging.
fn choose(
    table: &Table,
    files: &[DataFile],
    largest: u64,
    must_convert: impl Fn(&DataFile) -> bool,
) -> Vec<DataFile> {
    let (mut merged, mut chosen): (Vec<_>, Vec<_>) = files.iter().cloned().partition(|file| file.merged);
    if chosen.is_empty() {
        return chosen;
    }
    let mut bytes = Extent::of(&chosen).bytes;
    merged.sort_by_key(|file| file.bytes);
    for file in merged {
        let is_small = file.bytes < SMALL_FILE_BYTES || file.bytes <= LARGEST_RATIO * bytes;
        if !is_small || file.bytes > largest / 2 {
            break;
        }
        bytes += file.bytes;
        chosen.push(file);
    }
    // Alone, a file gains only order and bloom filters. That is not worth a swap of a large hour, and an
    // imported table gets neither.
    let gains_nothing = match &chosen[..] {
        [only] => {
            !must_convert(only) && (files.len() > 1 || matches!(table.kind, TableKind::Imported { .. }))
        }
        _ => false,
    };
    if gains_nothing {
        return Vec::new();
    }
    chosen.sort_by(|one, other| (one.first_entry, &one.name).cmp(&(other.first_entry, &other.name)));
    chosen
}
