//! What compaction makes of an hour's files.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ColumnOrder, Compression, ConvertedType};
use parquet::file::metadata::ParquetMetaData;
use streamx_lake::schema::{ColumnType, EVENT_TIME, Timestamps};
use streamx_lake::{DataFile, TableKind};

use crate::HOUR;
use crate::model::{Cell, Modelled, Row, TABLE, cell, event, text};

/// From the year 1 to the year 9999.
const ALL_YEARS_MS: Range<i64> = -62_135_596_800_000..253_402_300_800_000;
const EVERY_TYPE: [(&str, ColumnType); 14] = [
    ("end_time", ColumnType::Timestamp),
    ("flag", ColumnType::Boolean),
    ("user_id", ColumnType::Bigint),
    ("ratio", ColumnType::Double),
    ("name", ColumnType::String),
    ("plan", ColumnType::Json),
    ("blob", ColumnType::Binary),
    ("seen", ColumnType::Timestamp),
    ("weight", ColumnType::Float),
    ("price", ColumnType::Decimal { precision: 9, scale: 2 }),
    ("total", ColumnType::Decimal { precision: 38, scale: 0 }),
    ("born", ColumnType::Date),
    ("stamp", ColumnType::TimestampMicros),
    ("wall", ColumnType::Datetime),
];

fn value(kind: ColumnType, random: &mut Rng) -> Cell {
    let odd = [f64::NAN, -0.0, 0.0, f64::INFINITY, f64::from(random.f32() - 0.5), -1.5];
    match kind {
        ColumnType::Boolean => Cell::Bool(random.bool()),
        ColumnType::Bigint => Cell::Int(random.i64(..)),
        ColumnType::Double | ColumnType::Float => Cell::Double(odd[random.usize(..odd.len())].to_bits()),
        ColumnType::String => text(String::from_iter((0..random.usize(..40)).map(|_| random.char(..)))),
        ColumnType::Json => text(format!("{} ", random.u16(..)).repeat(random.usize(..200))),
        ColumnType::Binary => Cell::Bytes((0..random.usize(..9)).map(|_| random.u8(..)).collect()),
        ColumnType::Timestamp => Cell::Int(random.i64(ALL_YEARS_MS)),
        ColumnType::TimestampMicros | ColumnType::Datetime => {
            Cell::Int(random.i64(ALL_YEARS_MS) * 1000 + random.i64(0..1000))
        }
        ColumnType::Date => Cell::Int(random.i64(-719_162..2_932_897)),
        ColumnType::Decimal { precision, .. } => {
            let most = 10_i128.pow(precision.into()) - 1;
            Cell::Decimal(random.i128(-most..=most))
        }
    }
}

/// Each column is constant, repetitive or unique, and has no, some or only nulls.
fn group(columns: &[(&str, ColumnType)], times: Range<i64>, random: &mut Rng) -> Vec<Row> {
    let mut rows =
        Vec::from_iter((0..random.usize(1..300)).map(|_| vec![Cell::Int(random.i64(times.clone()))]));
    for &(_, kind) in &columns[1..] {
        let distinct = [1, 5, u64::MAX][random.usize(..3)];
        let nulls = [0.0, 0.0, 0.1, 0.9, 1.0][random.usize(..5)];
        for row in &mut rows {
            let cell = value(kind, &mut Rng::with_seed(random.u64(..distinct)));
            row.push(if random.f64() < nulls { Cell::Null } else { cell });
        }
    }
    rows
}

/// Appends files whose times lie close together or all over the hour, while the table gains columns.
async fn fill(table: &Modelled, random: &mut Rng) -> Vec<Row> {
    let mut written = Vec::new();
    for width in [3, 9, 14, 14, 14, 14] {
        let columns = &EVERY_TYPE[..width];
        table.add_columns(columns).await;
        let start = HOUR.start() + random.i64(0..100);
        let times = start..if random.bool() { start + 20 } else { HOUR.end() };
        let groups = Vec::from_iter((0..random.usize(1..4)).map(|_| group(columns, times.clone(), random)));
        table.append(HOUR, &Vec::from_iter(groups.iter().map(Vec::as_slice))).await;
        written.extend(groups.concat());
    }
    written.iter_mut().for_each(|row| row.resize(EVERY_TYPE.len(), Cell::Null));
    written
}

