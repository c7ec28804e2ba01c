//! Deletes old entries: a snapshot first, then the floor, and only then the entries below it.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::floor::Floor;
use crate::state::{Action, State};
use crate::store::{REQUESTS_AT_ONCE, StoreResult};
use crate::versioned::{self, VERSION};
use crate::{Lake, Result, layout};

impl Lake {
    /// Cuts the log at the entry of its last cut, if that is old enough.
    pub(crate) async fn truncate_if_due(&self) -> Result<()> {
        let cut = self.read(|state| state.cut);
        let now = self.env.now();
        // A cut is safe at any time. The writer's clock may have been far ahead, and the log's lags in a lake
        // that is seldom written.
        let trusted_age = self.read(|state| state.clock.trusted(now)).saturating_sub(cut.trusted_time);
        let age = now.saturating_sub(cut.time).max(trusted_age);
        if cut.entry == 0 || age < self.tuning.keep_entries.as_millis() as i64 {
            return Ok(());
        }
        let Some(floor) = self.raise_floor(cut.generation + 1, cut.entry).await? else { return Ok(()) };
        // Before the deletes, which can take minutes, so that other workers leave them to this one.
        // What a crash leaves of them goes with the next cut.
        let is_ours = self.commit_each(&[Action::CutLog { generation: floor.generation }]).await?[0];
        self.chores.ask_for_snapshot();
        if let Err(refusal) = self.delete_below(&floor, is_ours).await {
            tracing::warn!(
                "the commit log keeps growing, because its old entries cannot be deleted: {refusal}"
            );
        }
        Ok(())
    }

    /// The floor of that generation, whoever raised it.
    async fn raise_floor(&self, generation: u64, first_entry: u64) -> Result<Option<Floor>> {
        if let Some(floor) = self.floor(generation).await? {
            return Ok(Some(floor));
        }
        // A writer that leaps to the floor cannot tell whether the lake was restored meanwhile, and what it has
        // staged taken away.
        self.commit_idempotent(|_| vec![Action::FenceStaging { log_length: first_entry + 1 }]).await?;
        let snapshot = layout::object_name(generation, self.env.random());
        self.store.put(&layout::floor_snapshot_key(&snapshot), self.read(versioned::encode)).await?;
        // A floor above a restored log would make the lost entries' state the truth.
        self.catch_up().await?;
        let floor = Floor { version: VERSION, generation, first_entry, snapshot };
        let bytes = serde_json::to_vec(&floor).expect("plain data");
        self.store.create(&layout::floor_key(generation), bytes.into()).await?;
        self.store.sync(layout::FLOORS).await?;
        self.floor(generation).await
    }

    async fn delete_below(&self, floor: &Floor, with_entries: bool) -> StoreResult<()> {
        let mut doomed = self.store.list(layout::FLOOR_SNAPSHOTS).await?;
        doomed.retain(|snapshot| {
            let is_later = layout::number_in(&snapshot.key) > Some(floor.generation);
            !is_later && snapshot.key != layout::floor_snapshot_key(&floor.snapshot)
        });
        if with_entries {
            let first = layout::entry_key(self.read(State::permanent_entries));
            let entries = self.store.list_from(layout::LOG, &first).await?;
            let floor_key = layout::entry_key(floor.first_entry);
            doomed.extend(entries.into_iter().filter(|entry| entry.key < floor_key));
        }
        let deletes =
            stream::iter(doomed).map(|object| async move { self.store.delete_once(&object.key).await });
        deletes.buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
    }
}
