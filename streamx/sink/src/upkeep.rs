//! The lake's chores. Every worker does them all, so none depends on any one staying alive.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use streamx_lake::{Lake, Result, Watermarks};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

const EVERY: Duration = Duration::from_secs(5);

/// Runs on a timer, and at once when `own_sources` is sent again, as it is after each flush.
pub(crate) async fn run(
    lake: Arc<Lake>,
    lateness: Duration,
    mut own_sources: watch::Receiver<Vec<String>>,
) -> Result<Infallible> {
    let mut sweep_due = Instant::now();
    loop {
        let watermarks = Watermarks { own_sources: own_sources.borrow_and_update().clone(), lateness };
        once(&lake, &watermarks).await?;
        if Instant::now() >= sweep_due {
            lake.sweep().await?;
            sweep_due = Instant::now() + lake.tuning.abandoned_after / 2;
        }
        if let Ok(Err(_worker_is_gone)) = timeout(EVERY, own_sources.changed()).await {
            std::future::pending::<()>().await;
        }
    }
}

pub(crate) async fn once(lake: &Lake, watermarks: &Watermarks) -> Result<()> {
    lake.catch_up().await?;
    lake.publish().await?;
    // A worker that does not know its topics yet cannot say which sources lag.
    if !watermarks.own_sources.is_empty() {
        lake.finish_hours(watermarks).await?;
    }
    lake.compact().await
}
