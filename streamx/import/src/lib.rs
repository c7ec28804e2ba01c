//! Copies MySQL tables into a lake: whole, as a [`snapshot`], or by their changes, which [`incremental`]
//! finds by comparing key ranges. `docs/import.md` is the manual.

mod convert;
mod incremental;
mod job;
mod meter;
mod mysql;
mod notes;
mod plan;
mod position;
mod report;
mod settings;
mod snapshot;
mod task;
mod versions;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use streamx_lake::Lake;

pub use crate::job::{Job, Mode};
pub use crate::mysql::{Server, ServerSettings};
pub use crate::report::Report;
pub use crate::settings::{JobSettings, Limits};
use crate::task::Task;
pub use crate::versions::versions;

/// Each lost race is another import's progress, so they end. This only ends a fault that looks like one.
const MOST_ATTEMPTS: u32 = 30;

/// Brings one table up to date. If another import of it commits first, this one goes on from there.
/// Files that it replaces or removes stay for `grace` after the catalogs have left them.
/// It is boxed so that its loops are compiled here, and not in the caller's crate.
pub fn import<'a>(
    lake: &'a Arc<Lake>,
    server: &'a Server,
    job: &'a Job,
    limits: &'a Limits,
    grace: Duration,
) -> Pin<Box<dyn Future<Output = Result<Report>> + 'a>> {
    Box::pin(attempts(lake, server, job, limits, grace))
}

async fn attempts(
    lake: &Arc<Lake>,
    server: &Server,
    job: &Job,
    limits: &Limits,
    grace: Duration,
) -> Result<Report> {
    let mut report = Report::new(job);
    for attempt in 1.. {
        let outcome = async {
            let task = Task::begin(lake, server, job, limits).await?;
            match job.mode {
                Mode::Snapshot => snapshot::take(task, grace, &mut report).await,
                Mode::Append | Mode::Modified => incremental::update(task, &mut report).await,
            }
        };
        match outcome.await {
            Ok(()) => break,
            Err(error) if attempt < MOST_ATTEMPTS && is_lost_race(&error) => {
                tracing::info!("{}: starting again, since {error}", job.into);
                tokio::time::sleep(Duration::from_millis(
                    (lake.env.random() % (100 * attempt) as u128) as u64,
                ))
                .await;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(report)
}

fn is_lost_race(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(streamx_lake::Error::Conflict(_))) || mysql::is_redefined(error)
}
