//! The 128 MiB for requests' bytes, shared out so that no client can starve another.
//!
//! A request pays for the bytes that have come, not for those it announces. Small requests have a pool
//! of their own, and join it only once they are whole. One large request at a time may outgrow the
//! common pool, so that half-read ones never all wait for each other.

use std::sync::Arc;
use std::time::Duration;

use metricsd_schemas::MAX_PAYLOAD_BYTES;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::Refusal;

const SMALL_BYTES: usize = 64 << 10;
const SMALL_POOL_BYTES: usize = 8 << 20;
const COMMON_POOL_BYTES: usize = (128 << 20) - SMALL_POOL_BYTES - MAX_PAYLOAD_BYTES;
/// What even an empty request costs while it waits for the disk.
const LEAST_BYTES: usize = 512;
const WAIT: Duration = Duration::from_secs(10);
const PAUSES_PER_BODY: u32 = 4;

pub struct Memory {
    small: Arc<Semaphore>,
    common: Arc<Semaphore>,
    overdraft: Arc<Semaphore>,
    heavy_work: Arc<Semaphore>,
}

/// A request's part of the memory, given back when dropped.
#[derive(Default)]
pub enum Share {
    #[default]
    Nothing,
    Small(OwnedSemaphorePermit),
    Common(OwnedSemaphorePermit),
    Overdraft(OwnedSemaphorePermit),
}

impl Default for Memory {
    fn default() -> Self {
        let [small, common, overdraft, heavy_work] =
            [SMALL_POOL_BYTES, COMMON_POOL_BYTES, 1, 1].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { small, common, overdraft, heavy_work }
    }
}

impl Memory {
    /// Grows `share` to `bytes`, waiting a while for others to finish if it must.
    pub async fn cover(&self, share: &mut Share, bytes: usize) -> Result<(), Refusal> {
        let (pool, missing) = match share {
            Share::Overdraft(_) => return Ok(()),
            Share::Small(held) | Share::Common(held) if held.num_permits() >= bytes => return Ok(()),
            Share::Common(held) => (&self.common, bytes - held.num_permits()),
            _ if bytes > SMALL_BYTES => (&self.common, bytes),
            _ => (&self.small, bytes.max(LEAST_BYTES)),
        };
        let gained = match pool.clone().try_acquire_many_owned(missing as u32) {
            Ok(permit) if Arc::ptr_eq(pool, &self.small) => Share::Small(permit),
            Ok(permit) => Share::Common(permit),
            Err(_) => Box::pin(timeout(WAIT, self.wait_for(bytes, missing)))
                .await
                .ok()
                .flatten()
                .ok_or(Refusal::Busy)?,
        };
        match (share, gained) {
            (Share::Common(held), Share::Common(more)) => held.merge(more),
            (share, gained) => *share = gained,
        }
        Ok(())
    }

    async fn wait_for(&self, bytes: usize, missing: usize) -> Option<Share> {
        if bytes <= SMALL_BYTES {
            return self.small.clone().acquire_many_owned(missing as u32).await.ok().map(Share::Small);
        }
        tokio::select! {
            permit = self.common.clone().acquire_many_owned(missing as u32), if bytes <= COMMON_POOL_BYTES => {
                permit.ok().map(Share::Common)
            }
            permit = self.overdraft.clone().acquire_owned() => permit.ok().map(Share::Overdraft),
        }
    }

    /// Runs long work on another thread, one job at a time, since each makes copies of its request.
    /// The share goes along, because the job outlives a request that is cancelled.
    pub async fn off_thread<T: Send + 'static>(
        &self,
        share: &mut Share,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let turn = self.heavy_work.clone().acquire_owned().await;
        let held = std::mem::take(share);
        let running = tokio::task::spawn_blocking(move || (job(), held, turn));
        let result;
        (result, *share, _) = running.await.map_err(|_| Refusal::Busy)?;
        Ok(result)
    }
}

/// A request whose bytes are coming in, and must keep coming.
pub struct Arrival<'a> {
    memory: &'a Memory,
    share: Share,
    pause: Duration,
    deadline: Option<Instant>,
}

impl<'a> Arrival<'a> {
    pub(super) fn new(memory: &'a Memory, pause: Duration) -> Self {
        Self { memory, share: Share::Nothing, pause, deadline: None }
    }

    pub async fn in_time<T>(&mut self, read: impl Future<Output = T>) -> Result<T, Refusal> {
        let now = Instant::now();
        let deadline = *self.deadline.get_or_insert(now + self.pause * PAUSES_PER_BODY);
        timeout_at(deadline.min(now + self.pause), read).await.map_err(|_| Refusal::TooSlow)
    }

    pub async fn grow_to(&mut self, bytes: usize) -> Result<(), Refusal> {
        if bytes <= SMALL_BYTES { Ok(()) } else { self.memory.cover(&mut self.share, bytes).await }
    }

    pub async fn finish(mut self, bytes: usize) -> Result<Share, Refusal> {
        self.memory.cover(&mut self.share, bytes).await?;
        Ok(self.share)
    }
}
