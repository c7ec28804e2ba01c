//! Keeps track of index objects and notes, so that none is left behind and no sweep has to list them all.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::layout;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Objects {
    /// Names from before the log had this length can no longer be committed.
    pub fence: u64,
    /// Names from before the log had this length have been swept.
    pub swept: u64,
    /// The keys in use that have later names.
    pub unswept: BTreeSet<String>,
    /// Keys that are no longer in use, and may still be in the store.
    pub garbage: BTreeSet<String>,
}

/// The keys that one action begins and ceases to use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Turnover {
    pub written: Vec<String>,
    pub retired: Vec<String>,
}

impl Objects {
    pub(super) fn turn_over(&mut self, turnover: &Turnover) {
        let is_unswept = |key: &&String| layout::number_in(key) >= Some(self.swept);
        self.unswept.extend(turnover.written.iter().filter(is_unswept).cloned());
        for key in &turnover.retired {
            self.unswept.remove(key);
            self.garbage.insert(key.clone());
        }
    }

    pub(super) fn sweep_to(&mut self, log_length: u64) {
        self.swept = self.swept.max(log_length);
        self.unswept.retain(|key| layout::number_in(key) >= Some(self.swept));
    }
}
