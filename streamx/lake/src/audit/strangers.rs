//! Files in a table's folder that the log does not have, such as those that an engine's own compaction leaves.

use std::ops::Range;

use super::files::{Fault, Findings};
use crate::layout::{ALL_HOURS, Hour};
use crate::{Error, Lake, Result};

/// A file or a folder of a table, as a user names it.
pub(super) struct Place {
    path: String,
    pub table: String,
}

impl Place {
    /// It may be relative to the lake, or begin with the lake's location.
    pub fn new(lake: &Lake, typed: &str) -> Self {
        let typed = typed.trim();
        let path =
            typed.strip_prefix(&format!("{}/", lake.store.location())).unwrap_or(typed).trim_end_matches('/');
        Self { path: path.to_owned(), table: path.split('/').next().unwrap_or_default().to_owned() }
    }

    /// A report prints a key with its odd characters escaped.
    pub fn has(&self, key: &str) -> bool {
        let is_within = |key: &str| {
            key.strip_prefix(&self.path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        is_within(key) || is_within(&key.escape_debug().to_string())
    }

    pub fn is_whole_table(&self) -> bool {
        self.path == self.table
    }

    pub fn hours(&self) -> Range<Hour> {
        Hour::of_key(&self.path).map_or(ALL_HOURS, |hour| hour..hour.next())
    }
}

impl Findings {
    pub(super) fn keys_with(&self, fault: Fault) -> impl Iterator<Item = &String> {
        self.faults.iter().filter(move |(_, found)| **found == fault).map(|(key, _)| key)
    }
}

impl Lake {
    /// The keys of the strangers in these hours of a table, which may have been dropped.
    pub async fn strangers(&self, table: &str, hours: &Range<Hour>) -> Result<Vec<String>> {
        let is_wanted =
            |key: &&String| Hour::of_key(key).map_or(*hours == ALL_HOURS, |hour| hours.contains(&hour));
        let mut keys = Vec::new();
        self.audit_table(table, hours, &|_| false, |found| {
            keys.extend(found.keys_with(Fault::Stranger).filter(is_wanted).cloned());
        })
        .await?;
        keys.sort();
        Ok(keys)
    }

    /// Deletes the strangers that `path` names or holds, and returns their keys. It refuses if one may be the
    /// last copy of rows that the log has.
    pub async fn delete_strangers(&self, path: &str) -> Result<Vec<String>> {
        let place = Place::new(self, path);
        let keys = self.strangers_at(&place).await?;
        let mut hours = Vec::from_iter(keys.iter().filter_map(|key| Hour::of_key(key)));
        hours.dedup();
        for hours in hours.chunk_by(|one, other| one.day() == other.day()) {
            let found = self.audit_day(&place.table, hours[0].day(), &|_| false).await?;
            let mut lost = found.keys_with(Fault::Missing).chain(found.keys_with(Fault::Altered));
            if let Some(key) = lost.find(|key| Hour::of_key(key).is_some_and(|hour| hours.contains(&hour))) {
                return Err(Error::Invalid(format!(
                    "nothing was deleted: {key} is missing or altered, and a stranger beside it may have its rows; \
                     restore that file, adopt the strangers in place of a missing one, or accept the loss first"
                )));
            }
        }
        self.store.delete_all(keys.clone()).await?;
        Ok(keys)
    }

    /// At least one.
    pub(super) async fn strangers_at(&self, place: &Place) -> Result<Vec<String>> {
        let is_own = place.table.is_empty() || place.table.starts_with(['_', '.']);
        let mut keys = if is_own { Vec::new() } else { self.strangers(&place.table, &place.hours()).await? };
        // A folder that is no table may be anybody's. Only what lies as in a table counts there.
        let is_table = self.table(&place.table).is_some();
        keys.retain(|key| place.has(key) && (is_table || Hour::of_key(key).is_some()));
        if keys.is_empty() {
            return Err(Error::Invalid(format!(
                "there is no stranger at {}; `streamx audit` names them",
                place.path
            )));
        }
        Ok(keys)
    }
}
