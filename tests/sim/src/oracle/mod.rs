//! Reads the tables at every change of the store, as an engine that lists folders would, and as one that
//! asks a catalog. It knows nothing of the log: only what is in the folders, and what was asked for.

mod catalog;
mod folder;
mod reader;
mod removals;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use streamx_lake::layout;

use self::catalog::Catalog;
use self::folder::{Folder, Marker, Place};
use self::reader::Reader;
pub use self::reader::{expect_once, expect_one_snapshot};
pub use self::removals::Removals;

/// The table of events. In every table, each row has a serial number of its own in the column `n`.
pub const EVENTS: &str = "t";
/// A job appends the serials from [`FIRST_COUNTED`] on, in order.
pub const COUNTED: &str = "counted";
pub const FIRST_COUNTED: u64 = 1 << 20;
/// A job replaces its one hour with the next [`SNAPSHOT_ROWS`] serials, from [`FIRST_IMPORTED`] on.
pub const IMPORTED: &str = "imported";
pub const FIRST_IMPORTED: u64 = 2 << 20;
pub const SNAPSHOT_ROWS: u64 = 4;
pub const TABLES: [&str; 3] = [EVENTS, COUNTED, IMPORTED];

/// Partitions go by their own folder's key. A backup of the lake takes a clone.
#[derive(Clone, Default)]
pub struct Oracle {
    /// The serials in each file that was ever staged, by its name.
    contents: BTreeMap<String, Arc<[u64]>>,
    /// Partitions' own folders, and side folders.
    folders: BTreeMap<String, Folder>,
    lister: Reader,
    catalog: Catalog,
    pub removals: Removals,
    /// What each entry held when it was first deleted.
    pub truncated: BTreeMap<String, Bytes>,
}

impl Oracle {
    pub fn new(grace: Duration) -> Self {
        Self { catalog: Catalog::new(grace), ..Self::default() }
    }

    pub fn observe(&mut self, key: &str, old: Option<&Bytes>, new: Option<&Bytes>, now: i64) -> Result<()> {
        if let Some(place) = Place::of(key) {
            return if old == new { Ok(()) } else { self.observe_table(&place, old, new, now) };
        }
        if let (Some(name), Some(bytes)) = (key.strip_prefix(layout::STAGED), new)
            && let Some(serials) = folder::serials(bytes)?
        {
            self.removals.note_staged(&serials, now);
            self.contents.insert(name.to_owned(), serials.into());
        }
        if let (true, Some(old), None) = (key.starts_with(layout::LOG), old, new) {
            self.truncated.entry(key.to_owned()).or_insert_with(|| old.clone());
        }
        Ok(())
    }

    fn observe_table(
        &mut self,
        place: &Place<'_>,
        old: Option<&Bytes>,
        new: Option<&Bytes>,
        now: i64,
    ) -> Result<()> {
        if place.name == layout::MARKER {
            return self.observe_marker(place, new, now);
        }
        ensure!(old.is_none() || new.is_none(), "it was overwritten with other bytes");
        let folder = self.folders.entry(place.folder.to_owned()).or_default();
        let name = place.name.trim_end_matches(".parquet");
        match (layout::is_guard(place.key), new) {
            (true, Some(_)) => {
                self.catalog.expect_unused(place.folder, now).context("a guard was put")?;
                folder.guards.insert(name.to_owned());
            }
            (true, None) => {
                folder.guards.remove(name);
            }
            (false, Some(_)) => {
                let serials = self.contents.get(name).context("it was never staged")?;
                folder.files.insert(name.to_owned(), serials.clone());
            }
            (false, None) => {
                self.catalog.expect_unused(place.folder, now).context("a file was deleted")?;
                folder.files.remove(name);
            }
        }
        if place.folder == place.partition && folder.guards.is_empty() {
            let answer = self.lister.see(&place.partition, &folder.serials(), &self.removals, now);
            answer.context("a reader that lists folders is wrong")?;
        }
        self.catalog.observe(place, folder, &self.removals, now).context("a reader of the catalog is wrong")
    }

    fn observe_marker(&mut self, place: &Place<'_>, new: Option<&Bytes>, now: i64) -> Result<()> {
        let marker: Option<Marker> = new.map(|bytes| serde_json::from_slice(bytes)).transpose()?;
        let counted = marker.map(|marker| marker.rows);
        let folder = self.folders.entry(place.folder.to_owned()).or_default();
        ensure!(counted <= Some(folder.serials().len()), "it counts rows that are not visible");
        if !self.removals.may_have_touched(&place.partition, now) {
            ensure!(counted >= folder.marker.map(|marker| marker.rows), "it went back, though no row did");
            let in_catalog = self.catalog.rows_in(&place.partition);
            ensure!(in_catalog.is_none() || counted <= in_catalog, "it counts rows that the catalog lacks");
        }
        folder.marker = marker;
        Ok(())
    }

    /// The catalog's partitions, and the folder of each.
    pub fn locations(&self) -> &BTreeMap<String, String> {
        &self.catalog.locations
    }

    /// Adds, moves or drops a partition of the catalog.
    pub fn point(&mut self, partition: &str, location: Option<&str>, now: i64) -> Result<()> {
        let folder = location.and_then(|location| self.folders.get(location)).cloned().unwrap_or_default();
        let answer = self.catalog.point(partition, location, &folder, &self.removals, now);
        answer
            .with_context(|| format!("a reader of the catalog is wrong once {partition} is at {location:?}"))
    }

    /// What a reader that lists the table's folders last got, as partitions and serials.
    pub fn visible(&self, table: &str) -> impl Iterator<Item = (&str, u64)> {
        self.lister.rows_under(format!("{table}/"))
    }

    /// Fails while the folders are not as they must be once all work is done. The hours before the folder
    /// `open_hour` of events are over.
    pub fn expect_at_rest(&self, open_hour: &str, has_catalog: bool, now: i64) -> Result<()> {
        for (key, folder) in &self.folders {
            ensure!(folder.guards.is_empty(), "a guard is left in {key}");
            ensure!(!key.starts_with(layout::MOVING) || folder.is_empty(), "the side folder {key} is left");
            if folder.files.is_empty() {
                ensure!(folder.marker.is_none(), "{key} has a marker and no rows");
            } else if key.starts_with(&format!("{EVENTS}/")) && key.as_str() < open_hour {
                ensure!(folder.files.len() == 1, "{key} is not merged");
                let right = Marker { rows: folder.serials().len(), files: 1 };
                ensure!(
                    folder.marker == Some(right),
                    "the marker of {key} is {:?}, not {right:?}",
                    folder.marker
                );
            }
            let location = self.catalog.locations.get(key);
            let right = (has_catalog && !folder.files.is_empty()).then_some(key);
            ensure!(location == right, "the catalog has {key} at {location:?}");
        }
        self.lister.expect_removed(&self.removals, now)
    }
}
