//! Checks a lake against its log: what every agent sent, what Kafka kept, and what the store holds.

mod agents;
mod files;

use std::time::Duration;

use serde::Serialize;

pub use self::agents::{AgentAudit, StreamAudit, Verdict};
pub use self::files::FileAudit;
use crate::ingest::{Numbers, Stream};
use crate::state::Action;
use crate::{Lake, Result};

pub struct AuditSettings {
    /// An agent that has not been heard for this long, and did not stop cleanly, has an unknown tail.
    pub lateness: Duration,
    /// Read every file, and not only compare sizes.
    pub checksums: bool,
}

#[derive(Debug, Serialize)]
pub struct Audit {
    /// Nothing is lost, altered or unknown. Delay and unknown tails do not count against it.
    pub ok: bool,
    pub agents: Vec<AgentAudit>,
    pub lost_offsets: Vec<LostOffsets>,
    pub files: FileAudit,
}

#[derive(Debug, Serialize)]
pub struct LostOffsets {
    pub source: String,
    pub offsets: Vec<[u64; 2]>,
}

/// First and last of each range, as people read them.
fn inclusive(numbers: &Numbers) -> Vec<[u64; 2]> {
    numbers.iter().map(|range| [range.start, range.end - 1]).collect()
}

impl Lake {
    pub async fn audit(&self, settings: &AuditSettings) -> Result<Audit> {
        let files = files::audit(self, settings.checksums).await?;
        let agents = agents::audit(self, settings.lateness).await?;
        let lost_offsets: Vec<_> = self.read(|state| {
            let lossy = state.sources.iter().filter(|(_, source)| !source.lost.is_empty());
            lossy
                .map(|(name, source)| LostOffsets { source: name.clone(), offsets: inclusive(&source.lost) })
                .collect()
        });
        let ok = files.is_clean()
            && lost_offsets.is_empty()
            && agents.iter().all(|agent| agent.verdict != Verdict::Lost);
        Ok(Audit { ok, agents, lost_offsets, files })
    }

    /// The part of an audit that needs only the log.
    pub async fn audit_agents(&self, lateness: Duration) -> Result<Vec<AgentAudit>> {
        agents::audit(self, lateness).await
    }

    /// Records that an operator knows of what `audit` found for one agent, source or file, so that later
    /// audits pass over it. False if it found nothing by that name.
    pub async fn accept_loss(&self, audit: &Audit, name: &str) -> Result<bool> {
        let mut actions = Vec::new();
        for stream in audit.agents.iter().filter(|agent| agent.agent == name).flat_map(|agent| &agent.streams)
        {
            let gone = matches!(stream.verdict, Verdict::Lost | Verdict::Parked | Verdict::UnknownTail);
            let accepted_loss = stream.missing.iter().map(|[first, last]| *first..last + 1).collect();
            let news = Stream { accepted_loss, accepted_tail: stream.unknown_from, ..Stream::default() };
            actions.extend(gone.then(|| Action::RecordStream { key: stream.stream.clone(), news }));
        }
        if audit.lost_offsets.iter().any(|lost| lost.source == name) {
            actions.push(Action::AcceptLostOffsets { source: name.to_owned() });
        }
        if let Some((table, file)) = audit.files.lost.get(name) {
            let removal = crate::Replacement::of_files(
                &self.table_named(table)?,
                vec![file.clone()],
                Vec::new(),
                file.rows,
            );
            return self.replace(removal, Duration::ZERO, crate::Append::default()).await.map(|_| true);
        }
        let found = !actions.is_empty();
        self.commit(|_| actions.clone()).await.map(|()| found)
    }
}
