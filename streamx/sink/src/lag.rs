//! Whether a worker is behind its sources, so that compaction must leave it the machine.

use crate::feed::Batch;

/// Several times the interval at which a reader learns where its sources end.
const BEHIND_AFTER_MS: i64 = 10_000;
/// A source that gives no records for this long is unreachable, and reading it costs nothing.
const IDLE_AFTER_MS: i64 = 3_000;

#[derive(Default)]
pub(crate) struct Lag {
    /// By source, the time up to which all of it has been read.
    read_through: Vec<i64>,
    behind_until: i64,
}

impl Lag {
    pub fn new(sources: usize, now: i64) -> Self {
        Self { read_through: vec![now; sources], behind_until: 0 }
    }

    pub fn note(&mut self, batch: &Batch, now: i64) {
        for (source, progress) in &batch.progress {
            self.read_through[*source] = self.read_through[*source].max(progress.read_through);
        }
        // A backlog fills whole batches, so one record speaks for the rest.
        if batch.records.last().is_some_and(|last| now - self.read_through[last.source] > BEHIND_AFTER_MS) {
            self.behind_until = now + IDLE_AFTER_MS;
        }
    }

    pub fn is_behind(&self, now: i64) -> bool {
        now < self.behind_until
    }
}

#[cfg(test)]
mod tests {
    use streamx_lake::ingest::Advance;

    use super::*;

    fn batch(source: usize, read_through: i64) -> Batch {
        let mut batch = Batch::default();
        batch.push(source, 0, None, b"{}");
        batch.progress.push((source, Advance { read_through, ..Advance::default() }));
        batch
    }

    #[test]
    fn a_worker_is_behind_only_while_it_reads_records_that_have_waited() {
        let mut lag = Lag::new(2, 0);
        lag.note(&batch(0, 59_000), 60_000);
        assert!(!lag.is_behind(60_000), "a source without records holds nothing up");
        lag.note(&batch(1, 0), 60_000);
        assert!(lag.is_behind(61_000));
        assert!(!lag.is_behind(70_000), "no records come any more");
        lag.note(&batch(1, 69_000), 70_000);
        assert!(!lag.is_behind(70_000));
    }
}
