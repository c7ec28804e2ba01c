//! How far one partition has been read, and what that says about time. No IO.

use std::collections::VecDeque;

use metricsd_config::kafka::TopicDescription;
use streamx_lake::log::{Advance, Reread};

use crate::feed::Source;

const MOST_SAMPLES: usize = 1024;

/// The prefix of the names of a topic's sources, whatever its id.
pub(super) fn family(topic: &str) -> String {
    format!("kafka/{topic}/")
}

/// Offsets mean nothing in a topic that was created anew, so the id is part of the name.
pub(super) fn source_name(topic: &str, description: &TopicDescription, partition: i32) -> String {
    format!("{}{:032x}/{partition}", family(topic), description.id)
}

pub(super) struct Partition {
    pub source: Source,
    pub number: i32,
    /// The offset to read next.
    pub next: u64,
    /// The consumer's own position from before the last seek, which it may still report.
    pub stale_position: Option<u64>,
    /// End offsets that are not reached yet, each with the time before it was asked for.
    samples: VecDeque<(u64, i64)>,
}

impl Partition {
    pub fn new(topic: &str, description: &TopicDescription, number: i32) -> Self {
        let source = Source { name: source_name(topic, description, number), topic: topic.to_owned() };
        Self { source, number, next: 0, stale_position: None, samples: VecDeque::new() }
    }

    pub fn address(&self) -> (&str, i32) {
        (&self.source.topic, self.number)
    }

    /// Moves to the log's position. If Kafka no longer has it, returns what the log must be told.
    pub fn start(&mut self, logged: Option<u64>, first: u64, end: u64) -> Option<Advance> {
        self.samples.clear();
        self.next = logged.filter(|logged| (first..=end).contains(logged)).unwrap_or(first);
        let mut advance = Advance { to: Some(first), ..Advance::default() };
        match logged {
            Some(logged) if logged < first => {
                tracing::error!(
                    "Kafka deleted offsets {logged} to {} of {} before they were read",
                    first - 1,
                    self.source.name
                );
                advance.lost.insert(logged..first);
            }
            Some(logged) if logged > end => {
                tracing::warn!(
                    "{} now ends at {end}, before offset {logged}; reading it again",
                    self.source.name
                );
                advance.rewound = Some(Reread { position: logged, newest_record: 0 });
            }
            Some(_) => return None,
            // Recording where reading began makes a later loss visible.
            None => {}
        }
        Some(advance)
    }

    /// Notes the partition's end at `time`, and returns until when everything has been read.
    pub fn sample(&mut self, end: u64, time: i64) -> i64 {
        if self.samples.len() == MOST_SAMPLES {
            self.samples.pop_back();
        }
        self.samples.push_back((end, time));
        let reached = std::iter::from_fn(|| self.samples.pop_front_if(|(end, _)| *end <= self.next));
        reached.last().map_or(0, |(_, time)| time)
    }
}
