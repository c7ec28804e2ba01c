//! The commit log: numbered entries, each created only if absent, and each naming the one before it.
//!
//! Old entries are deleted, so a number alone proves nothing. What a process has read or written counts only
//! once it has seen, afterwards, that the entry it built on is still there and is not below the floor.

mod commit;
mod entry;
mod floor;
mod follow;
mod snapshot;
mod truncate;

pub(crate) use self::commit::Outcome;
pub(crate) use self::follow::Follower;
