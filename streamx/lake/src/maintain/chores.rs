//! What one process remembers between rounds. Losing it costs only repeated work.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Compacted;
use crate::state::{Action, State};
use crate::{Error, Lake, Result};

/// How long work that met a damaged object rests. Its warning is repeated no more often.
const SETBACK: Duration = Duration::from_secs(60);
const MERGES_REMEMBERED: usize = 4096;

#[derive(Default)]
pub(crate) struct Chores {
    /// Each is held by the task that does that work, so that no other of this process does it too.
    pub(super) publishing: tokio::sync::Mutex<()>,
    pub(super) swapping: tokio::sync::Mutex<()>,
    pub(super) sweep_due: Mutex<Option<Instant>>,
    pub(super) compacted: Mutex<Compacted>,
    /// Retired objects that this process has deleted, for its next entry to say so.
    pub(super) deleted: Mutex<BTreeSet<String>>,
    wants_snapshot: AtomicBool,
    /// When a round first saw each piece of work that is under way. `None` before the first round.
    first_seen: Mutex<Option<BTreeMap<String, Instant>>>,
    /// How often this process has merged each hour lately.
    merges: Mutex<BTreeMap<String, u32>>,
    /// Until when each piece of work rests.
    resting: Mutex<BTreeMap<String, Instant>>,
}

/// Which of the work under way a round takes on.
pub(super) enum TakeOver {
    All,
    /// For how long each piece has stood still, and how long it may.
    Stalled(BTreeMap<String, Duration>, Duration),
}

impl TakeOver {
    pub fn none() -> Self {
        Self::Stalled(BTreeMap::new(), Duration::MAX)
    }

    pub fn includes(&self, work: &str) -> bool {
        self.includes_long(work, 1)
    }

    /// For work that takes about `steps` times as long as moving one file.
    pub fn includes_long(&self, work: &str, steps: usize) -> bool {
        match self {
            Self::All => true,
            Self::Stalled(_, limit) => self.waited(work) >= limit.saturating_mul(steps.max(1) as u32),
        }
    }

    pub fn waited(&self, work: &str) -> Duration {
        match self {
            Self::All => Duration::ZERO,
            Self::Stalled(waits, _) => waits.get(work).copied().unwrap_or_default(),
        }
    }
}

impl Chores {
    pub fn ask_for_snapshot(&self) {
        self.wants_snapshot.store(true, Relaxed);
    }

    pub(super) fn take_snapshot_request(&self) -> bool {
        self.wants_snapshot.swap(false, Relaxed)
    }

    pub fn collected(&self, state: &State) -> Option<Action> {
        let mut deleted = self.deleted.lock();
        deleted.retain(|key| state.objects.garbage.contains(key));
        (!deleted.is_empty()).then(|| Action::Collected { keys: deleted.iter().cloned().collect() })
    }

    pub(super) fn rest(&self, work: &str, pause: Duration) {
        let now = Instant::now();
        let mut resting = self.resting.lock();
        resting.retain(|_, until| *until > now);
        resting.insert(work.to_owned(), now + pause);
    }

    pub(super) fn note_merge(&self, work: String) {
        let mut merges = self.merges.lock();
        if merges.len() >= MERGES_REMEMBERED {
            merges.clear();
        }
        *merges.entry(work).or_default() += 1;
    }

    pub(super) fn merges_of(&self, work: &str) -> u32 {
        self.merges.lock().get(work).copied().unwrap_or(0)
    }

    pub(super) fn is_resting(&self, work: &str) -> bool {
        self.resting.lock().get(work).is_some_and(|until| *until > Instant::now())
    }
}

impl Lake {
    pub(super) fn stalled_work(&self, is_worker: bool) -> TakeOver {
        if !is_worker {
            return TakeOver::All;
        }
        let now = Instant::now();
        let under_way = self.read(work_under_way);
        let mut first_seen = self.chores.first_seen.lock();
        let since =
            |work: &String| first_seen.as_ref().and_then(|seen| seen.get(work)).copied().unwrap_or(now);
        let seen = BTreeMap::from_iter(under_way.into_iter().map(|work| (work.clone(), since(&work))));
        // A worker that starts may be the one that died, and makes good what that left at once.
        let limit = if first_seen.is_none() { Duration::ZERO } else { self.tuning.stalled_after };
        let waits = seen.iter().map(|(work, since)| (work.clone(), now - *since)).collect();
        *first_seen = Some(seen);
        TakeOver::Stalled(waits, limit)
    }

    /// A damaged object, or an hour that will not hold still, stops only the work that needs it: that is named in a warning, and rests for a while.
    pub(crate) async fn unless_set_back<T>(
        &self,
        name: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        if self.chores.is_resting(name) {
            return Ok(None);
        }
        match work.await {
            Err(error @ (Error::Unreadable { .. } | Error::Busy(_))) => {
                tracing::warn!("the upkeep of {name} is held up: {error}");
                self.chores.rest(name, SETBACK);
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}

fn work_under_way(state: &State) -> Vec<String> {
    let mut work = Vec::from_iter(state.unpublished.keys().cloned());
    work.extend(state.unpublished_markers.iter().map(|marker| marker.name.clone()));
    work.extend(state.all_swaps().map(|(_, _, swap)| super::swap::stage_of(swap)));
    for (name, table) in &state.tables {
        work.extend(table.miscounted.keys().map(|hour| hour.folder(name)));
    }
    work
}
