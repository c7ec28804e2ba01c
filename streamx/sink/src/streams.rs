//! Drops resent events, and gathers what a flush will tell the log of each stream.

use std::collections::BTreeMap;
use std::ops::Range;

use metricsd_schemas::heartbeat::Heartbeat;
use metricsd_schemas::id::{EventId, StreamId};
use streamx_lake::ingest::{Numbers, Stream, StreamKey};
use streamx_lake::{Lake, Result};

/// The longest host name. The log repeats an agent's name for each of its streams.
const MAX_AGENT_BYTES: usize = 255;

#[derive(Default)]
pub(crate) struct Streams {
    /// The numbers in the log when a stream was first met, and those admitted since, short of `run`.
    seen: BTreeMap<StreamKey, Numbers>,
    news: BTreeMap<StreamKey, Stream>,
    run: Option<Run>,
}

/// Consecutive new events of one stream, which is what nearly every record continues.
struct Run {
    key: StreamKey,
    stream_text: String,
    numbers: Range<u64>,
    /// The next number that was seen before.
    limit: u64,
}

impl Streams {
    /// Admits the event if it continues the run. If not, ask [`Streams::admit`].
    #[inline]
    pub fn continues(&mut self, topic: &str, stream_text: &str, number: u64) -> bool {
        let run = self.run.as_mut().filter(|run| number == run.numbers.end && number < run.limit);
        run.filter(|run| run.stream_text == stream_text && run.key.topic == topic)
            .map(|run| run.numbers.end += 1)
            .is_some()
    }

    /// False if the event is a repeat.
    pub async fn admit(
        &mut self,
        lake: &Lake,
        topic: &str,
        EventId { stream, number }: EventId,
    ) -> Result<bool> {
        self.end_run();
        let key = StreamKey { topic: topic.to_owned(), stream };
        if !self.seen.contains_key(&key) {
            let committed = lake.stream(&key).await?.unwrap_or_default().ids;
            self.seen.insert(key.clone(), committed);
        }
        let limit = self.seen[&key].overlapping(number..u64::MAX).next().map_or(u64::MAX, |seen| seen.start);
        if limit > number {
            self.run = Some(Run { key, stream_text: stream.to_string(), numbers: number..number + 1, limit });
        }
        Ok(limit > number)
    }

    fn end_run(&mut self) {
        if let Some(Run { key, numbers, .. }) = self.run.take() {
            self.seen.entry(key.clone()).or_default().insert(numbers.clone());
            self.news.entry(key).or_default().ids.insert(numbers);
        }
    }

    pub fn note_heartbeat(&mut self, topic: &str, id: EventId, time: i64, heartbeat: &Heartbeat) {
        let agent = &heartbeat.agent[..heartbeat.agent.floor_char_boundary(MAX_AGENT_BYTES)];
        let mut tell = |stream: StreamId, news: Stream| {
            let news = Stream { agent: agent.to_owned(), ..news };
            self.news.entry(StreamKey { topic: topic.to_owned(), stream }).or_default().merge(&news);
        };
        let progress = |next, sealed: bool| Stream {
            announced: next,
            sealed_at: sealed.then_some(next),
            ..Stream::default()
        };
        tell(id.stream, Stream { last_heartbeat: time, ..progress(id.number + 1, heartbeat.sealed) });
        for earlier in &heartbeat.earlier_streams {
            tell(earlier.stream, Stream { succeeded: time, ..progress(earlier.next, earlier.sealed) });
        }
        for EventId { stream, number } in heartbeat.parked_ids.iter().filter_map(|id| id.parse().ok()) {
            tell(
                stream,
                Stream {
                    parked: Numbers::from_iter(std::iter::once(number..number + 1)),
                    ..Stream::default()
                },
            );
        }
    }

    /// Starts a flush. The flush before it must be in the log, where its ids are then found.
    pub fn take_news(&mut self, heard: i64) -> BTreeMap<StreamKey, Stream> {
        self.end_run();
        self.seen.retain(|key, _| self.news.contains_key(key));
        self.news.values_mut().for_each(|news| news.heard = heard);
        std::mem::take(&mut self.news)
    }
}
