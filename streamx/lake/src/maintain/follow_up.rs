//! What a writer does after its commit. If it dies first, a round does the same.

use std::collections::BTreeSet;

use futures_util::future::BoxFuture;

use crate::state::Action;
use crate::{Error, Lake, Result, layout};

impl Lake {
    /// Carries out what `committed` actions leave to do in the store.
    pub(crate) fn follow_up<'a>(&'a self, committed: &'a [Action]) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let retired =
                committed.iter().filter_map(Action::objects).flat_map(|objects| objects.retired.clone());
            self.delete_garbage(retired.collect()).await?;
            let swaps = committed.iter().filter_map(|action| match action {
                Action::Replace(replace) => Some(replace.swap.clone()),
                _ => None,
            });
            // The entry stands, whatever becomes of these.
            super::unless_outdated(self.advance_own_swaps(swaps.collect()).await)?;
            super::unless_outdated(self.publish_own(committed).await)
        })
    }

    pub(crate) async fn publish_own(&self, committed: &[Action]) -> Result<()> {
        let names = BTreeSet::from_iter(committed.iter().flat_map(staged_names));
        if names.is_empty() {
            return Ok(());
        }
        self.publish(|name, _, _| names.contains(name)).await
    }

    /// Deletes what was written for actions that were refused, and so never will be committed.
    pub(crate) async fn discard(&self, refused: &[Action]) -> Result<()> {
        let staged = refused.iter().flat_map(staged_names).map(layout::staged_key);
        let written = refused.iter().filter_map(Action::objects).flat_map(|objects| objects.written.clone());
        Ok(self.store.delete_all(staged.chain(written).collect()).await?)
    }

    /// Commits those that hold and follows them up, and discards the others. Says whether any held.
    pub(crate) async fn commit_and_follow_up(&self, actions: Vec<Action>) -> Result<bool> {
        let held = match self.commit_each(&actions).await {
            Err(Error::Conflict(_)) => return Ok(false),
            other => other?,
        };
        let mut held = held.into_iter();
        let (committed, refused): (Vec<_>, Vec<_>) =
            actions.into_iter().partition(|_| held.next() == Some(true));
        self.discard(&refused).await?;
        self.follow_up(&committed).await?;
        Ok(!committed.is_empty())
    }

    pub(super) async fn delete_garbage(&self, keys: Vec<String>) -> Result<()> {
        self.store.delete_all(keys.clone()).await?;
        self.chores.deleted.lock().extend(keys);
        Ok(())
    }
}

/// The files and markers that an action commits for publishing.
fn staged_names(action: &Action) -> Vec<&str> {
    match action {
        Action::AddFiles { files, .. } => files.iter().map(|file| file.name.as_str()).collect(),
        Action::FinishHour { marker, .. } => vec![&marker.name],
        _ => Vec::new(),
    }
}
