//! The turns of a drop, and of retention, that depend on a clock.

use std::sync::Arc;
use std::time::Duration;

use metricsd_schemas::time::{DAY_MS, HOUR_MS};
use streamx_lake::Lake;
use streamx_lake::layout::{ALL_HOURS, Hour, INDEX};
use streamx_lake::maintain::Duties;

use crate::swaps::confirm;
use crate::{Clock, HOUR, add, maintain, new_lake, stored};

#[tokio::test]
async fn archived_and_recent_files_go_and_the_next_hour_stays() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    add(&lake, HOUR).await;
    let kept = add(&lake, HOUR.next()).await;
    maintain(&lake).await;
    add(&lake, HOUR).await;

    assert_eq!(lake.remove("t", &(HOUR..HOUR.next()), Duration::ZERO).await.unwrap().files, 2);
    assert_eq!(stored(&lake, "t/").await, [kept]);
    assert_eq!(lake.hours("t", &ALL_HOURS), [HOUR.next()]);
    lake.drop_table("t", Duration::ZERO).await.unwrap();
    assert!(stored(&lake, "t/").await.is_empty() && stored(&lake, INDEX).await.is_empty());
}

#[tokio::test]
async fn a_catalog_that_nobody_updates_holds_files_for_a_day() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::<Clock>::default();
    let lake = new_lake(&folder, clock.clone()).await;
    confirm(&lake).await;
    let key = add(&lake, HOUR).await;
    maintain(&lake).await;
    let position = lake.position();
    confirm(&lake).await;
    assert_eq!(lake.position(), position, "with nothing dropped, it takes no entry");

    lake.drop_table("t", Duration::ZERO).await.unwrap();
    for (passed, left) in [(DAY_MS - 1, vec![key]), (1, Vec::new())] {
        clock.pass(passed);
        maintain(&lake).await;
        assert_eq!(stored(&lake, "t/").await, left);
    }
}

async fn expire(lake: &Lake) -> usize {
    let retention = Arc::new(|_: &_| Some(Duration::from_secs(30 * 86_400)));
    lake.maintain(&Duties { retention: Some(retention), ..Duties::default() }).await.unwrap();
    lake.hours("t", &ALL_HOURS).len()
}

#[tokio::test]
async fn a_clock_that_leaps_expires_nothing_until_it_is_confirmed() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::<Clock>::default();
    clock.pass(HOUR.start());
    let lake = new_lake(&folder, clock.clone()).await;
    add(&lake, Hour(HOUR.0 - 31 * 24)).await;
    add(&lake, HOUR).await;
    assert_eq!(expire(&lake).await, 1);

    clock.pass(400 * DAY_MS);
    for _ in 0..10 {
        clock.pass(HOUR_MS);
        add(&lake, HOUR).await;
        assert_eq!(expire(&lake).await, 1);
    }
    assert_eq!(expire(&new_lake(&folder, clock.clone()).await).await, 1);
    lake.confirm_clock().await.unwrap();
    assert_eq!(expire(&lake).await, 0);
}
