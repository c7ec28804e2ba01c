//! Logs on standard error that stay quiet in an outage.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct LogSettings {
    /// Least severe messages to log: error, warn, info or debug
    #[arg(long, default_value = "info", value_name = "LEVEL")]
    log_level: LevelFilter,
    /// Log one JSON object a line
    #[arg(long)]
    log_json: bool,
}

impl LogSettings {
    pub fn install(&self) {
        let logs = tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_max_level(self.log_level)
            .with_target(false)
            // A full disk or a closed pipe under the log must not stop the process.
            .log_internal_errors(false);
        if self.log_json { logs.json().flatten_event(true).init() } else { logs.init() }
    }
}

const REPEAT_AFTER: Duration = Duration::from_secs(60);
const CAUSES_PER_REPEAT: usize = 3;

/// The state of something that fails again and again while it is down. It logs the first few causes,
/// repeats them once a minute, and logs the recovery.
pub struct Outage {
    subject: String,
    state: Mutex<Option<Failing>>,
}

struct Failing {
    since: Instant,
    logged_at: Instant,
    logged: Vec<String>,
    cause: String,
}

impl Outage {
    pub fn new(subject: impl Into<String>) -> Self {
        Self { subject: subject.into(), state: Mutex::new(None) }
    }

    pub fn failed(&self, cause: impl ToString) {
        let (cause, now) = (cause.to_string(), Instant::now());
        let mut state = self.state.lock();
        let failing = state.get_or_insert_with(|| Failing {
            since: now,
            logged_at: now,
            logged: Vec::new(),
            cause: String::new(),
        });
        if now - failing.logged_at >= REPEAT_AFTER {
            failing.logged_at = now;
            failing.logged.clear();
        }
        // Causes that differ only in a count or a duration are the same cause.
        let shape = cause.replace(|c: char| c.is_ascii_digit(), "");
        if failing.logged.len() < CAUSES_PER_REPEAT && !failing.logged.contains(&shape) {
            tracing::warn!("{} is failing and will be retried: {cause}", self.subject);
            failing.logged.push(shape);
        }
        failing.cause = cause;
    }

    pub fn succeeded(&self) {
        if let Some(failing) = self.state.lock().take() {
            tracing::info!("{} works again after {} s", self.subject, failing.since.elapsed().as_secs());
        }
    }

    /// The latest cause, while the outage lasts.
    pub fn cause(&self) -> Option<String> {
        self.state.lock().as_ref().map(|failing| failing.cause.clone())
    }
}
