//! Feeds a worker from Kafka. The consumer group only shares out partitions and shows lag; where to
//! read comes from the commit log.

mod group;
mod partition;
mod probe;
mod session;

use std::sync::Arc;
use std::sync::mpsc::TryRecvError;
use std::time::Duration;

use anyhow::Result;
use metricsd_config::kafka::KafkaSettings;
use metricsd_config::logs::Outage;
use rdkafka::ClientConfig;
use streamx_lake::Lake;
use tokio::runtime::Handle;

use self::partition::show_lag;
use self::probe::Probe;
use self::session::Session;
use crate::feed::Reader;

const RETRY_AFTER: Duration = Duration::from_millis(500);

pub struct KafkaReader {
    config: ClientConfig,
    probe: Probe,
    pub outage: Arc<Outage>,
}

impl KafkaReader {
    /// Checks the settings, but does not wait for Kafka.
    pub fn new(settings: &KafkaSettings, topics: &[String], lake: &Lake) -> Result<Self> {
        let mut config = settings.client_config(&[
            ("client.id", "streamx"),
            ("auto.offset.reset", "error"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            // Eager, so that every worker commits before any partition moves.
            ("partition.assignment.strategy", "roundrobin"),
            ("session.timeout.ms", "10000"),
            ("heartbeat.interval.ms", "1000"),
            // What is fetched counts before it is decompressed, which can multiply it by ten.
            ("fetch.max.bytes", "1048576"),
            ("queued.max.messages.kbytes", "8192"),
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.wait.max.ms", "250"),
            ("receive.message.max.bytes", "200000000"),
        ])?;
        let outage = Arc::new(Outage::new(format!("reading from Kafka at {}", settings.brokers())));
        let probe = Probe::new(&config, topics, settings.reporter(outage.clone())?)?;
        config.set("group.id", group_name(lake));
        show_lag(topics, &[]);
        Ok(Self { config, probe, outage })
    }

    /// Reads until the worker is gone. It blocks, so give it a thread.
    pub fn run(mut self, feed: &Reader, runtime: &Handle) {
        // With no partitions, a command asks for nothing.
        while !matches!(feed.commands.try_recv(), Err(TryRecvError::Disconnected)) {
            let session = self.probe.topics().and_then(|topics| {
                anyhow::ensure!(
                    !topics.is_empty(),
                    "waiting for a topic to exist: {}",
                    self.probe.names().join(", ")
                );
                Session::join(&self.config, topics, &mut self.probe, feed, runtime)?.run()
            });
            show_lag(self.probe.names(), &[]);
            if let Err(error) = session {
                self.probe.failed(&error);
                std::thread::sleep(RETRY_AFTER);
            }
        }
    }
}

/// Two lakes, or a lake and its copy, must never split one topic between them.
pub fn group_name(lake: &Lake) -> String {
    let id = lake.id().chars().take(16).collect::<String>();
    format!("streamx-{id}-{:08x}", crc32fast::hash(lake.store.location().as_bytes()))
}
