//! A worker's metrics of compaction and swaps, which are read off its lake at each scrape.

use std::sync::Arc;

use metricsd_config::metrics::{IntCounter, before_scrape, counter, gauge};
use streamx_lake::Lake;

pub fn export(lake: Arc<Lake>) {
    let hours = counter("streamx_compactions_total", "Hours that this worker compacted");
    let files = counter("streamx_compacted_files_total", "Files that this worker merged into others");
    let failures = counter("streamx_compaction_failures_total", "Hours that this worker could not compact");
    let swaps = gauge("streamx_swaps", "Hours of the lake whose files are being replaced or removed");
    let held_up = gauge("streamx_swaps_awaiting_catalog", "Swaps that wait for a catalog to follow");
    before_scrape(move || {
        let totals = lake.compaction_totals();
        raise(&hours, totals.hours);
        raise(&files, totals.files_in);
        raise(&failures, totals.failures);
        let running = lake.swaps();
        swaps.set(running.len() as i64);
        held_up.set(running.iter().filter(|swap| !swap.waiting_for.is_empty()).count() as i64);
    });
}

fn raise(counter: &IntCounter, total: u64) {
    counter.inc_by(total.saturating_sub(counter.get()));
}
