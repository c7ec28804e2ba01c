//! What must hold once the faults have stopped and all work is done.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use streamx_lake::Lake;
use streamx_lake::audit::AuditSettings;
use streamx_lake::env::Env;
use streamx_lake::layout::{self, Hour};

use super::clients::scan_serials;
use super::plan::{LATENESS, Role};
use super::{Scenario, jobs};
use crate::bucket::Bucket;
use crate::oracle::{COUNTED, EVENTS, FIRST_COUNTED, FIRST_IMPORTED, IMPORTED, SNAPSHOT_ROWS, TABLES};
use crate::store::{AT_ONCE, SimStore};

impl Scenario {
    /// Fails while an event is missing, or anything is left over.
    pub(super) fn expect_at_rest(&self) -> Result<()> {
        let now = self.world.now();
        let mut bucket = self.bucket.lock();
        let oracle = bucket.oracle();
        let visible = BTreeSet::from_iter(oracle.visible(EVENTS).map(|(_, serial)| serial));
        let absent = self.owed.iter().filter(|(serial, _)| !visible.contains(serial));
        let lost =
            absent.filter(|(serial, hour)| !oracle.removals.may_take(&hour.folder(EVENTS), **serial, now));
        let lost = Vec::from_iter(lost.map(|(serial, _)| serial));
        ensure!(lost.is_empty(), "acknowledged events are lost: {lost:?}");
        oracle.expect_at_rest(&Hour::of(now).folder(EVENTS), self.plan.has(Role::Follower), now)?;
        let staged = bucket.under(layout::STAGED).next().map(|(key, _)| key);
        ensure!(staged.is_none(), "{staged:?} is left");
        Ok(())
    }

    pub(super) async fn expect_log_at_rest(&self) -> Result<()> {
        let swaps = self.open(&self.bucket).await?.swaps();
        ensure!(swaps.is_empty(), "these swaps never end: {swaps:?}");
        Ok(())
    }

    /// The log must describe the store exactly. Nothing else runs by now.
    pub(super) async fn audit(&self) -> Result<()> {
        let lake = self.open(&self.bucket).await?;
        let audit = lake.audit(&AuditSettings { lateness: LATENESS, checksums: true }).await?;
        ensure!(audit.files.is_clean(), "the audit finds fault with the files: {:?}", audit.files);
        // A torn write can leave a hole among numbers that were never acknowledged.
        let may_have_holes =
            ["power cuts", "topics that were created anew"].iter().any(|what| self.world.counted(what) > 0);
        ensure!(
            audit.ok || may_have_holes,
            "the audit reports a loss that did not happen: {:?}",
            audit.agents
        );
        for table in TABLES.into_iter().filter(|table| lake.table(table).is_some()) {
            let visible = self.visible(table);
            ensure!(
                scan_serials(&lake, table).await? == visible,
                "a scan of {table} differs from its folders"
            );
            ensure!(
                lake.table_named(table)?.rows == visible.len() as u64,
                "the log miscounts the rows of {table}"
            );
        }
        self.expect_jobs_done_once(&lake).await?;
        self.expect_same_replay(&lake).await
    }

    async fn open(&self, bucket: &Arc<Mutex<Bucket>>) -> Result<Lake> {
        Ok(Lake::open(SimStore::new(bucket, "the audit", AT_ONCE), self.world.clone()).await?)
    }

    fn visible(&self, table: &str) -> Vec<u64> {
        let mut serials =
            Vec::from_iter(self.bucket.lock().oracle().visible(table).map(|(_, serial)| serial));
        serials.sort_unstable();
        serials
    }

    async fn expect_jobs_done_once(&self, lake: &Lake) -> Result<()> {
        let (_, counted) = jobs::progress(lake, COUNTED).await?;
        let (_, imported) = jobs::progress(lake, IMPORTED).await?;
        let snapshot = FIRST_IMPORTED.max(imported - SNAPSHOT_ROWS)..imported;
        for (table, noted) in [(COUNTED, FIRST_COUNTED..counted), (IMPORTED, snapshot)] {
            let visible = self.visible(table);
            ensure!(
                visible == Vec::from_iter(noted.clone()),
                "{table} has {visible:?}, and its note says {noted:?}"
            );
        }
        Ok(())
    }

    /// Opens a copy that has no snapshot, and every entry that was ever committed.
    async fn expect_same_replay(&self, lake: &Lake) -> Result<()> {
        let copy = Bucket::new(self.world.clone(), None);
        {
            let mut bucket = self.bucket.lock();
            let entries = &mut copy.lock().objects;
            entries.extend(bucket.under(layout::LOG).map(|(key, entry)| (key.clone(), entry.clone())));
            entries.extend(
                bucket.oracle().truncated.iter().map(|(key, entry)| (key.clone(), (entry.clone(), 0))),
            );
        }
        let replayed = self.open(&copy).await?;
        ensure!(lake.state_as_json() == replayed.state_as_json(), "the snapshot differs from the log");
        Ok(())
    }
}
