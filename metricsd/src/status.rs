//! What a running agent says of itself.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use metricsd_config::metrics;
use metricsd_config::reload::{self, Current};
use metricsd_schemas::time;
use serde::{Deserialize, Serialize};

use crate::intake::Route;
use crate::metrics::METRICS;
use crate::ship::Outlet;
use crate::spool::Cursor;

pub const STATUS_PATH: &str = "/status";
const LISTED_PARKED_IDS: usize = 100;

/// The reply to `GET /status`. Counts are since the agent's start.
#[derive(Clone, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub accepted_events: u64,
    pub damaged_bytes: u64,
    /// Why the spool takes no events, while it does not.
    pub refusing: Option<String>,
    /// Why the last reload was refused, if it was.
    pub refused_reload: Option<String>,
    pub topics: Vec<TopicStatus>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TopicStatus {
    pub topic: String,
    pub unshipped_bytes: u64,
    pub oldest_age_seconds: Option<u64>,
    pub parked_events: usize,
    /// The first few.
    pub parked_ids: Vec<String>,
    /// Why shipping is failing, while it is.
    pub failure: Option<String>,
    /// Why reloaded Kafka settings are not in use, while they are not.
    pub reload_failure: Option<String>,
    pub shipped_to: Cursor,
    pub spooled_to: Cursor,
}

impl TopicStatus {
    fn of(Outlet { lane, outage, reload_outage, .. }: &Outlet) -> Self {
        // An event is parked before the cursor passes it, so in this order none is overlooked.
        let (shipped_to, unshipped_bytes, parked) = (lane.cursor(), lane.unshipped_bytes(), lane.parked());
        let oldest = METRICS.oldest.with_label_values(&[&lane.topic]).get();
        let age = (time::now() / 1000 - oldest).max(0) as u64;
        Self {
            topic: lane.topic.clone(),
            unshipped_bytes,
            oldest_age_seconds: (oldest > 0 && unshipped_bytes > 0).then_some(age),
            parked_events: parked.len(),
            parked_ids: parked.keys().take(LISTED_PARKED_IDS).map(ToString::to_string).collect(),
            failure: outage.cause(),
            reload_failure: reload_outage.cause(),
            shipped_to,
            spooled_to: lane.events_end(),
        }
    }
}

/// The agent is ready while its spool takes events, whether or not Kafka does.
pub(crate) fn routes(outlets: Current<Vec<Outlet>>, routes: Current<Vec<Route>>) -> Router {
    let status = move || Status {
        version: env!("CARGO_PKG_VERSION").into(),
        accepted_events: METRICS.accepted.get(),
        damaged_bytes: METRICS.damaged_bytes.get(),
        refusing: routes.get().iter().find_map(|route| route.queue.trouble()),
        refused_reload: reload::refusal(),
        topics: outlets.get().iter().map(TopicStatus::of).collect(),
    };
    let for_metrics = status.clone();
    let probe = move || {
        let Status { topics, refusing, .. } = for_metrics();
        for TopicStatus { topic, unshipped_bytes, parked_events, failure, reload_failure, .. } in topics {
            METRICS.reload_failing.with_label_values(&[&topic]).set(reload_failure.is_some().into());
            METRICS.failing.with_label_values(&[&topic]).set(failure.is_some().into());
            METRICS.spool_bytes.with_label_values(&[&topic]).set(unshipped_bytes as i64);
            METRICS.parked.with_label_values(&[&topic]).set(parked_events as i64);
        }
        refusing.map_or(Ok(()), Err)
    };
    let json = async move || {
        ([(CONTENT_TYPE, "application/json")], serde_json::to_string(&status()).expect("plain data") + "\n")
    };
    metrics::routes("metricsd", probe).route(STATUS_PATH, get(json))
}
