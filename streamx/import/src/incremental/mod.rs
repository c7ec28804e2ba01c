//! Imports what has changed, without trusting the check column to say what that is: no value of it is safe
//! from a transaction that commits late.
//!
//! The position divides the keys into [`Range`]s. For each, the server counts and [`fingerprint`]s the rows.
//! Where that differs from what the lake has, the rows above the range's highest check value are read. If
//! they do not explain the difference, the whole range is, and compared key by key.

mod committer;
mod fingerprint;
mod output;
mod range;
mod records;

use std::sync::Arc;

use anyhow::{Context, Result};
use metricsd_schemas::time::DAY_MS;

use self::fingerprint::Fingerprints;
use self::output::Output;
use self::range::{Draft, Known, MOST_KEY_BYTES};
pub(crate) use self::range::{Entries, Range};
use crate::convert;
use crate::job::{Job, Mode};
use crate::meter::Meter;
use crate::mysql::{Connection, Form, Key, Row, Selection, SourceColumn, literal};
use crate::plan::{Plan, Stamp};
use crate::report::Report;
use crate::task::Task;

/// From 1900 to 2200. Beyond these a time stands for "never" or "always", and would stretch the catalogs.
const PARTITION_TIMES: std::ops::Range<i64> = -25_567 * DAY_MS..84_006 * DAY_MS;

struct Update<'a> {
    job: &'a Job,
    range_rows: u64,
    selection: Selection,
    plan: Arc<Plan>,
    fingerprints: Fingerprints,
    /// Where a row has its key, its check column, and its partition's time.
    key: Vec<usize>,
    check: (usize, SourceColumn),
    partition_by: Option<usize>,
    output: Output<'a>,
    meter: Meter<'a>,
    time: i64,
    rows_read: u64,
    rows_passed: u64,
}

pub(crate) async fn update(task: Task<'_>, report: &mut Report) -> Result<()> {
    let Task { lake, job, limits, mut connection, source, notes, position, mut selection, plan, .. } = task;
    let check = source.column(job.check.as_deref().unwrap_or_default())?;
    let partition_by = job.partition_by.as_ref().map(|typed| source.column(typed)).transpose()?;
    let plan = Arc::new(plan);
    let mut update = Update {
        job,
        range_rows: limits.range_rows,
        fingerprints: Fingerprints::new(&plan, job.mode, &mut selection),
        key: plan.key_indexes(),
        check: (selection.add(check), check.clone()),
        partition_by: partition_by.map(|column| selection.add(column)),
        selection,
        output: Output::new(lake, &job.into, limits, plan.clone(), notes, position),
        plan,
        meter: Meter::start(job, source.estimated_rows),
        time: lake.env.now(),
        rows_read: 0,
        rows_passed: 0,
    };
    let outcome = update.run(&mut connection).await;
    let stored = update.output.idle().await;
    let committed = update.output.committed();
    (report.rows, report.deleted) = (report.rows + committed.rows, report.deleted + committed.deleted);
    (report.rows_read, report.source_rows) = (report.rows_read + update.rows_read, update.rows_passed);
    outcome.and(stored)?;
    connection.close().await;
    Ok(())
}

