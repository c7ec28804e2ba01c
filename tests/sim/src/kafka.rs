//! A topic that loses replies, refuses large records, and can be created anew.

use std::sync::Arc;

use metricsd::ship::{Fate, Transport};
use metricsd_schemas::id::EventId;
use parking_lot::Mutex;
use streamx_lake::env::Env;

use crate::world::World;

pub const TOPIC: &str = "events";
/// What the broker takes while faults are injected.
pub const STORMY_RECORD_LIMIT: usize = 1500;

#[derive(Clone)]
pub struct SimKafka {
    pub world: Arc<World>,
    pub topic: Arc<Mutex<Topic>>,
}

pub struct Topic {
    pub id: u64,
    /// Each record's timestamp and value.
    pub partitions: Vec<Vec<(i64, Vec<u8>)>>,
}

impl SimKafka {
    pub fn new(world: Arc<World>, partitions: usize) -> Self {
        Self { world, topic: Arc::new(Mutex::new(Topic { id: 0, partitions: vec![Vec::new(); partitions] })) }
    }

    pub fn append(&self, spread: u64, value: Vec<u8>) {
        let partitions = &mut self.topic.lock().partitions;
        let partition = (spread % partitions.len() as u64) as usize;
        partitions[partition].push((self.world.now(), value));
    }

    /// Returns the records that went with the old topic.
    pub fn recreate(&self) -> Vec<Vec<u8>> {
        let topic = &mut *self.topic.lock();
        topic.id += 1;
        topic.partitions.iter_mut().flat_map(std::mem::take).map(|(_, value)| value).collect()
    }
}

impl Transport for SimKafka {
    fn deliver(&mut self, records: &[(EventId, &[u8])]) -> Vec<Fate> {
        if self.world.is_stormy() && records.iter().any(|(_, value)| value.len() > STORMY_RECORD_LIMIT) {
            self.world.count("batches that Kafka refused", 1);
            return vec![Fate::Refused("too large".into()); records.len()];
        }
        let is_flaky = self.world.fault("deliveries in doubt", 6);
        let deliver = |(id, value): &(EventId, &[u8])| {
            if !is_flaky || self.world.one_in(2) {
                // In doubt, a resend may also go to another partition, as after the topic has gained some.
                let detour = if is_flaky { self.world.pick(0..2) } else { 0 };
                self.append(id.stream.0 as u64 / 2 + id.number / 16 + detour, value.to_vec());
                if !is_flaky || self.world.one_in(2) {
                    return Fate::Stored;
                }
            }
            Fate::Unknown
        };
        records.iter().map(deliver).collect()
    }

    fn upkeep(&mut self, has_parked: bool) -> bool {
        has_parked && !self.world.is_stormy()
    }
}