fn time(row: &Row, position: usize) -> i64 {
    let Cell::Int(time) = row[position] else { panic!("{row:?} has no time") };
    time
}

async fn footer(table: &Modelled, file: &DataFile) -> ParquetMetaData {
    table.lake.open_file(TABLE, file).await.unwrap().footer().await.unwrap()
}

/// The files hold consecutive runs of `expected`, and the log describes them.
async fn assert_holds(table: &Modelled, expected: &[Row], time_column: Option<usize>) {
    let mut runs = Vec::new();
    for file in table.files().await {
        let bytes = table.lake.store.get(&file.key(TABLE)).await.unwrap().unwrap();
        assert_eq!((file.bytes, file.crc32), (bytes.len() as u64, crc32fast::hash(&bytes)));
        assert!(file.merged && file.micros && file.bytes <= table.lake.tuning.largest_file_bytes);
        let rows = table.rows_in(&file).await;
        assert_eq!(rows.len() as u64, file.rows);
        let times = match time_column {
            Some(at) => (time(&rows[0], at), time(&rows[rows.len() - 1], at)),
            None => (HOUR.start() + 1, HOUR.end() - 2),
        };
        assert_eq!((file.oldest_event, file.newest_event), times);
        runs.push(rows);
    }
    let mut rest = expected;
    while !runs.is_empty() {
        let next = runs.iter().position(|run| rest.starts_with(run)).expect("a file has the next rows");
        rest = &rest[runs.swap_remove(next).len()..];
    }
    assert!(rest.is_empty());
}

/// `None` for NaN, which is in no range.
fn compare(one: &Cell, other: &Cell) -> Option<Ordering> {
    match (one, other) {
        (Cell::Bool(one), Cell::Bool(other)) => one.partial_cmp(other),
        (Cell::Int(one), Cell::Int(other)) => one.partial_cmp(other),
        (Cell::Double(one), Cell::Double(other)) => f64::from_bits(*one).partial_cmp(&f64::from_bits(*other)),
        (Cell::Bytes(one), Cell::Bytes(other)) => one.partial_cmp(other),
        (Cell::Decimal(one), Cell::Decimal(other)) => one.partial_cmp(other),
        _ => None,
    }
}

/// Each bound is a value of its row group that no other passes. Text may be cut short.
async fn assert_statistics_hold(table: &Modelled, file: &DataFile) {
    let footer = footer(table, file).await;
    let schema = footer.file_metadata().schema_descr();
    let fields = parquet_to_arrow_schema(schema, None).unwrap();
    let mut rows = table.rows_in(file).await.into_iter();
    for group in footer.row_groups() {
        let rows = Vec::from_iter(rows.by_ref().take(group.num_rows() as usize));
        for (position, &(name, kind)) in EVERY_TYPE[..group.num_columns()].iter().enumerate() {
            let Some(statistics) = group.column(position).statistics() else { continue };
            let nulls = rows.iter().filter(|row| row[position] == Cell::Null).count();
            assert_eq!(statistics.null_count_opt(), Some(nulls as u64));
            let converter = StatisticsConverter::try_new(name, &fields, schema).unwrap();
            let min = (converter.row_group_mins([group]).unwrap(), Ordering::Less);
            let max = (converter.row_group_maxes([group]).unwrap(), Ordering::Greater);
            for (bound, beyond) in [min, max] {
                let bound = cell(&bound, 0, kind);
                let orders = Vec::from_iter(rows.iter().filter_map(|row| compare(&row[position], &bound)));
                assert!(!orders.contains(&beyond), "{name} passes {bound:?}");
                assert!(
                    bound == Cell::Null || kind == ColumnType::String || orders.contains(&Ordering::Equal)
                );
                assert!(
                    bound != Cell::Null
                        || rows.iter().all(|row| compare(&row[position], &row[position]).is_none())
                );
            }
        }
    }
}

