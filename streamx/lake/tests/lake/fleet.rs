//! Reports on agents stay small at any rate of starts, and lose sight of no loss.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use metricsd_schemas::id::StreamId;
use metricsd_schemas::time::{DAY_MS, HOUR_MS};
use streamx_lake::audit::Verdict;
use streamx_lake::ingest::{Advance, Family, Numbers, Stream, StreamKey};
use streamx_lake::layout::INDEX;
use streamx_lake::{Append, Lake};

use crate::audit::{LATENESS, audit};
use crate::{Clock, maintain, new_lake, stored};

/// Each node has the events 0 to 9, of which these `arrived`. All are in one shard.
async fn start(lake: &Lake, nodes: Range<u128>, arrived: Range<u64>, sealed_at: Option<u64>) {
    let mut append = Append::default();
    for node in nodes {
        let ids = Numbers::from_iter([arrived.clone()]);
        let heard = lake.env.now();
        let news = Stream { ids, agent: format!("node-{node}"), sealed_at, heard, ..Stream::default() };
        append.record_stream(StreamKey { topic: "events".into(), stream: StreamId(node << 8) }, news);
    }
    lake.append(append).await.unwrap();
    maintain(lake).await;
}

fn recent(lake: &Lake) -> Vec<(String, Verdict)> {
    lake.recent_agents(LATENESS).agents.into_iter().map(|agent| (agent.agent, agent.verdict)).collect()
}

#[tokio::test]
async fn a_stop_is_shown_for_a_day_and_a_loss_until_it_is_accepted() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::new(Clock::default());
    let mut lake = new_lake(&folder, clock.clone()).await;
    lake.tuning.archive_streams_from = 2;
    start(&lake, 0..1, 0..10, Some(10)).await;
    start(&lake, 1..2, 3..10, Some(10)).await;
    start(&lake, 2..3, 0..10, None).await;
    clock.pass(HOUR_MS);
    maintain(&lake).await;
    let lost = ("node-1".to_owned(), Verdict::Lost);
    let stopped = [("node-2".to_owned(), Verdict::UnknownTail), ("node-0".to_owned(), Verdict::Complete)];
    assert_eq!(recent(&lake), [&[lost.clone()][..], &stopped].concat());

    clock.pass(DAY_MS);
    lake.confirm_clock().await.unwrap();
    start(&lake, 3..4, 0..10, None).await;
    assert_eq!(lake.recent_streams().len(), 2);
    let running = ("node-3".to_owned(), Verdict::Running);
    assert_eq!(recent(&lake), [lost, running.clone()]);
    lake.accept(&["node-1".into()], LATENESS, Duration::ZERO).await.unwrap();
    assert_eq!(recent(&lake), [running]);
}

#[tokio::test]
async fn losses_that_find_no_room_in_memory_are_counted_until_they_are_accepted() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::new(Clock::default());
    let lake = new_lake(&folder, clock.clone()).await;
    start(&lake, 0..10, 3..10, Some(10)).await;
    clock.pass(4 * HOUR_MS);
    start(&lake, 10..500, 0..10, Some(10)).await;
    assert_eq!(lake.recent_streams().len(), 2);
    assert_eq!((recent(&lake).len(), lake.recent_agents(LATENESS).older_losses), (2, 8));

    let names = Vec::from_iter((0..10).map(|node| format!("node-{node}")));
    lake.accept(&names, LATENESS, Duration::ZERO).await.unwrap();
    maintain(&lake).await;
    assert_eq!(lake.recent_agents(LATENESS).older_losses, 0);
    assert!(!stored(&lake, INDEX).await.is_empty() && audit(&lake).await.ok);
}

#[tokio::test]
async fn an_audit_lists_losses_and_recent_agents_and_counts_the_rest() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::new(Clock::default());
    let lake = new_lake(&folder, clock.clone()).await;
    start(&lake, 0..1, 3..10, Some(10)).await;
    start(&lake, 1..21_001, 0..10, None).await;
    for _ in 0..2 {
        clock.pass(DAY_MS);
        lake.confirm_clock().await.unwrap();
    }
    start(&lake, 30_000..30_001, 0..10, Some(10)).await;
    let found = audit(&lake).await;
    let verdict = |name| found.agents.iter().find(|agent| agent.agent == name).map(|agent| agent.verdict);
    assert_eq!((found.ok, found.agents.len()), (false, 1000));
    assert_eq!((verdict("node-0"), verdict("node-30000")), (Some(Verdict::Lost), Some(Verdict::Complete)));
    assert_eq!(found.unlisted_starts.by_verdict, [(Verdict::UnknownTail, 20_002)].into());
}

#[tokio::test]
async fn a_gap_is_only_a_delay_until_every_source_of_its_topic_has_passed_it() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::new(Clock::default());
    let lake = new_lake(&folder, clock.clone()).await;
    let sources = vec!["bus a".to_owned(), "bus b".to_owned()];
    let bus = Family { prefix: "bus".into(), sources: sources.clone(), topic: Some("events".into()) };
    lake.register_sources(&[bus, Family::of_one("never read")]).await.unwrap();
    clock.pass(HOUR_MS);
    start(&lake, 0..1, 3..10, Some(10)).await;
    for source in sources {
        assert_eq!(recent(&lake)[0].1, Verdict::Delayed);
        let mut append = Append::default();
        append.advance(source, Advance { read_through: HOUR_MS, ..Advance::default() });
        lake.append(append).await.unwrap();
    }
    assert_eq!(recent(&lake)[0].1, Verdict::Lost);
}
