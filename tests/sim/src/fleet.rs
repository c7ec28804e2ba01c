//! How the log behaves with a large fleet. No faults.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;
use streamx_lake::env::Env;
use streamx_lake::maintain::DEFAULT_GRACE;
use streamx_lake::{Tuning, layout};
use streamx_sink::{Routing, WorkerSettings};

use crate::agent::Agent;
use crate::bucket::Bucket;
use crate::disk::SimDisk;
use crate::kafka::SimKafka;
use crate::oracle::{EVENTS, Oracle};
use crate::process::Process;
use crate::scenario::plan::DECLARATIONS;
use crate::store::{LOST_RACES, REQUESTS, SimStore};
use crate::worker::Member;
use crate::world::{START, World};

const LATENESS: Duration = Duration::from_secs(900);

#[derive(Debug)]
pub struct Fleet {
    pub events: usize,
    pub entries: u64,
    pub lost_races: u64,
    pub log_bytes: usize,
    pub snapshot_bytes: usize,
    pub store_requests: u64,
    /// From a file being staged to its commit.
    pub median_commit_ms: i64,
    pub slowest_commit_ms: i64,
}

/// Every agent posts an event and a heartbeat each minute. The workers start together and flush at their
/// default interval, so they all commit at the same moment. A store request takes 20 to 60 ms.
pub fn run(agents: usize, workers: usize, minutes: u64) -> Result<Fleet> {
    World::run(0, START, async |world| {
        let kafka = SimKafka::new(world.clone(), 2 * workers);
        let bucket = Bucket::new(world.clone(), Some(Oracle::default()));
        let start_worker = |index| {
            let member = Member {
                kafka: kafka.clone(),
                settings: settings(),
                member: (index, workers),
                poll_every_ms: 2000,
            };
            let store = SimStore::new(&bucket, "a worker", 20..60);
            Process::start(&world, store.clone(), Tuning::default(), |lake| member.run(lake, store))
        };
        let _running = Vec::from_iter((0..workers).map(start_worker));
        let mut fleet: Vec<_> =
            (0..agents).map(|_| Agent::new(&kafka, SimDisk::new(world.clone()), 1 << 30)).collect();
        let mut events = 0;
        for _ in 0..minutes {
            for agent in &mut fleet {
                events += 1;
                agent.post(&[vec![format!("{{\"n\":{events}}}").into_bytes()]], world.now());
                agent.heartbeat();
                agent.ship(false);
                tokio::time::sleep(Duration::from_secs(60) / agents as u32).await;
            }
        }
        tokio::time::sleep(Duration::from_secs(120)).await;

        let mut bucket = bucket.lock();
        let visible = bucket.oracle().visible(EVENTS).count();
        ensure!(visible == events, "{visible} of {events} events are visible");
        let waits = commit_waits(&bucket)?;
        Ok(Fleet {
            events,
            entries: bucket.under(layout::LOG).count() as u64,
            lost_races: world.counted(LOST_RACES) - workers as u64,
            log_bytes: bucket.under(layout::LOG).map(|(_, (bytes, _))| bytes.len()).sum(),
            snapshot_bytes: bucket.get(layout::SNAPSHOT).map_or(0, |bytes| bytes.len()),
            store_requests: world.counted(REQUESTS),
            median_commit_ms: waits.get(waits.len() / 2).copied().unwrap_or(0),
            slowest_commit_ms: waits.last().copied().unwrap_or(0),
        })
    })
}

fn settings() -> WorkerSettings {
    WorkerSettings {
        flush_every: None,
        buffer_bytes: 128 << 20,
        decoders: 1,
        lateness: LATENESS,
        grace: DEFAULT_GRACE,
        retention: None,
        declarations: DECLARATIONS.clone(),
        routing: Routing::default(),
    }
}

/// Shortest first. The entries are read as `docs/formats.md` describes them.
fn commit_waits(bucket: &Bucket) -> Result<Vec<i64>> {
    let mut waits = Vec::new();
    for (_, (bytes, landed)) in bucket.under(layout::LOG) {
        let entry: Value = serde_json::from_slice(bytes)?;
        let actions = entry["actions"].as_array().into_iter().flatten();
        let additions = actions.map(|action| &action["add_files"]).filter(|added| added["table"] == EVENTS);
        let staged = additions.filter_map(|added| bucket.staged_at.get(added["files"][0]["name"].as_str()?));
        waits.extend(staged.map(|staged| landed - staged));
    }
    waits.sort_unstable();
    Ok(waits)
}
