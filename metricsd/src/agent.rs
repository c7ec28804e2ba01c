//! Puts the agent together, short of what takes events out of the spool.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use metricsd_config::listener::Listener;
use metricsd_config::logs::Outage;
use metricsd_schemas::id::StreamId;
use metricsd_schemas::time;
use tokio_util::sync::CancellationToken;

use crate::http::Api;
use crate::intake::{AgentDimensions, Intake, Repeats};
use crate::settings::AgentSettings;
use crate::ship::TopicLimit;
use crate::spool::{Lane, Queue, Quota, Spool, Writer};
use crate::status;

/// One topic's events, for a shipper to take.
#[derive(Clone)]
pub struct Outlet {
    pub lane: Arc<Lane>,
    pub limit: Arc<TopicLimit>,
    /// Why shipping is failing, while it is.
    pub outage: Arc<Outage>,
}

pub struct Agent {
    /// The configured topic, then those for which earlier starts left events.
    pub outlets: Vec<Outlet>,
    pub listener: Listener,
    intake: Arc<Intake>,
    queue: Arc<Queue>,
    spool: Spool,
}

impl Agent {
    pub async fn start(settings: &AgentSettings, spool: &Path, topic: &str) -> Result<Self> {
        let host = gethostname::gethostname();
        let dimensions = AgentDimensions::new(&host.to_string_lossy(), &settings.dimensions);
        let dimensions = Arc::new(dimensions.context("bad --dimension")?);
        let spool = Spool::open(spool, Quota::new(settings.spool_limit, settings.spool_reserve))?;
        let listener = Listener::bind(&settings.listen, "--listen").await?;

        let outlet = |lane: Arc<Lane>| {
            let outage = Arc::new(Outage::new(format!("shipping to the topic {}", lane.topic)));
            Outlet { lane, limit: Arc::default(), outage }
        };
        let mut outlets = vec![outlet(spool.lane(topic)?)];
        let mut lanes = vec![outlets[0].lane.clone()];
        for earlier in spool.topics()?.iter().filter(|earlier| *earlier != topic) {
            let lane = spool.lane(earlier)?;
            lanes.push(lane.clone());
            if lane.unshipped_bytes() > 0 || !lane.parked().is_empty() {
                tracing::info!("the spool also holds events for {earlier}, which are sent there");
                outlets.push(outlet(lane));
            }
        }
        let repeats = Repeats::load(lanes, settings.repeat_window, settings.repeat_limit, time::now())
            .context("cannot read the spool's receipts")?;
        let for_heartbeats = dimensions.clone();
        let framer = Box::new(move |heartbeat| for_heartbeats.heartbeat_frame(heartbeat));
        let writer = Writer::new(outlets[0].lane.clone(), random_stream, framer);
        let queue = Arc::new(Queue::start(writer, settings.heartbeat)?);
        let intake = Arc::new(Intake::new(
            dimensions,
            queue.clone(),
            outlets[0].limit.clone(),
            repeats,
            settings.body_timeout,
        ));
        Ok(Self { outlets, listener, intake, queue, spool })
    }

    /// Accepts events until `stop`, then seals the stream. The spool stays locked while the result lives.
    pub async fn serve(self, stop: CancellationToken) -> Spool {
        let others = status::routes(self.outlets, self.queue.clone());
        tracing::info!("accepting events on http://{}", self.listener.address);
        self.listener.serve(Api::new(self.intake, others), stop).await;
        self.queue.close();
        self.spool
    }
}

fn random_stream() -> StreamId {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    StreamId(u128::from_le_bytes(bytes))
}
