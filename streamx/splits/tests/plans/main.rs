//! Plans against real Parquet files and a real log, in a store that the planner cannot list.

mod following;
mod pruning;
mod samples;
mod store;
mod swaps;

use std::collections::BTreeMap;
use std::sync::Arc;

use clap::Parser;
use streamx_lake::env::SystemEnv;
use streamx_lake::maintain::Duties;
use streamx_lake::parquet::Value;
use streamx_lake::schema::{ColumnType, EVENT_TIME, EXTRA, Origin, Timestamps};
use streamx_lake::{Lake, Result, TableKind, TableWriter, WantedColumn};
use streamx_splits::{Options, Plan, Planner};

use crate::store::{MemoryStore, ReadOnly};

const TABLE: &str = "t";
/// 2026-03-01T00:00:00Z
const START: i64 = 1_772_323_200_000;

async fn new_lake(timestamps: Timestamps) -> (Arc<MemoryStore>, Lake) {
    let store = Arc::new(MemoryStore::default());
    let mut lake = Lake::open_or_create(store.clone(), Arc::new(SystemEnv), timestamps).await.unwrap();
    lake.tuning.archive_files_from = 1;
    (store, lake)
}

/// Of another process than the one that writes.
async fn new_planner(store: &Arc<MemoryStore>) -> Planner {
    Planner::new(Lake::open(Arc::new(ReadOnly(store.clone())), Arc::new(SystemEnv)).await.unwrap().into())
}

async fn claim(lake: &Lake, columns: impl IntoIterator<Item = (&str, ColumnType)>) {
    let wanted = |(name, kind): (&str, _)| WantedColumn {
        origin: Origin::Dimension(name.into()),
        kind,
        declared_name: None,
    };
    let tables = BTreeMap::from([(TABLE.into(), columns.into_iter().map(wanted).collect())]);
    lake.claim(&TableKind::Events, &tables).await.unwrap();
}

/// Adds a file for each time. It has a row group for each value of `n`.
async fn add(lake: &Lake, times: impl IntoIterator<Item = i64> + Clone, values: &[i64]) {
    claim(lake, [("n", ColumnType::Bigint), ("name", ColumnType::String)]).await;
    let mut writer = TableWriter::new(lake, TABLE).unwrap();
    for &value in values {
        for time in times.clone() {
            let rows = writer.rows_at(time);
            rows.set(EVENT_TIME, Value::Int(time));
            rows.set(EXTRA + 1, Value::Int(value));
            rows.set(EXTRA + 2, Value::Bytes(["null", " a ", "'b'"][value as usize % 3].as_bytes()));
            rows.end_row();
        }
        writer.end_row_groups().unwrap();
    }
    lake.append(writer.stage(lake).await.unwrap()).await.unwrap();
}

async fn maintain(lake: &Lake) {
    lake.maintain(&Duties::default()).await.unwrap();
}

fn options(flags: &[impl AsRef<str>]) -> Options {
    #[derive(Parser)]
    #[command(no_binary_name = true)]
    struct Flags {
        #[command(flatten)]
        options: Options,
    }
    Flags::try_parse_from(flags.iter().map(AsRef::as_ref)).unwrap().options
}

async fn plan(planner: &Planner, flags: &[impl AsRef<str>]) -> Result<Plan> {
    planner.catch_up().await?;
    planner.plan(TABLE, &options(flags)).await
}
