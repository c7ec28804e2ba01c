//! Prometheus metrics in one registry per process, and the routes that every listener has.

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use parking_lot::Mutex;
pub use prometheus::{Histogram, IntCounter, IntCounterVec, IntGauge, IntGaugeVec};

const UNIQUE: &str = "each metric has a valid name and is made once";

pub fn counter(name: &str, help: &str) -> IntCounter {
    prometheus::register_int_counter!(name, help).expect(UNIQUE)
}

/// `values` are all that the label takes. Each starts at 0, or `rate()` would miss its first increase.
pub fn counter_by(name: &str, help: &str, label: &str, values: &[&str]) -> IntCounterVec {
    let counters = prometheus::register_int_counter_vec!(name, help, &[label]).expect(UNIQUE);
    values.iter().for_each(|value| counters.with_label_values(&[value]).reset());
    counters
}

pub fn gauge(name: &str, help: &str) -> IntGauge {
    prometheus::register_int_gauge!(name, help).expect(UNIQUE)
}

pub fn gauge_by(name: &str, help: &str, label: &str) -> IntGaugeVec {
    prometheus::register_int_gauge_vec!(name, help, &[label]).expect(UNIQUE)
}

pub fn seconds(name: &str, help: &str) -> Histogram {
    let buckets = vec![0.01, 0.05, 0.25, 1.0, 5.0, 30.0, 120.0, 600.0, 3600.0];
    prometheus::register_histogram!(name, help, buckets).expect(UNIQUE)
}

/// A process with two listeners shows the same metrics on both.
static REFRESHERS: Mutex<Vec<Box<dyn Fn() + Send>>> = Mutex::new(Vec::new());

/// Runs `refresh` before each scrape, for metrics that are read off some state.
pub fn before_scrape(refresh: impl Fn() + Send + 'static) {
    REFRESHERS.lock().push(Box::new(refresh));
}

/// `/healthz`, `/readyz` and `/metrics`, with the gauge `{program}_ready`. `probe` refreshes the other gauges,
/// and says why the process is not ready, if it is not.
pub fn routes(
    program: &str,
    probe: impl Fn() -> Result<(), String> + Clone + Send + Sync + 'static,
) -> Router {
    let (refresh, is_ready) = (probe.clone(), gauge(&format!("{program}_ready"), "1 if /readyz answers 200"));
    before_scrape(move || is_ready.set(refresh().is_ok().into()));
    let ready = async move || match probe() {
        Ok(()) => (StatusCode::OK, "ready\n".to_owned()),
        Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n")),
    };
    let metrics = async move || {
        REFRESHERS.lock().iter().for_each(|refresh| refresh());
        let text = prometheus::TextEncoder::new().encode_to_string(&prometheus::gather());
        ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text.unwrap_or_default())
    };
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).route("/metrics", get(metrics))
}
