//! What has left memory: old files and streams, in objects that never change.
//!
//! An object is deleted once the log names its replacement, so a reader that misses one catches up.

mod files;
mod streams;

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;

pub(crate) use self::files::overlaid;
pub(crate) use self::streams::{Damaged, Shard};
use crate::state::Turnover;
use crate::versioned::{self, Document};
use crate::{Error, Lake, Result, layout};

/// Of the objects' JSON.
const CACHED_BYTES: usize = 4 << 20;
const MISSING: &str = "it is missing";

type Parsed = Arc<dyn Any + Send + Sync>;

/// When it is full it starts afresh, which costs one more read of the few objects that are in constant use.
#[derive(Default)]
pub(crate) struct IndexCache {
    objects: HashMap<String, Parsed>,
    bytes: usize,
    /// By job, outside the budget: the object that lists its notes, and its content.
    pub notes: HashMap<String, (String, Arc<crate::table::NoteObjects>)>,
}

impl IndexCache {
    fn insert(&mut self, object: &str, parsed: Parsed, bytes: usize) {
        if self.bytes + bytes > CACHED_BYTES {
            self.objects.clear();
            self.bytes = 0;
        }
        self.objects.insert(object.to_owned(), parsed);
        self.bytes += bytes;
    }
}

impl Lake {
    async fn index_object<T: Send + Sync + 'static>(
        &self,
        object: &str,
        parse: impl FnOnce(&Document<'_>) -> Result<T>,
    ) -> Result<Arc<T>> {
        let cached = self.index_cache.lock().objects.get(object).cloned();
        if let Some(Ok(parsed)) = cached.map(Arc::downcast) {
            return Ok(parsed);
        }
        let key = layout::index_key(object);
        let bytes = self.store.get(&key).await?.ok_or_else(|| Error::unreadable(&key, MISSING))?;
        let document = Document::decompressed(&key, &bytes)?;
        let parsed = Arc::new(parse(&document)?);
        self.index_cache.lock().insert(object, parsed.clone(), document.bytes());
        Ok(parsed)
    }

    /// Returns its name.
    async fn write_index(&self, content: &(impl Serialize + Sync), objects: &mut Turnover) -> Result<String> {
        let object = self.new_object_name();
        let key = layout::index_key(&object);
        self.store.put(&key, versioned::encode(content)).await?;
        objects.written.push(key);
        Ok(object)
    }

    /// Runs `read` again for as long as it misses an object that the log may have replaced.
    pub(crate) async fn following_index<T, F>(&self, read: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut last_missed = None;
        loop {
            match read().await {
                Err(Error::Unreadable { key, .. }) if last_missed.as_ref() != Some(&key) => {
                    self.catch_up().await?;
                    last_missed = Some(key);
                }
                Err(Error::Unreadable { key, cause }) if key.starts_with(layout::INDEX) => {
                    let cause = format!("{cause}; `streamx audit --repair` rebuilds it");
                    return Err(Error::Unreadable { key, cause });
                }
                result => return result,
            }
        }
    }
}
