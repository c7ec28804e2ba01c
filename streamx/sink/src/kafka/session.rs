//! One consumer, which lasts as long as the topics keep their ids and partitions.

use std::sync::mpsc::TryRecvError;
use std::time::{Duration, Instant};

use anyhow::Result;
use metricsd_schemas::record::Record;
use metricsd_schemas::time;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use streamx_lake::log::Advance;
use tokio::runtime::Handle;

use super::group::Membership;
use super::partition::{Partition, family, source_name};
use super::probe::{Probe, Topics};
use crate::feed::{Assignment, BATCH_BYTES, Batch, Command, Notice, Reader};
use crate::metrics::METRICS;

const GATHER_FOR: Duration = Duration::from_millis(100);
const PROBE_EVERY: Duration = Duration::from_secs(2);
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
        let consumer: BaseConsumer<_> =
            config.create_with_context(Membership { reporter, notices, changed: None.into() })?;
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
            Command::Start { epoch, sources, positions } => {
                if sources.iter().eq(self.partitions.iter().map(|partition| &partition.source))
                    && !sources.is_empty()
                {
                    self.stop_fetching()?;
                    (self.mode, self.batch) = (Mode::Starting(positions), Batch::new(epoch));
                }
            }
            Command::Committed { epoch, positions } if epoch == self.batch.epoch => {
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

    /// Polls until the batch is full or has waited long enough.
    fn gather(&mut self) -> Result<()> {
        // A batch that could not be sent takes no more records: they would precede its progress.
        if !self.batch.is_empty() {
            self.stop_fetching()?;
        }
        let (until, mut index) = (Instant::now() + GATHER_FOR, 0);
        let mut out_of_range = false;
        let mut wait = Duration::ZERO;
        loop {
            match self.consumer.poll(wait) {
                Some(Ok(message)) if matches!(self.mode, Mode::Fetching) => {
                    let address = (message.topic(), message.partition());
                    if self.partitions[index].address() != address {
                        let Some(found) = self.partitions.iter().position(|p| p.address() == address) else {
                            continue;
                        };
                        index = found;
                    }
                    let (partition, offset) = (&mut self.partitions[index], message.offset() as u64);
                    if offset < partition.next {
                        // The consumer followed a leader whose log was cut back.
                        out_of_range = true;
                        break;
                    }
                    (partition.next, partition.stale_position) = (offset + 1, None);
                    self.batch.bytes.reserve(BATCH_BYTES.saturating_sub(self.batch.bytes.len()));
                    self.batch.push(
                        index,
                        offset,
                        message.timestamp().to_millis(),
                        message.payload().unwrap_or_default(),
                    );
                    if self.batch.is_full() {
                        break;
                    }
                    wait = Duration::ZERO;
                    continue;
                }
                Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset))) => {
                    out_of_range = true;
                    break;
                }
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(error.into()),
                // The consumer has reported other errors, and retries by itself.
                _ => {}
            }
            wait = until.saturating_duration_since(Instant::now());
            if wait.is_zero() || self.consumer.context().changed.lock().is_some() {
                break;
            }
        }
        let changed = self.consumer.context().changed.lock().take();
        if let Some(assigned) = changed {
            let known = |(topic, number): &(String, i32)| {
                Some(Partition::new(topic, self.topics.get(topic)?, *number))
            };
            self.partitions = assigned.iter().filter_map(known).collect();
            self.announce();
        } else if out_of_range {
            self.stop_fetching()?;
            self.announce();
        }
        Ok(())
    }

    /// Asks the worker where to read.
    fn announce(&mut self) {
        (self.mode, self.batch) = (Mode::AwaitingPositions, Batch::default());
        let sources = self.partitions.iter().map(|partition| partition.source.clone()).collect();
        let families = self.topics.iter().map(|(topic, description)| {
            (
                family(topic),
                (0..description.partitions).map(|number| source_name(topic, description, number)).collect(),
            )
        });
        drop(self.feed.notices.send(Notice::Assigned(Assignment { sources, families: families.collect() })));
    }

    fn stop_fetching(&mut self) -> Result<()> {
        if matches!(self.mode, Mode::Fetching) {
            self.consumer.assign(&TopicPartitionList::new())?;
            self.mode = Mode::Paused;
        }
        Ok(())
    }

    fn fetch(&mut self) -> Result<()> {
        self.consumer.assign(&self.offsets(self.partitions.iter().map(|partition| Some(partition.next)))?)?;
        let stale = self.consumer_positions()?;
        self.partitions
            .iter_mut()
            .zip(stale)
            .for_each(|(partition, position)| partition.stale_position = position);
        self.mode = Mode::Fetching;
        Ok(())
    }

    fn consumer_positions(&self) -> Result<Vec<Option<u64>>> {
        let positions = self.consumer.position()?;
        let position = |partition: &Partition| match positions
            .find_partition(&partition.source.topic, partition.number)?
            .offset()
        {
            Offset::Offset(offset) => Some(offset as u64),
            _ => None,
        };
        Ok(self.partitions.iter().map(position).collect())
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

    /// Compares the partitions with their ends: to start reading, or to tell the worker how far it has come.
    fn measure(&mut self) -> Result<()> {
        let now = time::now();
        let ask = |which| self.probe.offsets(self.partitions.iter().map(Partition::address), which);
        let ends = ask(Offset::End)?;
        if let Mode::Starting(logged) = &self.mode {
            let firsts = ask(Offset::Beginning)?;
            for (index, partition) in self.partitions.iter_mut().enumerate() {
                let advance = partition.start(logged[index], firsts[index], ends[index].max(firsts[index]));
                self.batch.progress.extend(advance.map(|advance| (index, advance)));
            }
            self.mode = Mode::Paused;
        }
        let reachable_since = self.probe.succeeded();
        if matches!(self.mode, Mode::AwaitingPositions) {
            return Ok(());
        }
        // The consumer's position also passes transaction markers, which no poll returns.
        for (index, position) in self.consumer_positions()?.into_iter().enumerate() {
            let partition = &mut self.partitions[index];
            partition.next =
                partition.next.max(position.filter(|_| position != partition.stale_position).unwrap_or(0));
            let read_through = partition.sample(ends[index], now);
            let advance =
                Advance { to: Some(partition.next), read_through, reachable_since, ..Advance::default() };
            self.batch.progress.push((index, advance));
        }
        for topic in self.topics.keys() {
            let own =
                self.partitions.iter().zip(&ends).filter(|(partition, _)| partition.source.topic == *topic);
            let lag: u64 = own.map(|(partition, end)| end.saturating_sub(partition.next)).sum();
            METRICS.lag.with_label_values(&[topic]).set(lag as i64);
        }
        Ok(())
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
