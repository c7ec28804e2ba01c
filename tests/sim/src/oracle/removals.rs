//! Which rows their owner has asked to be removed.

use std::collections::BTreeMap;

use super::IMPORTED;

#[derive(Clone, Default)]
pub struct Removals {
    /// When each row was first staged. It was committed no sooner.
    staged: BTreeMap<u64, i64>,
    /// From when retention takes each partition.
    pub expiries: BTreeMap<String, i64>,
    /// By when they began.
    commands: BTreeMap<i64, Command>,
}

#[derive(Clone)]
struct Command {
    /// It covers the partitions that start with this.
    prefix: String,
    /// `None` while its outcome is unknown.
    ended: Option<i64>,
    /// A restore may have undone what it had committed by then.
    met_restore: bool,
}

impl Removals {
    pub(super) fn note_staged(&mut self, serials: &[u64], now: i64) {
        for &serial in serials {
            self.staged.entry(serial).or_insert(now);
        }
    }

    pub(super) fn staged(&self, serial: u64) -> Option<i64> {
        self.staged.get(&serial).copied()
    }

    pub fn begin(&mut self, prefix: String, now: i64) {
        self.commands.insert(now, Command { prefix, ended: None, met_restore: false });
    }

    pub fn end(&mut self, began: i64, now: i64) {
        self.commands.entry(began).and_modify(|command| command.ended = Some(now));
    }

    /// A command that runs while the lake is restored may go on in the restored lake.
    pub fn keep_unfinished_of(&mut self, later: Self) {
        let unfinished = later.commands.into_iter().filter(|(_, command)| command.ended.is_none());
        self.commands
            .extend(unfinished.map(|(began, command)| (began, Command { met_restore: true, ..command })));
    }

    fn commands_on(&self, partition: &str) -> impl Iterator<Item = (&i64, &Command)> {
        self.commands.iter().filter(move |(_, command)| partition.starts_with(&command.prefix))
    }

    fn has_expired(&self, partition: &str, now: i64) -> bool {
        self.expiries.get(partition).is_some_and(|&expiry| expiry <= now)
    }

    pub(super) fn may_have_touched(&self, partition: &str, now: i64) -> bool {
        partition.starts_with(IMPORTED)
            || self.has_expired(partition, now)
            || self.commands_on(partition).next().is_some()
    }

    /// A command cannot have taken a row that was staged after it ended.
    pub fn may_take(&self, partition: &str, serial: u64, now: i64) -> bool {
        let Some(staged) = self.staged(serial) else { return self.has_expired(partition, now) };
        self.has_expired(partition, now)
            || self
                .commands_on(partition)
                .any(|(_, command)| command.ended.is_none_or(|ended| staged <= ended))
    }

    /// A command that succeeded has taken every row that showed before it began.
    pub(super) fn must_take(&self, partition: &str, shown_since: i64, now: i64) -> bool {
        self.has_expired(partition, now)
            || self.commands_on(partition).any(|(&began, command)| {
                command.ended.is_some() && !command.met_restore && shown_since < began
            })
    }
}
