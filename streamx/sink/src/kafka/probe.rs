//! Asks the brokers about topics and offsets, on a connection that is not behind a waiting fetch.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use metricsd_config::kafka::{Reporter, TopicDescription, describe_topic};
use metricsd_schemas::time;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use streamx_lake::ingest::SourceProgress;

const TIMEOUT: Duration = Duration::from_secs(3);

/// The topics that exist.
pub(super) type Topics = BTreeMap<String, TopicDescription>;

pub(super) struct Probe {
    client: BaseConsumer<Reporter>,
    names: Vec<String>,
    /// When the current run of answers began, and when the latest came.
    reachable: std::ops::Range<i64>,
}

impl Probe {
    pub fn new(config: &ClientConfig, topics: &[String], reporter: Reporter) -> Result<Self> {
        Ok(Self { client: config.create_with_context(reporter)?, names: topics.to_vec(), reachable: 0..0 })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn reporter(&self) -> &Reporter {
        self.client.context()
    }

    pub fn failed(&self, error: &anyhow::Error) {
        self.serve_events(Duration::from_millis(10));
        self.reporter().failed(&format!("{error:#}"));
    }

    /// Notes that Kafka answers, and returns since when it has.
    pub fn answered(&mut self) -> i64 {
        let now = time::now();
        let is_unbroken = now - self.reachable.end <= SourceProgress::BRIEF_BREAK_MS;
        self.reachable = if is_unbroken { self.reachable.start } else { now }..now;
        self.reachable.start
    }

    /// The client's own errors name a cause, such as a wrong password, where a timeout does not.
    /// Polling also renews its token. A poll of no time would stop at the first log line.
    fn serve_events(&self, wait: Duration) {
        while self.client.poll(wait).is_some() {}
    }

    pub fn topics(&self) -> Result<Topics> {
        self.serve_events(Duration::from_millis(1));
        let mut topics = Topics::new();
        for name in &self.names {
            let described =
                describe_topic(self.client.client(), name, TIMEOUT).context("cannot reach Kafka")?;
            topics.extend(described.map(|description| (name.clone(), description)));
        }
        Ok(topics)
    }

    /// For each partition, its first offset, its end before any open transaction, or its first
    /// offset from a time on. `None` for a partition without a leader, which must not hold up the others.
    pub fn offsets<'a>(
        &self,
        partitions: impl Iterator<Item = ((&'a str, i32), Offset)>,
    ) -> Result<Vec<Option<u64>>> {
        let mut asked = TopicPartitionList::new();
        for ((topic, partition), which) in partitions {
            asked.add_partition_offset(topic, partition, which)?;
        }
        if asked.count() == 0 {
            return Ok(Vec::new());
        }
        let answered =
            self.client.offsets_for_times(asked, TIMEOUT).context("cannot read the partitions' offsets")?;
        let offsets =
            answered.elements().into_iter().map(|element| element.error().ok().and(plain(element.offset())));
        Ok(offsets.collect())
    }
}

pub(super) fn plain(offset: Offset) -> Option<u64> {
    if let Offset::Offset(offset) = offset { Some(offset as u64) } else { None }
}
