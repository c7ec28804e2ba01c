//! A real worker, fed from the simulated topic by a group that may give a partition to several at once.

use std::sync::{Arc, mpsc};

use streamx_lake::env::Env;
use streamx_lake::ingest::{Advance, Family};
use streamx_lake::{Lake, Result};
use streamx_sink::feed::{self, Assignment, Batch, Command, Notice, Reader, Source};
use streamx_sink::{Worker, WorkerSettings};
use tokio_util::sync::CancellationToken;

use crate::kafka::{SimKafka, TOPIC};
use crate::store::SimStore;
use crate::world::START;

/// A worker's part of a process. Dropping the future of [`Member::run`] kills it.
pub struct Member {
    pub kafka: SimKafka,
    pub settings: WorkerSettings,
    /// Its index in the group, and the group's size.
    pub member: (usize, usize),
    pub poll_every_ms: u64,
}

impl Member {
    pub async fn run(self, lake: Arc<Lake>, store: Arc<SimStore>) -> Result<()> {
        let Self { kafka, settings, member, poll_every_ms } = self;
        let (reader, feed) = feed::connect();
        let consumer =
            Consumer { kafka, reader, member, topic_id: None, partitions: Vec::new(), started: None };
        tokio::select! {
            biased;
            result = Worker::new(lake, settings, feed).run(CancellationToken::new()) => result,
            never = consumer.run(&store, poll_every_ms) => match never {},
        }
    }
}

struct Consumer {
    kafka: SimKafka,
    reader: Reader,
    member: (usize, usize),
    topic_id: Option<u64>,
    partitions: Vec<usize>,
    /// The epoch, and the next offset of each partition.
    started: Option<(u64, Vec<u64>)>,
}

impl Consumer {
    async fn run(mut self, store: &SimStore, poll_every_ms: u64) -> std::convert::Infallible {
        loop {
            store.thaw().await;
            self.rebalance();
            while let Ok(command) = self.reader.commands.try_recv() {
                if let Command::Start { epoch, sources, positions, .. } = command
                    && sources == self.sources()
                {
                    self.started = Some((epoch, positions.into_iter().map(|at| at.unwrap_or(0)).collect()));
                }
            }
            if let Some(batch) = self.fetch() {
                drop(self.reader.batches.send(batch).await);
            }
            self.kafka.world.pause(poll_every_ms / 2..poll_every_ms * 3 / 2).await;
        }
    }

    fn name(&self, partition: usize) -> String {
        format!("kafka/{TOPIC}/{}/{partition}", self.topic_id.unwrap_or(0))
    }

    fn sources(&self) -> Vec<Source> {
        self.partitions
            .iter()
            .map(|&partition| Source { name: self.name(partition), topic: TOPIC.into() })
            .collect()
    }

    fn rebalance(&mut self) {
        let (world, topic) = (&self.kafka.world, self.kafka.topic.lock());
        let all = 0..topic.partitions.len();
        let fair: Vec<_> =
            all.clone().filter(|partition| partition % self.member.1 == self.member.0).collect();
        let partitions = if world.fault("partitions that moved", 25) {
            all.clone().filter(|_| world.one_in(2)).collect()
        } else if self.topic_id != Some(topic.id) || (!world.is_stormy() && self.partitions != fair) {
            fair
        } else {
            return;
        };
        (self.topic_id, self.partitions, self.started) = (Some(topic.id), partitions, None);
        if world.one_in(2) {
            drop(self.reader.notices.send(Notice::Revoked(mpsc::channel().0)));
        }
        let families = vec![Family {
            prefix: format!("kafka/{TOPIC}/"),
            sources: all.map(|partition| self.name(partition)).collect(),
            topic: Some(TOPIC.into()),
        }];
        drop(self.reader.notices.send(Notice::Assigned(Assignment { sources: self.sources(), families })));
    }

    fn fetch(&mut self) -> Option<Batch> {
        let (world, topic, (epoch, offsets)) =
            (&self.kafka.world, self.kafka.topic.lock(), self.started.as_mut()?);
        let mut batch = Batch::new(*epoch);
        for (index, (&partition, next)) in self.partitions.iter().zip(offsets).enumerate() {
            let records = &topic.partitions[partition];
            let most = if world.is_stormy() { world.pick(0..20) as usize } else { usize::MAX };
            for (timestamp, value) in records[*next as usize..].iter().take(most) {
                batch.push(index, *next, Some(*timestamp), value);
                *next += 1;
            }
            let read_through = if *next == records.len() as u64 { world.now() } else { 0 };
            batch
                .progress
                .push((index, Advance { read_through, reachable_since: START, ..Advance::default() }));
        }
        Some(batch)
    }
}
