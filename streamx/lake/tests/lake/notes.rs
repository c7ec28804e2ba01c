//! A job's notes and its files change together, and only from the version that the job read.

use std::sync::Arc;
use std::time::Duration;

use metricsd_schemas::time::{self, DAY_MS};
use streamx_lake::layout::{NOTES, STAGED};
use streamx_lake::{Append, Error, Lake, NoteEdits, Notes, Result};

use crate::{Clock, HOUR, adding, maintain, new_lake, stage, stored};

const JOB: &str = "job";
const KEY: &str = "job/place";

async fn notes(lake: &Lake) -> Notes {
    lake.notes(JOB).await.unwrap()
}

async fn text(lake: &Lake) -> Option<String> {
    let bytes = notes(lake).await.read(lake, KEY).await.unwrap();
    bytes.map(|bytes| String::from_utf8(bytes.into()).unwrap())
}

/// A file and the note's next version, staged.
async fn step(lake: &Lake, read: &Notes, text: &'static str) -> Append {
    let mut append = adding(lake, &stage(lake, HOUR, 1).await);
    append.set_notes(read, NoteEdits::write(lake, KEY, text.into()).await.unwrap());
    append
}

async fn advance(lake: &Lake, read: &Notes, text: &'static str) -> Result<u64> {
    lake.append(step(lake, read, text).await).await
}

/// How many files are published, how many are staged, and how many objects hold notes.
async fn objects(lake: &Lake) -> [usize; 3] {
    [stored(lake, "t/").await.len(), stored(lake, STAGED).await.len(), stored(lake, NOTES).await.len()]
}

#[tokio::test]
async fn of_two_jobs_that_read_one_version_the_second_is_refused_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let winner = new_lake(&folder, Arc::default()).await;
    let loser = new_lake(&folder, Arc::default()).await;
    for (round, won) in [(1, "first"), (2, "second")] {
        let read = notes(&loser).await;
        let version = advance(&winner, &read, won).await.unwrap();
        assert!(matches!(advance(&loser, &read, "lost").await, Err(Error::Conflict(_))));
        assert_eq!(loser.notes_version(JOB), version);
        assert_eq!(text(&loser).await.as_deref(), Some(won));
        assert_eq!(objects(&loser).await, [round, 0, 1]);
    }
}

#[tokio::test]
async fn a_note_stays_as_it_was_if_its_files_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    advance(&lake, &notes(&lake).await, "kept").await.unwrap();
    let late = step(&lake, &notes(&lake).await, "lost").await;
    lake.drop_table("t", Duration::ZERO).await.unwrap();
    assert!(matches!(lake.append(late).await, Err(Error::Conflict(_))));
    assert_eq!(text(&lake).await.as_deref(), Some("kept"));
    assert_eq!(objects(&lake).await, [0, 0, 1]);
}

#[tokio::test]
async fn a_reader_whose_version_is_gone_hears_whether_it_is_replaced_or_lost() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    advance(&lake, &notes(&lake).await, "first").await.unwrap();
    let first = notes(&lake).await;
    advance(&lake, &first, "second").await.unwrap();
    assert!(matches!(first.read(&lake, KEY).await, Err(Error::Conflict(_))));

    let key = stored(&lake, NOTES).await.remove(0);
    lake.store.delete(&key).await.unwrap();
    assert!(notes(&lake).await.read(&lake, KEY).await.is_err_and(|error| error.to_string().contains(&key)));
}

#[tokio::test]
async fn archived_notes_leave_the_state_and_can_still_be_read_changed_and_forgotten() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    advance(&lake, &notes(&lake).await, "first").await.unwrap();
    let before = notes(&lake).await;
    maintain(&lake).await;
    assert!(!lake.state_as_json().contains(KEY));
    assert_eq!(text(&lake).await.as_deref(), Some("first"));
    assert_eq!(notes(&lake).await.keys_under("job/"), [KEY]);

    advance(&lake, &before, "second").await.unwrap();
    assert_eq!(text(&lake).await.as_deref(), Some("second"));
    lake.forget_notes(JOB).await.unwrap();
    assert_eq!(text(&lake).await, None);
    assert_eq!(objects(&lake).await, [2, 0, 0]);
}

#[tokio::test]
async fn a_sweep_takes_abandoned_objects_and_fences_their_writer() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::<Clock>::default();
    clock.pass(time::now());
    let lake = new_lake(&folder, clock.clone()).await;
    advance(&lake, &notes(&lake).await, "in use").await.unwrap();
    let frozen = step(&lake, &notes(&lake).await, "abandoned").await;
    // Each round is a new process's first, which sweeps. One of the objects lists the notes.
    for (passed, left) in [(0, [1, 1, 3]), (DAY_MS, [1, 0, 2]), (DAY_MS, [1, 0, 2])] {
        clock.pass(passed);
        maintain(&new_lake(&folder, clock.clone()).await).await;
        assert_eq!(objects(&lake).await, left);
    }
    assert!(matches!(lake.append(frozen).await, Err(Error::Conflict(_))));
    assert_eq!(text(&lake).await.as_deref(), Some("in use"));
    advance(&lake, &notes(&lake).await, "later").await.unwrap();
}
