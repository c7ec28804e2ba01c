//! When a worker's next flush is due.

use std::time::Duration;

use tokio::time::Instant;

/// The default where small files are merged later, and where they stay.
const WITH_COMPACTION: Duration = Duration::from_secs(60);
const WITHOUT_COMPACTION: Duration = Duration::from_secs(300);
/// A third of what the audit and the alerts give a silent agent.
const HEARTBEATS_WAIT: Duration = Duration::from_secs(300);
/// Whoever sets a shorter interval wants fresh rows more than few files.
const HEARTBEATS_WAIT_FROM: Duration = Duration::from_secs(10);

pub(crate) struct FlushSchedule {
    chosen_interval: Option<Duration>,
    flushed: Instant,
    /// The latest flush, or the latest that heartbeats have put off.
    interval_began: Instant,
}

impl FlushSchedule {
    pub fn new(chosen_interval: Option<Duration>, now: Instant) -> Self {
        Self { chosen_interval, flushed: now, interval_began: now }
    }

    pub fn due(&self, lake_compacts: bool) -> Instant {
        self.interval_began + self.interval(lake_compacts)
    }

    /// Passes over a flush of heartbeats alone, unless they would then wait too long. True if it did.
    pub fn put_off(&mut self, lake_compacts: bool) -> bool {
        let interval = self.interval(lake_compacts);
        let due = self.due(lake_compacts);
        let may_wait = interval >= HEARTBEATS_WAIT_FROM && due + interval <= self.flushed + HEARTBEATS_WAIT;
        if may_wait {
            self.interval_began = due;
        }
        may_wait
    }

    pub fn note_flush(&mut self, now: Instant) {
        self.flushed = now;
        self.interval_began = now;
    }

    fn interval(&self, lake_compacts: bool) -> Duration {
        self.chosen_interval.unwrap_or(if lake_compacts { WITH_COMPACTION } else { WITHOUT_COMPACTION })
    }
}
