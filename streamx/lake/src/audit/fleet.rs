//! Which agents a report lists, of the millions that a lake may have heard.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::agents::{AgentAudit, Judge, Verdict};
use crate::ingest::{Stream, StreamKey};
use crate::{Lake, Result};

/// Of those that lack events or are recent.
const MOST_AGENTS: usize = 10_000;
/// Other agents only fill the list up to this length.
const FILLED_UP_TO: usize = 1000;
const SHARDS_AT_ONCE: usize = 4;

/// The starts of the agents that a report leaves out. To count the agents would take holding all their names.
#[derive(Debug, Default, Serialize)]
pub struct UnlistedStarts {
    #[serde(flatten)]
    pub by_verdict: BTreeMap<Verdict, u64>,
    /// Those of which a repair recovered only the ids, so that nothing can be said of them.
    pub rebuilt: u64,
}

#[derive(Default)]
pub(super) struct Fleet {
    pub agents: Vec<AgentAudit>,
    pub unlisted: UnlistedStarts,
    /// The keys of index objects.
    pub damaged: Vec<String>,
}

pub struct RecentAgents {
    /// The worst first. Their figures are those of the starts that made them count.
    pub agents: Vec<AgentAudit>,
    /// How many more starts lack events, which only an audit can name.
    pub older_losses: u64,
}

/// An agent's claim to be listed is that of its stream with the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    has_gaps: bool,
    is_recent: bool,
    verdict: Verdict,
    heard: i64,
}

/// The agents with the strongest claims so far.
#[derive(Default)]
struct Shortlist(HashMap<String, Claim>);

impl Shortlist {
    fn offer(&mut self, agent: String, claim: Claim) {
        let best = self.0.entry(agent).or_insert(claim);
        *best = claim.max(*best);
        if self.0.len() > 2 * MOST_AGENTS {
            self.0 = self.take_best().map(|(claim, agent)| (agent, claim)).collect();
        }
    }

    fn take_best(&mut self) -> impl Iterator<Item = (Claim, String)> + use<> {
        BTreeSet::from_iter(self.0.drain().map(|(agent, claim)| (claim, agent)))
            .into_iter()
            .rev()
            .take(MOST_AGENTS)
    }

    fn into_names(mut self) -> impl Iterator<Item = String> {
        let ranked = self.take_best().enumerate();
        let listed =
            ranked.filter(|(place, (claim, _))| claim.has_gaps || claim.is_recent || *place < FILLED_UP_TO);
        listed.map(|(_, (_, agent))| agent)
    }
}

impl Lake {
    /// The agents that were heard in the lake's last day, and those that lack events. It reads nothing.
    pub fn recent_agents(&self, lateness: Duration) -> RecentAgents {
        let judge = self.judge(lateness);
        let present = self.last_heard();
        self.read(|state| {
            let mut agents = BTreeMap::new();
            for (key, stream) in state.streams.iter().filter(|(_, it)| it.is_recent(present) || it.has_gaps())
            {
                let agent = agents
                    .entry(stream.agent_name(key))
                    .or_insert_with_key(|name| AgentAudit::named(name.clone()));
                agent.add(stream, judge.judge(key, stream));
            }
            let mut agents = Vec::from_iter(agents.into_values());
            agents.sort_by_key(AgentAudit::rank);
            RecentAgents { agents, older_losses: state.archived_losses.values().sum() }
        })
    }

    /// An agent's streams are spread over the shards. So one pass picks the agents, and another sums theirs up.
    pub(super) async fn audit_fleet(&self, lateness: Duration) -> Result<Fleet> {
        let judge = self.judge(lateness);
        let present = self.last_heard();
        let mut shortlist = Shortlist::default();
        self.visit_streams(|key, stream| {
            if !key.is_rebuilt() {
                let verdict = judge.judge(key, stream).verdict;
                let claim = Claim {
                    has_gaps: stream.has_gaps(),
                    is_recent: stream.is_recent(present),
                    verdict,
                    heard: stream.heard,
                };
                shortlist.offer(stream.agent_name(key), claim);
            }
        })
        .await?;

        let mut agents =
            BTreeMap::from_iter(shortlist.into_names().map(|name| (name.clone(), AgentAudit::named(name))));
        let mut unlisted = UnlistedStarts::default();
        let damaged = self
            .visit_streams(|key, stream| match agents.get_mut(&stream.agent_name(key)) {
                _ if key.is_rebuilt() => unlisted.rebuilt += 1,
                Some(agent) => agent.add(stream, judge.judge(key, stream)),
                None => *unlisted.by_verdict.entry(judge.judge(key, stream).verdict).or_default() += 1,
            })
            .await?;
        let agents = agents.into_values().filter(|agent| agent.starts > 0).collect();
        Ok(Fleet { agents, unlisted, damaged })
    }

    /// Visits each stream that can be read, and returns the keys of the index objects that cannot.
    pub(super) async fn visit_streams(
        &self,
        mut visit: impl FnMut(&StreamKey, &Stream),
    ) -> Result<Vec<String>> {
        let mut damaged = Vec::new();
        let mut shards = stream::iter(0..=u8::MAX).map(|number| self.shard(number)).buffered(SHARDS_AT_ONCE);
        while let Some(mut shard) = shards.try_next().await? {
            shard.archived.extend(shard.recent);
            shard.archived.iter().for_each(|(key, stream)| visit(key, stream));
            damaged.extend(shard.damaged.into_iter().map(|node| node.key));
        }
        Ok(damaged)
    }

    pub(super) fn judge(&self, lateness: Duration) -> Judge {
        self.read(|state| Judge::new(state, self.env.now(), lateness))
    }

    /// What is recent is counted from here, so that an outage of all workers does not empty a report.
    fn last_heard(&self) -> i64 {
        let heard = self.read(|state| state.streams.values().map(|stream| stream.heard).max());
        heard.unwrap_or(i64::MAX).min(self.env.now())
    }
}
