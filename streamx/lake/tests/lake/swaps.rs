//! Each step of a swap, as catalogs and the store see it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use metricsd_schemas::time::{DAY_MS, HOUR_MS};
use streamx_lake::layout::{ALL_HOURS, MOVING, STAGED};
use streamx_lake::maintain::DEFAULT_GRACE;
use streamx_lake::{Append, Error, Lake, Replacement, Result};

use crate::{Clock, HOUR, add, maintain, new_lake, stage, stored};

pub const CATALOG: &str = "metastore";

pub async fn confirm(lake: &Lake) {
    lake.confirm_catalog(CATALOG, lake.position(), &BTreeSet::new()).await.unwrap();
    maintain(lake).await;
}

/// Replaces the hour's first `count` files by one, and returns its key.
pub async fn merge(lake: &Lake, count: usize) -> Result<String> {
    let inputs = lake.files("t", &(HOUR..HOUR.next())).await?[..count].to_vec();
    let output = stage(lake, HOUR, inputs.iter().map(|file| file.rows).sum()).await;
    let replacement = Replacement::of_files(&lake.table("t").unwrap(), inputs, vec![output.clone()], 0);
    lake.replace(replacement, DEFAULT_GRACE, Append::default()).await.map(|_| output.key("t"))
}

async fn snapshot(lake: &Lake) -> String {
    let output = stage(lake, HOUR, 5).await;
    let replacement = Replacement::of_hour(&lake.table("t").unwrap(), HOUR, vec![output.clone()]);
    lake.replace(replacement, DEFAULT_GRACE, Append::default()).await.unwrap();
    output.key("t")
}

/// The files that a catalog's reader finds, by the keys that they have at home.
async fn through_catalog(lake: &Lake) -> Vec<String> {
    let Some(side) = lake.partitions("t").unwrap().aside().get(&HOUR).cloned() else {
        return stored(lake, "t/").await;
    };
    let at_home = |key: String| format!("{}.parquet", key.replace(&side, &HOUR.folder("t")));
    stored(lake, &format!("{side}/")).await.into_iter().map(at_home).collect()
}

async fn is_tidy(lake: &Lake) -> bool {
    lake.swaps().is_empty() && stored(lake, MOVING).await.is_empty() && stored(lake, STAGED).await.is_empty()
}

#[tokio::test]
async fn without_a_catalog_it_ends_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    add(&lake, HOUR).await;
    add(&lake, HOUR).await;
    let merged = merge(&lake, 2).await.unwrap();
    assert_eq!(stored(&lake, "t/").await, [merged]);
    assert!(is_tidy(&lake).await);
}

#[tokio::test]
async fn each_folder_is_kept_for_the_grace_period_after_the_catalog_has_left_it() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::<Clock>::default();
    let lake = new_lake(&folder, clock.clone()).await;
    confirm(&lake).await;
    let old = [add(&lake, HOUR).await, add(&lake, HOUR).await, add(&lake, HOUR).await];
    let merged = merge(&lake, 2).await.unwrap();
    let late = add(&lake, HOUR).await;
    let new = [old[2].clone(), merged, late.clone()];
    assert_eq!(through_catalog(&lake).await, new);
    assert!(matches!(merge(&lake, 3).await, Err(Error::Conflict(_))), "an hour has one swap at a time");

    clock.pass(5 * HOUR_MS);
    maintain(&lake).await;
    assert_eq!(lake.swaps()[0].waiting_for, [CATALOG]);
    confirm(&lake).await;
    clock.pass(HOUR_MS - 1);
    maintain(&lake).await;
    assert_eq!(stored(&lake, "t/").await, [&old[..], &[late]].concat());
    clock.pass(1);
    maintain(&lake).await;
    assert_eq!(stored(&lake, "t/").await, new);
    assert!(lake.partitions("t").unwrap().aside().is_empty());

    confirm(&lake).await;
    clock.pass(HOUR_MS - 1);
    maintain(&lake).await;
    assert_eq!(stored(&lake, MOVING).await.len(), 3);
    clock.pass(1);
    maintain(&lake).await;
    assert!(is_tidy(&lake).await);
}

#[tokio::test]
async fn rows_in_must_equal_rows_out_and_those_removed() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    let old = [add(&lake, HOUR).await, add(&lake, HOUR).await];
    let inputs = lake.files("t", &ALL_HOURS).await.unwrap();
    let lossy =
        Replacement::of_files(&lake.table("t").unwrap(), inputs, vec![stage(&lake, HOUR, 1).await], 0);
    let refusal = lake.replace(lossy, Duration::ZERO, Append::default()).await.unwrap_err();
    assert!(refusal.to_string().contains("2 rows"), "{refusal}");
    assert_eq!(stored(&lake, "t/").await, old);
    assert!(is_tidy(&lake).await);
}

#[tokio::test]
async fn a_drop_does_not_wait_for_a_compaction() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    confirm(&lake).await;
    add(&lake, HOUR).await;
    merge(&lake, 1).await.unwrap();
    confirm(&lake).await;

    lake.drop_table("t", Duration::ZERO).await.unwrap();
    confirm(&lake).await;
    assert!(stored(&lake, "t/").await.is_empty() && is_tidy(&lake).await);
}

#[tokio::test]
async fn snapshots_that_come_faster_than_the_grace_period_still_reach_the_hours_folder() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::<Clock>::default();
    let lake = new_lake(&folder, clock.clone()).await;
    confirm(&lake).await;
    let mut keys = vec![snapshot(&lake).await];
    for _ in 0..20 {
        keys.push(snapshot(&lake).await);
        assert_eq!(through_catalog(&lake).await, keys[keys.len() - 1..]);
        confirm(&lake).await;
        clock.pass(HOUR_MS / 3);
        maintain(&lake).await;
        let at_home = stored(&lake, "t/").await;
        assert!(at_home.len() == 1 && keys.iter().rev().take(4).any(|key| *key == at_home[0]));
        assert!(stored(&lake, MOVING).await.len() <= 6);
    }
}

#[tokio::test]
async fn a_side_folder_stays_for_a_catalog_that_was_left_pointing_at_it() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::<Clock>::default();
    let lake = new_lake(&folder, clock.clone()).await;
    confirm(&lake).await;
    add(&lake, HOUR).await;
    merge(&lake, 1).await.unwrap();
    confirm(&lake).await;
    for _ in 0..5 {
        clock.pass(DAY_MS);
        add(&lake, HOUR.next()).await;
        maintain(&lake).await;
    }
    assert_eq!(stored(&lake, MOVING).await.len(), 1);

    lake.accept(&[CATALOG.into()], Duration::ZERO, Duration::ZERO).await.unwrap();
    maintain(&lake).await;
    clock.pass(HOUR_MS);
    maintain(&lake).await;
    assert!(is_tidy(&lake).await);
}

#[tokio::test]
async fn a_late_file_is_never_beside_removed_rows() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::<Clock>::default();
    let lake = new_lake(&folder, clock.clone()).await;
    confirm(&lake).await;
    let old = [add(&lake, HOUR).await];
    lake.remove("t", &ALL_HOURS, DEFAULT_GRACE).await.unwrap();
    let late = [add(&lake, HOUR).await];
    confirm(&lake).await;
    assert_eq!(stored(&lake, "t/").await, old);
    assert_eq!(through_catalog(&lake).await, late);

    clock.pass(HOUR_MS);
    maintain(&lake).await;
    assert_eq!(stored(&lake, "t/").await, late);
}
