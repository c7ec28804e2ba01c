//! Moves committed files and markers into their partitions. The staged object is gone afterwards, so a second
//! or a late attempt moves nothing.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::layout::{self, Hour};
use crate::state::{Action, Marker, Phase, State};
use crate::store::REQUESTS_AT_ONCE;
use crate::{Lake, Result};

struct Move {
    name: String,
    /// While catalogs may point at either of two folders, the file goes to both.
    copy_to: Option<String>,
    to: String,
}

impl Lake {
    /// Publishes what is `wanted` by its name, table and hour, whoever committed it.
    pub(crate) async fn publish(
        &self,
        wanted: impl Fn(&str, &str, Hour) -> bool + Send + Sync,
    ) -> Result<()> {
        let _publishing = self.chores.publishing.lock().await;
        let (moves, markers) = self.read(|state| (moves(state, &wanted), markers(state, &wanted)));
        if moves.is_empty() && markers.is_empty() {
            return Ok(());
        }
        let moving = Vec::from_iter(moves.iter().map(|file| self.move_file(file)));
        let found: Vec<bool> = stream::iter(moving).buffered(REQUESTS_AT_ONCE).try_collect().await?;
        self.move_markers(&markers).await?;

        let mut lost = Vec::new();
        self.commit_idempotent(|state| {
            let pending =
                || moves.iter().zip(&found).filter(|(file, _)| state.unpublished.contains_key(&file.name));
            lost = pending().filter(|(_, found)| !**found).map(|(file, _)| &file.to).collect();
            let staged = BTreeSet::from_iter(state.unpublished_markers.iter().map(|marker| &marker.name));
            let markers = markers.iter().map(|marker| &marker.name).filter(|name| staged.contains(name));
            let names = Vec::from_iter(pending().map(|(file, _)| &file.name).chain(markers).cloned());
            Vec::from_iter((!names.is_empty()).then_some(Action::Published { names }))
        })
        .await?;
        for key in lost {
            tracing::error!("the committed file {key} was deleted by something else before it was published");
        }
        Ok(())
    }

    /// False if the file is nowhere.
    async fn move_file(&self, file: &Move) -> Result<bool> {
        let staged = layout::staged_key(&file.name);
        if let Some(first) = &file.copy_to {
            // If it is no longer staged, then whoever moved it made this copy first.
            self.store.copy(&staged, first).await?;
        }
        Ok(self.store.rename(&staged, &file.to).await?)
    }

    /// An hour's older markers are deleted before its newest is moved, so that a frozen worker wakes to
    /// find nothing to put in its place.
    async fn move_markers(&self, markers: &[Marker]) -> Result<()> {
        let mut hours = BTreeSet::new();
        let newest_first = markers.iter().rev().cloned();
        let (newest, older): (Vec<_>, Vec<_>) =
            newest_first.partition(|marker| hours.insert((marker.table.clone(), marker.hour)));
        self.store.delete_all(older.iter().map(|marker| layout::staged_key(&marker.name)).collect()).await?;
        let moves = stream::iter(newest).map(|Marker { name, table, hour }| async move {
            self.store.rename(&layout::staged_key(&name), &layout::marker_key(&table, hour)).await.map(|_| ())
        });
        Ok(moves.buffer_unordered(REQUESTS_AT_ONCE).try_collect().await?)
    }
}

fn moves(state: &State, wanted: impl Fn(&str, &str, Hour) -> bool) -> Vec<Move> {
    let files = state.unpublished.iter().filter(|(name, (table, hour))| wanted(name, table, *hour));
    files.filter_map(|(name, (table, hour))| plan_move(state, name, table, *hour)).collect()
}

/// `None` while the file must wait. Of two folders, the one that catalogs are moving to gets it first, so that
/// their readers never lose it again.
fn plan_move(state: &State, name: &String, table: &str, hour: Hour) -> Option<Move> {
    let home = layout::data_key(table, hour, name);
    let plan = |copy_to, to| Some(Move { name: name.clone(), copy_to, to });
    let Some(swap) = state.swap(table, hour) else { return plan(None, home) };
    match (swap.phase, swap.side_key(table, hour, name)) {
        (_, None) if swap.keeps_rows => plan(None, home),
        // Its rows may be those of a file that is about to be deleted, written anew.
        (_, None) | (Phase::Homing, _) => None,
        (Phase::Back, Some(side)) => plan(Some(home), side),
        (_, Some(side)) if swap.incoming.contains(name) => plan(None, side),
        (_, Some(side)) => plan(Some(side), home),
    }
}

/// Oldest first, and all of an hour or none.
fn markers(state: &State, wanted: impl Fn(&str, &str, Hour) -> bool) -> Vec<Marker> {
    let all = || state.unpublished_markers.iter();
    let hours = all().filter(|it| wanted(&it.name, &it.table, it.hour)).map(|it| (&it.table, it.hour));
    let hours = BTreeSet::from_iter(hours);
    all().filter(|marker| hours.contains(&(&marker.table, marker.hour))).cloned().collect()
}
