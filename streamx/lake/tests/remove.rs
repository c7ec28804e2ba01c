//! The turns of a drop that depend on a clock or on exact timing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use metricsd_schemas::time::DAY_MS;
use streamx_lake::env::{Env, SystemEnv};
use streamx_lake::layout::{self, Hour};
use streamx_lake::log::{Action, DataFile, Marker};
use streamx_lake::remove::ALL_HOURS;
use streamx_lake::schema::Timestamps;
use streamx_lake::{Lake, Tuning, store};

const HOUR: Hour = Hour(490_000);

#[derive(Default)]
struct Clock(AtomicI64);

impl Env for Clock {
    fn now(&self) -> i64 {
        self.0.load(Relaxed)
    }

    fn random(&self) -> u128 {
        SystemEnv.random()
    }

    fn compute(&self, job: Box<dyn FnOnce() + Send>) {
        job();
    }
}

async fn new_lake(folder: &tempfile::TempDir, clock: Arc<Clock>) -> Lake {
    let store = store::open(folder.path().to_str().unwrap()).await.unwrap();
    let mut lake = Lake::open_or_create(store, clock, Timestamps::Int64).await.unwrap();
    lake.tuning = Tuning { archive_files_from: 1, ..Tuning::default() };
    lake.claim(&BTreeMap::from([("t".to_owned(), Vec::new())])).await.unwrap();
    lake
}

/// Commits a file without publishing it, and returns its key.
async fn add(lake: &Lake, hour: Hour) -> String {
    let name = lake.stage("rows".into()).await.unwrap();
    let file = DataFile { name, hour, rows: 1, bytes: 4, crc32: 0, oldest_event: 0, newest_event: 0 };
    let (key, created) = (file.key("t"), lake.read(|state| state.tables["t"].created));
    lake.commit(vec![Action::AddFiles { table: "t".into(), created, files: vec![file] }]).await.unwrap();
    key
}

async fn stored(lake: &Lake) -> Vec<String> {
    lake.store.list("t/").await.unwrap().into_iter().map(|object| object.key).collect()
}

#[tokio::test]
async fn archived_and_unpublished_files_go_and_the_next_hour_stays() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    let next = Hour(HOUR.0 + 1);
    let (_, kept) = (add(&lake, HOUR).await, add(&lake, next).await);
    lake.compact().await.unwrap();
    add(&lake, HOUR).await;

    assert_eq!(lake.remove_hours("t", &(HOUR..next)).await.unwrap().files, 2);
    lake.purge().await.unwrap();
    assert_eq!(stored(&lake).await, [kept]);
    assert_eq!(lake.read(|state| Vec::from_iter(state.hours("t", &ALL_HOURS))), [next]);
}

#[tokio::test]
async fn a_catalog_that_nobody_updates_holds_files_for_a_day() {
    let (folder, clock) = (tempfile::tempdir().unwrap(), Arc::<Clock>::default());
    let lake = new_lake(&folder, clock.clone()).await;
    lake.note_catalog("old", 0).await.unwrap();
    let key = add(&lake, HOUR).await;
    let length = lake.read(|state| state.log_length);
    lake.note_catalog("old", length).await.unwrap();
    assert_eq!(lake.read(|state| state.log_length), length, "with nothing dropped, it takes no entry");

    lake.remove_table("t").await.unwrap();
    for (now, left) in [(DAY_MS - 1, vec![key]), (DAY_MS, Vec::new())] {
        clock.0.store(now, Relaxed);
        lake.purge().await.unwrap();
        assert_eq!(stored(&lake).await, left);
    }

    lake.note_catalog("old", 0).await.unwrap();
    let length = lake.read(|state| state.log_length);
    lake.note_catalog("old", length).await.unwrap();
    assert_eq!(lake.read(|state| state.log_length), length, "once it is back, it takes no more entries");
}

#[tokio::test]
async fn a_late_marker_that_a_dead_worker_deleted_is_due_again() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    add(&lake, HOUR).await;
    lake.remove_hours("t", &ALL_HOURS).await.unwrap();
    let late = add(&lake, HOUR).await;
    lake.publish().await.unwrap();
    let marker = Marker { name: lake.stage("{}".into()).await.unwrap(), table: "t".into(), hour: HOUR };
    let changed = lake.read(|state| state.tables["t"].unmarked[&HOUR]);
    lake.commit(vec![Action::FinishHour { marker, changed }]).await.unwrap();
    lake.publish().await.unwrap();
    lake.store.delete(&layout::marker_key("t", HOUR)).await.unwrap();

    lake.purge().await.unwrap();
    assert_eq!(stored(&lake).await, [late]);
    assert!(lake.read(|state| state.tables["t"].unmarked.contains_key(&HOUR)));
}
