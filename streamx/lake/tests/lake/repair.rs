//! Objects of the index that are lost, and rebuilt.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use metricsd_schemas::id::{EventId, StreamId};
use metricsd_schemas::time::DAY_MS;
use streamx_lake::audit::AuditSettings;
use streamx_lake::ingest::{Numbers, Stream, StreamKey};
use streamx_lake::layout::{ALL_HOURS, Hour, INDEX};
use streamx_lake::parquet::Value;
use streamx_lake::schema::{EVENT_ID, EVENT_TIME};
use streamx_lake::{DataFile, Error, Lake, Result, TableWriter};

use crate::audit::{LATENESS, audit};
use crate::{Clock, HOUR, maintain, new_lake, stored};

/// All in one shard.
fn key(stream: u128) -> StreamKey {
    StreamKey { topic: "events".into(), stream: StreamId(stream << 8) }
}

/// Appends a real file with these events of each stream, as heard long ago.
async fn ingest(lake: &Lake, hour: Hour, streams: Range<u128>, numbers: Range<u64>) -> Result<u64> {
    let mut writer = TableWriter::new(lake, "t").unwrap();
    for stream in streams.clone() {
        for number in numbers.clone() {
            let rows = writer.rows_at(hour.start() + 5);
            rows.set(
                EVENT_ID,
                Value::Bytes(EventId { stream: key(stream).stream, number }.to_string().as_bytes()),
            );
            rows.set(EVENT_TIME, Value::Int(hour.start() + 5));
            rows.end_row();
        }
    }
    let mut append = writer.stage(lake).await?;
    let news = Stream { ids: Numbers::from_iter([numbers]), ..Stream::default() };
    streams.for_each(|stream| append.record_stream(key(stream), news.clone()));
    lake.append(append).await
}

/// With nothing in its cache.
async fn reopen(lake: &Lake) -> Lake {
    let mut reopened = Lake::open(lake.store.clone(), lake.env.clone()).await.unwrap();
    reopened.tuning = lake.tuning;
    reopened
}

/// Has a merged file and a late one in `HOUR`, and one file on the next day. Only those are archived.
async fn lake_with_files(folder: &tempfile::TempDir, has_old_entries: bool) -> Lake {
    let clock = Arc::new(Clock::default());
    clock.pass(HOUR.end() + 2 * DAY_MS);
    let mut lake = new_lake(folder, clock.clone()).await;
    lake.tuning.archive_streams_from = usize::MAX / 2;
    ingest(&lake, HOUR, 0..1, 0..2).await.unwrap();
    ingest(&lake, HOUR, 0..1, 2..3).await.unwrap();
    assert_eq!(
        lake.compact(lake.hours_to_compact("t").await.unwrap(), Duration::ZERO).await.unwrap().hours,
        1
    );
    ingest(&lake, HOUR, 0..1, 3..4).await.unwrap();
    ingest(&lake, Hour(HOUR.0 + 24), 0..1, 4..9).await.unwrap();
    for _ in 0..if has_old_entries { 1 } else { 9 } {
        clock.pass(DAY_MS);
        lake.confirm_clock().await.unwrap();
        maintain(&lake).await;
    }
    lake
}

/// All that a file itself can tell.
async fn described(lake: &Lake) -> Vec<DataFile> {
    let files = lake.files("t", &ALL_HOURS).await.unwrap().into_iter();
    files.map(|file| DataFile { committed: 0, ..file }).collect()
}

