use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use streamx_lake::store::{Listed, Store, StoreResult};

const LOCATION: &str = "s3://memory";

type Objects = BTreeMap<String, Bytes>;

#[derive(Default)]
pub struct MemoryStore {
    objects: Mutex<Objects>,
    reads: Mutex<Vec<String>>,
    history: Mutex<Vec<Objects>>,
}

impl MemoryStore {
    pub fn has(&self, path: &str) -> bool {
        self.objects.lock().contains_key(&path[LOCATION.len() + 1..])
    }

    pub fn at(&self, path: &str) -> Bytes {
        let key = &path[LOCATION.len() + 1..];
        self.objects.lock().get(key).unwrap_or_else(|| panic!("{path} does not open")).clone()
    }

    /// How many index objects and data files have been asked for since the last call.
    pub fn take_reads(&self) -> (usize, usize) {
        let reads = std::mem::take(&mut *self.reads.lock());
        let count = |part| reads.iter().filter(|key| key.contains(part)).count();
        (count("/index/"), count(".parquet"))
    }

    /// A copy of the store after each change since the last call: what a kill just then would have left.
    pub fn take_history(&self) -> Vec<Arc<Self>> {
        let history = std::mem::take(&mut *self.history.lock());
        history
            .into_iter()
            .map(|objects| Arc::new(Self { objects: objects.into(), ..Self::default() }))
            .collect()
    }

    fn change<T>(&self, change: impl FnOnce(&mut Objects) -> T) -> StoreResult<T> {
        let mut objects = self.objects.lock();
        let outcome = change(&mut objects);
        self.history.lock().push(objects.clone());
        Ok(outcome)
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn location(&self) -> &str {
        LOCATION
    }

    async fn get(&self, key: &str) -> StoreResult<Option<Bytes>> {
        self.reads.lock().push(key.to_owned());
        Ok(self.objects.lock().get(key).cloned())
    }

    async fn put(&self, key: &str, bytes: Bytes) -> StoreResult<()> {
        self.change(|objects| {
            objects.insert(key.to_owned(), bytes);
        })
    }

    async fn create(&self, key: &str, bytes: Bytes) -> StoreResult<bool> {
        self.change(|objects| !objects.contains_key(key) && objects.insert(key.to_owned(), bytes).is_none())
    }

    async fn copy(&self, from: &str, to: &str) -> StoreResult<bool> {
        let Some(bytes) = self.objects.lock().get(from).cloned() else { return Ok(false) };
        self.put(to, bytes).await.map(|()| true)
    }

    async fn rename(&self, from: &str, to: &str) -> StoreResult<bool> {
        self.copy(from, to).await?;
        self.delete(from).await?;
        Ok(self.objects.lock().contains_key(to))
    }

    async fn delete(&self, key: &str) -> StoreResult<()> {
        self.change(|objects| {
            objects.remove(key);
        })
    }

    async fn list(&self, prefix: &str) -> StoreResult<Vec<Listed>> {
        let objects = self.objects.lock();
        let found = objects.iter().filter(|(key, _)| key.starts_with(prefix));
        // Dated ahead, so that none is ever swept away for its age.
        Ok(found
            .map(|(key, bytes)| Listed { key: key.clone(), bytes: bytes.len() as u64, modified: i64::MAX })
            .collect())
    }
}

/// The store as a planner may use it.
pub struct ReadOnly(pub Arc<MemoryStore>);

#[async_trait]
impl Store for ReadOnly {
    fn location(&self) -> &str {
        LOCATION
    }

    async fn get(&self, key: &str) -> StoreResult<Option<Bytes>> {
        self.0.get(key).await
    }

    async fn put(&self, key: &str, _: Bytes) -> StoreResult<()> {
        panic!("{key} was written")
    }

    async fn create(&self, key: &str, _: Bytes) -> StoreResult<bool> {
        panic!("{key} was created")
    }

    async fn copy(&self, from: &str, _: &str) -> StoreResult<bool> {
        panic!("{from} was copied")
    }

    async fn rename(&self, from: &str, _: &str) -> StoreResult<bool> {
        panic!("{from} was moved")
    }

    async fn delete(&self, key: &str) -> StoreResult<()> {
        panic!("{key} was deleted")
    }

    async fn list(&self, prefix: &str) -> StoreResult<Vec<Listed>> {
        panic!("{prefix} was listed")
    }
}
