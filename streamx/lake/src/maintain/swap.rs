//! Takes swaps through their steps: the work in the store first, then the entry that says it is done.
//!
//! A frozen worker may repeat any of that work at any later time. It does no harm, because all that it would
//! put into an hour's folder, the guard included, is copied from an object that has been deleted by then.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use metricsd_schemas::time::DAY_MS;

use super::chores::TakeOver;
use crate::layout::{self, Hour};
use crate::state::{Action, Phase, State, Step, Swap};
use crate::store::REQUESTS_AT_ONCE;
use crate::{Error, Lake, Result};

/// Few, so that each guard stands only briefly.
const SWAPS_AT_ONCE: usize = 4;
const SWAPS_AN_ENTRY: usize = 128;
/// A catalog that nobody updates any more must not keep files for ever.
const CATALOG_PATIENCE_MS: i64 = DAY_MS;

/// Names a swap in its present phase and wait.
pub(super) fn stage_of(swap: &Swap) -> String {
    format!("{}/{:?}/{:?}", swap.name, swap.phase, swap.deadline)
}

/// A swap, and the step that it can take now.
struct Move {
    table: String,
    hour: Hour,
    swap: Swap,
    step: Step,
}

impl Lake {
    pub(super) async fn advance_swaps(&self, takes_over: &TakeOver) -> Result<()> {
        if self.read(|state| state.swaps.is_empty()) {
            return Ok(());
        }
        self.retire_catalogs().await?;
        self.take_steps(BTreeSet::new(), takes_over, true).await
    }

    /// `own` are the names of swaps that this process has just begun, or waits for.
    pub(crate) async fn advance_own_swaps(&self, own: BTreeSet<String>) -> Result<()> {
        if own.is_empty() { Ok(()) } else { self.take_steps(own, &TakeOver::none(), false).await }
    }

    /// Whoever commits a swap's step does the work of its next.
    async fn take_steps(&self, mut own: BTreeSet<String>, takes_over: &TakeOver, of_all: bool) -> Result<()> {
        let mut homed = BTreeSet::new();
        loop {
            let _swapping = self.chores.swapping.lock().await;
            let moves = self.read(|state| {
                let swaps = state.all_swaps().filter(|(.., swap)| of_all || own.contains(&swap.name));
                let possible = swaps.filter_map(|(table, hour, swap)| {
                    let step = self.next_step(state, table, swap, own.contains(&swap.name), takes_over)?;
                    Some(Move { table: table.clone(), hour, swap: swap.clone(), step })
                });
                Vec::from_iter(possible.take(SWAPS_AN_ENTRY))
            });
            if moves.is_empty() {
                break;
            }
            let work =
                Vec::from_iter(moves.iter().map(|it| self.unless_set_back(&it.swap.name, self.prepare(it))));
            let done: Vec<_> = stream::iter(work).buffered(SWAPS_AT_ONCE).try_collect().await?;
            let moves = Vec::from_iter(moves.iter().zip(done).filter_map(|(it, done)| done.map(|()| it)));
            let actions = Vec::from_iter(moves.iter().map(|it| it.action()));
            let mut reopened = Vec::new();
            for (it, held) in moves.iter().zip(self.commit_each(&actions).await?) {
                if held {
                    own.insert(it.swap.name.clone());
                    homed.extend((it.step == Step::Homed).then(|| (it.table.clone(), it.hour)));
                } else if it.step == Step::Homed && !it.swap.keeps_rows {
                    // This worker was late, and may have deleted the marker of the hour's later rows.
                    reopened.push(Action::ReopenHour { table: it.table.clone(), hour: it.hour });
                }
            }
            self.commit_each(&reopened).await?;
        }
        let homed = BTreeSet::from_iter(homed.iter().map(|(table, hour)| (table.as_str(), *hour)));
        if !homed.is_empty() {
            self.publish(|_, table, hour| homed.contains(&(table, hour))).await?;
            self.recount_markers(|table, hour| homed.contains(&(table, hour))).await?;
        }
        Ok(())
    }

    fn next_step(
        &self,
        state: &State,
        table: &str,
        swap: &Swap,
        is_own: bool,
        takes_over: &TakeOver,
    ) -> Option<Step> {
        if self.chores.is_resting(&swap.name) {
            return None;
        }
        let now = self.env.now();
        let is_ours =
            || is_own || takes_over.includes_long(&stage_of(swap), swap.incoming.len() + swap.kept.len());
        match (swap.phase, swap.deadline) {
            (Phase::Filling, _) => is_ours().then_some(Step::Filled),
            (Phase::Homing, _) => is_ours().then_some(Step::Homed),
            (Phase::Aside | Phase::Back, None) => {
                let wait = Step::Wait { moved: swap.moved, deadline: now.saturating_add(swap.grace_ms) };
                state.catalogs_behind(table, swap).next().is_none().then_some(wait)
            }
            (phase, Some(deadline)) => {
                // A worker can time the wait itself, so neither its clock nor the deadline's need be right.
                let trusts_clock = matches!(takes_over, TakeOver::All) || !state.clock.doubts(now);
                let has_waited =
                    takes_over.waited(&stage_of(swap)) >= Duration::from_millis(swap.grace_ms as u64);
                let is_over = has_waited || (trusts_clock && now >= deadline);
                is_over.then_some(if phase == Phase::Aside { Step::StartHoming } else { Step::End })
            }
        }
    }

    /// Does in the store what a step will say is done.
    async fn prepare(&self, it: &Move) -> Result<()> {
        match it.step {
            Step::Filled => self.fill_side_folder(it).await,
            Step::Homed => self.change_own_folder(it).await,
            Step::End => {
                for earlier in &it.swap.superseded {
                    self.clear_swap(it, &earlier.name, &earlier.incoming).await?;
                }
                self.clear_swap(it, &it.swap.name, &[]).await
            }
            Step::Wait { .. } | Step::StartHoming => Ok(()),
        }
    }

