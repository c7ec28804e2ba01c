//! What arrived of each agent's events, from the ids and heartbeats in the log.

use std::collections::BTreeMap;
use std::time::Duration;

use metricsd_schemas::time;
use serde::Serialize;

use super::inclusive;
use crate::ingest::{Numbers, Stream, StreamKey};
use crate::state::State;
use crate::{Lake, Result};

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It stopped, and everything that it acknowledged is here.
    #[default]
    Complete,
    /// Everything up to its last heartbeat is here.
    Running,
    /// Events are missing that may be on a partition that has not been read yet.
    Delayed,
    /// Events are missing that wait on the agent's disk, because the broker refused them.
    Parked,
    /// It vanished without a clean stop, so it may have acknowledged events that nobody has heard of.
    UnknownTail,
    Lost,
}

#[derive(Debug, Default, Serialize)]
pub struct AgentAudit {
    pub agent: String,
    pub verdict: Verdict,
    /// How many times it has started.
    pub starts: u64,
    /// Heartbeats count as events.
    pub arrived: u64,
    pub missing: u64,
    pub accepted_as_lost: u64,
    pub last_heard: String,
    /// Those that are neither complete nor running.
    pub streams: Vec<StreamAudit>,
}

#[derive(Debug, Serialize)]
pub struct StreamAudit {
    pub stream: StreamKey,
    pub verdict: Verdict,
    pub missing: Vec<[u64; 2]>,
    /// Events may have been acknowledged from this number on.
    pub unknown_from: Option<u64>,
}

pub(super) async fn audit(lake: &Lake, lateness: Duration) -> Result<Vec<AgentAudit>> {
    let silent_before = lake.env.now() - lateness.as_millis() as i64;
    // Taken first: ids that are committed meanwhile can only close gaps.
    let read_through = lake.read(read_through_by_topic);
    let mut agents = BTreeMap::<String, (AgentAudit, i64)>::new();
    for shard in 0..=u8::MAX {
        for (key, stream) in lake.streams(shard).await? {
            let (agent, heard) = agents.entry(stream.agent_name(&key)).or_default();
            let missing = stream.missing();
            let has_vanished = !stream.is_open() || stream.heard < silent_before;
            let is_unknown =
                has_vanished && !stream.is_sealed() && stream.accepted_tail < Some(stream.next());
            let tail = match (is_unknown, stream.is_open() && !has_vanished) {
                (true, _) => Verdict::UnknownTail,
                (_, true) => Verdict::Running,
                _ => Verdict::Complete,
            };
            let verdict =
                tail.max(judge_gaps(&stream, &missing, has_vanished, read_through.get(&key.topic).copied()));
            *heard = stream.heard.max(*heard);
            agent.verdict = verdict.max(agent.verdict);
            agent.starts += 1;
            agent.arrived += count(&stream.ids);
            // A forged id can claim any number of them.
            agent.missing = agent.missing.saturating_add(count(&missing));
            agent.accepted_as_lost += stream.next() - count(&stream.ids) - count(&missing);
            if verdict > Verdict::Running {
                let unknown_from = is_unknown.then(|| stream.next());
                agent.streams.push(StreamAudit {
                    stream: key,
                    verdict,
                    missing: inclusive(&missing),
                    unknown_from,
                });
            }
        }
    }
    let named = |(agent, (audit, heard))| AgentAudit { agent, last_heard: time::format(heard), ..audit };
    Ok(agents.into_iter().map(named).collect())
}

/// A gap is a loss once every partition has been read past the time when it was seen, and its agent has
/// had the chance to announce the events as parked.
fn judge_gaps(stream: &Stream, missing: &Numbers, has_vanished: bool, read_through: Option<i64>) -> Verdict {
    let has_reported = has_vanished || stream.last_heartbeat > stream.gap_since;
    if missing.is_empty() {
        Verdict::Complete
    } else if stream.has_parked(missing) {
        Verdict::Parked
    } else if has_reported && read_through.is_none_or(|time| time >= stream.gap_since) {
        Verdict::Lost
    } else {
        Verdict::Delayed
    }
}

/// Only Kafka has several sources for a topic. A spool is read in order, so its gaps never close.
fn read_through_by_topic(state: &State) -> BTreeMap<String, i64> {
    let mut topics = BTreeMap::new();
    for (name, source) in state.sources.iter().filter(|(_, source)| !source.retired) {
        if let Some((topic, _)) = name.strip_prefix("kafka/").and_then(|rest| rest.split_once('/')) {
            let time = topics.entry(topic.to_owned()).or_insert(source.read_through);
            *time = source.read_through.min(*time);
        }
    }
    topics
}

fn count(numbers: &Numbers) -> u64 {
    numbers.iter().map(|range| range.end - range.start).sum()
}
