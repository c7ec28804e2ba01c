//! What the partitions' first and last offsets say: where reading can start, and how far it has come.

use anyhow::Result;
use metricsd_schemas::time;
use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use streamx_lake::ingest::Advance;

use super::{Mode, Session};
use crate::kafka::partition::show_lag;

impl Session<'_> {
    pub(super) fn measure(&mut self) -> Result<()> {
        let now = time::now();
        let ask = |which| self.probe.offsets(self.partitions.iter().map(|p| (p.address(), which)));
        let ends = ask(Offset::End)?;
        if let Mode::Starting(logged) = &self.mode {
            let firsts = ask(Offset::Beginning)?;
            let held =
                |index: usize| firsts[index].zip(ends[index]).map(|(first, end)| first..=end.max(first));
            // If no partition is plainly out of range, one was cut back and has grown past its position again.
            let is_outside =
                |index: usize| held(index).is_some_and(|held| !held.contains(&logged[index].unwrap_or(0)));
            let maybe_cut = std::mem::take(&mut self.out_of_range) && !(0..logged.len()).any(is_outside);
            for (index, partition) in self.partitions.iter_mut().enumerate() {
                let advance = partition.start(logged[index], held(index), maybe_cut);
                self.batch.progress.extend(advance.map(|advance| (index, advance)));
            }
            self.mode = Mode::Paused;
        }
        let reachable_since = self.probe.answered();
        // Brokers also answer a worker that the group refuses.
        if self.consumer.context().is_member() {
            self.probe.reporter().succeeded();
        }
        if matches!(self.mode, Mode::AwaitingPositions) {
            return Ok(());
        }
        // The consumer's position also passes transaction markers, which no poll returns.
        for (index, position) in self.consumer_positions()?.into_iter().enumerate() {
            let (partition, Some(end)) = (&mut self.partitions[index], ends[index]) else { continue };
            partition.next =
                partition.next.max(position.filter(|_| position != partition.stale_position).unwrap_or(0));
            let read_through = partition.sample(end, now);
            let advance =
                Advance { to: Some(partition.next), read_through, reachable_since, ..Advance::default() };
            self.batch.progress.push((index, advance));
        }
        show_lag(self.probe.names(), &self.partitions);
        Ok(())
    }
}
