//! Spark's event logs, whose events mostly do not name their application.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use metricsd_schemas::{MAX_PAYLOAD_BYTES, without_bom};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::blocks::{Outbox, Target};
use super::input::{Input, Lines, Piece};
use super::redact::redact_lines;

pub const EVENT_TYPE: &str = "spark";
/// Spark names no attempt where it makes only one.
const ONLY_ATTEMPT: &str = "1";

/// The logs at a path, each as its files in order: a file, a rolling log's folder, or a folder of either.
pub fn logs(path: &Path) -> Result<Vec<Vec<Input>>> {
    if !path.is_dir() {
        return Ok(vec![vec![Input::new(path)?]]);
    }
    let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", path.display()))?;
    entries.retain(|entry| !name(entry).starts_with(['.', '_']) && !name(entry).starts_with("appstatus_"));
    entries.sort();
    let mut parts = Vec::from_iter(entries.iter().filter_map(|entry| Some((part_number(entry)?, entry))));
    if parts.is_empty() {
        ensure!(!entries.is_empty(), "{} holds no event logs", path.display());
        return Ok(entries.iter().map(|entry| logs(entry)).collect::<Result<Vec<_>>>()?.concat());
    }
    // A compacted file replaces the parts up to its number, which Spark may not have deleted yet.
    parts.sort_by_key(|&(number, part)| (number, name(part).ends_with(".compact")));
    let first = parts.iter().rposition(|(_, part)| name(part).ends_with(".compact")).unwrap_or(0);
    Ok(vec![parts[first..].iter().map(|(_, part)| Input::new(part)).collect::<Result<_>>()?])
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The `N` of `events_N_<application>`.
fn part_number(path: &Path) -> Option<u64> {
    name(path).strip_prefix("events_")?.split_once('_')?.0.parse().ok()
}

#[derive(Deserialize)]
struct Start {
    #[serde(rename = "Event")]
    kind: String,
    #[serde(rename = "App ID")]
    app_id: Option<String>,
    #[serde(rename = "App Attempt ID")]
    attempt: Option<String>,
}

/// The first event of a kind in some lines, and where its line begins.
fn find(lines: &[u8], kind: &str) -> Option<(usize, Start)> {
    memmem::find_iter(lines, kind).find_map(|at| {
        let begin = memchr::memrchr(b'\n', &lines[..at]).map_or(0, |end| end + 1);
        let start =
            serde_json::Deserializer::from_slice(without_bom(&lines[begin..])).into_iter::<Start>().next();
        Some((begin, start?.ok().filter(|start| start.kind == kind)?))
    })
}

/// Reads one log, or several that were joined into one.
pub fn read(files: &[Input], target: &Target, outbox: &Outbox) -> Result<()> {
    let mut log = Log { target, outbox, path: None, held: Vec::new(), held_bytes: 0 };
    for file in files {
        for piece in Lines::new(file, file.open(&outbox.progress)?) {
            let mut piece = piece?;
            if !piece.bytes.ends_with(b"\n") && is_cut(&piece.bytes) {
                piece.flaw = Some("it is cut short, as in the log of an application that is running".into());
            }
            log.take(piece)?;
        }
    }
    log.end()
}

fn is_cut(line: &[u8]) -> bool {
    !line.trim_ascii().is_empty() && serde_json::from_slice::<IgnoredAny>(without_bom(line)).is_err()
}

struct Log<'a> {
    target: &'a Target,
    outbox: &'a Outbox,
    /// `None` until the application is known.
    path: Option<Arc<str>>,
    /// The events before that.
    held: Vec<Piece>,
    held_bytes: usize,
}

impl Log<'_> {
    fn take(&mut self, mut piece: Piece) -> Result<()> {
        const LOG_START: &str = "SparkListenerLogStart";
        loop {
            if matches!(find(&piece.bytes, LOG_START), Some((0, _))) {
                self.end()?;
            }
            let second_line = memchr::memchr(b'\n', &piece.bytes).map_or(piece.bytes.len(), |end| end + 1);
            let Some((next_log, _)) = find(&piece.bytes[second_line..], LOG_START) else {
                return self.add(piece);
            };
            let bytes = piece.bytes.split_off(second_line + next_log);
            let split = piece.lines.start + memchr::memchr_iter(b'\n', &piece.bytes).count() as u64;
            let rest =
                Piece { source: piece.source.clone(), lines: split..piece.lines.end, bytes, flaw: None };
            self.add(Piece { lines: piece.lines.start..split, ..piece })?;
            piece = rest;
        }
    }

    fn add(&mut self, piece: Piece) -> Result<()> {
        let piece = Piece { bytes: redact_lines(piece.bytes), ..piece };
        if let Some(path) = &self.path {
            return self.outbox.put(path, piece);
        }
        let start = find(&piece.bytes, "SparkListenerApplicationStart").map(|(_, start)| start);
        self.held_bytes += piece.bytes.len();
        self.held.push(piece);
        if start.is_some() || self.held_bytes > MAX_PAYLOAD_BYTES { self.release(start) } else { Ok(()) }
    }

    /// Sends the held events. The user's own dimensions win over the log's.
    fn release(&mut self, start: Option<Start>) -> Result<()> {
        let (app_id, attempt) = start.map(|start| (start.app_id, start.attempt)).unwrap_or_default();
        let mut target = self.target.clone();
        let app_id = target.dimensions.remove("app_id").or(app_id).with_context(|| {
            let Piece { source, .. } = &self.held[0];
            format!("no SparkListenerApplicationStart in {source} names the application; give --dimension app_id=ID")
        })?;
        target.dimensions.insert("app_id".into(), app_id);
        target.dimensions.entry("app_attempt".into()).or_insert(attempt.unwrap_or(ONLY_ATTEMPT.into()));
        let path = self.path.insert(target.path());
        self.held_bytes = 0;
        self.held.drain(..).try_for_each(|piece| self.outbox.put(path, piece))
    }

    fn end(&mut self) -> Result<()> {
        self.held.retain(|piece| piece.flaw.is_some() || !without_bom(&piece.bytes).trim_ascii().is_empty());
        if !self.held.is_empty() {
            self.release(None)?;
        }
        self.path = None;
        Ok(())
    }
}
