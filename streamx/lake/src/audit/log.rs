//! Checks that the log has the entries that it must: the permanent ones, and those from the floor on.

use super::files::{Fault, FileAudit};
use crate::ingest::Numbers;
use crate::{Lake, Result, layout};

impl Lake {
    pub(super) async fn audit_log(&self, audit: &mut FileAudit) -> Result<()> {
        let (permanent, length) = self.read(|state| (state.permanent_entries(), state.length));
        let mut stored = Numbers::new();
        self.store
            .list_each(layout::LOG, &mut |entry| {
                stored.extend(
                    layout::number_in(&entry.key).filter(|&number| number < length).map(|it| it..it + 1),
                );
            })
            .await?;
        // After the listing, because the floor is raised before anything is deleted.
        if let Some(floor) = self.floor_after(0).await? {
            stored.extend(Some(permanent..floor.first_entry).filter(|cut| !cut.is_empty()));
            let snapshot = layout::floor_snapshot_key(&floor.snapshot);
            let is_gone = self.store.get_range(&snapshot, 0..1).await?.is_none();
            if is_gone && self.floor_after(floor.generation).await?.is_none() {
                audit.note(snapshot, Fault::Missing);
            }
        }
        stored
            .gaps(&(0..length))
            .flatten()
            .for_each(|number| audit.note(layout::entry_key(number), Fault::Missing));
        Ok(())
    }
}
