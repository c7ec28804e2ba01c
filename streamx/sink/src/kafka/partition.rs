//! How far one partition has been read, and what that says about time. No IO.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use metricsd_config::kafka::TopicDescription;
use streamx_lake::ingest::{Advance, Reread};

use crate::feed::Source;
use crate::metrics::METRICS;

const MOST_SAMPLES: usize = 1024;

/// The prefix of the names of a topic's sources, whatever its id.
pub(super) fn family(topic: &str) -> String {
    format!("kafka/{topic}/")
}

/// Offsets mean nothing in a topic that was created anew, so the id is part of the name.
pub(super) fn source_name(topic: &str, description: &TopicDescription, partition: i32) -> String {
    format!("{}{:032x}/{partition}", family(topic), description.id)
}

/// A topic with none of `partitions` has no lag here: what was taken from this worker is another's to show.
pub(super) fn show_lag(topics: &[String], partitions: &[Partition]) {
    for topic in topics {
        let own = partitions.iter().filter(|partition| partition.source.topic == *topic);
        METRICS.lag.with_label_values(&[topic]).set(own.map(Partition::lag).sum::<u64>() as i64);
    }
}

pub(super) struct Partition {
    pub source: Source,
    pub number: i32,
    /// The offset to read next.
    pub next: u64,
    /// Everything before this offset is in the lake.
    pub committed: u64,
    /// Its end, when the leader last said.
    end: u64,
    /// The consumer's own position from before the last seek, which it may still report.
    pub stale_position: Option<u64>,
    /// The newest timestamp among the records before `next`.
    pub newest_record: i64,
    /// The consumer gave a newer record from before `next`, so what was read there has been replaced.
    pub is_cut: bool,
    /// End offsets that are not reached yet, each with the time before it was asked for.
    samples: VecDeque<(u64, i64)>,
}

impl Partition {
    pub fn new(topic: &str, description: &TopicDescription, number: i32) -> Self {
        let source = Source { name: source_name(topic, description, number), topic: topic.to_owned() };
        Self {
            source,
            number,
            next: 0,
            committed: 0,
            end: 0,
            stale_position: None,
            newest_record: 0,
            is_cut: false,
            samples: VecDeque::new(),
        }
    }

    pub fn address(&self) -> (&str, i32) {
        (&self.source.topic, self.number)
    }

    /// Moves to the log's position. If Kafka no longer has it, returns what the log must be told.
    /// `held` is from the partition's first offset to its end, if its leader has said.
    pub fn start(
        &mut self,
        logged: Option<u64>,
        held: Option<RangeInclusive<u64>>,
        maybe_cut: bool,
    ) -> Option<Advance> {
        self.samples.clear();
        self.next = logged.unwrap_or(0);
        self.committed = self.next;
        let (first, end) = held?.into_inner();
        let maybe_cut = std::mem::take(&mut self.is_cut) || maybe_cut;
        let (name, mut advance) = (&self.source.name, Advance { to: Some(first), ..Advance::default() });
        match logged {
            Some(logged) if logged < first => {
                tracing::error!(
                    "Kafka deleted offsets {logged} to {} of {name} before they were read",
                    first - 1
                );
                advance.lost.insert(logged..first);
            }
            Some(logged) if logged > end || maybe_cut => {
                tracing::warn!("{name} may have been cut back below offset {logged}; reading it again");
                advance.rewound = Some(Reread { position: logged, newest_record: 0 });
            }
            Some(_) => return None,
            // Recording where reading began makes a later loss visible.
            None => {}
        }
        (self.next, self.committed) = (first, first);
        Some(advance)
    }

    /// Moves past a record. False if its offset was read before.
    #[inline]
    pub fn pass(&mut self, offset: u64, timestamp: i64) -> bool {
        if offset < self.next {
            self.is_cut |= timestamp > self.newest_record;
            return false;
        }
        (self.next, self.stale_position) = (offset + 1, None);
        self.newest_record = self.newest_record.max(timestamp);
        true
    }

    fn lag(&self) -> u64 {
        self.end.max(self.next).saturating_sub(self.committed)
    }

    /// Notes the partition's end at `time`, and returns until when everything has been read.
    pub fn sample(&mut self, end: u64, time: i64) -> i64 {
        self.end = end;
        if self.samples.len() == MOST_SAMPLES {
            self.samples.pop_back();
        }
        self.samples.push_back((end, time));
        let reached = std::iter::from_fn(|| self.samples.pop_front_if(|(end, _)| *end <= self.next));
        reached.last().map_or(0, |(_, time)| time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn partition() -> Partition {
        Partition::new("t", &TopicDescription { id: 1, partitions: 1 }, 0)
    }

    #[test]
    fn a_partition_that_was_cut_back_is_read_again_even_if_it_has_refilled() {
        for (held, maybe_cut) in [(10..=90, false), (10..=110, true)] {
            let mut partition = partition();
            let advance = partition.start(Some(100), Some(held), maybe_cut).unwrap();
            assert_eq!((partition.next, advance.to, advance.rewound.unwrap().position), (10, Some(10), 100));
        }
    }

    #[test]
    fn only_a_newer_record_at_an_old_offset_shows_a_cut() {
        let mut partition = partition();
        assert!(partition.pass(9, 1000));
        for (timestamp, is_cut) in [(1000, false), (1001, true)] {
            assert_eq!((partition.pass(5, timestamp), partition.is_cut), (false, is_cut));
        }
    }

    #[test]
    fn a_partition_that_always_lags_is_still_read_through_earlier_times() {
        let mut partition = partition();
        assert_eq!(partition.sample(10, 1000), 0);
        partition.next = 15;
        assert_eq!(partition.sample(20, 2000), 1000);
    }
}
