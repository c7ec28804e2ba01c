//! What a running agent says of itself.

use std::sync::Arc;

use axum::Router;
use metricsd_config::metrics;

use crate::agent::Outlet;
use crate::metrics::METRICS;
use crate::spool::Queue;

/// The agent is ready while its spool takes events, whether or not Kafka does.
pub(crate) fn routes(outlets: Vec<Outlet>, queue: Arc<Queue>) -> Router {
    metrics::routes(move || {
        for Outlet { lane, .. } in &outlets {
            METRICS.spool_bytes.with_label_values(&[&lane.topic]).set(lane.unshipped_bytes() as i64);
            METRICS.parked.with_label_values(&[&lane.topic]).set(lane.parked().len() as i64);
        }
        queue.trouble().map_or(Ok(()), Err)
    })
}
