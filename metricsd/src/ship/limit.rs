use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// The largest record that a topic takes. The shipper learns it, so that the intake can refuse an
/// event that would not fit before acknowledging it.
pub struct TopicLimit {
    record_bytes: AtomicUsize,
    doubted: AtomicBool,
}

impl Default for TopicLimit {
    /// Until the limit is known, everything is accepted.
    fn default() -> Self {
        Self { record_bytes: AtomicUsize::new(usize::MAX), doubted: AtomicBool::new(false) }
    }
}

impl TopicLimit {
    pub fn record_bytes(&self) -> usize {
        self.record_bytes.load(Relaxed)
    }

    /// Asks for the limit to be read again soon: an operator may be raising it.
    pub fn doubt(&self) {
        self.doubted.store(true, Relaxed);
    }

    pub(super) fn take_doubt(&self) -> bool {
        self.doubted.swap(false, Relaxed)
    }

    pub(super) fn set(&self, record_bytes: usize) {
        self.record_bytes.store(record_bytes, Relaxed);
    }
}
