//! One consumer, which lasts as long as the topics keep their ids and partitions.

mod fetch;
mod measure;

use std::sync::mpsc::TryRecvError;
use std::time::{Duration, Instant};

use anyhow::Result;
use metricsd_schemas::record::Record;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use streamx_lake::ingest::Family;
use tokio::runtime::Handle;

use super::group::Membership;
use super::partition::{Partition, family, show_lag, source_name};
use super::probe::{Probe, Topics};
use crate::feed::{Assignment, Batch, Command, Notice, Reader};

const PROBE_EVERY: Duration = Duration::from_secs(2);
/// Sooner after records, so that the flush that holds them can also say that nothing else was there.
const PROBE_AFTER_RECORDS: Duration = Duration::from_millis(400);
/// How long to wait for a busy worker before fetching stops, so that polling can go on.
const PAUSE_AFTER: Duration = Duration::from_secs(3);

pub(super) struct Session<'a> {
    consumer: BaseConsumer<Membership>,
    topics: Topics,
    probe: &'a mut Probe,
    feed: &'a Reader,
    runtime: &'a Handle,
    partitions: Vec<Partition>,
    mode: Mode,
    batch: Batch,
    probe_due: Instant,
    /// The consumer met an offset that a partition no longer has, and did not say which.
    out_of_range: bool,
}

enum Mode {
    AwaitingPositions,
    /// The worker has given these, and Kafka has yet to say whether it still has them.
    Starting(Vec<Option<u64>>),
    Fetching,
    Paused,
}

impl<'a> Session<'a> {
    pub fn join(
        config: &ClientConfig,
        topics: Topics,
        probe: &'a mut Probe,
        feed: &'a Reader,
        runtime: &'a Handle,
    ) -> Result<Self> {
        let (reporter, notices) = (probe.reporter().clone(), feed.notices.clone());
        let consumer: BaseConsumer<_> = config.create_with_context(Membership::new(reporter, notices))?;
        consumer.subscribe(&Vec::from_iter(topics.keys().map(String::as_str)))?;
        let (partitions, mode, batch) = (Vec::new(), Mode::AwaitingPositions, Batch::default());
        Ok(Self {
            consumer,
            topics,
            probe,
            feed,
            runtime,
            partitions,
            mode,
            batch,
            probe_due: Instant::now(),
            out_of_range: false,
        })
    }

    /// Returns when the topics have changed, the consumer is beyond repair, or the worker is gone.
    pub fn run(mut self) -> Result<()> {
        loop {
            match self.feed.commands.try_recv() {
                Ok(command) => self.obey(command)?,
                Err(TryRecvError::Disconnected) => return Ok(()),
                Err(TryRecvError::Empty) => {
                    self.gather()?;
                    match self.check_and_send() {
                        Ok(true) => {}
                        Ok(false) => return Ok(()),
                        Err(error) => {
                            self.probe.failed(&error);
                            self.probe_due = Instant::now() + PROBE_EVERY;
                        }
                    }
                }
            }
        }
    }

    fn obey(&mut self, command: Command) -> Result<()> {
        match command {
            Command::Start { epoch, sources, positions, newest_records } => {
                if sources.iter().eq(self.partitions.iter().map(|partition| &partition.source))
                    && !sources.is_empty()
                {
                    self.stop_fetching()?;
                    self.partitions
                        .iter_mut()
                        .zip(newest_records)
                        .for_each(|(p, time)| p.newest_record = time);
                    (self.mode, self.batch) = (Mode::Starting(positions), Batch::new(epoch));
                }
            }
            Command::Committed { epoch, positions } if epoch == self.batch.epoch => {
                for (partition, position) in self.partitions.iter_mut().zip(&positions) {
                    partition.committed = position.unwrap_or(partition.committed);
                }
                show_lag(self.probe.names(), &self.partitions);
                let offsets = self.offsets(positions)?;
                if offsets.count() > 0 {
                    // Only lag monitors read these, so a failure costs nothing.
                    let _ = self.consumer.commit(&offsets, CommitMode::Async);
                }
            }
            Command::Committed { .. } => {}
        }
        Ok(())
    }

    fn offsets(&self, positions: impl IntoIterator<Item = Option<u64>>) -> Result<TopicPartitionList> {
        let mut offsets = TopicPartitionList::new();
        for (partition, position) in self.partitions.iter().zip(positions) {
            if let Some(position) = position {
                offsets.add_partition_offset(
                    &partition.source.topic,
                    partition.number,
                    Offset::Offset(position as i64),
                )?;
            }
        }
        Ok(offsets)
    }

    /// Fills the batch, and asks for a new start if the partitions or their offsets have changed.
    fn gather(&mut self) -> Result<()> {
        // A batch that could not be sent takes no more records: they would precede its progress.
        if !self.batch.is_empty() {
            self.stop_fetching()?;
        }
        let in_range = self.poll()?;
        if !self.batch.records.is_empty() {
            self.probe_due = self.probe_due.min(Instant::now() + PROBE_AFTER_RECORDS);
        }
        let changed = self.consumer.context().changed.lock().take();
        if let Some(assigned) = changed {
            let known = |(topic, number): &(String, i32)| {
                Some(Partition::new(topic, self.topics.get(topic)?, *number))
            };
            self.partitions = assigned.iter().filter_map(known).collect();
            show_lag(self.probe.names(), &self.partitions);
            self.announce();
        } else if !in_range {
            self.stop_fetching()?;
            self.announce();
        }
        Ok(())
    }

    /// Asks the worker where to read.
    fn announce(&mut self) {
        (self.mode, self.batch) = (Mode::AwaitingPositions, Batch::default());
        let sources = self.partitions.iter().map(|partition| partition.source.clone()).collect();
        let families = self.topics.iter().map(|(topic, description)| Family {
            prefix: family(topic),
            sources: (0..description.partitions)
                .map(|number| source_name(topic, description, number))
                .collect(),
            topic: Some(topic.clone()),
        });
        drop(self.feed.notices.send(Notice::Assigned(Assignment { sources, families: families.collect() })));
    }

    /// False if the topics have changed.
    fn check_and_send(&mut self) -> Result<bool> {
        let is_due = Instant::now() >= self.probe_due || matches!(self.mode, Mode::Starting(_));
        // Records without ids are known by their offsets alone, which must not be a recreated topic's.
        let Batch { records, bytes, .. } = &self.batch;
        let has_plain = records.iter().any(|record| !Record::is_map(&bytes[record.value.clone()]));
        if (is_due || has_plain) && self.probe.topics()? != self.topics {
            return if has_plain { Ok(false) } else { self.send().map(|()| false) };
        }
        if is_due {
            self.measure()?;
            self.probe_due = Instant::now() + PROBE_EVERY;
        }
        self.send().map(|()| true)
    }

    fn send(&mut self) -> Result<()> {
        if !self.batch.is_empty() {
            let room = self
                .runtime
                .block_on(async { tokio::time::timeout(PAUSE_AFTER, self.feed.batches.reserve()).await });
            let Ok(Ok(room)) = room else { return self.stop_fetching() };
            let next = Batch::new(self.batch.epoch);
            room.send(std::mem::replace(&mut self.batch, next));
        }
        if matches!(self.mode, Mode::Paused) { self.fetch() } else { Ok(()) }
    }
}
