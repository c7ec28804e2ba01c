//! Bounds a listener's connections without letting idle ones lock others out.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

/// For the spool, Kafka and the store.
const OTHER_DESCRIPTORS: usize = 128;
const LISTENERS: usize = 2;
/// A connection with a more recent request is busy, and a new one waits for a place instead.
const QUIET_AFTER: Duration = Duration::from_secs(1);

/// When a connection was opened, or last made a request that was let in.
pub(super) struct Activity {
    opened: Instant,
    millis_later: AtomicU64,
}

impl Activity {
    pub fn note(&self) {
        self.millis_later.store(self.opened.elapsed().as_millis() as u64, Relaxed);
    }

    fn last(&self) -> Instant {
        self.opened + Duration::from_millis(self.millis_later.load(Relaxed))
    }
}

pub(super) struct Connections {
    limit: usize,
    tasks: Vec<(JoinHandle<()>, Arc<Activity>)>,
}

impl Connections {
    pub fn new(limit: usize) -> Self {
        Self { limit, tasks: Vec::new() }
    }

    pub async fn spawn<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        task: impl FnOnce(Arc<Activity>) -> F,
    ) {
        while self.tasks.len() >= self.limit {
            self.make_room().await;
        }
        let activity = Arc::new(Activity { opened: Instant::now(), millis_later: AtomicU64::new(0) });
        self.tasks.push((tokio::spawn(task(activity.clone())), activity));
    }

    async fn make_room(&mut self) {
        self.tasks.retain(|(task, _)| !task.is_finished());
        if self.tasks.len() < self.limit {
            return;
        }
        let quietest =
            self.tasks.iter().enumerate().map(|(index, (_, activity))| (activity.last(), index)).min();
        match quietest.filter(|(last, _)| last.elapsed() >= QUIET_AFTER) {
            Some((_, index)) => {
                let (task, _) = self.tasks.swap_remove(index);
                task.abort();
                // Its descriptor is free only once it has ended.
                let _ = task.await;
            }
            None => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }

    pub async fn join(self) {
        for (task, _) in self.tasks {
            let _ = task.await;
        }
    }
}

pub(super) fn within_descriptor_limit(connections: usize) -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is a valid place for the result. On a failure it stays as it is.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    let descriptors = usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX);
    connections.min((descriptors.saturating_sub(OTHER_DESCRIPTORS) / LISTENERS).max(8))
}
