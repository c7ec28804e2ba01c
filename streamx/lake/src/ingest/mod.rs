//! What the lake knows of where its events come from: how far each source has been read, which ids of each
//! stream are in, and so which hours are finished.

mod finished;
mod markers;
mod progress;
mod stream;

use std::collections::BTreeMap;

pub use self::finished::Watermarks;
pub use self::progress::{Advance, Family, Reread, SourceProgress};
pub use self::stream::{Numbers, Stream, StreamKey};
use crate::state::{Action, State};
use crate::{Lake, Result};

impl Lake {
    pub fn sources(&self) -> BTreeMap<String, SourceProgress> {
        self.read(|state| state.sources.clone())
    }

    pub fn source(&self, name: &str) -> Option<SourceProgress> {
        self.read(|state| state.sources.get(name).cloned())
    }

    /// Those that have not been archived.
    pub fn recent_streams(&self) -> BTreeMap<StreamKey, Stream> {
        self.read(|state| state.streams.clone())
    }

    /// Sources that nobody has read yet then hold hours back, and those that are gone no longer do.
    pub async fn register_sources(&self, families: &[Family]) -> Result<()> {
        self.commit_idempotent(|state| families.iter().flat_map(|family| register(state, family)).collect())
            .await
    }
}

fn register(state: &State, Family { prefix, sources, topic }: &Family) -> Vec<Action> {
    let open = |name: &String| state.sources.get(name).filter(|source| !source.retired);
    let new = sources.iter().filter(|name| open(name).is_none_or(|source| source.topic != *topic));
    let known = state.sources.keys().filter(|name| name.starts_with(prefix) && open(name).is_some());
    let gone = known.filter(|name| !sources.contains(name));
    let opened = new.map(|name| Action::OpenSource { source: name.clone(), topic: topic.clone() });
    opened.chain(gone.map(|name| Action::RetireSource { source: name.clone() })).collect()
}
