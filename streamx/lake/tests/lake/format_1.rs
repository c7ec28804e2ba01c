//! What release 0.1 can leave behind, in logs written by hand. `tests/formats` has whole lakes of its making.

use std::sync::Arc;

use serde_json::{Value, json};
use streamx_lake::layout::{self, ALL_HOURS};
use streamx_lake::schema::fixed_columns;
use streamx_lake::{DataFile, Lake, store};

use crate::{Clock, HOUR, add, maintain, stored};

fn file(number: u128) -> DataFile {
    DataFile { name: layout::object_name(2, number), hour: HOUR, rows: 1, bytes: 4, ..DataFile::default() }
}

/// A lake whose table `t` has got these files, and then had these actions.
async fn old_lake(folder: &tempfile::TempDir, files: &[DataFile], later: &[Value]) -> Lake {
    let store = store::open(folder.path().to_str().unwrap()).await.unwrap();
    let first = [
        json!({"create_lake": {"timestamps": "int64"}}),
        json!({"claim_columns": {"table": "t", "first": 0, "columns": fixed_columns()}}),
        json!({"add_files": {"table": "t", "created": 1, "files": files}}),
        json!({"published": {"names": Vec::from_iter(files.iter().map(|file| &file.name))}}),
    ];
    for (number, action) in (0..).zip(first.iter().chain(later)) {
        let entry = format!(r#"{{"version":1,"lake":"0","token":"{number}","time":0,"actions":[{action}]}}"#);
        store.put(&layout::entry_key(number), entry.into()).await.unwrap();
    }
    for file in files {
        store.put(&file.key("t"), "rows".into()).await.unwrap();
    }
    Lake::open(store, Arc::<Clock>::default()).await.unwrap()
}

#[tokio::test]
async fn a_late_file_is_published_although_a_drop_was_waiting_for_a_catalog() {
    let folder = tempfile::tempdir().unwrap();
    let later = [
        json!({"open_source": {"source": "catalog/metastore"}}),
        json!({"remove_files": {"table": "t", "files": [file(1)]}}),
    ];
    let lake = old_lake(&folder, &[file(1)], &later).await;
    maintain(&lake).await;
    assert_eq!(stored(&lake, "t/").await, [file(1).key("t")]);

    let late = add(&lake, HOUR).await;
    maintain(&lake).await;
    assert_eq!(stored(&lake, "t/").await, [late]);
}

#[tokio::test]
async fn an_hour_that_was_hidden_by_accepting_one_file_comes_back() {
    let folder = tempfile::tempdir().unwrap();
    let files = [file(1), file(2)];
    let later = [
        json!({"archive_files": {"table": "t", "day": HOUR.day(), "object": "3-day"}}),
        json!({"remove_files": {"table": "t", "files": [file(1)]}}),
        json!({"purged": {"names": [file(1).name]}}),
    ];
    let lake = old_lake(&folder, &files, &later).await;
    let index = json!({"version": 1, "content": files}).to_string();
    let index = zstd::encode_all(index.as_bytes(), 0).unwrap();
    lake.store.put(&format!("{}3-day.json.zst", layout::INDEX), index.into()).await.unwrap();

    maintain(&lake).await;
    assert_eq!(lake.hours("t", &ALL_HOURS), [HOUR]);
    assert_eq!(lake.extent("t", &ALL_HOURS).await.unwrap().files, 1);
}
