//! The one driver of the lake's upkeep. The log holds what is left to do, and every step may be repeated, so
//! any process finishes what another began and none depends on one staying alive.

mod archive;
mod chores;
mod compaction;
mod follow_up;
mod publish;
mod retention;
mod swap;
mod sweep;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

pub(crate) use self::chores::Chores;
pub use self::compaction::{Compacted, Due};
use crate::ingest::Watermarks;
use crate::{Error, Lake, Result, Table};

pub const DEFAULT_GRACE: Duration = Duration::from_secs(3600);

/// Between rounds, while the log has work that is under way, and while it has none.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
const LONG_PAUSE: Duration = Duration::from_secs(5);
/// A worker that is never idle still merges this often, or its lake would only ever grow.
const LONGEST_YIELD: Duration = Duration::from_secs(600);

/// For how long a table keeps an hour after its end, if not for ever.
pub type Retention = Arc<dyn Fn(&Table) -> Option<Duration> + Send + Sync>;

/// What a process does beyond finishing what the log has under way.
#[derive(Clone, Default)]
pub struct Duties {
    /// With these it marks hours as finished.
    pub watermarks: Option<Watermarks>,
    pub retention: Option<Retention>,
    /// Of the swaps that it begins.
    pub grace: Duration,
    /// A worker will be there later, so it leaves to others what they have only just begun.
    pub is_worker: bool,
}

impl Lake {
    /// One round of all upkeep but compaction. It waits for nothing, and costs little when nothing is due.
    pub fn maintain<'a>(&'a self, duties: &'a Duties) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.catch_up().await?;
            self.leave_format_1().await?;
            let takes_over = self.stalled_work(duties.is_worker);
            unless_outdated(self.advance_swaps(&takes_over).await)?;
            unless_outdated(self.publish(|name, _, _| takes_over.includes(name)).await)?;
            unless_outdated(
                self.recount_markers(|table, hour| takes_over.includes(&hour.folder(table))).await,
            )?;
            // A worker that does not know its sources yet cannot say which of them lag.
            if let Some(watermarks) = duties.watermarks.as_ref().filter(|it| !it.own_sources.is_empty()) {
                unless_outdated(self.finish_hours(watermarks).await)?;
            }
            if let Some(retention) = &duties.retention {
                unless_outdated(self.expire(retention, duties.grace).await)?;
            }
            unless_outdated(self.archive_if_due().await)?;
            if !duties.is_worker {
                self.clear_away().await?;
            }
            if self.chores.take_snapshot_request() {
                self.write_latest_snapshot().await?;
            }
            Ok(())
        })
    }

    async fn clear_away(&self) -> Result<()> {
        unless_outdated(self.sweep_if_due().await)?;
        unless_outdated(self.truncate_if_due().await)
    }
}

/// The next round starts from what the log then says.
fn unless_outdated(result: Result<()>) -> Result<()> {
    match result {
        Err(Error::Conflict(_)) => Ok(()),
        other => other,
    }
}

/// A worker's upkeep: a round on a timer and whenever `duties` are sent, and beside those what can take minutes.
/// Compaction waits while ingest `is_busy`.
pub fn run(
    lake: Arc<Lake>,
    duties: watch::Receiver<Duties>,
    is_busy: Arc<AtomicBool>,
) -> BoxFuture<'static, Result<Infallible>> {
    Box::pin(async move {
        tokio::select! {
            biased;
            failed = rounds(&lake, duties.clone()) => failed,
            failed = long_work(&lake, duties, &is_busy) => failed,
        }
    })
}

async fn rounds(lake: &Lake, mut duties: watch::Receiver<Duties>) -> Result<Infallible> {
    loop {
        let present = duties.borrow_and_update().clone();
        lake.maintain(&present).await?;
        let is_under_way = lake.read(|state| !state.swaps.is_empty() || !state.unpublished.is_empty());
        let pause = if is_under_way { SHORT_PAUSE } else { LONG_PAUSE };
        if let Ok(Err(_sender_is_gone)) = timeout(pause, duties.changed()).await {
            sleep(pause).await;
        }
    }
}

async fn long_work(lake: &Lake, duties: watch::Receiver<Duties>, is_busy: &AtomicBool) -> Result<Infallible> {
    let mut last_turn = Instant::now();
    let mut has_backlog = false;
    loop {
        if !has_backlog {
            sleep(SHORT_PAUSE).await;
        }
        lake.clear_away().await?;
        has_backlog = false;
        if !is_busy.load(Relaxed) || last_turn.elapsed() >= LONGEST_YIELD {
            let grace = duties.borrow().grace;
            unless_outdated(lake.compact_some(grace).await.map(|did_any| has_backlog = did_any))?;
            last_turn = Instant::now();
        }
    }
}
