//! What the lake knows of where its events come from: how far each source has been read, which ids of each
//! stream are in, and so which hours are finished.

mod finished;
mod markers;
mod progress;
mod stream;

use std::collections::BTreeMap;

pub use self::finished::Watermarks;
pub use self::progress::{Advance, Progress, Reread};
pub use self::stream::{Numbers, Stream, StreamKey};
use crate::state::{Action, State};
use crate::{Lake, Result};

impl Lake {
    pub fn sources(&self) -> BTreeMap<String, Progress> {
        self.read(|state| state.sources.clone())
    }

    pub fn source(&self, name: &str) -> Option<Progress> {
        self.read(|state| state.sources.get(name).cloned())
    }

    /// Those that have not been archived.
    pub fn recent_streams(&self) -> BTreeMap<StreamKey, Stream> {
        self.read(|state| state.streams.clone())
    }

    /// Takes how the names of each family of sources start, and all that it has now. Those that nobody has read
    /// yet then hold hours back, and those that are gone no longer do.
    pub async fn register_sources(&self, families: &[(String, Vec<String>)]) -> Result<()> {
        self.commit_idempotent(|state| {
            families.iter().flat_map(|(prefix, names)| register(state, prefix, names)).collect()
        })
        .await
    }
}

fn register(state: &State, prefix: &str, names: &[String]) -> Vec<Action> {
    let is_open = |name: &String| state.sources.get(name).is_some_and(|source| !source.retired);
    let new = names.iter().filter(|name| !is_open(name));
    let gone = state
        .sources
        .keys()
        .filter(|name| name.starts_with(prefix) && is_open(name) && !names.contains(name));
    let opened = new.map(|name| Action::OpenSource { source: name.clone() });
    opened.chain(gone.map(|name| Action::RetireSource { source: name.clone() })).collect()
}
