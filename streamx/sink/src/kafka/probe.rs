//! Asks the brokers about topics and offsets, on a connection that is not behind a waiting fetch.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use metricsd_config::kafka::{Reporter, TopicDescription, describe_topic};
use metricsd_schemas::time;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

const TIMEOUT: Duration = Duration::from_secs(3);

/// The topics that exist.
pub(super) type Topics = BTreeMap<String, TopicDescription>;

pub(super) struct Probe {
    client: BaseConsumer<Reporter>,
    names: Vec<String>,
    /// When the current run of answers without a failure began.
    reachable_since: Option<i64>,
}

impl Probe {
    pub fn new(config: &ClientConfig, topics: &[String], reporter: Reporter) -> Result<Self> {
        Ok(Self {
            client: config.create_with_context(reporter)?,
            names: topics.to_vec(),
            reachable_since: None,
        })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn reporter(&self) -> &Reporter {
        self.client.context()
    }

    pub fn failed(&mut self, error: &anyhow::Error) {
        self.reachable_since = None;
        self.serve_events();
        self.reporter().0.failed(format!("{error:#}"));
    }

    /// Notes that Kafka answers, and returns since when it has.
    pub fn succeeded(&mut self) -> i64 {
        self.reporter().0.succeeded();
        *self.reachable_since.get_or_insert_with(time::now)
    }

    /// The client's own errors name a cause, such as a wrong password, where a timeout does not.
    fn serve_events(&self) {
        while self.client.poll(Duration::ZERO).is_some() {}
    }

    pub fn topics(&self) -> Result<Topics> {
        self.serve_events();
        let mut topics = Topics::new();
        for name in &self.names {
            let described =
                describe_topic(self.client.client(), name, TIMEOUT).context("cannot reach Kafka")?;
            topics.extend(described.map(|description| (name.clone(), description)));
        }
        Ok(topics)
    }

    /// Each partition's first offset, or its end as far as transactions are settled.
    pub fn offsets<'a>(
        &self,
        partitions: impl Iterator<Item = (&'a str, i32)>,
        which: Offset,
    ) -> Result<Vec<u64>> {
        let mut asked = TopicPartitionList::new();
        for (topic, partition) in partitions {
            asked.add_partition_offset(topic, partition, which)?;
        }
        if asked.count() == 0 {
            return Ok(Vec::new());
        }
        let answered =
            self.client.offsets_for_times(asked, TIMEOUT).context("cannot read the partitions' offsets")?;
        let offset = |element: &rdkafka::topic_partition_list::TopicPartitionListElem<'_>| match (
            element.error(),
            element.offset(),
        ) {
            (Ok(()), Offset::Offset(offset)) => Ok(offset as u64),
            (error, _) => bail!("{} [{}] gives no offset: {error:?}", element.topic(), element.partition()),
        };
        answered.elements().iter().map(offset).collect()
    }
}
