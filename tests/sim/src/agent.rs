//! An agent's spool and shipper, stepped by hand between crashes.

use std::sync::Arc;

use metricsd::ship::Shipper;
use metricsd::spool::{Frame, Lane, Quota, Writer};
use metricsd_schemas::compression::Compression;
use metricsd_schemas::heartbeat::{HEARTBEAT_TYPE, Heartbeat};
use metricsd_schemas::id::StreamId;
use metricsd_schemas::record::Envelope;
use streamx_lake::env::Env;

use crate::disk::SimDisk;
use crate::kafka::{SimKafka, TOPIC};
use crate::oracle::EVENTS;
use crate::world::World;

pub struct Agent {
    pub world: Arc<World>,
    pub disk: SimDisk,
    kafka: SimKafka,
    spool_limit: u64,
    process: Option<(Arc<Lane>, Writer, Shipper<SimKafka>)>,
}

fn frame(envelope: &Envelope<'_>, payloads: &[Vec<u8>]) -> Frame {
    let mut encoded = Vec::new();
    envelope.encode(&mut encoded);
    let mut frame = Frame::new(&[], &encoded, 0);
    payloads.iter().for_each(|payload| frame.push(Compression::None, payload));
    frame
}

fn heartbeat_frame(heartbeat: Heartbeat) -> Frame {
    let payload = serde_json::to_vec(&heartbeat).expect("plain data");
    frame(&Envelope { event_type: HEARTBEAT_TYPE, ..Envelope::default() }, &[payload])
}

impl Agent {
    pub fn new(kafka: &SimKafka, disk: SimDisk, spool_limit: u64) -> Self {
        Self { world: kafka.world.clone(), disk, kafka: kafka.clone(), spool_limit, process: None }
    }

    /// Starts the process if it is not running, and can be.
    fn process(&mut self) -> Option<&mut (Arc<Lane>, Writer, Shipper<SimKafka>)> {
        if self.disk.has_died() {
            self.kill();
        }
        if self.process.is_none() {
            let lane =
                Lane::open(TOPIC, Arc::new(self.disk.clone()), Arc::new(Quota::new(self.spool_limit, 0)))
                    .ok()?;
            let world = self.world.clone();
            let writer =
                Writer::new(lane.clone(), move || StreamId(world.random()), Box::new(heartbeat_frame));
            self.process = Some((lane.clone(), writer, Shipper::new(lane, self.kafka.clone())));
        }
        self.process.as_mut()
    }

    /// The machine may go down with the process.
    pub fn kill(&mut self) {
        self.process = None;
        self.disk.platter.lock().fuse = None;
        if self.world.fault("power cuts", 2) {
            self.disk.lose_power();
        }
    }

    /// Posts a group of requests. For each, whether it was acknowledged.
    pub fn post(&mut self, requests: &[Vec<Vec<u8>>], event_time: i64) -> Vec<bool> {
        let envelope = Envelope { event_type: EVENTS, event_time: Some(event_time), ..Envelope::default() };
        let mut frames: Vec<_> = requests.iter().map(|payloads| frame(&envelope, payloads)).collect();
        let now = self.world.now();
        let results = self.process().map(|(_, writer, _)| writer.append(&mut frames, now));
        results.unwrap_or_default().iter().map(Result::is_ok).collect()
    }

    pub fn heartbeat(&mut self) {
        let now = self.world.now();
        self.process().map(|(_, writer, _)| writer.heartbeat(now));
    }

    pub fn stop_cleanly(&mut self) {
        let now = self.world.now();
        self.process().map(|(_, writer, _)| writer.seal(now));
    }

    /// True once nothing is left in the spool.
    pub fn ship(&mut self, with_upkeep: bool) -> bool {
        self.process().is_some_and(|(lane, _, shipper)| {
            shipper.step();
            if with_upkeep {
                shipper.upkeep();
            }
            lane.unshipped_bytes() == 0 && lane.parked().is_empty()
        })
    }
}