#[tokio::test]
async fn the_library_reads_what_a_flush_wrote_and_its_statistics_hold() {
    for seed in 0..8 {
        let table = Modelled::new(TableKind::Derived, [Timestamps::Int64, Timestamps::Int96][seed % 2]).await;
        table.add_columns(&EVERY_TYPE).await;
        let mut random = Rng::with_seed(seed as u64);
        let groups = Vec::from_iter((0..5).map(|_| group(&EVERY_TYPE, ALL_YEARS_MS, &mut random)));
        table.append(HOUR, &Vec::from_iter(groups.iter().map(Vec::as_slice))).await;
        let file = &table.files().await[0];
        assert!(table.rows_in(file).await == groups.concat(), "seed {seed}");
        assert_statistics_hold(&table, file).await;
    }
}

#[tokio::test]
async fn every_type_keeps_every_value_in_order_of_time_and_then_of_appending() {
    for seed in 0..12 {
        let timestamps = [Timestamps::Int64, Timestamps::Int96][seed % 2];
        let mut table = Modelled::new(TableKind::Derived, timestamps).await;
        table.lake.tuning.largest_file_bytes = [256 << 20, 200_000, 40_000][seed % 3];
        let mut expected = fill(&table, &mut Rng::with_seed(seed as u64)).await;
        assert_eq!(table.compact().await.failed, [""; 0]);
        expected.sort_by_key(|row| time(row, 0));
        assert_holds(&table, &expected, Some(0)).await;
        for file in table.files().await {
            assert_statistics_hold(&table, &file).await;
        }
        assert!(seed % 3 != 0 || table.files().await.len() == 1);
    }
}

#[tokio::test]
async fn an_imported_table_keeps_its_order_while_milliseconds_become_microseconds() {
    let mut table = Modelled::in_millis(TableKind::Imported { job: "import/modelled".into() }).await;
    table.lake.tuning.largest_file_bytes = 100_000;
    let mut random = Rng::with_seed(1);
    let mut expected = fill(&table, &mut random).await;
    assert!(table.files().await.iter().all(|file| !file.micros));
    table.lake.set_compaction(true).await.unwrap();
    let later = group(&EVERY_TYPE, ALL_YEARS_MS, &mut random);
    table.append(HOUR, &[&later]).await;
    expected.extend(later);

    table.compact().await;
    assert_holds(&table, &expected, None).await;
    for file in table.files().await {
        let schema = footer(&table, &file).await.file_metadata().schema_descr_ptr();
        assert!(
            schema.columns().iter().all(|column| column.converted_type() != ConvertedType::TIMESTAMP_MILLIS)
        );
    }
}

#[tokio::test]
async fn rows_that_are_carried_over_change_their_unit_only_once() {
    let mut table = Modelled::in_millis(TableKind::Derived).await;
    table.lake.tuning.largest_file_bytes = 50_000;
    let mut expected = fill(&table, &mut Rng::with_seed(2)).await;
    table.lake.set_compaction(true).await.unwrap();
    table.compact().await;
    expected.sort_by_key(|row| time(row, 0));
    assert_holds(&table, &expected, Some(0)).await;
}

