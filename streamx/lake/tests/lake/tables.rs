//! A job's table, written by `TableWriter` and read back by ranges.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use streamx_lake::maintain::Duties;
use streamx_lake::parquet::Value;
use streamx_lake::scan::FileReader;
use streamx_lake::schema::{ColumnType, Origin};
use streamx_lake::{ALL_HOURS, DataFile, Error, Lake, Result, TableKind, TableWriter, WantedColumn, layout};

use crate::{HOUR, new_lake, stored};

const TABLE: &str = "derived";
/// What a reader takes from a file's end at first.
const TAIL_BYTES: u64 = 128 << 10;

/// With the columns `c0`, `c1` and so on.
async fn writer(lake: &Lake, columns: usize) -> TableWriter {
    let wanted = (0..columns).map(|number| WantedColumn {
        origin: Origin::Given(format!("c{number}")),
        kind: ColumnType::Bigint,
        declared_name: None,
    });
    lake.claim(&TableKind::Derived, &BTreeMap::from([(TABLE.to_owned(), wanted.collect())])).await.unwrap();
    TableWriter::new(lake, TABLE).unwrap()
}

/// Row `n` has `n` in its first column, and what does not compress in the others.
fn write(writer: &mut TableWriter, time: i64, numbers: std::ops::Range<i64>) {
    let (columns, mut random) = (writer.columns().len(), fastrand::Rng::with_seed(numbers.start as u64));
    for number in numbers {
        let rows = writer.rows_at(time);
        (0..columns).for_each(|at| rows.set(at, Value::Int(if at == 0 { number } else { random.i64(..) })));
        rows.end_row();
    }
}

async fn commit(lake: &Lake, writer: TableWriter) -> Vec<DataFile> {
    lake.append(writer.stage(lake).await.unwrap()).await.unwrap();
    lake.files(TABLE, &ALL_HOURS).await.unwrap()
}

/// Three row groups, of which only the last is within the tail.
async fn large_file(lake: &Lake) -> DataFile {
    let mut writer = writer(lake, 9).await;
    for numbers in [0..9000, 9000..10_000, 10_000..10_010] {
        write(&mut writer, HOUR.start(), numbers);
        writer.end_row_groups().unwrap();
    }
    commit(lake, writer).await.remove(0)
}

async fn open<'a>(lake: &'a Lake, file: &DataFile) -> FileReader<'a> {
    lake.open_file(TABLE, file).await.unwrap()
}

/// The first column, read with one other.
async fn numbers(file: &FileReader<'_>) -> Result<Vec<i64>> {
    let mut numbers = Vec::new();
    let visit = |batch: arrow_array::RecordBatch| {
        assert_eq!(batch.num_columns(), 2);
        numbers.extend(batch["c0"].as_primitive::<Int64Type>().values());
        Ok(())
    };
    file.scan(|name| ["c0", "c8"].contains(&name), visit).await.map(|()| numbers)
}

#[tokio::test]
async fn a_writer_makes_a_file_for_each_hour_and_the_log_describes_it() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    assert!(TableWriter::new(&lake, TABLE).is_none());
    assert!(writer(&lake, 9).await.stage(&lake).await.unwrap().is_empty());

    let mut writer = writer(&lake, 9).await;
    write(&mut writer, HOUR.end() - 1, 0..1000);
    write(&mut writer, HOUR.end(), 1000..1001);
    writer.end_row_groups().unwrap();
    write(&mut writer, HOUR.start(), 1001..1003);
    let files = commit(&lake, writer).await;

    let described =
        Vec::from_iter(files.iter().map(|file| (file.rows, file.oldest_event, file.newest_event)));
    assert_eq!(described, [(1002, HOUR.start(), HOUR.end() - 1), (1, HOUR.end(), HOUR.end())]);
    for (file, groups, held) in
        [(&files[0], 2, (0..1000).chain(1001..1003)), (&files[1], 1, (0..0).chain(1000..1001))]
    {
        let bytes = lake.store.get(&file.key(TABLE)).await.unwrap().unwrap();
        assert_eq!((bytes.len() as u64, crc32fast::hash(&bytes)), (file.bytes, file.crc32));
        let reader = open(&lake, file).await;
        assert_eq!(reader.footer().await.unwrap().num_row_groups(), groups);
        assert_eq!(numbers(&reader).await.unwrap(), Vec::from_iter(held));
    }
}

#[tokio::test]
async fn rows_for_a_dropped_table_do_not_reach_its_successor() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    let mut outdated = writer(&lake, 2).await;
    write(&mut outdated, HOUR.start(), 0..1);
    lake.drop_table(TABLE, Duration::ZERO).await.unwrap();
    lake.maintain(&Duties::default()).await.unwrap();
    writer(&lake, 1).await;
    let refused = lake.append(outdated.stage(&lake).await.unwrap()).await;
    assert!(matches!(refused, Err(Error::Conflict(_))));
    assert!(stored(&lake, layout::STAGED).await.is_empty() && stored(&lake, "derived/").await.is_empty());
}

#[tokio::test]
async fn a_file_is_read_whole_or_from_a_row() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    let (file, all) = (large_file(&lake).await, Vec::from_iter(0..10_010));
    let reader = open(&lake, &file).await;
    assert_eq!(numbers(&reader).await.unwrap(), all);

    let mut rest = reader.batches(|name| name == "c0", 9500).await.unwrap();
    let mut read: Vec<i64> = Vec::new();
    while let Some(batch) = rest.next().await.unwrap() {
        read.extend(batch["c0"].as_primitive::<Int64Type>().values());
    }
    assert_eq!(read, all[9500..]);
}

#[tokio::test]
async fn a_footer_may_be_larger_than_the_tail() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    let mut writer = writer(&lake, 600).await;
    for number in 0..4 {
        write(&mut writer, HOUR.start(), number..number + 1);
        writer.end_row_groups().unwrap();
    }
    let file = commit(&lake, writer).await.remove(0);
    let end = lake.store.get_range(&file.key(TABLE), file.bytes - 8..file.bytes).await;
    assert!(u64::from(u32::from_le_bytes(*end.unwrap().unwrap().first_chunk().unwrap())) > TAIL_BYTES);
    assert_eq!(numbers(&open(&lake, &file).await).await.unwrap(), [0, 1, 2, 3]);
}

#[tokio::test]
async fn a_file_that_is_damaged_or_gone_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let lake = new_lake(&folder, Arc::default()).await;
    let file = large_file(&lake).await;
    let (key, reader) = (file.key(TABLE), open(&lake, &file).await);
    let names = |error: Error, cause| error.to_string().contains(&key) && error.to_string().contains(cause);

    lake.store.put(&key, vec![0; file.bytes as usize].into()).await.unwrap();
    assert!(open(&lake, &file).await.footer().await.is_err_and(|error| names(error, "footer")));
    lake.store.put(&key, "PAR1".into()).await.unwrap();
    assert!(lake.open_file(TABLE, &file).await.is_err_and(|error| names(error, "shorter")));
    lake.store.delete(&key).await.unwrap();
    assert!(numbers(&reader).await.is_err_and(|error| names(error, "missing")));

    lake.remove(TABLE, &ALL_HOURS, Duration::ZERO).await.unwrap();
    lake.maintain(&Duties::default()).await.unwrap();
    assert!(matches!(numbers(&reader).await, Err(Error::Replaced(_))));
    assert!(matches!(lake.open_file(TABLE, &file).await, Err(Error::Replaced(_))));
}
