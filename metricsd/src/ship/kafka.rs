//! The idempotent producer, and the set-up of its topic.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use metricsd_config::kafka::{KafkaSettings, Reporter, describe_topic};
use metricsd_schemas::MAX_PAYLOAD_BYTES;
use metricsd_schemas::id::EventId;
use parking_lot::Mutex;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};

use super::{Fate, TopicLimit, Transport};
use crate::agent::Outlet;

/// Fits the largest payload with its dimensions.
const MAX_RECORD_BYTES: usize = MAX_PAYLOAD_BYTES + (1 << 20);
/// What Kafka's batch and record headers and a key add to a record's value.
const BATCH_OVERHEAD_BYTES: usize = 160;
const BATCH_BYTES: usize = 1_000_000;
const NEW_TOPIC_PARTITIONS: i32 = 12;
/// A stream changes partition only every 2^18 events, which keeps the lake's id ranges few.
const RUN_BITS: u32 = 18;
const ASK_TIMEOUT: Duration = Duration::from_secs(3);
const RELEARN_EVERY: Duration = Duration::from_secs(300);
const RETRY_PARKED_EVERY: Duration = Duration::from_secs(600);

pub struct KafkaTransport {
    config: ClientConfig,
    topic: String,
    limit: Arc<TopicLimit>,
    reporter: Reporter,
    connection: Option<Connection>,
    /// When, and under which settings of the topic, parked events were last tried.
    tried_parked: Option<(Instant, TopicFacts)>,
}

struct Connection {
    producer: BaseProducer<Fates>,
    facts: TopicFacts,
    learned_at: Instant,
}

#[derive(Clone, Copy, PartialEq)]
struct TopicFacts {
    partitions: i32,
    /// `None` if the agent may not read the topic's settings.
    batch_limit: Option<usize>,
    compacted: bool,
}

impl KafkaTransport {
    /// Checks the settings, but does not contact Kafka.
    pub fn new(settings: &KafkaSettings, Outlet { lane, limit, outage }: &Outlet) -> Result<Self> {
        let config = settings.client_config(&[
            ("client.id", "metricsd"),
            ("enable.idempotence", "true"),
            ("compression.type", "snappy"),
            ("linger.ms", "5"),
            ("message.max.bytes", &MAX_RECORD_BYTES.to_string()),
            // A record that expires is still in the spool, and is sent again on a new connection.
            ("message.timeout.ms", "60000"),
            ("topic.metadata.propagation.max.ms", "3000"),
        ])?;
        let (topic, reporter) = (lane.topic.clone(), Reporter(outage.clone()));
        Ok(Self { config, topic, limit: limit.clone(), reporter, connection: None, tried_parked: None })
    }

    fn producer(&self, config: &ClientConfig) -> Result<BaseProducer<Fates>> {
        Ok(config.create_with_context(Fates { reporter: self.reporter.clone(), fates: Mutex::default() })?)
    }

    /// Learns the topic's facts again, and replaces the producer if they changed.
    fn connect(&mut self) -> Result<()> {
        let facts = self.learn_topic()?;
        self.limit
            .set(facts.batch_limit.map_or(usize::MAX, |limit| limit.saturating_sub(BATCH_OVERHEAD_BYTES)));
        let producer = match self.connection.take() {
            Some(connection) if connection.facts == facts => connection.producer,
            _ => {
                let batch_bytes = facts.batch_limit.unwrap_or(BATCH_BYTES).clamp(1, BATCH_BYTES);
                let mut config = self.config.clone();
                config.set("batch.size", self.config.get("batch.size").unwrap_or(&batch_bytes.to_string()));
                self.producer(&config)?
            }
        };
        self.connection = Some(Connection { producer, facts, learned_at: Instant::now() });
        Ok(())
    }

    /// Creates the topic if it is missing and the agent is allowed to.
    fn learn_topic(&self) -> Result<TopicFacts> {
        let probe = self.producer(&self.config)?;
        let described = describe_topic(probe.client(), &self.topic, ASK_TIMEOUT);
        if described.is_err() {
            // The client's own errors name the cause, such as a wrong password; a timeout does not.
            probe.poll(Duration::from_millis(10));
        }
        let brokers = self.config.get("bootstrap.servers").unwrap_or_default();
        let described = described.with_context(|| format!("cannot reach Kafka at {brokers}"))?;
        let admin: AdminClient<_> = self.config.create_with_context(self.reporter.clone())?;
        let options =
            AdminOptions::new().request_timeout(Some(ASK_TIMEOUT * 3)).operation_timeout(Some(ASK_TIMEOUT));
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        let mut creation = Ok(());
        if described.is_none() {
            let brokers = probe.client().fetch_metadata(None, ASK_TIMEOUT)?.brokers().len();
            let (replicas, limit) =
                (TopicReplication::Fixed(brokers.clamp(1, 3) as i32), MAX_RECORD_BYTES.to_string());
            let topic = NewTopic::new(&self.topic, NEW_TOPIC_PARTITIONS, replicas)
                .set("max.message.bytes", &limit)
                .set("min.insync.replicas", if brokers >= 3 { "2" } else { "1" });
            creation = runtime
                .block_on(admin.create_topics([&topic], &options))?
                .remove(0)
                .map(drop)
                .map_err(|e| e.1);
        }
        // A broker that forbids the request above may still create the topic on this one.
        let metadata = probe.client().fetch_metadata(Some(&self.topic), ASK_TIMEOUT)?;
        let partitions = metadata.topics().first().map_or(0, |topic| topic.partitions().len()) as i32;
        match creation {
            Err(cause) if partitions == 0 => {
                bail!("the topic does not exist, and creating it failed: {cause}")
            }
            Ok(()) if partitions == 0 => bail!("the topic has no partitions yet"),
            _ => {}
        }
        let settings =
            runtime.block_on(admin.describe_configs([&ResourceSpecifier::Topic(&self.topic)], &options))?;
        let setting = |name| settings.first()?.as_ref().ok()?.get(name)?.value.clone();
        Ok(TopicFacts {
            partitions,
            batch_limit: setting("max.message.bytes").and_then(|limit| limit.parse().ok()),
            compacted: setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
        })
    }

