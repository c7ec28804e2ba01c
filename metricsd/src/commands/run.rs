use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use metricsd::agent::{Agent, Outlet};
use metricsd::settings::AgentSettings;
use metricsd::ship::{KafkaTransport, Shipper};
use metricsd_config::kafka::{KafkaSettings, topic_name};
use metricsd_config::logs::LogSettings;
use metricsd_config::process;
use metricsd_schemas::DEFAULT_TOPIC;

use super::spool::SpoolFolder;

/// How long a stopping agent waits for Kafka. What is left is shipped after the next start.
const STOP_GRACE: Duration = Duration::from_secs(5);

/// Run the agent
#[derive(clap::Args)]
#[command(after_help = "Example:\n  metricsd run --brokers kafka-1:9092 --dimension cluster_id=etl-7")]
pub struct Run {
    /// The topic to ship to; created if missing and allowed
    #[arg(long, default_value = DEFAULT_TOPIC, value_parser = topic_name)]
    topic: String,
    #[command(flatten)]
    spool: SpoolFolder,
    #[command(flatten)]
    agent: AgentSettings,
    #[command(flatten)]
    kafka: KafkaSettings,
    #[command(flatten)]
    logs: LogSettings,
}

impl Run {
    pub async fn execute(self) -> Result<ExitCode> {
        self.logs.install();
        let stop = process::stop_signal()?;
        self.kafka.client_config(&[])?;
        let spool = self.spool.path()?;
        let agent = Agent::start(&self.agent, &spool, &self.topic).await?;
        tracing::info!("spooling in {}", spool.display());
        let outlets = agent.outlets.clone();
        for outlet in &outlets {
            let (lane, transport) = (outlet.lane.clone(), KafkaTransport::new(&self.kafka, outlet)?);
            std::thread::Builder::new().name("ship".into()).spawn(|| Shipper::new(lane, transport).run())?;
        }

        let _locked = agent.serve(stop).await;
        let deadline = Instant::now() + STOP_GRACE;
        for Outlet { lane, .. } in &outlets {
            if !lane.wait_until_shipped(deadline.saturating_duration_since(Instant::now())) {
                tracing::warn!(
                    "{} bytes for {} stay in the spool for the next start",
                    lane.unshipped_bytes(),
                    lane.topic
                );
            }
            lane.checkpoint();
        }
        Ok(ExitCode::SUCCESS)
    }
}
