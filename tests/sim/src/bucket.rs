//! The objects of the simulated store. The oracle sees every change as it happens.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use parking_lot::Mutex;
use streamx_lake::env::Env;
use streamx_lake::layout;

use crate::oracle::Oracle;
use crate::world::World;

/// Contents and times of writing, by key.
pub type Objects = BTreeMap<String, (Bytes, i64)>;

pub struct Bucket {
    pub world: Arc<World>,
    pub objects: Objects,
    oracle: Option<Oracle>,
    /// When each staged object was written, by name.
    pub staged_at: BTreeMap<String, i64>,
    pub restored_at: Option<i64>,
    /// The entries that processes from before the restore have written since.
    pub strays: Vec<String>,
}

/// The lake and its catalog at one instant.
pub struct Backup {
    objects: Objects,
    oracle: Option<Oracle>,
    pub log_length: u64,
}

impl Bucket {
    pub fn new(world: Arc<World>, oracle: Option<Oracle>) -> Arc<Mutex<Self>> {
        let objects = Objects::new();
        Arc::new(Mutex::new(Self {
            world,
            objects,
            oracle,
            staged_at: BTreeMap::new(),
            restored_at: None,
            strays: Vec::new(),
        }))
    }

    pub fn oracle(&mut self) -> &mut Oracle {
        self.oracle.as_mut().expect("this run has an oracle")
    }

    pub fn get(&self, key: &str) -> Option<Bytes> {
        self.objects.get(key).map(|(bytes, _)| bytes.clone())
    }

    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a String, &'a (Bytes, i64))> {
        self.objects.range(prefix.to_owned()..).take_while(move |(key, _)| key.starts_with(prefix))
    }

    pub fn set(&mut self, key: String, bytes: Option<Bytes>) {
        let now = self.world.now();
        let old = self.get(&key);
        if let (Some(name), Some(_)) = (key.strip_prefix(layout::STAGED), &bytes) {
            self.staged_at.entry(name.to_owned()).or_insert(now);
        }
        if let Some(oracle) = &mut self.oracle
            && let Err(violation) = oracle.observe(&key, old.as_ref(), bytes.as_ref(), now)
        {
            self.world.violate(format!("{key}: {violation:#}"));
        }
        if old.is_some() != bytes.is_some() {
            self.count_change(&key, bytes.is_some());
        }
        match bytes {
            Some(bytes) => self.objects.insert(key, (bytes, now)),
            None => self.objects.remove(&key),
        };
    }

    fn count_change(&self, key: &str, is_new: bool) {
        let what = match is_new {
            true if layout::is_guard(key) && !key.starts_with(layout::OWN) => "guards that were put",
            true if key.starts_with(layout::MOVING) => "files in side folders",
            true if self.oracle.as_ref().is_some_and(|oracle| oracle.truncated.contains_key(key)) => {
                "entries that were written below the floor"
            }
            false if key.starts_with(layout::LOG) => "entries that were truncated",
            _ => return,
        };
        self.world.count(what, 1);
    }

    pub fn back_up(&self) -> Backup {
        let last_entry = self.under(layout::LOG).last().map(|(key, _)| &key[layout::LOG.len()..]);
        let last_entry = last_entry.and_then(|name| name.trim_end_matches(".json").parse::<u64>().ok());
        let log_length = last_entry.map_or(0, |number| number + 1);
        Backup { objects: self.objects.clone(), oracle: self.oracle.clone(), log_length }
    }

    /// Also deletes what the backup lacks.
    pub fn restore(&mut self, backup: Backup) {
        self.objects = backup.objects;
        let later = std::mem::replace(&mut self.oracle, backup.oracle);
        if let Some(later) = later {
            self.oracle().removals.keep_unfinished_of(later.removals);
        }
        self.restored_at = Some(self.world.now());
    }

    /// Whether `key` is that of an entry which a stray took, or which lies in the gap before one.
    pub fn had_stray_from(&self, key: &str) -> bool {
        key.starts_with(layout::LOG) && self.strays.iter().any(|stray| stray.as_str() >= key)
    }

    /// Whether the object at `key` was staged after the lake was restored.
    pub fn is_newer_than_restore(&self, key: &str) -> bool {
        let name = key.rsplit('/').next().unwrap_or(key).trim_end_matches(".parquet");
        self.staged_at.get(name).copied() > self.restored_at
    }

    pub fn keep_only_own_files(&mut self) {
        // The tables' keys sort after these.
        self.objects.split_off("a");
        self.staged_at.clear();
    }

    /// Writes all but the tables' files into a folder.
    pub fn save_own_files(&self, folder: &Path) -> Result<()> {
        for (key, (bytes, _)) in self.under(layout::OWN) {
            let path = folder.join(key);
            std::fs::create_dir_all(path.parent().expect("it is in a folder"))?;
            std::fs::write(path, bytes)?;
        }
        Ok(())
    }
}
