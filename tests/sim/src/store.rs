//! An object store that delays, fails, loses replies, and lets a request land after its caller gave up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use streamx_lake::env::Env;
use streamx_lake::store::{Listed, Store, StoreError, StoreResult};

use crate::oracle::Oracle;
use crate::world::World;

/// Contents and times of writing, by key. The oracle sees every change as it happens.
pub struct Bucket {
    world: Arc<World>,
    pub objects: BTreeMap<String, (Bytes, i64)>,
    pub oracle: Option<Oracle>,
    /// When each staged object was written, by name.
    pub staged_at: BTreeMap<String, i64>,
}

impl Bucket {
    pub fn new(world: Arc<World>, oracle: Option<Oracle>) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { world, objects: BTreeMap::new(), oracle, staged_at: BTreeMap::new() }))
    }

    fn get(&self, key: &str) -> Option<Bytes> {
        self.objects.get(key).map(|(bytes, _)| bytes.clone())
    }

    fn set(&mut self, key: String, bytes: Option<Bytes>) {
        let old = self.get(&key);
        if let Some(name) = key.strip_prefix(streamx_lake::layout::STAGED) {
            self.staged_at.entry(name.to_owned()).or_insert(self.world.now());
        }
        if let Some(Err(violation)) =
            self.oracle.as_mut().map(|oracle| oracle.observe(&key, old.as_ref(), bytes.as_ref()))
        {
            self.world.violate(format!("{violation:#}"));
        }
        match bytes {
            Some(bytes) => self.objects.insert(key, (bytes, self.world.now())),
            None => self.objects.remove(&key),
        };
    }
}

/// One process's connection to the bucket.
pub struct SimStore {
    world: Arc<World>,
    bucket: Arc<Mutex<Bucket>>,
    latency_ms: std::ops::Range<u64>,
    /// The process neither sends requests nor sees replies before this time.
    frozen_until: AtomicI64,
}

impl SimStore {
    pub fn new(bucket: &Arc<Mutex<Bucket>>, latency_ms: std::ops::Range<u64>) -> Arc<Self> {
        let world = bucket.lock().world.clone();
        Arc::new(Self { world, bucket: bucket.clone(), latency_ms, frozen_until: AtomicI64::new(0) })
    }

    /// Any request is a moment at which the process may freeze.
    pub async fn thaw(&self) {
        let now = self.world.now();
        if now >= self.frozen_until.load(Relaxed) && self.world.fault("workers that froze", 250) {
            self.frozen_until.store(now + self.world.pick(500..25_000) as i64, Relaxed);
        }
        let left = self.frozen_until.load(Relaxed) - now;
        if left > 0 {
            tokio::time::sleep(Duration::from_millis(left as u64)).await;
        }
    }

    async fn request<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut Bucket) -> T + Send + 'static,
    ) -> StoreResult<T> {
        let failed = || {
            Err(StoreError { action: "reach", place: "the simulated store".into(), cause: "injected".into() })
        };
        self.thaw().await;
        self.world.count("store requests", 1);
        if self.world.fault("store requests that failed", 40) {
            return failed();
        }
        let is_late = self.world.fault("store requests that landed after a timeout", 80);
        let (world, bucket) = (self.world.clone(), self.bucket.clone());
        let delay = if is_late { 200..8000 } else { self.latency_ms.clone() };
        // A task of its own: a request that is on its way lands even if its sender dies.
        let landing = tokio::spawn(async move {
            world.pause(delay).await;
            operation(&mut bucket.lock())
        });
        if is_late {
            return failed();
        }
        let reply = landing.await.expect("the store does not panic");
        self.thaw().await;
        if self.world.fault("store replies that were lost", 40) { failed() } else { Ok(reply) }
    }
}

#[async_trait]
impl Store for SimStore {
    fn location(&self) -> &str {
        "s3://simulated"
    }

    async fn get(&self, key: &str) -> StoreResult<Option<Bytes>> {
        let key = key.to_owned();
        self.request(move |bucket| bucket.get(&key)).await
    }

    async fn put(&self, key: &str, bytes: Bytes) -> StoreResult<()> {
        let key = key.to_owned();
        self.request(move |bucket| bucket.set(key, Some(bytes))).await
    }

    async fn create(&self, key: &str, bytes: Bytes) -> StoreResult<bool> {
        let key = key.to_owned();
        let created = self
            .request(move |bucket| bucket.get(&key).is_none().then(|| bucket.set(key, Some(bytes))).is_some())
            .await?;
        self.world
            .count(if created { "conditional writes that won" } else { "conditional writes that lost" }, 1);
        Ok(created)
    }

    /// A copy and a delete, as on S3.
    async fn rename(&self, from: &str, to: &str) -> StoreResult<bool> {
        let (source, destination) = (from.to_owned(), to.to_owned());
        let copied = self
            .request(move |bucket| bucket.get(&source).map(|bytes| bucket.set(destination, Some(bytes))))
            .await?;
        if copied.is_some() {
            self.delete(from).await.map(|()| true)
        } else {
            Ok(self.get(to).await?.is_some())
        }
    }

    async fn delete(&self, key: &str) -> StoreResult<()> {
        let key = key.to_owned();
        self.request(move |bucket| bucket.set(key, None)).await
    }

    async fn list(&self, prefix: &str) -> StoreResult<Vec<Listed>> {
        let prefix = prefix.to_owned();
        self.request(move |bucket| {
            let under =
                bucket.objects.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
            under
                .map(|(key, (bytes, modified))| Listed {
                    key: key.clone(),
                    bytes: bytes.len() as u64,
                    modified: *modified,
                })
                .collect()
        })
        .await
    }
}
