//! The whole table at one instant, as one file: a new folder cannot show several files at once, but shows one
//! whole or not at all. A snapshot that is in the partition already gives way to it in a swap.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use metricsd_schemas::time::DAY_MS;
use streamx_lake::layout::Hour;
use streamx_lake::maintain::Duties;
use streamx_lake::parquet::{LargeFile, Rows};
use streamx_lake::{ALL_HOURS, NoteEdits, Replacement};
use tokio::sync::mpsc;

use crate::meter::Meter;
use crate::mysql::Key;
use crate::plan::Stamp;
use crate::report::Report;
use crate::task::Task;

/// Publishing on S3 is one copy, which must end within a request's time.
const LARGEST_ON_S3_GIB: u64 = 2;
/// Never shown: the writer has its own error.
const STOPPED: &str = "the writer has stopped";

pub(crate) async fn take(mut task: Task<'_>, grace: Duration, report: &mut Report) -> Result<()> {
    let lake = task.lake;
    let table = &task.job.into;
    let time = lake.env.now();
    let first_kept = first_kept(&mut task, time).await?;
    let hours = lake.hours(table, &ALL_HOURS);
    // The latest must be in the last partition, even after a change of --per or a clock that stepped back.
    let hour = Hour::of(task.job.per.start(time)).max(hours.last().copied().unwrap_or(ALL_HOURS.start));

    let (batches, mut received) = mpsc::channel(1);
    let columns = task.columns.clone();
    let encoding = lake.time_encoding();
    let is_on_s3 = lake.store.location().starts_with("s3://");
    let writing = tokio::task::spawn_blocking(move || {
        LargeFile::write(std::iter::from_fn(|| received.blocking_recv()), &columns, encoding, |bytes| {
            ensure!(
                !is_on_s3 || bytes <= LARGEST_ON_S3_GIB << 30,
                "a snapshot on S3 holds up to {LARGEST_ON_S3_GIB} GiB of Parquet; use --append or --modified"
            );
            Ok(())
        })
    });
    let rows = read(&mut task, time, &batches).await;
    if matches!(rows, Ok(0)) && hours.first().is_some_and(|&first| first < hour) {
        // SQL cannot see a partition without rows, and would take an older one for the latest.
        let mut nulls = Rows::default();
        nulls.end_row();
        let _ = batches.send(nulls).await;
    }
    drop(batches);
    let (file, rows) = (writing.await??, rows?);
    task.connection.close().await;

    let replacement = Replacement::of_hour(&task.table, hour, vec![file.stage(lake, hour, time).await?]);
    let notes = task.notes.stage(lake, &task.position, NoteEdits::default()).await?;
    lake.replace(replacement, grace, notes).await?;
    // Older snapshots go only once this one can be read.
    lake.maintain(&Duties::default()).await?;
    if let Some(first_kept) = first_kept {
        lake.remove(table, &(ALL_HOURS.start..first_kept.min(hour)), grace).await?;
    }
    report.source_rows = rows;
    report.rows_read = rows;
    report.rows = rows;
    report.partition = Some(hour.folder(table));
    Ok(())
}

/// The oldest hour that `--keep` spares. It goes by the earlier of this machine's clock and the server's,
/// so that one clock that jumps ahead drops nothing.
async fn first_kept(task: &mut Task<'_>, time: i64) -> Result<Option<Hour>> {
    let Some(keep) = task.job.keep else { return Ok(None) };
    let seconds: Option<i64> = task.connection.all("SELECT UNIX_TIMESTAMP()").await?.pop();
    let server_time = seconds.context("the server did not tell its time")? * 1000;
    let apart = (time - server_time).abs() / DAY_MS;
    if apart > 0 {
        tracing::warn!(
            "this machine's clock and the server's are {apart} days apart; --keep goes by the earlier"
        );
    }
    let keep = keep.as_millis().try_into().unwrap_or(i64::MAX);
    Ok(Some(Hour::of(time.min(server_time).saturating_sub(keep))))
}

/// Returns how many rows there are. The transaction makes all pages show the same instant.
async fn read(task: &mut Task<'_>, time: i64, batches: &mpsc::Sender<Rows>) -> Result<u64> {
    let Task { connection, selection, plan, limits, .. } = task;
    let mut meter = Meter::start(task.job, task.source.estimated_rows);
    let (mut rows, mut count, mut after) = (Rows::default(), 0, None);
    loop {
        let mut page =
            connection.stream(selection.page(after.take().as_ref(), None, limits.range_rows)).await?;
        let page_end = count + limits.range_rows;
        while let Some(row) = page.next().await? {
            plan.write(plan.values(&row), Stamp { time, version: 0 }, false, &mut rows)?;
            count += 1;
            if count == page_end && !selection.bound.is_empty() {
                after = Some(Key::of(&row, &selection.bound));
            }
            if rows.bytes() >= limits.batch {
                batches.send(std::mem::take(&mut rows)).await.ok().context(STOPPED)?;
                meter.passed(count);
            }
        }
        if after.is_none() {
            if rows.count() > 0 {
                batches.send(rows).await.ok().context(STOPPED)?;
            }
            return Ok(count);
        }
    }
}