#[tokio::test]
async fn each_object_of_the_files_is_named_and_rebuilt_as_it_was() {
    for has_old_entries in [true, false] {
        for victim in 0..3 {
            let folder = tempfile::tempdir().unwrap();
            let lake = lake_with_files(&folder, has_old_entries).await;
            let mut files = described(&lake).await;
            let objects = stored(&lake, INDEX).await;
            assert_eq!(objects.len(), 3);
            lake.store.put(&objects[victim], "damaged".into()).await.unwrap();

            let lake = reopen(&lake).await;
            ingest(&lake, HOUR, 0..1, 9..10).await.unwrap();
            let found = audit(&lake).await.files;
            assert_eq!(Vec::from_iter(&found.damaged_index), [&objects[victim]]);
            assert!(found.unknown.is_empty());

            let rebuilt = lake.repair_index().await.unwrap();
            assert_eq!((&rebuilt[0].objects, rebuilt[0].lost.files), (&found.damaged_index, 0));
            let lake = reopen(&lake).await;
            let now = described(&lake).await;
            files.retain(|file| !now.contains(file));
            assert_eq!((files, now.len()), (Vec::new(), 4));
            assert!(lake.audit(&AuditSettings { lateness: LATENESS, checksums: true }).await.unwrap().ok);
            assert!(lake.repair_index().await.unwrap().is_empty());
        }
    }
}

#[tokio::test]
async fn a_file_that_went_with_its_index_is_reported_and_leaves_the_table() {
    let folder = tempfile::tempdir().unwrap();
    let lake = lake_with_files(&folder, false).await;
    let last = described(&lake).await.pop().unwrap();
    lake.store.delete_all([stored(&lake, INDEX).await, vec![last.key("t")]].concat()).await.unwrap();
    let lake = reopen(&lake).await;
    assert_eq!(lake.repair_index().await.unwrap()[0].lost.rows, 5);
    assert_eq!((lake.table("t").unwrap().rows, lake.hours("t", &ALL_HOURS)), (4, vec![HOUR]));
    lake.drop_table("t", Duration::ZERO).await.unwrap();
    assert!(stored(&lake, "t/").await.is_empty());
}

#[tokio::test]
async fn a_copy_that_looks_like_the_lakes_own_file_is_not_taken_in() {
    let folder = tempfile::tempdir().unwrap();
    let lake = lake_with_files(&folder, false).await;
    let file = described(&lake).await.remove(0);
    let copy = DataFile { name: streamx_lake::layout::object_name(3, 7), ..file.clone() };
    lake.store.copy(&file.key("t"), &copy.key("t")).await.unwrap();
    lake.store.delete_all(stored(&lake, INDEX).await).await.unwrap();
    let refusal = reopen(&lake).await.repair_index().await.unwrap_err().to_string();
    assert!(refusal.contains("12 rows in 4 files, and the log has counted 9 in 3"), "{refusal}");
}

#[tokio::test]
async fn new_streams_are_taken_without_a_node_and_resends_are_refused_once_it_is_rebuilt() {
    for is_root in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let clock = Arc::new(Clock::default());
        clock.pass(10 * DAY_MS);
        let mut lake = new_lake(&folder, clock).await;
        lake.tuning.archive_files_from = usize::MAX;
        ingest(&lake, HOUR, 0..400, 0..2).await.unwrap();
        maintain(&lake).await;
        let state: serde_json::Value = serde_json::from_str(&lake.state_as_json()).unwrap();
        let root = state["stream_index"]["0"].as_str().unwrap();
        let mut victims = stored(&lake, INDEX).await;
        victims.retain(|key| key.contains(root) == is_root);
        lake.store.delete_all(victims.clone()).await.unwrap();

        let lake = reopen(&lake).await;
        assert_eq!(lake.stream(&key(400)).await.unwrap(), None);
        ingest(&lake, HOUR, 399..401, 2..3).await.unwrap();
        maintain(&lake).await;
        assert_eq!(Vec::from_iter(audit(&lake).await.files.damaged_index), victims);

        lake.repair_index().await.unwrap();
        for stream in [0, 200, 399] {
            assert!(matches!(ingest(&lake, HOUR, stream..stream + 1, 1..2).await, Err(Error::Conflict(_))));
        }
        ingest(&lake, HOUR, 400..401, 0..2).await.unwrap();
        let found = audit(&lake).await;
        assert_eq!((found.ok, found.unlisted_starts.rebuilt), (true, 399), "{found:?}");
    }
}
