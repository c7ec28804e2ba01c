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
use streamx_lake::Lake;
use streamx_lake::log::State;

use super::sample;
use crate::commands::tables;
use crate::report::Format;

pub async fn show(agent: SocketAddr, lake: Arc<Lake>, flush: Duration) {
    if let Err(error) = run(agent, &lake, flush).await {
        tracing::error!("the demo failed: {error:#}");
    }
}

async fn run(agent: SocketAddr, lake: &Lake, flush: Duration) -> Result<()> {
    let sample_rows = |state: &State| -> u64 {
        ["trino_query_completed", "spark_task_end"]
            .iter()
            .filter_map(|name| state.tables.get(*name))
            .map(|t| t.rows)
            .sum()
    };
    let (before, mut posted) = (lake.read(sample_rows), 0);
    let client = Client::builder(TokioExecutor::new()).build_http();
    for (event_type, events) in sample::events(lake.env.now()) {
        let app = if event_type == "spark" { "&app_id=demo-1" } else { "" };
        let request = Request::post(format!("http://{agent}/event/{event_type}?cluster_id=demo{app}"));
        let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
        let reply = client.request(request.header(CONTENT_TYPE, "application/x-ndjson").body(lines)?).await?;
        ensure!(reply.status().is_success(), "the agent answered {}", reply.status());
        posted += events.len() as u64;
    }
    let (mut out, flush) = (io::stdout(), humantime::format_duration(flush));
    writeln!(out, "\nPosted {posted} generated Trino and Spark events. They are flushed within {flush}.\n")?;
    while lake.read(|state| sample_rows(state) < before + posted || !state.unpublished.is_empty()) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    tables::list(lake, &Format::default())?;

    // Quoted for SQL, then for the shell's double quotes.
    let files = format!("{}/trino_query_completed/**/*.parquet", lake.store.location()).replace('\'', "''");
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
         Still running; stop it with Ctrl-C."
    )?)
}
