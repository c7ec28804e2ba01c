//! The events of a run, and the faults of their agents and their topic.

use anyhow::Result;
use metricsd_schemas::record::Record;
use streamx_lake::env::Env;
use streamx_lake::layout::Hour;

use super::Scenario;
use super::plan::LATE;
use crate::agent::Agent;
use crate::kafka::STORMY_RECORD_LIMIT;
use crate::world::START;

impl Scenario {
    /// Fields come and go, so that workers race to claim columns.
    fn payload(&mut self) -> (u64, Vec<u8>) {
        let serial = self.serials.next().expect("endless");
        let other = match self.world.pick(0..40) {
            0 => format!(",\"x\":{serial}"),
            1 => ",\"x\":\"text\"".into(),
            2 => format!(
                ",\"x\":\"{}\"",
                String::from_iter(
                    (0..STORMY_RECORD_LIMIT / 10).map(|_| format!("{:x}", self.world.random()))
                )
            ),
            _ => String::new(),
        };
        (serial, format!("{{\"n\":{serial}{other}}}").into_bytes())
    }

    /// One event, or a batch of them in a row.
    pub(super) fn produce_plain_record(&mut self) {
        let (serials, payloads): (Vec<_>, Vec<_>) =
            (0..self.world.pick(1..4)).map(|_| self.payload()).unzip();
        self.kafka.append(serials[0], payloads.concat());
        let hour = Hour::of(self.world.now());
        self.owed.extend(serials.into_iter().map(|serial| (serial, hour)));
    }

    pub(super) fn disturb_agent(&mut self, index: usize) {
        let world = self.world.clone();
        let mut request = || (0..world.pick(1..4)).map(|_| self.payload()).unzip::<_, _, Vec<_>, Vec<_>>();
        let (serials, requests): (Vec<_>, Vec<_>) = (0..world.pick(0..3)).map(|_| request()).unzip();
        if self.agents.len() < 4 && world.fault("spools that were cloned", 100) {
            self.agents.push(Agent::new(&self.kafka, self.agents[index].disk.cloned(), 16_000));
        }
        let agent = &mut self.agents[index];
        agent.disk.platter.lock().full = world.fault("disks that filled", 25);
        if world.fault("agents that were killed", 10) {
            agent.disk.platter.lock().fuse = Some(world.pick(0..12));
        }
        let time = if world.one_in(self.plan.late_one_in) { LATE } else { START };
        let acknowledged = agent.post(&requests, time);
        for (serials, _) in serials.into_iter().zip(acknowledged).filter(|(_, acknowledged)| *acknowledged) {
            world.count("events that were acknowledged", serials.len() as u64);
            self.owed.extend(serials.into_iter().map(|serial| (serial, Hour::of(time))));
        }
        if world.one_in(15) {
            agent.heartbeat();
        }
        if world.one_in(2) {
            agent.ship(world.one_in(4));
        }
        if world.fault("agents that stopped cleanly", 40) {
            agent.stop_cleanly();
            agent.kill();
        }
    }

    /// Its events are no longer owed.
    pub(super) fn recreate_topic(&mut self) -> Result<()> {
        for value in self.kafka.recreate() {
            let payload = Record::decode(&value).map_or(value.clone(), |record| {
                record.compression.decompress(record.payload, usize::MAX / 2).unwrap_or_default().into_owned()
            });
            for event in serde_json::Deserializer::from_slice(&payload).into_iter::<serde_json::Value>() {
                event?["n"].as_u64().map(|serial| self.owed.remove(&serial));
            }
        }
        Ok(())
    }
}
