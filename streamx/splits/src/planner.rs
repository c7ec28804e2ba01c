//! What lasts from one plan to the next: the lake, and what was read from it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use streamx_lake::Lake;

use crate::Result;
use crate::days::DayCache;
use crate::footer_cache::FooterCache;

/// How often days that no plan asks for any more are looked over.
const TIDY_EVERY: Duration = Duration::from_secs(600);

pub struct Planner {
    pub(crate) lake: Arc<Lake>,
    pub(crate) days: DayCache,
    pub(crate) footers: FooterCache,
    /// When the last look at the log began.
    looked: tokio::sync::Mutex<Instant>,
    tidied: Mutex<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Memory {
    /// Those of the days that plans have needed.
    pub files: usize,
    pub bytes: usize,
    pub footer_bytes: usize,
}

impl Planner {
    /// It reads nothing until a plan needs it.
    pub fn new(lake: Arc<Lake>) -> Self {
        std::sync::LazyLock::force(&crate::plan::FOOTER_READS);
        Self {
            lake,
            days: DayCache::default(),
            footers: FooterCache::default(),
            looked: Instant::now().into(),
            tidied: Instant::now().into(),
        }
    }

    /// After this, plans hold every commit that was made before it. Callers that wait share one look.
    pub async fn catch_up(&self) -> Result<()> {
        let asked = Instant::now();
        let mut looked = self.looked.lock().await;
        if *looked <= asked {
            let began = Instant::now();
            self.lake.catch_up().await?;
            *looked = began;
        }
        if self.tidied.lock().elapsed() >= TIDY_EVERY {
            self.tidy();
        }
        Ok(())
    }

    fn tidy(&self) {
        *self.tidied.lock() = Instant::now();
        self.days.forget_outdated(&self.lake);
    }

    /// What it holds, once it has let go of the days that have changed or were removed.
    pub fn memory(&self) -> Memory {
        self.tidy();
        Memory { files: self.days.files(), bytes: self.days.bytes(), footer_bytes: self.footers.bytes() }
    }
}
