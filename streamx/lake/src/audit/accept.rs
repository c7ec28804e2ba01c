//! Records that an operator knows of a loss, so that later audits report only new ones.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use metricsd_schemas::time;

use super::Verdict;
use super::files::Fault;
use super::strangers::Place;
use crate::ingest::{Stream, StreamKey};
use crate::layout::Hour;
use crate::state::{Action, State};
use crate::{Append, DataFile, Error, Extent, Lake, Replacement, Result};

const CLOCK: &str = "clock";
/// Bounds an entry's size.
const STREAMS_AN_ENTRY: usize = 1024;

/// All that is to be accepted.
#[derive(Default)]
struct Losses {
    /// What the log is to be told of each stream.
    streams: Vec<(StreamKey, Stream)>,
    /// The hours whose markers may name their agents.
    doubted_hours: BTreeSet<Hour>,
    sources: Vec<String>,
    catalogs: Vec<String>,
    /// By table and hour, and then by name.
    files: BTreeMap<(String, Hour), BTreeMap<String, DataFile>>,
    clock: bool,
}

impl Lake {
    /// Each name is an agent's, a source's, a catalog's, that of a file or its folder, or `clock`. Nothing is done unless all
    /// have something to accept. Files leave their tables by a swap. Returns what they held.
    pub async fn accept(&self, names: &[String], lateness: Duration, grace: Duration) -> Result<Extent> {
        let mut losses = Losses::default();
        let agents = self.find_lost_events(names, lateness, &mut losses).await?;
        for name in names.iter().map(|name| name.trim()).filter(|name| !agents.contains(name)) {
            if self.source(name).is_some_and(|source| !source.lost.is_empty()) {
                losses.sources.push(name.to_owned());
            } else if self.has_catalog(name) {
                losses.catalogs.push(name.to_owned());
            } else if name.eq_ignore_ascii_case(CLOCK) {
                losses.clock = true;
            } else {
                self.find_lost_files(name, &mut losses).await?;
            }
        }
        losses.files.keys().try_for_each(|(table, hour)| self.refuse_during_swap(table, *hour))?;

        if losses.clock {
            self.confirm_clock().await?;
        }
        for streams in losses.streams.chunks(STREAMS_AN_ENTRY) {
            let record = |(key, news): &(StreamKey, Stream)| Action::RecordStream {
                key: key.clone(),
                news: news.clone(),
            };
            self.commit_idempotent(|_| streams.iter().map(record).collect()).await?;
        }
        self.commit_idempotent(|state| {
            let sources =
                losses.sources.iter().map(|source| Action::AcceptLostOffsets { source: source.clone() });
            let catalogs =
                losses.catalogs.iter().map(|catalog| Action::ForgetCatalog { catalog: catalog.clone() });
            sources.chain(catalogs).chain(reopen(state, &losses.doubted_hours)).collect()
        })
        .await?;
        let mut removed = Extent::default();
        for ((table, _), files) in losses.files {
            let files = Vec::from_iter(files.into_values());
            let extent = Extent::of(&files);
            let removal = Replacement::of_files(&self.table_named(&table)?, files, Vec::new(), extent.rows);
            self.replace(removal, grace, Append::default()).await?;
            removed += extent;
        }
        Ok(removed)
    }

    /// Returns those of the names that are agents with something to accept.
    async fn find_lost_events<'a>(
        &self,
        names: &'a [String],
        lateness: Duration,
        losses: &mut Losses,
    ) -> Result<BTreeSet<&'a str>> {
        let names = BTreeSet::from_iter(names.iter().map(|name| name.trim()));
        let judge = self.judge(lateness);
        let mut agents = BTreeSet::new();
        self.visit_streams(|key, stream| {
            let agent = stream.agent_name(key);
            let Some(name) = names.get(&*agent).or_else(|| names.get(&*agent.escape_debug().to_string()))
            else {
                return;
            };
            let found = judge.judge(key, stream);
            if !matches!(found.verdict, Verdict::Lost | Verdict::Parked | Verdict::UnknownTail) {
                return;
            }
            agents.insert(*name);
            let news = Stream {
                accepted_loss: stream.missing(),
                accepted_tail: found.unknown_from,
                ..Stream::default()
            };
            losses.streams.push((key.clone(), news));
            if stream.is_silent() {
                let hours = stream.last_hours(lateness.as_millis() as i64);
                losses.doubted_hours.extend((hours.start().0..=hours.end().0).map(Hour));
            }
            if stream.has_gaps() {
                let hour = Hour::of(stream.gap_since);
                losses.doubted_hours.extend([Hour(hour.0 - 1), hour]);
            }
        })
        .await?;
        Ok(agents)
    }

    async fn find_lost_files(&self, name: &str, losses: &mut Losses) -> Result<()> {
        let place = Place::new(self, name);
        let mut faults = Vec::new();
        let mut files = Vec::new();
        // A table's name alone may be a mistyped agent's.
        if !place.is_whole_table() && self.table(&place.table).is_some() {
            self.audit_table(&place.table, &place.hours(), &|key| place.has(key), |mut found| {
                found.faults.retain(|key, fault| place.has(key) || *fault == Fault::Index);
                files.extend(
                    found.files.into_iter().filter(|file| found.faults.contains_key(&file.key(&place.table))),
                );
                faults.extend(found.faults.into_values());
            })
            .await?;
        }
        if files.is_empty() {
            return Err(Error::Invalid(if faults.contains(&Fault::Index) {
                format!("the index of {} is damaged; run `streamx audit --repair` first", place.table)
            } else if faults.contains(&Fault::Stranger) {
                format!("{name} is not in the log; give it to --adopt-strangers or --delete-strangers")
            } else if place.is_whole_table() && self.table(&place.table).is_some() {
                format!("{name} is a whole table; give one of its files, or the folder of an hour or a day")
            } else if name.starts_with('_') {
                format!("{name} is no file of a table, so its loss cannot be accepted")
            } else {
                format!("nothing is missing of an agent, source or file named {name}")
            }));
        }
        for file in files {
            losses.files.entry((place.table.clone(), file.hour)).or_default().insert(file.name.clone(), file);
        }
        Ok(())
    }

    /// An hour has one swap at a time.
    pub(super) fn refuse_during_swap(&self, table: &str, hour: Hour) -> Result<()> {
        let Some(swap) = self.swaps().into_iter().find(|swap| swap.table == table && swap.hour == hour)
        else {
            return Ok(());
        };
        let wait = match swap.deadline {
            _ if !swap.waiting_for.is_empty() => format!("it waits for {}", swap.waiting_for.join(" and ")),
            Some(deadline) => format!("its grace period ends at {}", time::format(deadline)),
            None => "a worker or `streamx compact` takes it on".into(),
        };
        Err(Error::Busy(format!(
            "the files of {} are being replaced, and {wait}; try again once that swap has ended",
            hour.folder(table)
        )))
    }
}

/// Has the markers of these hours written anew, in all tables.
fn reopen<'a>(state: &'a State, hours: &'a BTreeSet<Hour>) -> impl Iterator<Item = Action> {
    state.tables.iter().flat_map(move |(name, table)| {
        let marked =
            hours.iter().filter(|&&hour| table.has_hour(hour) && !table.unmarked.contains_key(&hour));
        marked.map(|&hour| Action::ReopenHour { table: name.clone(), hour })
    })
}
