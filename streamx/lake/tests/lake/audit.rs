//! The audit of files while they are swapped, and of a log that is cut.

use std::sync::Arc;
use std::time::Duration;

use metricsd_schemas::time::HOUR_MS;
use streamx_lake::audit::{Audit, AuditSettings};
use streamx_lake::layout::{self, LOG, MOVING};
use streamx_lake::{Error, Lake};

use crate::log::pass_days;
use crate::swaps::{confirm, merge};
use crate::{Clock, HOUR, add, maintain, new_lake, stored};

pub const LATENESS: Duration = Duration::from_secs(900);

pub async fn audit(lake: &Lake) -> Audit {
    lake.audit(&AuditSettings { lateness: LATENESS, checksums: false }).await.unwrap()
}

/// Has three files in an hour, and is replacing the first two. Returns the key of the third.
async fn begin_swap(lake: &Lake) -> String {
    confirm(lake).await;
    add(lake, HOUR).await;
    add(lake, HOUR).await;
    let kept = add(lake, HOUR).await;
    merge(lake, 2).await.unwrap();
    kept
}

#[tokio::test]
async fn no_step_of_a_swap_is_a_finding_and_a_stranger_is_one_in_each() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::new(Clock::default());
    let lake = new_lake(&folder, clock.clone()).await;
    begin_swap(&lake).await;
    add(&lake, HOUR).await;
    let stranger = format!("{}/copy.parquet", HOUR.folder("t"));
    lake.store.put(&stranger, "rows".into()).await.unwrap();
    let mut steps = 0;
    while !lake.swaps().is_empty() {
        let found = audit(&lake).await;
        assert_eq!((found.swaps, found.files.checked), (1, 3));
        assert_eq!(Vec::from_iter(&found.files.unknown), [&stranger]);
        assert!(found.files.missing.is_empty() && found.files.altered.is_empty(), "{found:?}");
        clock.pass(HOUR_MS);
        confirm(&lake).await;
        steps += 1;
    }
    assert!(steps >= 3);
}

#[tokio::test]
async fn a_side_folder_that_catalogs_point_at_is_checked() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    begin_swap(&lake).await;
    lake.store.delete_all(stored(&lake, MOVING).await).await.unwrap();
    assert_eq!(audit(&lake).await.files.missing.len(), 2);
}

#[tokio::test]
async fn a_loss_is_accepted_only_once_its_hours_swap_has_ended() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::new(Clock::default());
    let lake = new_lake(&folder, clock.clone()).await;
    let kept = [begin_swap(&lake).await];
    lake.store.delete(&kept[0]).await.unwrap();
    let refusal = lake.accept(&kept, LATENESS, Duration::ZERO).await.unwrap_err();
    assert!(matches!(&refusal, Error::Busy(cause) if cause.contains("it waits for metastore")), "{refusal}");

    while !lake.swaps().is_empty() {
        clock.pass(HOUR_MS);
        confirm(&lake).await;
    }
    assert_eq!(lake.accept(&kept, LATENESS, Duration::ZERO).await.unwrap().rows, 1);
    assert!(audit(&lake).await.ok);
    assert_eq!(lake.table("t").unwrap().rows, 2);
}

#[tokio::test]
async fn a_handle_that_is_behind_raises_no_alarm() {
    let folder = tempfile::tempdir().unwrap();
    let worker = new_lake(&folder, Arc::default()).await;
    add(&worker, HOUR).await;
    add(&worker, HOUR).await;
    maintain(&worker).await;
    let auditor = Lake::open(worker.store.clone(), worker.env.clone()).await.unwrap();
    merge(&worker, 2).await.unwrap();
    add(&worker, HOUR).await;
    maintain(&worker).await;
    let found = audit(&auditor).await;
    assert_eq!((found.ok, found.files.checked), (true, 2), "{found:?}");
}

#[tokio::test]
async fn a_log_that_is_cut_needs_only_its_first_entry_and_those_from_its_floor() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::new(Clock::default());
    let lake = new_lake(&folder, clock.clone()).await;
    pass_days(&lake, &clock, 9).await;
    let entries = stored(&lake, LOG).await;
    assert!(!entries.contains(&layout::entry_key(1)));
    assert!(audit(&lake).await.ok);

    lake.store.delete_all(entries[..2].to_vec()).await.unwrap();
    assert_eq!(Vec::from_iter(audit(&lake).await.files.missing), entries[..2]);
}
