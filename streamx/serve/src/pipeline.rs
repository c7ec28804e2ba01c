//! The pipeline's health, from the commit log alone: its freshness, tables and agents.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use metricsd_config::settings::duration;
use metricsd_schemas::time;
use serde::Serialize;
use streamx_lake::audit::{AgentAudit, RecentAgents, Verdict};
use streamx_lake::ingest::SourceProgress;

use crate::{App, Failure, Query};

#[derive(clap::Args)]
pub struct Options {
    /// How long an agent may be silent before its tail counts as unknown
    #[arg(long, default_value = "15m", value_parser = duration)]
    lateness: Duration,
    /// How many agents to list
    #[arg(long, default_value_t = 1000)]
    limit: usize,
    /// How many agents to pass over first
    #[arg(long, default_value_t = 0)]
    offset: usize,
}

#[derive(Serialize)]
struct Pipeline {
    lake: String,
    version: &'static str,
    now: String,
    /// Why this process cannot follow the lake, while it cannot.
    outage: Option<String>,
    /// Events older than this are in the tables, as far as the log can tell.
    behind_s: Option<i64>,
    /// Offsets that Kafka deleted before they were read.
    lost_offsets: u64,
    tables: Vec<Table>,
    /// One page of the recent ones, the worst first.
    agents: Vec<AgentAudit>,
    fleet: Fleet,
}

/// Of all recent agents, on whatever page.
#[derive(Serialize)]
struct Fleet {
    agents: usize,
    verdicts: BTreeMap<Verdict, usize>,
    missing: u64,
    /// Further starts that lack events, which only an audit can name.
    older_losses: u64,
    offset: usize,
    /// Where the next page begins, if there is one.
    next_offset: Option<usize>,
}

#[derive(Serialize)]
struct Table {
    name: String,
    holds_events: bool,
    columns: usize,
    rows: u64,
    files: u64,
    bytes: u64,
    newest_event: Option<String>,
    last_commit: Option<String>,
}

pub async fn report(
    State(app): State<Arc<App>>,
    Query(options): Query<Options>,
) -> Result<Response, Failure> {
    app.report(async move |app| {
        let now = app.lake.env.now();
        let sources = Vec::from_iter(app.lake.sources().into_values());
        let recent = app.lake.recent_agents(options.lateness);
        Ok(Pipeline {
            fleet: sum_up(&recent, &options),
            lake: app.lake.store.location().into(),
            version: env!("CARGO_PKG_VERSION"),
            now: time::format(now),
            outage: app.outage(),
            behind_s: behind_ms(&sources, now).map(|millis| millis / 1000),
            lost_offsets: lost_offsets(&sources),
            tables: app.lake.tables().iter().map(describe).collect(),
            agents: recent.agents.into_iter().skip(options.offset).take(options.limit).collect(),
        })
    })
    .await
}

fn sum_up(RecentAgents { agents, older_losses }: &RecentAgents, page: &Options) -> Fleet {
    let mut verdicts = BTreeMap::new();
    agents.iter().for_each(|agent| *verdicts.entry(agent.verdict).or_default() += 1);
    Fleet {
        agents: agents.len(),
        verdicts,
        missing: agents.iter().map(|agent| agent.missing).fold(0, u64::saturating_add),
        older_losses: *older_losses,
        offset: page.offset,
        next_offset: page
            .offset
            .checked_add(page.limit)
            .filter(|&next| page.limit > 0 && next < agents.len()),
    }
}

fn describe(table: &streamx_lake::Table) -> Table {
    Table {
        name: table.name.clone(),
        holds_events: table.holds_events(),
        columns: table.columns.len(),
        rows: table.rows,
        files: table.files,
        bytes: table.bytes,
        newest_event: table.newest_event.map(time::format),
        last_commit: table.last_commit.map(time::format),
    }
}

/// An idle source is seldom committed, so each counts with its lag at its own last commit. Heartbeats keep
/// some source moving, so the time since the last commit of all is added.
fn behind_ms(sources: &[SourceProgress], now: i64) -> Option<i64> {
    let read = || sources.iter().filter(|source| !source.retired && source.reachable_since > 0);
    let lags = read().map(|source| (source.updated, source.read_through.max(source.newest_record)));
    let lag = lags.filter(|(_, through)| *through > 0).map(|(updated, through)| updated - through).max()?;
    Some((lag + now - read().map(|source| source.updated).max()?).max(0))
}

fn lost_offsets(sources: &[SourceProgress]) -> u64 {
    sources.iter().flat_map(|source| source.lost.iter()).map(|range| range.end - range.start).sum()
}
