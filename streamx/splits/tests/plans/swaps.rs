//! Plans at every step of a swap, as if its process had been killed just then.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use metricsd_schemas::time::HOUR_MS;
use streamx_lake::schema::Timestamps;
use streamx_lake::{Error, Lake, layout};

use crate::store::MemoryStore;
use crate::{START, TABLE, add, maintain, new_lake, new_planner, plan};

const CATALOG: &str = "catalog/test";
const ROWS: u64 = 7;
const WITH_FOOTERS: &[&str] = &["--where=n>=0"];

/// One hour has three files, and another has been merged already.
async fn lake_to_compact() -> (Arc<MemoryStore>, Lake) {
    let (store, lake) = new_lake(Timestamps::Int64).await;
    add(&lake, [START + HOUR_MS], &[3]).await;
    compact(&lake).await;
    for _ in 0..3 {
        add(&lake, [START], &[1, 2]).await;
    }
    store.take_history();
    (store, lake)
}

async fn compact(lake: &Lake) {
    let due = lake.hours_to_compact(TABLE).await.unwrap();
    assert_eq!(lake.compact(due, Duration::ZERO).await.unwrap().hours, 1);
    maintain(lake).await;
}

async fn confirm(lake: &Lake, position: u64) {
    lake.confirm_catalog(CATALOG, position, &BTreeSet::new()).await.unwrap();
    maintain(lake).await;
}

/// What plans come to over time. Each that succeeds must have every row once, in paths that open.
async fn outcomes(store: &MemoryStore) -> Vec<&'static str> {
    let mut outcomes = Vec::new();
    for moment in store.take_history() {
        let outcome = match plan(&new_planner(&moment).await, WITH_FOOTERS).await {
            Ok(plan) => {
                assert_eq!((plan.rows, plan.unpublished_files, plan.unreadable_files.len()), (ROWS, 0, 0));
                assert!(plan.paths().all(|path| moment.has(&path)));
                match plan.files {
                    4 => "old",
                    _ if plan.paths().any(|path| path.contains(layout::MOVING)) => "aside",
                    _ => "new",
                }
            }
            Err(Error::Busy(cause)) if cause.contains("2026-03-01") => "refused",
            Err(error) => panic!("{error}"),
        };
        outcomes.push(outcome);
    }
    outcomes.dedup();
    outcomes
}

#[tokio::test(start_paused = true)]
async fn without_a_catalog_a_plan_has_the_old_files_or_the_new() {
    let (store, lake) = lake_to_compact().await;
    compact(&lake).await;
    assert_eq!(outcomes(&store).await, ["old", "refused", "new"]);
}

#[tokio::test(start_paused = true)]
async fn with_a_catalog_a_plan_follows_it_to_the_side_folder_and_back() {
    let (store, lake) = lake_to_compact().await;
    confirm(&lake, 0).await;
    compact(&lake).await;
    for _ in 0..2 {
        confirm(&lake, lake.position()).await;
    }
    assert!(lake.swaps().is_empty());
    assert_eq!(outcomes(&store).await, ["old", "refused", "aside", "new"]);
}

#[tokio::test(start_paused = true)]
async fn a_plan_waits_for_another_process_to_finish_the_swap() {
    let (store, lake) = lake_to_compact().await;
    compact(&lake).await;
    for moment in store.take_history() {
        let planner = new_planner(&moment).await;
        let finish = async {
            tokio::time::sleep(Duration::from_secs(2)).await;
            maintain(&Lake::open(moment.clone(), lake.env.clone()).await.unwrap()).await;
        };
        let (planned, ()) = tokio::join!(plan(&planner, WITH_FOOTERS), finish);
        assert_eq!(planned.unwrap().rows, ROWS);
    }
}
