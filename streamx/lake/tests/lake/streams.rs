//! A stream is never forgotten, however many have been archived.

use std::sync::Arc;

use metricsd_schemas::id::StreamId;
use metricsd_schemas::time::DAY_MS;
use streamx_lake::ingest::{Numbers, Stream, StreamKey};
use streamx_lake::layout::INDEX;
use streamx_lake::{Append, Error};

use crate::{Clock, maintain, new_lake, stored};

/// All in one shard.
fn key(number: u128) -> StreamKey {
    StreamKey { topic: "events".into(), stream: StreamId(number << 8) }
}

fn recording(numbers: std::ops::Range<u128>) -> Append {
    let mut append = Append::default();
    let ids = Numbers::from_iter(std::iter::once(0..10));
    let news = Stream { ids, sealed_at: Some(10), ..Stream::default() };
    numbers.for_each(|number| append.record_stream(key(number), news.clone()));
    append
}

#[tokio::test]
async fn a_resend_is_refused_before_and_after_its_shard_has_branched() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Arc::new(Clock::default());
    clock.pass(10 * DAY_MS);
    let lake = new_lake(&folder, clock).await;
    for (numbers, objects) in [(0..200, 1), (200..400, 65), (400..401, 65)] {
        lake.append(recording(numbers.clone())).await.unwrap();
        maintain(&lake).await;
        assert!(lake.recent_streams().is_empty());
        assert_eq!(stored(&lake, INDEX).await.len(), objects);
        for number in [0, 199, numbers.end - 1] {
            assert!(matches!(lake.append(recording(number..number + 1)).await, Err(Error::Conflict(_))));
        }
        assert_eq!(lake.stream(&key(numbers.end)).await.unwrap(), None);
    }
}
