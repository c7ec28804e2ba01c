//! `changes` tells new rows from rewritten ones, wherever their files are listed.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use streamx_lake::Lake;

use crate::swaps::merge;
use crate::{HOUR, add, maintain, new_lake};

/// Each file's key, and whether all its rows are new.
async fn added(lake: &Lake, entries: Range<u64>) -> Vec<(String, bool)> {
    let changes = lake.changes("t", entries.clone()).await.unwrap();
    changes.added.iter().map(|file| (file.key("t"), file.is_within(&entries))).collect()
}

#[tokio::test]
async fn a_merged_file_counts_for_the_entries_of_its_rows_and_not_for_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    add(&lake, HOUR).await;
    let between = lake.position();
    add(&lake, HOUR).await;
    let read = lake.position();
    let merged = merge(&lake, 2).await.unwrap();
    let late = add(&lake, HOUR).await;

    for _ in ["in memory", "archived"] {
        assert_eq!(added(&lake, 0..read).await, [(merged.clone(), true)]);
        assert_eq!(added(&lake, between..read).await, [(merged.clone(), false)]);
        assert_eq!(added(&lake, read..lake.position()).await, [(late.clone(), true)]);
        assert!(lake.changes("t", 0..lake.position()).await.unwrap().removed.is_empty());
        maintain(&lake).await;
    }
}

#[tokio::test]
async fn a_removal_is_told_also_after_its_table_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    add(&lake, HOUR).await;
    let read = lake.position();
    lake.drop_table("t", Duration::ZERO).await.unwrap();
    let end = lake.position();
    assert_eq!(lake.changes("t", read..end).await.unwrap().removed, [HOUR..HOUR.next()]);
    assert!(lake.changes("t", end..end + 1).await.unwrap().removed.is_empty());
}
