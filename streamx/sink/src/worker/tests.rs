//! When a worker flushes, on a clock that jumps whenever all wait.

use metricsd_schemas::compression::Compression;
use metricsd_schemas::heartbeat::HEARTBEAT_TYPE;
use metricsd_schemas::id::StreamId;
use metricsd_schemas::record::{Envelope, RecordWriter};
use streamx_lake::env::{Env, SystemEnv};
use streamx_lake::ingest::{Advance, Family};
use streamx_lake::schema::Timestamps;
use streamx_lake::{ALL_HOURS, store};
use tokio::time::sleep;

use super::*;
use crate::feed::{self, Reader};

const HOUR_START: i64 = 1_800_000_000_000;
const MINUTE: Duration = Duration::from_secs(60);

struct PausedEnv(Instant);

impl Env for PausedEnv {
    fn now(&self) -> i64 {
        HOUR_START + self.0.elapsed().as_millis() as i64
    }

    fn random(&self) -> u128 {
        SystemEnv.random()
    }

    fn compute(&self, job: Box<dyn FnOnce() + Send>) {
        job();
    }
}

/// A worker that reads one agent's stream. The test acts half a minute off the worker's timer.
struct Rig {
    lake: Arc<Lake>,
    reader: Reader,
    sent: u64,
    _folder: tempfile::TempDir,
}

impl Rig {
    async fn start(flush_every: Option<Duration>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = store::open(folder.path().to_str().unwrap()).await.unwrap();
        let env = Arc::new(PausedEnv(Instant::now()));
        let lake = Arc::new(Lake::open_or_create(store, env, Timestamps::Int64).await.unwrap());
        let settings = WorkerSettings {
            flush_every,
            buffer_bytes: 1 << 20,
            decoders: 1,
            lateness: 15 * MINUTE,
            grace: maintain::DEFAULT_GRACE,
            retention: None,
            declarations: Arc::new(Declarations::built_in()),
            routing: Routing::default(),
        };
        let (reader, feed) = feed::connect();
        tokio::spawn(Worker::new(lake.clone(), settings, feed).run(CancellationToken::new()));
        let sources = vec![Source { name: "source".into(), topic: "topic".into() }];
        let families = vec![Family::of_one("source")];
        reader.notices.send(Notice::Assigned(Assignment { sources, families })).unwrap();
        sleep(MINUTE / 2).await;
        Self { lake, reader, sent: 0, _folder: folder }
    }

    /// Sends one record, and lets a minute pass.
    async fn send(&mut self, event_type: &str, payload: &str) {
        let now = self.lake.env.now();
        let mut envelope = Vec::new();
        Envelope { event_type, ..Envelope::default() }.encode(&mut envelope);
        let mut record = Vec::new();
        let payload = (Compression::None, payload.as_bytes());
        RecordWriter::new(StreamId(1)).write(&mut record, &envelope, now, self.sent, payload);
        let mut batch = Batch::new(1);
        batch.push(0, self.sent, None, &record);
        batch
            .progress
            .push((0, Advance { read_through: now, reachable_since: HOUR_START, ..Advance::default() }));
        assert!(self.reader.batches.send(batch).await.is_ok());
        self.sent += 1;
        sleep(MINUTE).await;
    }

    /// Returns how many files that added.
    async fn send_each_minute(&mut self, event_type: &str, minutes: usize) -> u64 {
        let before = self.table(event_type).files;
        for _ in 0..minutes {
            self.send(event_type, "{}").await;
        }
        self.table(event_type).files - before
    }

    fn table(&self, name: &str) -> streamx_lake::Table {
        self.lake.table(name).unwrap_or_default()
    }
}

#[tokio::test(start_paused = true)]
async fn the_default_flush_follows_whether_the_lake_compacts() {
    let mut rig = Rig::start(None).await;
    assert_eq!(rig.send_each_minute("t", 5).await, 5);
    rig.lake.set_compaction(false).await.unwrap();
    assert_eq!(rig.send_each_minute("t", 10).await, 2);
    rig.lake.set_compaction(true).await.unwrap();
    assert_eq!(rig.send_each_minute("t", 5).await, 5);
}

#[tokio::test(start_paused = true)]
async fn routine_heartbeats_alone_wait_for_up_to_five_minutes() {
    for flush_every in [None, Some(Duration::from_secs(10))] {
        let mut rig = Rig::start(flush_every).await;
        assert_eq!(rig.send_each_minute(HEARTBEAT_TYPE, 1).await, 1, "an agent's start is news");
        assert_eq!(rig.send_each_minute(HEARTBEAT_TYPE, 22).await, 4);
        assert!(rig.table(HEARTBEAT_TYPE).rows + 5 > rig.sent);
        rig.send("t", "{}").await;
        assert_eq!(rig.table("t").rows, 1, "an event does not wait with them");
        rig.send(HEARTBEAT_TYPE, r#"{"sealed": true}"#).await;
        assert_eq!(rig.table(HEARTBEAT_TYPE).rows, rig.sent - 1, "nor does an agent's stop");
    }
}

#[tokio::test(start_paused = true)]
async fn the_heartbeat_that_finishes_an_hour_does_not_wait() {
    let mut rig = Rig::start(None).await;
    rig.send("t", "{}").await;
    rig.send("t", "{}").await;
    for _ in 2..=60 {
        rig.send(HEARTBEAT_TYPE, "{}").await;
    }
    let hour = rig.lake.hours("t", &ALL_HOURS)[0];
    let marker = rig.lake.store.get(&streamx_lake::layout::marker_key("t", hour)).await.unwrap();
    assert!(marker.is_some());
}