#[tokio::test]
async fn a_merged_file_has_what_engines_need_and_bloom_filters_on_ids() {
    for timestamps in [Timestamps::Int64, Timestamps::Int96] {
        let table = Modelled::new(TableKind::Derived, timestamps).await;
        fill(&table, &mut Rng::with_seed(3)).await;
        table.compact().await;
        let footer = footer(&table, &table.files().await[0]).await;

        let properties = footer.file_metadata().key_value_metadata().unwrap();
        let has = |key| properties.iter().any(|property| property.key == key);
        assert!(has("writer.date.proleptic"));
        assert_eq!(has("writer.time.zone"), timestamps == Timestamps::Int96);
        for (position, chunk) in footer.row_group(0).columns().iter().enumerate() {
            let field = chunk.column_descr().self_type().get_basic_info();
            assert_eq!((field.name(), field.id()), (EVERY_TYPE[position].0, position as i32 + 1));
            assert!(matches!(
                footer.file_metadata().column_order(position),
                ColumnOrder::TYPE_DEFINED_ORDER(_)
            ));
            assert_eq!(chunk.compression() == Compression::SNAPPY, timestamps == Timestamps::Int96);
            assert_eq!(chunk.bloom_filter_offset().is_some(), field.name() == "user_id");
        }
    }
}

#[tokio::test]
async fn row_groups_too_large_for_a_step_are_merged_in_slices() {
    let table = Modelled::new(TableKind::Events, Timestamps::Int64).await;
    table.add_columns(&[("plan", ColumnType::String)]).await;
    let mut random = Rng::with_seed(4);
    let mut expected = Vec::new();
    // Many rows, and then few whose bytes are nearly all in the first of them.
    for (count, long) in [(140_000, 0), (1000, 45)] {
        let rows = Vec::from_iter((0..count).map(|id| {
            let plan = if id < long { text(format!("{id:8}").repeat(100_000)) } else { Cell::Null };
            event(id, random.i64(HOUR.start()..HOUR.end()), 1, &[plan])
        }));
        table.append(HOUR, &[&rows]).await;
        expected.extend(rows);
    }
    table.compact().await;
    expected.sort_by_key(|row| time(row, EVENT_TIME));
    assert_holds(&table, &expected, Some(EVENT_TIME)).await;
    assert!(footer(&table, &table.files().await[0]).await.num_row_groups() > 1);
}

#[tokio::test]
async fn a_file_merged_twice_still_knows_which_entries_appended_its_rows() {
    let table = Modelled::new(TableKind::Events, Timestamps::Int64).await;
    table.add_columns(&[]).await;
    let mut entries = Vec::new();
    for written_time in [50, 30, 70, 60] {
        entries.push(table.append(HOUR, &[&[event(0, HOUR.start(), written_time, &[])]]).await);
        if entries.len() % 2 == 0 {
            table.compact().await;
        }
    }
    let [file] = &table.files().await[..] else { panic!("the hour is one file") };
    let reader = table.lake.open_file(TABLE, file).await.unwrap();
    let written_in = async |entries: Range<u64>| reader.written_in(file, &entries).await.unwrap();
    assert_eq!(written_in(0..entries[3] + 1).await, None);
    assert_eq!(written_in(entries[1]..entries[3]).await, Some(BTreeSet::from([30, 70])));
    assert_eq!(written_in(entries[3]..u64::MAX).await, Some(BTreeSet::from([60])));
}

#[tokio::test]
async fn a_damaged_input_is_named_and_its_hour_stays_as_it_is() {
    let table = Modelled::new(TableKind::Derived, Timestamps::Int64).await;
    fill(&table, &mut Rng::with_seed(5)).await;
    let files = table.files().await;
    let key = files[2].key(TABLE);
    let mut bytes = table.lake.store.get(&key).await.unwrap().unwrap().to_vec();
    bytes[100] ^= 1;
    table.lake.store.put(&key, bytes.into()).await.unwrap();

    let [failure] = &table.compact().await.failed[..] else { panic!("one hour fails") };
    assert!(failure.contains(&key) && failure.contains("checksum"), "{failure}");
    assert!(table.files().await.iter().map(|file| &file.name).eq(files.iter().map(|file| &file.name)));
}
