//! The commit log as data, with no IO: its [`Entry`]s, the [`State`] that they add up to, and the rule
//! for which entry may come next.

mod action;
mod source;
mod state;
mod stream;
mod validity;

pub use self::action::{Action, DataFile, Entry, Marker, VERSION};
pub use self::source::{Advance, Reread, Source};
pub use self::state::{Day, State, Table};
pub use self::stream::{Numbers, Stream, StreamKey};
pub(crate) use self::validity::check;