    async fn fill_side_folder(&self, it: &Move) -> Result<()> {
        let moves = it.swap.incoming.iter().map(|name| async move {
            let found = self.store.rename(&layout::staged_key(name), &it.side_key(name)).await?;
            self.expect_file(it, name, found).await
        });
        all(moves).await?;
        // One that is missing at home is missing in both, and is for the audit to report.
        let copies = it.swap.kept.iter().map(|name| async move {
            self.store.copy(&it.home_key(name), &it.side_key(name)).await?;
            Ok(())
        });
        all(copies).await
    }

    async fn change_own_folder(&self, it: &Move) -> Result<()> {
        let Move { table, hour, swap, .. } = it;
        // A guard that cannot be taken away again would fail readers for ever.
        all(swap.incoming.iter().map(|name| self.expect_source(it, name))).await?;
        if !swap.keeps_rows {
            self.store.delete(&layout::marker_key(table, *hour)).await?;
        }
        let guard = layout::guard_key(table, *hour, &swap.name);
        self.store.copy(&layout::staged_key(&swap.name), &guard).await?;

        for earlier in swap.superseded.iter().filter(|earlier| earlier.expires) {
            self.clear_swap(it, &earlier.name, &earlier.incoming).await?;
        }
        all(swap.incoming.iter().map(|name| self.bring_home(it, name))).await?;
        self.store.delete_all(swap.outgoing.iter().map(|name| it.home_key(name)).collect()).await?;

        let earlier_guards =
            swap.superseded.iter().map(|earlier| layout::guard_key(table, *hour, &earlier.name));
        self.store.delete_all(earlier_guards.collect()).await?;
        self.store.delete(&layout::staged_key(&swap.name)).await?;
        Ok(self.store.delete(&guard).await?)
    }

    async fn expect_source(&self, it: &Move, name: &str) -> Result<()> {
        let source = if it.swap.has_side { it.side_key(name) } else { layout::staged_key(name) };
        let found = self.is_stored(&source).await? || self.is_stored(&it.home_key(name)).await?;
        self.expect_file(it, name, found).await
    }

    async fn bring_home(&self, it: &Move, name: &str) -> Result<()> {
        let home = it.home_key(name);
        let found = if it.swap.has_side {
            self.store.copy(&it.side_key(name), &home).await? || self.is_stored(&home).await?
        } else {
            self.store.rename(&layout::staged_key(name), &home).await?
        };
        self.expect_file(it, name, found).await
    }

    async fn is_stored(&self, key: &str) -> Result<bool> {
        Ok(self.store.get_range(key, 0..1).await?.is_some())
    }

    /// A new file that is not `found` stops the swap, so that the old ones stay.
    async fn expect_file(&self, it: &Move, name: &str, found: bool) -> Result<()> {
        if found {
            return Ok(());
        }
        self.catch_up().await?;
        if self.read(|state| state.admits(&it.action())) {
            Err(Error::unreadable(
                &it.home_key(name),
                "it was deleted before it had replaced the hour's old files",
            ))
        } else {
            Err(Error::Conflict(format!("the swap {} has moved on", it.swap.name)))
        }
    }

    /// Deletes all that a swap has outside the hour's own folder. What is staged goes first, since it moves on
    /// to the side folder.
    async fn clear_swap(&self, it: &Move, swap: &str, incoming: &[String]) -> Result<()> {
        let staged = incoming.iter().map(String::as_str).chain([swap]).map(layout::staged_key);
        self.store.delete_all(staged.collect()).await?;
        let side = self.store.list(&format!("{}/", layout::side_folder(&it.table, swap, it.hour))).await?;
        Ok(self.store.delete_all(side.into_iter().map(|object| object.key).collect()).await?)
    }

    async fn retire_catalogs(&self) -> Result<()> {
        let plan = |state: &State| {
            let given_up_before = state.clock.trusted(self.env.now()) - CATALOG_PATIENCE_MS;
            let long_waits = state.all_swaps().filter(|(.., swap)| swap.moved_at <= given_up_before);
            let behind = BTreeSet::from_iter(
                long_waits.flat_map(|(table, _, swap)| state.catalogs_behind(table, swap)),
            );
            let is_dead = |name: &&String| {
                !state.catalogs[*name].retired && state.catalogs[*name].updated <= given_up_before
            };
            Vec::from_iter(
                behind
                    .into_iter()
                    .filter(is_dead)
                    .map(|name| Action::RetireCatalog { catalog: name.clone() }),
            )
        };
        let mut retired = self.read(plan);
        if !retired.is_empty() {
            self.commit(|state| {
                retired = plan(state);
                retired.clone()
            })
            .await?;
        }
        for action in retired {
            if let Action::RetireCatalog { catalog } = action {
                tracing::warn!("{catalog} has not been updated for a day; old files no longer wait for it");
            }
        }
        Ok(())
    }
}

impl Move {
    fn action(&self) -> Action {
        Action::AdvanceSwap {
            table: self.table.clone(),
            hour: self.hour,
            swap: self.swap.name.clone(),
            step: self.step,
        }
    }

    fn home_key(&self, name: &str) -> String {
        layout::data_key(&self.table, self.hour, name)
    }

    fn side_key(&self, name: &str) -> String {
        layout::side_key(&self.table, &self.swap.name, self.hour, name)
    }
}

fn all<F: Future<Output = Result<()>>>(work: impl Iterator<Item = F>) -> impl Future<Output = Result<()>> {
    stream::iter(Vec::from_iter(work)).buffer_unordered(REQUESTS_AT_ONCE).try_collect()
}
