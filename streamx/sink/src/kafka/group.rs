//! Membership of the consumer group.

use std::sync::mpsc;
use std::time::Duration;

use metricsd_config::kafka::Reporter;
use parking_lot::Mutex;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::types::RDKafkaRespErr;
use tokio::sync::mpsc::UnboundedSender;

use crate::feed::Notice;

/// How long the group waits for this worker's last commit. Past it, the next owner may read the same
/// records, and the log lets only one of them commit.
const HANDOVER: Duration = Duration::from_secs(20);

pub(super) struct Membership {
    pub reporter: Reporter,
    pub notices: UnboundedSender<Notice>,
    /// The partitions after a rebalance, until the session takes them.
    pub changed: Mutex<Option<Vec<(String, i32)>>>,
}

impl ConsumerContext for Membership {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        let mut assigned = Vec::new();
        // Nothing is fetched until the worker has said from where.
        let answered = if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            assigned.extend(
                partitions.elements().iter().map(|element| (element.topic().to_owned(), element.partition())),
            );
            consumer.assign(&TopicPartitionList::new())
        } else {
            let (done, committed) = mpsc::channel();
            drop(self.notices.send(Notice::Revoked(done)));
            let _ = committed.recv_timeout(HANDOVER);
            consumer.unassign()
        };
        if let Err(error) = answered {
            self.reporter.0.failed(error);
        }
        *self.changed.lock() = Some(assigned);
    }
}

metricsd_config::report_through!(Membership, reporter);
