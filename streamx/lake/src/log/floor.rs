//! The floor: entries below it may be gone, and their numbers may hold the ghosts of frozen writers.
//!
//! Each raise is a new object that is never deleted. So the floor cannot be lowered by a late write, and one
//! read shows whether it has been raised.

use serde::{Deserialize, Serialize};

use crate::versioned::Document;
use crate::{Lake, Result, layout};

#[derive(Serialize, Deserialize)]
pub(crate) struct Floor {
    pub version: u32,
    /// From 1.
    pub generation: u64,
    pub first_entry: u64,
    /// The name of a snapshot that has that entry applied.
    pub snapshot: String,
}

impl Lake {
    pub(super) async fn floor(&self, generation: u64) -> Result<Option<Floor>> {
        let key = layout::floor_key(generation);
        let bytes = self.store.get(&key).await?;
        bytes.map(|bytes| Document::new(&key, bytes)?.parse()).transpose()
    }

    /// The present floor, if it is later than generation `known`.
    pub(crate) async fn floor_after(&self, known: u64) -> Result<Option<Floor>> {
        let next = layout::floor_key(known + 1);
        if self.store.get(&next).await?.is_none() {
            return Ok(None);
        }
        let later = self.store.list_from(layout::FLOORS, &next).await?;
        let newest = later.iter().filter_map(|object| layout::number_in(&object.key)).max();
        self.floor(newest.unwrap_or(known + 1)).await
    }
}
