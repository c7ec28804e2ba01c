//! `--demo`: posts a sample as a hook would, and shows what became of it.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use hyper::Request;
use hyper::header::CONTENT_TYPE;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use metricsd_config::report::Format;
use streamx_lake::{ALL_HOURS, Lake};
use streamx_usage::QUERIES;

use super::sample::{self, APP_ID, Batch, NODE_EVENTS, TASK_EVENTS};
use crate::commands::tables;

const QUERY_EVENTS: &str = "trino_query_completed";
const SAMPLE_TABLES: [&str; 3] = [QUERY_EVENTS, TASK_EVENTS, NODE_EVENTS];
/// Keeps a request far below the agent's limit.
const EVENTS_A_REQUEST: usize = 2000;

pub async fn show(agent: SocketAddr, page: String, lake: Arc<Lake>, flush: Duration) {
    if let Err(error) = run(agent, &page, &lake, flush).await {
        tracing::error!("the demo failed: {error:#}");
    }
}

async fn run(agent: SocketAddr, page: &str, lake: &Lake, flush: Duration) -> Result<()> {
    let before = rows(lake, &SAMPLE_TABLES);
    let mut posted = 0;
    let mut queries = rows(lake, &[QUERIES]);
    // A second demo on one lake goes on where the first ended.
    let newest = lake.table(QUERY_EVENTS).and_then(|table| table.newest_event);
    let (after, now) = (newest.unwrap_or(0), lake.env.now());
    let batches = tokio::task::spawn_blocking(move || Vec::from_iter(sample::batches(after, now))).await?;
    let client = Client::builder(TokioExecutor::new()).build_http();
    for Batch { event_type, cluster, lines } in batches {
        let app = if event_type == "spark" { format!("&app_id={APP_ID}") } else { String::new() };
        for lines in lines.chunks(EVENTS_A_REQUEST) {
            let request =
                Request::post(format!("http://{agent}/event/{event_type}?cluster_id={cluster}{app}"));
            let request = request.header(CONTENT_TYPE, "application/x-ndjson").body(lines.join("\n"))?;
            let status = client.request(request).await?.status();
            ensure!(status.is_success(), "the agent answered {status}");
        }
        posted += lines.len() as u64;
        queries += if event_type == "trino" { lines.len() as u64 } else { 0 };
    }
    let (mut out, flush) = (io::stdout(), humantime::format_duration(flush));
    writeln!(
        out,
        "\nPosted {posted} generated Trino, Spark and node events. They are flushed within {flush}.\n"
    )?;
    while rows(lake, &SAMPLE_TABLES) < before + posted
        || rows(lake, &[QUERIES]) < queries
        || !is_published(lake, QUERY_EVENTS).await?
    {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    tables::list(lake, &Format::default())?;

    // Quoted for SQL, then for the shell's double quotes.
    let files = format!("{}/{QUERY_EVENTS}/**/*.parquet", lake.store.location()).replace('\'', "''");
    let files = ["\\", "\"", "$", "`"]
        .iter()
        .fold(files, |text, special| text.replace(special, &format!("\\{special}")));
    Ok(writeln!(
        out,
        "\nPost an event of your own; it becomes the table `deploys`:\n\n  \
         curl 'http://{agent}/event/deploys?cluster_id=demo' -d '{{\"service\": \"api\", \"seconds\": 41.5}}'\n\n\
         Query the sample with DuckDB:\n\n  \
         duckdb -c \"SELECT resource_group, count(*) AS queries, round(avg(queued_time_s), 1) AS queued_s\n    \
         FROM read_parquet('{files}', union_by_name = true)\n    \
         GROUP BY ALL ORDER BY queued_s DESC\"\n\n\
         See usage, advice, alerts and queues in a browser:\n\n  \
         {page}\n\n\
         Still running; stop it with Ctrl-C."
    )?)
}

fn rows(lake: &Lake, tables: &[&str]) -> u64 {
    tables.iter().filter_map(|name| lake.table(name)).map(|table| table.rows).sum()
}

/// Whether every file of the table is where a reader of its folders looks.
async fn is_published(lake: &Lake, table: &str) -> Result<bool> {
    let files = lake.files(table, &ALL_HOURS).await?;
    let keys = lake.file_keys(table);
    Ok(files.iter().all(|file| keys.key(file).is_some()))
}
