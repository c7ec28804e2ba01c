//! Any payloads become one row each, after a bounded number of claims, and the rows become Parquet.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use metricsd_schemas::declaration::Declarations;
use metricsd_schemas::json::Scanner;
use metricsd_schemas::record::Format;
use streamx_lake::layout::Hour;
use streamx_lake::parquet::{Buffer, Rows, TimeEncoding};
use streamx_lake::schema::{Column, fixed_columns};
use streamx_lake::{Table, WantedColumn};
use streamx_sink::msgpack::Transcoded;
use streamx_sink::shred::{Event, Outcome, Output, Shredder, Tables};

const NOW: i64 = 1_798_870_000_000;
const DECLARATION: &str = r#"
    time = "t"
    unwrap = ["u"]
    json = ["j"]
    drop = ["x.y"]
    columns = { t = "timestamp", s = "seconds", d = "dotted", i = "bigint", w = "string" }
    tables.with_h.has = "h"
"#;

static DECLARATIONS: LazyLock<Arc<Declarations>> = LazyLock::new(|| {
    let mut declarations = Declarations::built_in();
    declarations.add("t", DECLARATION).unwrap();
    Arc::new(declarations)
});

/// Grants every column, with no log.
#[derive(Default)]
struct GrantedTables(BTreeMap<String, Table>);

impl Tables for GrantedTables {
    fn table(&self, name: &str) -> Option<Table> {
        self.0.get(name).cloned()
    }

    fn has_room_for(&self, _: &str) -> bool {
        true
    }

    fn now(&self) -> i64 {
        NOW
    }
}

impl GrantedTables {
    fn grant(&mut self, table: String, wanted: Vec<WantedColumn>) {
        let table = self
            .0
            .entry(table)
            .or_insert_with(|| Table { columns: fixed_columns().into(), ..Table::default() });
        let column = |WantedColumn { origin, kind, .. }| Column { name: "any".into(), kind, origin };
        Arc::make_mut(&mut table.columns).extend(wanted.into_iter().map(column));
    }
}

#[derive(Default)]
struct Buffers(BTreeMap<usize, Buffer>);

impl Output for Buffers {
    fn append(&mut self, table: usize, _: Hour, fill: impl FnOnce(&mut Rows)) {
        fill(&mut self.0.entry(table).or_default().rows);
    }
}

/// Payloads are separated by the byte 0xc1, which neither UTF-8 nor MessagePack uses.
pub fn check(format: Format, input: &[u8]) {
    let mut shredder = Shredder::new(DECLARATIONS.clone());
    let mut tables = GrantedTables::default();
    let mut buffers = Buffers::default();
    let payloads = || input.split(|&byte| byte == 0xc1);
    for payload in payloads() {
        let transcoded = Transcoded::new(payload).filter(|_| format == Format::Msgpack).map(|done| done.json);
        if transcoded.is_some() || serde_json::from_slice::<serde_json::Value>(payload).is_ok() {
            let mut scanner = Scanner::new(transcoded.as_deref().unwrap_or(payload));
            assert!(scanner.skip(0).and_then(|()| scanner.finish()).is_ok(), "valid JSON is refused");
        }
        let event = Event {
            id: "id",
            event_type: "t",
            event_time: None,
            received_time: NOW,
            dimensions: &[("a", "b")],
            format,
            payload,
        };
        let is_written = |_| {
            let outcome = shredder.shred(&event, &tables, &mut buffers);
            shredder.wanted().into_iter().for_each(|(table, wanted)| tables.grant(table, wanted));
            shredder.refresh(&tables).unwrap();
            outcome == Outcome::Written
        };
        assert!((0..4).any(is_written), "the claims do not end");
    }
    assert_eq!(buffers.0.values().map(|buffer| buffer.rows.count()).sum::<usize>(), payloads().count());
    for (table, mut buffer) in buffers.0 {
        buffer.end_group(&shredder.shape(table).columns, TimeEncoding::Int96).unwrap();
    }
}
