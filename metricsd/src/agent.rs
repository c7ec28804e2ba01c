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
use crate::intake::{AgentDimensions, Intake, Repeats, Route, configured_dimensions};
use crate::settings::AgentSettings;
use crate::ship::TopicLimit;
use crate::spool::{Lane, Queue, Quota, Spool, Writer};
use crate::{status, thrift};

/// One topic's events, for a shipper to take.
#[derive(Clone)]
pub struct Outlet {
    pub lane: Arc<Lane>,
    pub limit: Arc<TopicLimit>,
    /// Why shipping is failing, while it is.
    pub outage: Arc<Outage>,
}

pub struct Agent {
    /// The configured topic, those of the pipeline rules, then those for which earlier starts left events.
    pub outlets: Vec<Outlet>,
    pub listener: Listener,
    thrift_listener: Option<Listener>,
    intake: Arc<Intake>,
    queues: Vec<Arc<Queue>>,
    spool: Spool,
}

impl Agent {
    pub async fn start(settings: &AgentSettings, spool: &Path, topic: &str) -> Result<Self> {
        let host = gethostname::gethostname();
        let dimensions = AgentDimensions::new(&host.to_string_lossy(), &configured_dimensions(settings)?);
        let dimensions = Arc::new(dimensions.context("bad --dimension")?);
        let spool = Spool::open(spool, Quota::new(settings.spool_limit, settings.spool_reserve))?;
        let listener = Listener::bind(&settings.listen, "--listen", &settings.listeners).await?;
        let thrift_listener = match &settings.thrift_listen {
            Some(address) => Some(Listener::bind(address, "--thrift-listen", &settings.listeners).await?),
            None => None,
        };

        let mut topics = vec![topic.to_owned()];
        add_new(&mut topics, settings.pipeline.iter().filter_map(|rule| rule.topic.clone()));
        let in_use = topics.len();
        add_new(&mut topics, spool.topics()?);
        let lanes = topics.iter().map(|topic| spool.lane(topic)).collect::<Result<Vec<_>>>()?;
        let repeats =
            Repeats::load(lanes.clone(), settings.repeat_window, settings.repeat_limit, time::now())
                .context("cannot read the spool's receipts")?;

        let (mut outlets, mut routes) = (Vec::new(), Vec::new());
        for lane in lanes {
            let (topic, limit) = (lane.topic.clone(), Arc::<TopicLimit>::default());
            let outage = Arc::new(Outage::new(format!("shipping to the topic {topic}")));
            if routes.len() < in_use {
                let dimensions = dimensions.clone();
                let framer = Box::new(move |heartbeat| dimensions.heartbeat_frame(heartbeat));
                let queue =
                    Queue::start(Writer::new(lane.clone(), random_stream, framer), settings.heartbeat)?;
                routes.push(Route { topic, queue: Arc::new(queue), limit: limit.clone() });
            } else if lane.unshipped_bytes() > 0 || !lane.parked().is_empty() {
                tracing::info!("the spool also holds events for {topic}, which are sent there");
            } else {
                continue;
            }
            outlets.push(Outlet { lane, limit, outage });
        }
        let queues = routes.iter().map(|route| route.queue.clone()).collect();
        let intake = Arc::new(Intake::new(settings, dimensions, routes, repeats));
        Ok(Self { outlets, listener, thrift_listener, intake, queues, spool })
    }

    /// Accepts events until `stop`, then seals the streams. The spool stays locked while the result lives.
    pub async fn serve(self, stop: CancellationToken) -> Spool {
        let others = status::routes(self.outlets, self.queues.clone());
        tracing::info!("accepting events on {}", self.listener.url());
        let over_http = self.listener.serve(Api::new(self.intake.clone(), others), stop.clone());
        let over_thrift = async {
            if let Some(listener) = self.thrift_listener {
                tracing::info!("accepting Thrift calls on {}", listener.address);
                thrift::serve(listener, self.intake, stop).await;
            }
        };
        tokio::join!(over_http, over_thrift);
        self.queues.iter().for_each(|queue| queue.close());
        self.spool
    }
}

fn add_new(topics: &mut Vec<String>, more: impl IntoIterator<Item = String>) {
    for topic in more {
        if !topics.contains(&topic) {
            topics.push(topic);
        }
    }
}

fn random_stream() -> StreamId {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    StreamId(u128::from_le_bytes(bytes))
}
