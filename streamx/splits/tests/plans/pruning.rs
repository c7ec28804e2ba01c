//! Random tables and filters: the splits, read by the Parquet library's own ranges, against a full scan.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use metricsd_schemas::time::{self, DAY_MS, HOUR_MS};
use parquet::file::reader::FileReader;
use parquet::file::serialized_reader::{ReadOptionsBuilder, SerializedFileReader};
use parquet::record::RowAccessor;
use parquet::schema::types::Type;
use streamx_lake::env::SystemEnv;
use streamx_lake::layout::{self, Hour};
use streamx_lake::parquet::{TimeEncoding, Value};
use streamx_lake::schema::{ColumnType, EVENT_TIME, EXTRA, Timestamps};
use streamx_lake::store::Store;
use streamx_lake::{Lake, TableWriter};
use streamx_splits::Split;

use crate::samples::{self, COLUMNS, Stored};
use crate::store::MemoryStore;
use crate::{START, TABLE, claim, maintain, new_lake, new_planner, plan};

/// The column that numbers the rows. The samples' columns follow it.
const NUMBER: usize = EXTRA + 1;
type Holds = fn(Ordering) -> bool;
const OPERATORS: [(&str, Holds); 6] = [
    ("=", Ordering::is_eq),
    ("!=", Ordering::is_ne),
    ("<", Ordering::is_lt),
    ("<=", Ordering::is_le),
    (">", Ordering::is_gt),
    (">=", Ordering::is_ge),
];

struct Row {
    time: i64,
    /// For each column that the table had, the place of its sample.
    samples: Vec<Option<usize>>,
}

/// Often at the very edge of an hour or a day.
fn some_time(random: &mut Rng) -> i64 {
    START + random.i64(0..2) * DAY_MS + random.i64(-1..2) * HOUR_MS + [-1, 0, 1, 60_000][random.usize(..4)]
}

/// The table gains columns between commits. A row group has a few neighbouring values, so bounds are tight.
async fn write(lake: &Lake, random: &mut Rng) -> Vec<Row> {
    let mut table = Vec::new();
    for known in [random.usize(..COLUMNS.len()), COLUMNS.len(), COLUMNS.len()] {
        let columns = &COLUMNS[..known];
        claim(lake, [("n", ColumnType::Bigint)].into_iter().chain(columns.iter().map(|c| (c.0, c.1)))).await;
        let mut writer = TableWriter::new(lake, TABLE).unwrap();
        for _ in 0..10 {
            let times = [some_time(random), some_time(random)];
            let windows = Vec::from_iter(
                columns.iter().map(|column| (random.usize(..column.2.len()), random.usize(1..4))),
            );
            let nulls_in_ten = [0, 0, 3, 10][random.usize(..4)];
            for _ in 0..random.usize(1..12) {
                let mut row = Row { time: times[random.usize(..2)], samples: Vec::new() };
                let rows = writer.rows_at(row.time);
                rows.set(EVENT_TIME, Value::Int(row.time));
                rows.set(NUMBER, Value::Int(table.len() as i64));
                for (index, (&(_, kind, pool), (first, width))) in columns.iter().zip(&windows).enumerate() {
                    let place = (first + random.usize(..width)) % pool.len();
                    let is_set = random.u8(..10) >= nulls_in_ten && !matches!(pool[place].0, Stored::Never);
                    if is_set {
                        samples::set(rows, NUMBER + 1 + index, kind, &pool[place], random.bool());
                    }
                    row.samples.push(is_set.then_some(place));
                }
                rows.end_row();
                table.push(row);
            }
            writer.end_row_groups().unwrap();
        }
        lake.append(writer.stage(lake).await.unwrap()).await.unwrap();
        if random.bool() {
            maintain(lake).await;
        }
        // In a lake of format 1, this leaves the first files in milliseconds and the others in microseconds.
        lake.set_compaction(true).await.unwrap();
    }
    table
}

struct Test {
    subject: &'static str,
    flag: String,
    matches: Box<dyn Fn(&Row) -> bool>,
}

fn some_test(random: &mut Rng) -> Test {
    let ((sign, holds), at) = (OPERATORS[random.usize(..9).saturating_sub(3)], some_time(random));
    let [dt, hour] = Hour::of(at).values();
    let on_time = |subject, flag, holds: Holds, part: fn(i64) -> i64| Test {
        subject,
        flag,
        matches: Box::new(move |row| holds(part(row.time).cmp(&part(at)))),
    };
    let typed = time::format(at);
    match random.usize(..COLUMNS.len() + 5).checked_sub(5) {
        None => match random.u8(..5) {
            0 => on_time("from", format!("--from={typed}"), Ordering::is_ge, |time| time),
            1 => on_time("to", format!("--to={typed}"), Ordering::is_lt, |time| time),
            2 => on_time("event_time", format!("--where=event_time{sign}{typed}"), holds, |time| time),
            3 => on_time("dt", format!("--where=dt{sign}{dt}"), holds, |time| time / DAY_MS),
            _ => on_time("hour", format!("--where=hour{sign}{hour}"), holds, |time| time / HOUR_MS % 24),
        },
        Some(column) => {
            let (subject, _, pool) = COLUMNS[column];
            let sample = move |row: &Row| row.samples.get(column).copied().flatten();
            if sign.ends_with('=') && !sign.starts_with(['<', '>']) && random.u8(..6) == 0 {
                let matches = Box::new(move |row: &Row| sample(row).is_none() == (sign == "="));
                return Test { subject, flag: format!("--where={subject}{sign}NULL"), matches };
            }
            let place = random.usize(..pool.len());
            let flag = format!(
                "--where={subject}{sign}{}",
                random.choice(samples::spellings(&pool[place])).unwrap()
            );
            Test {
                subject,
                flag,
                matches: Box::new(move |row| sample(row).is_some_and(|own| holds(own.cmp(&place)))),
            }
        }
    }
}

