//! The payload of the event by which an agent reports on itself.
//!
//! A heartbeat is an ordinary numbered event, so its own id says how many events its stream held
//! before it, and its received time says until when.

use serde::{Deserialize, Serialize};

use crate::id::StreamId;

/// The heartbeat's event type, and so the name of the fleet table.
pub const HEARTBEAT_TYPE: &str = "metricsd_heartbeat";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Heartbeat {
    pub agent: String,
    pub agent_version: String,
    /// This is the last event of its stream: the agent is stopping cleanly.
    pub sealed: bool,
    pub unshipped_bytes: u64,
    pub parked_events: u64,
    /// Ids of events that the broker refused and that wait on the agent's disk; the first few.
    pub parked_ids: Vec<String>,
    /// Streams of earlier starts whose end the lake may not have heard of.
    pub earlier_streams: Vec<EarlierStream>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierStream {
    pub stream: StreamId,
    /// The stream holds at least the numbers below this.
    pub next: u64,
    /// No acknowledged event has a higher number.
    pub sealed: bool,
}
