//! What `metricsd` and `streamx` set up alike.

pub mod kafka;
pub mod listener;
pub mod logs;
pub mod metrics;
pub mod process;
pub mod report;
pub mod settings;