/// The numbers of its rows. The library picks row groups by their midpoints; first pages must agree.
fn read(store: &MemoryStore, split: &Split) -> Vec<usize> {
    let (bytes, range) = (store.at(&split.path), split.offset as i64..(split.offset + split.length) as i64);
    assert!(range.end <= bytes.len() as i64);
    let whole = SerializedFileReader::new(bytes.clone()).unwrap();
    let options = ReadOptionsBuilder::new().with_range(range.start, range.end).build();
    let part = SerializedFileReader::new_with_options(bytes, options).unwrap();
    let first_pages = |file: &dyn FileReader| {
        Vec::from_iter(file.metadata().row_groups().iter().map(|group| group.column(0).data_page_offset()))
    };
    assert_eq!(
        first_pages(&part),
        Vec::from_iter(first_pages(&whole).into_iter().filter(|page| range.contains(page)))
    );
    let number = whole.metadata().file_metadata().schema().get_fields()[NUMBER].clone();
    let projection = Type::group_type_builder("schema").with_fields(vec![number]).build().unwrap();
    part.get_row_iter(Some(projection))
        .unwrap()
        .map(|row| row.unwrap().get_long(0).unwrap() as usize)
        .collect()
}

/// As release 0.1 left a new lake.
async fn lake_in_milliseconds() -> (Arc<MemoryStore>, Lake) {
    let store = Arc::new(MemoryStore::default());
    let first_entry =
        include_bytes!("../../../../tests/formats/v1/lake/_streamx/log/00000000000000000000.json");
    store.put(&layout::entry_key(0), first_entry[..].into()).await.unwrap();
    let lake = Lake::open(store.clone(), Arc::new(SystemEnv)).await.unwrap();
    assert_eq!(lake.time_encoding(), TimeEncoding::Millis);
    (store, lake)
}

#[tokio::test]
async fn splits_hold_exactly_the_matching_rows_of_a_full_scan() {
    // Of the rows that fail a lone test: how many there were, and how many were left out.
    let mut pruned = BTreeMap::<_, (usize, usize)>::new();
    for seed in 0..16 {
        let random = &mut Rng::with_seed(seed);
        let timestamps = if seed % 4 == 3 { Timestamps::Int96 } else { Timestamps::Int64 };
        let (store, lake) =
            if seed % 4 == 1 { lake_in_milliseconds().await } else { new_lake(timestamps).await };
        let (table, planner) = (write(&lake, random).await, new_planner(&store).await);
        if seed % 8 == 5 {
            let due = lake.hours_to_compact(TABLE).await.unwrap();
            assert!(lake.compact(due, Duration::ZERO).await.unwrap().hours > 0);
        }
        let mut known = BTreeMap::new();
        for _ in 0..400 {
            let tests = BTreeMap::from_iter(
                (0..random.usize(..4)).map(|_| some_test(random)).map(|test| (test.subject, test)),
            );
            let target = format!("--target-size={}", [1, 3000, 1 << 20][random.usize(..3)]);
            let flags = Vec::from_iter(tests.values().map(|test| &test.flag).chain([&target]));
            let matches = |row: &usize| tests.values().all(|test| (test.matches)(&table[*row]));
            let scanned = Vec::from_iter((0..table.len()).filter(matches));
            let plan = match plan(&planner, &flags).await {
                Err(error) if scanned.is_empty() && error.to_string().contains("must be after") => continue,
                plan => plan.unwrap_or_else(|error| panic!("{flags:?}: {error}")),
            };
            let mut planned = BTreeSet::new();
            for split in plan.splits() {
                let place = (split.path.clone(), split.offset, split.length);
                let rows = known.entry(place).or_insert_with(|| read(&store, &split));
                assert!(
                    split.rows > 0 && rows.len() as u64 == split.rows,
                    "seed {seed}, {flags:?}: {split:?}"
                );
                assert!(
                    rows.iter().all(|&row| planned.insert(row)),
                    "seed {seed}, {flags:?}: a row is there twice"
                );
            }
            assert_eq!(
                Vec::from_iter(planned.iter().copied().filter(matches)),
                scanned,
                "seed {seed}, {flags:?}"
            );
            if let [subject] = tests.keys().collect::<Vec<_>>()[..] {
                let (failing, left_out) = pruned.entry(*subject).or_default();
                (*failing, *left_out) =
                    (*failing + table.len() - scanned.len(), *left_out + table.len() - planned.len());
            }
        }
    }
    // Keeping everything would pass the above.
    assert_eq!(pruned.len(), COLUMNS.len() + 5);
    for (subject, (failing, left_out)) in pruned {
        let has_statistics = !["list", "blob"].contains(&subject);
        assert!(
            left_out > if has_statistics { failing / 2 } else { 0 },
            "{subject}: {left_out} of {failing}"
        );
    }
}