    fn reconnect(&mut self) {
        if let Err(error) = self.connect() {
            self.reporter.0.failed(format!("{error:#}"));
        }
    }
}

impl Transport for KafkaTransport {
    fn deliver(&mut self, records: &[(EventId, &[u8])]) -> Vec<Fate> {
        if self.connection.is_none() {
            self.reconnect();
        }
        let Some(connection) = &self.connection else { return vec![Fate::Unknown; records.len()] };
        let fates = connection.deliver(&self.topic, records);
        if fates.contains(&Fate::Unknown) {
            self.connection = None;
        } else {
            self.reporter.0.succeeded();
        }
        if fates.iter().any(|fate| matches!(fate, Fate::Refused(_))) {
            self.limit.doubt();
        }
        fates
    }

    fn upkeep(&mut self, has_parked: bool) -> bool {
        let Some(connection) = &self.connection else { return false };
        connection.producer.poll(Duration::from_millis(1));
        if self.limit.take_doubt() || has_parked || connection.learned_at.elapsed() >= RELEARN_EVERY {
            self.reconnect();
        }
        let Some(Connection { facts, .. }) = self.connection else { return false };
        let worth_trying = has_parked
            && self
                .tried_parked
                .is_none_or(|(at, tried)| tried != facts || at.elapsed() >= RETRY_PARKED_EVERY);
        if worth_trying {
            self.tried_parked = Some((Instant::now(), facts));
        }
        worth_trying
    }
}

impl Connection {
    fn deliver(&self, topic: &str, records: &[(EventId, &[u8])]) -> Vec<Fate> {
        let context = self.producer.context();
        *context.fates.lock() = (vec![Fate::Unknown; records.len()], 0);
        for (index, &(id, value)) in records.iter().enumerate() {
            let run = (id.stream.0 as u64).wrapping_add(id.number >> RUN_BITS);
            let partition = (run % self.facts.partitions as u64) as i32;
            // A compacted topic needs a key, and keeps every record only if the keys differ.
            let key = self.facts.compacted.then(|| id.to_string());
            let mut record = BaseRecord::with_opaque_to(topic, index).partition(partition).payload(value);
            record.key = key.as_ref();
            while let Err((error, unsent)) = self.producer.send(record) {
                if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                    context.settle(index, Some(&error));
                    break;
                }
                self.producer.poll(Duration::from_millis(10));
                record = unsent;
            }
        }
        // A poll always lasts its whole time, so it starts short and grows while Kafka is slow.
        let started = Instant::now();
        while context.fates.lock().1 < records.len() {
            self.producer
                .poll((started.elapsed() / 4).clamp(Duration::from_millis(4), Duration::from_millis(250)));
        }
        std::mem::take(&mut context.fates.lock().0)
    }
}

/// Collects delivery reports: each record's fate, and how many are known.
struct Fates {
    reporter: Reporter,
    fates: Mutex<(Vec<Fate>, usize)>,
}

impl Fates {
    fn settle(&self, index: usize, error: Option<&KafkaError>) {
        use RDKafkaErrorCode::{
            InvalidMessageSize, InvalidRecord, MessageBatchTooLarge, MessageSizeTooLarge,
        };
        let fate = match error.map(|error| (error, error.rdkafka_error_code())) {
            None => Fate::Stored,
            Some((
                _,
                Some(
                    code @ (MessageSizeTooLarge | MessageBatchTooLarge | InvalidMessageSize | InvalidRecord),
                ),
            )) => Fate::Refused(code.to_string()),
            Some((error, _)) => {
                self.reporter.0.failed(error);
                Fate::Unknown
            }
        };
        let (fates, settled) = &mut *self.fates.lock();
        fates[index] = fate;
        *settled += 1;
    }
}

impl ClientContext for Fates {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.reporter.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.reporter.error(error, reason);
    }
}

impl ProducerContext for Fates {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, index: usize) {
        self.settle(index, result.as_ref().err().map(|(error, _)| error));
    }
}
