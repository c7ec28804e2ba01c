//! The one source of time and chance, and the record of what happened.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use streamx_lake::env::Env;
use tokio::time::Instant;

/// Twenty seconds before an hour ends, so that every run crosses one.
pub const START: i64 = 1_798_873_200_000 - 20_000;

pub struct World {
    start: i64,
    began: Instant,
    random: Mutex<fastrand::Rng>,
    /// Whether faults are being injected.
    pub stormy: AtomicBool,
    /// Whether to print what happens.
    pub traced: AtomicBool,
    pub counts: Mutex<BTreeMap<&'static str, u64>>,
    violation: Mutex<Option<String>>,
}

impl World {
    /// Runs `body` on a clock that shows `start`, and jumps to the next timer whenever every task waits.
    pub fn run<T>(seed: u64, start: i64, body: impl AsyncFnOnce(Arc<Self>) -> Result<T>) -> Result<T> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        let simulation = async {
            let world = Arc::new(Self {
                start,
                began: Instant::now(),
                random: Mutex::new(fastrand::Rng::with_seed(seed)),
                stormy: AtomicBool::new(false),
                traced: AtomicBool::new(false),
                counts: Mutex::default(),
                violation: Mutex::default(),
            });
            let result = body(world.clone()).await;
            world.check().and(result)
        };
        std::panic::catch_unwind(AssertUnwindSafe(|| runtime.block_on(simulation)))
            .unwrap_or(Err(anyhow!("it panicked")))
    }

    pub fn pick(&self, range: Range<u64>) -> u64 {
        self.random.lock().u64(range)
    }

    pub fn one_in(&self, times: u64) -> bool {
        self.pick(0..times) == 0
    }

    pub fn is_stormy(&self) -> bool {
        self.stormy.load(Relaxed)
    }

    /// Whether to inject a fault here, which is then counted.
    pub fn fault(&self, what: &'static str, one_in: u64) -> bool {
        let happens = self.is_stormy() && self.one_in(one_in);
        if happens {
            self.count(what, 1);
        }
        happens
    }

    pub fn count(&self, what: &'static str, times: u64) {
        *self.counts.lock().entry(what).or_default() += times;
    }

    pub fn counted(&self, what: &str) -> u64 {
        self.counts.lock().get(what).copied().unwrap_or(0)
    }

    pub async fn pause(&self, millis: Range<u64>) {
        tokio::time::sleep(Duration::from_millis(self.pick(millis))).await;
    }

    pub fn trace(&self, what: impl FnOnce() -> String) {
        if self.traced.load(Relaxed) {
            println!("{:>7} {}", self.now() - self.start, what());
        }
    }

    /// Fails the run. The first violation is the one reported.
    pub fn violate(&self, what: String) {
        self.trace(|| format!("VIOLATION {what}"));
        self.violation.lock().get_or_insert(what);
    }

    pub fn check(&self) -> Result<()> {
        self.violation.lock().clone().map_or(Ok(()), |what| Err(anyhow!(what)))
    }
}

impl Env for World {
    fn now(&self) -> i64 {
        self.start + self.began.elapsed().as_millis() as i64
    }

    fn random(&self) -> u128 {
        self.random.lock().u128(..)
    }

    fn compute(&self, job: Box<dyn FnOnce() + Send>) {
        // A job that is done at once would leave every batch to a worker's first decoder.
        if !self.fault("jobs that were slow", 3) {
            return job();
        }
        let delay = Duration::from_millis(self.pick(1..2000));
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            job();
        });
    }
}
