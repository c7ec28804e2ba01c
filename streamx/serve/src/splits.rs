//! Split plans, from a planner that lasts as long as the server.

use std::sync::{Arc, LazyLock};

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use metricsd_config::listener::json_reply;
use metricsd_config::metrics::{IntGauge, gauge};
use streamx_splits::{Options, Planner};

use crate::{App, Failure, Query};

static FILES: LazyLock<IntGauge> =
    LazyLock::new(|| gauge("streamx_catalog_files", "Files that the split planner has in memory"));
static BYTES: LazyLock<IntGauge> =
    LazyLock::new(|| gauge("streamx_catalog_bytes", "Memory for those files' paths, sizes, rows and times"));
static FOOTER_BYTES: LazyLock<IntGauge> = LazyLock::new(|| {
    gauge("streamx_catalog_footer_bytes", "Memory for the row groups and statistics that plans used lately")
});

pub fn refresh_gauges(planner: &Planner) {
    let memory = planner.memory();
    FILES.set(memory.files as i64);
    BYTES.set(memory.bytes as i64);
    FOOTER_BYTES.set(memory.footer_bytes as i64);
}

pub async fn report(
    State(app): State<Arc<App>>,
    Path(table): Path<String>,
    Query(options): Query<Options>,
) -> Result<Response, Failure> {
    let text = app.compute(async move |app| {
        app.planner.catch_up().await?;
        let plan = app.planner.plan(&table, &options).await?;
        Ok(serde_json::to_string(&plan.report(options.paths))? + "\n")
    });
    Ok(json_reply(StatusCode::OK, text.await?))
}
