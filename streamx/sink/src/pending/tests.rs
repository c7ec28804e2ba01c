//! Records without ids land once when their source is read again.

use std::time::Duration;

use metricsd_schemas::declaration::Declarations;
use streamx_lake::env::SystemEnv;
use streamx_lake::schema::Timestamps;
use streamx_lake::{Error, store};

use super::*;
use crate::Routing;

const TIME: i64 = 1_700_000_000_000;

/// With three records committed, of the times 1, 2 and 3.
async fn new_lake(folder: &tempfile::TempDir) -> Arc<Lake> {
    let store = store::open(folder.path().to_str().unwrap()).await.unwrap();
    let lake = Arc::new(Lake::open_or_create(store, Arc::new(SystemEnv), Timestamps::Int64).await.unwrap());
    assert_eq!(land(&lake, &[1, 2, 3]).await, 3);
    lake
}

/// Reads records of these times from the source's start, after a rewind if it has a position.
async fn read(lake: &Arc<Lake>, times: &[i64]) -> Flush {
    let settings = WorkerSettings {
        flush_every: None,
        buffer_bytes: 1 << 20,
        decoders: 1,
        lateness: Duration::MAX,
        grace: Duration::ZERO,
        retention: None,
        declarations: Arc::new(Declarations::built_in()),
        routing: Routing::default(),
    };
    let source = Source { name: "source".into(), topic: "t".into() };
    let mut pending = Pending::new(lake.clone(), &Arc::new(settings), vec![source]);
    let rewound = pending.positions()[0].map(|position| Reread { position, newest_record: 0 });
    let progress = vec![(0, Advance { to: Some(0), rewound, ..Advance::default() })];
    pending.read(Batch { progress, ..Batch::default() }).await.unwrap();
    let mut batch = Batch::default();
    (0..).zip(times).for_each(|(position, time)| batch.push(0, position, Some(TIME + time), b"{}"));
    pending.read(batch).await.unwrap();
    pending.take_flush().await.unwrap().unwrap()
}

/// Returns how many rows the table then has.
async fn land(lake: &Arc<Lake>, times: &[i64]) -> u64 {
    read(lake, times).await.commit(lake.clone()).await.unwrap();
    lake.table("t").unwrap().rows
}

#[tokio::test]
async fn a_rewind_in_the_middle_of_another_repeats_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder).await;
    assert_eq!(land(&lake, &[1]).await, 3);
    assert_eq!(land(&lake, &[1, 2, 3, 4]).await, 4);
}

#[tokio::test]
async fn past_the_cut_a_record_from_a_slow_clock_is_new_too() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(land(&new_lake(&folder).await, &[1, 9, 2]).await, 5);
}

#[tokio::test]
async fn of_two_rewinds_that_end_where_they_began_only_one_commits() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder).await;
    let zombie = read(&lake, &[1, 8, 9]).await;
    assert_eq!(land(&lake, &[1, 8, 9]).await, 5);
    assert!(matches!(zombie.commit(lake).await, Err(Error::Conflict(_))));
}