impl Update<'_> {
    /// Each range has a short transaction of its own, so the server keeps no long history for the import.
    async fn run(&mut self, connection: &mut Connection) -> Result<()> {
        let mut after = None;
        while let Some(range) = self.output.waiting.pop_front() {
            let last = range.last.clone();
            connection.begin().await?;
            self.compare(connection, after, range).await?;
            self.output.checkpoint().await?;
            after = Some(last);
        }
        self.read_range(connection, after, None, Known::new()).await?;
        self.output.finish().await
    }

    async fn compare(&mut self, connection: &mut Connection, after: Option<Key>, range: Range) -> Result<()> {
        let sql = self.selection.select(&self.fingerprints.summary, after.as_ref(), Some(&range.last));
        let found: (u64, u64) = connection.all(&sql).await?.pop().context("the server counted nothing")?;
        if found == (range.rows, range.digest) {
            self.pass(range.rows);
            return self.output.keep(range).await;
        }
        let mut known = self.output.take_entries(&range).await?.known();
        // A range that has lost rows must be read whole, and so must one that is to be split.
        let may_be_explained = (range.rows..=2 * range.rows.min(self.range_rows)).contains(&found.0);
        if may_be_explained && range.key_bytes <= MOST_KEY_BYTES && self.check.1.form != Form::Choice {
            let draft = self.read_newer(connection, after.as_ref(), &range, &mut known).await?;
            if found == (draft.range.rows, draft.range.digest) {
                self.pass(found.0);
                return self.output.add(draft).await;
            }
        }
        self.read_range(connection, after, Some(range.last), known).await
    }

    /// Reads the rows whose check column has risen, and returns the range as they leave it.
    async fn read_newer(
        &mut self,
        connection: &mut Connection,
        after: Option<&Key>,
        range: &Range,
        known: &mut Known,
    ) -> Result<Draft> {
        let SourceColumn { expression, form, .. } = &self.check.1;
        let newer = match range.newest.as_bytes() {
            [] => "IS NOT NULL".into(),
            newest => format!("> {}", literal(*form, newest)),
        };
        let sql = format!("{} AND {expression} {newer}", self.selection.rows(after, Some(&range.last)));
        let mut draft = Draft::default();
        (draft.range.last, draft.range.newest) = (range.last.clone(), range.newest.clone());
        let (mut rows, stamp) = (connection.stream(sql).await?, self.next_stamp());
        while let Some(row) = rows.next().await? {
            let content = self.take_in(&row, &mut draft);
            if known.insert(Key::of(&row, &self.key).0, content) != Some(content) && self.write(&row, stamp) {
                self.output.stage().await?;
            }
        }
        known.iter().for_each(|(key, &content)| draft.push(key, content, self.fingerprints.of(key, content)));
        Ok(draft)
    }

    /// Reads all rows between two keys, of which the lake has those that are `known`, and makes ranges of them.
    /// Without an end, it reads the rows beyond the last range.
    async fn read_range(
        &mut self,
        connection: &mut Connection,
        mut after: Option<Key>,
        through: Option<Key>,
        mut known: Known,
    ) -> Result<()> {
        let (mut draft, mut key, mut last_row) = (Draft::default(), Key::default(), None);
        loop {
            if through.is_none() {
                connection.begin().await?;
            }
            let sql = self.selection.page(after.as_ref(), through.as_ref(), self.range_rows);
            let (mut rows, stamp, mut count) = (connection.stream(sql).await?, self.next_stamp(), 0);
            while let Some(row) = rows.next().await? {
                let content = self.take_in(&row, &mut draft);
                key.read(&row, &self.key);
                draft.push(&key.0, content, self.fingerprints.of(&key.0, content));
                if known.remove(&key.0) != Some(content) && self.write(&row, stamp) {
                    self.output.stage().await?;
                }
                count += 1;
                if count == self.range_rows || draft.range.key_bytes >= MOST_KEY_BYTES {
                    after = Some(Key::of(&row, &self.selection.bound));
                    self.end_range(std::mem::take(&mut draft), after.clone()).await?;
                    // Within an old range, its remaining keys cannot be told from deleted ones until its end.
                    if through.is_none() {
                        self.output.checkpoint().await?;
                    }
                }
                last_row = Some(row);
            }
            if count < self.range_rows {
                break;
            }
        }
        self.delete(known).await?;
        let last_read =
            last_row.filter(|_| draft.range.rows > 0).map(|row| Key::of(&row, &self.selection.bound));
        self.end_range(draft, through.or(last_read)).await
    }

    async fn end_range(&mut self, mut draft: Draft, last: Option<Key>) -> Result<()> {
        let Some(last) = last else { return Ok(()) };
        draft.range.last = last;
        self.pass(draft.range.rows);
        self.output.add(draft).await
    }

    /// With --append the lake keeps the rows. Their keys are forgotten, so that a row that reuses one is new.
    async fn delete(&mut self, gone: Known) -> Result<()> {
        self.output.counts().deleted += gone.len() as u64;
        let (stamp, partition) = (self.next_stamp(), self.job.per.start(self.time));
        for key in gone.keys().filter(|_| self.job.mode == Mode::Modified) {
            if self.output.write(partition, stamp, true, self.plan.key_values(key)) {
                self.output.stage().await?;
            }
        }
        Ok(())
    }

    /// Returns the fingerprint of a row's content.
    #[inline]
    fn take_in(&mut self, row: &Row, draft: &mut Draft) -> u64 {
        self.rows_read += 1;
        draft.range.raise_newest(row.get(self.check.0).unwrap_or_default());
        self.fingerprints.content(row)
    }

    /// Returns whether the batch is full.
    #[inline]
    fn write(&mut self, row: &Row, stamp: Stamp) -> bool {
        let own_time =
            self.partition_by.and_then(|index| Some(convert::micros(row.get(index)?)?.div_euclid(1000)));
        let time = own_time.filter(|time| PARTITION_TIMES.contains(time)).unwrap_or(self.time);
        self.output.counts().rows += 1;
        self.output.write(self.job.per.start(time), stamp, false, self.plan.values(row))
    }

    /// Each query's rows are a later version than all before, whatever any clock says.
    fn next_stamp(&mut self) -> Stamp {
        self.output.progress.row_version += 1;
        Stamp { time: self.time, version: self.output.progress.row_version }
    }

    fn pass(&mut self, rows: u64) {
        self.rows_passed += rows;
        self.meter.passed(self.rows_passed);
    }
}
