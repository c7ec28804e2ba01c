//! Generated events in the shapes that Trino and Spark send, for `--demo`.

use fastrand::Rng;
use metricsd_schemas::time::{self, HOUR_MS};
use serde_json::{Value, json};

const QUERIES: usize = 300;
const TASKS: usize = 2000;
const WORKLOADS: [(&str, &str, &str); 4] = [
    ("etl", "etl", "INSERT INTO daily_sales SELECT day, sum(price) FROM orders GROUP BY day"),
    ("dashboards", "sla", "SELECT region, count(*) FROM orders WHERE day = current_date GROUP BY region"),
    (
        "analytics",
        "adhoc",
        "SELECT c.segment, avg(o.price) FROM orders o JOIN customers c ON o.customer_id = c.id GROUP BY 1",
    ),
    ("support", "adhoc", "SELECT * FROM orders WHERE customer_id = 42"),
];

/// Event types with their events, spread over the three hours before `now`.
pub fn events(now: i64) -> [(&'static str, Vec<Value>); 2] {
    let mut random = Rng::with_seed(now as u64);
    let queries = (0..QUERIES).map(|number| query(&mut random, now, number)).collect();
    let tasks = (0..TASKS).map(|number| task(&mut random, now, number)).collect();
    [("trino", queries), ("spark", tasks)]
}

fn query(random: &mut Rng, now: i64, number: usize) -> Value {
    let (user, group, sql) = WORKLOADS[random.usize(..WORKLOADS.len())];
    let (end, running_ms) = (now - random.i64(0..3 * HOUR_MS), random.i64(200..60_000));
    let queued_ms = random.i64(0..if group == "adhoc" { 20_000 } else { 500 });
    let seconds = |millis: i64| millis as f64 / 1000.0;
    json!({
        "metadata": { "queryId": format!("demo_{now}_{number}"), "query": sql, "queryState": "FINISHED" },
        "statistics": {
            "queuedTime": seconds(queued_ms),
            "executionTime": seconds(running_ms),
            "cpuTime": seconds(running_ms * random.i64(1..8)),
            "peakUserMemoryBytes": random.u64(1 << 20..1 << 32),
            "physicalInputBytes": random.u64(1 << 20..1 << 36),
        },
        "context": { "user": user, "catalog": "hive", "schema": "shop", "resourceGroupId": ["global", group] },
        "createTime": time::format(end - running_ms - queued_ms),
        "executionStartTime": time::format(end - running_ms),
        "endTime": time::format(end),
    })
}

fn task(random: &mut Rng, now: i64, number: usize) -> Value {
    let (end, running_ms) = (now - random.i64(0..3 * HOUR_MS), random.i64(20..9000));
    json!({
        "Event": "SparkListenerTaskEnd",
        "Stage ID": number / 250,
        "Task End Reason": { "Reason": "Success" },
        "Task Info": {
            "Task ID": number,
            "Host": format!("worker-{}", random.u8(1..9)),
            "Launch Time": end - running_ms,
            "Finish Time": end,
        },
        "Task Metrics": { "Executor Run Time": running_ms, "Executor CPU Time": running_ms * random.i64(400_000..990_000) },
    })
}
