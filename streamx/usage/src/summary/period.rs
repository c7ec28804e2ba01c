//! The spans of time that have summaries, and the notes that hold them.

use std::collections::BTreeSet;
use std::ops::Range;

use bytes::Bytes;
use streamx_lake::layout::Hour;
use streamx_lake::{Lake, Notes, Result};

use crate::notes;

/// In hours. Each divides the next, so that any range is made of few periods.
pub(super) const SPANS: [i64; 4] = [1, 4, 24, 192];
const PREFIX: &str = "usage/summary/";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Period {
    span: i64,
    number: i64,
}

/// A period's summary is the sum of its pieces: at most one of each size class, so that adding to it
/// rewrites only small ones.
pub(super) struct Piece {
    pub key: String,
    pub class: u32,
}

impl Period {
    pub fn of(hour: Hour, span: i64) -> Self {
        Self { span, number: hour.0.div_euclid(span) }
    }

    /// Those of a span that have a summary.
    pub fn stored(notes: &Notes, span: i64) -> BTreeSet<Self> {
        let prefix = format!("{PREFIX}{span}/");
        let number = |key: &str| key.strip_prefix(&prefix)?.split('/').next()?.parse().ok();
        notes.keys_under(&prefix).into_iter().filter_map(number).map(|number| Self { span, number }).collect()
    }

    pub fn hours(self) -> Range<Hour> {
        Hour(self.number * self.span)..Hour((self.number + 1) * self.span)
    }

    pub fn times(self) -> Range<i64> {
        self.hours().start.start()..self.hours().end.start()
    }

    pub fn parts(self, span: i64) -> impl Iterator<Item = Self> {
        (self.hours().start.0 / span..self.hours().end.0 / span).map(move |number| Self { span, number })
    }

    pub fn key(self, class: u32) -> String {
        format!("{}{class}", self.prefix())
    }

    fn prefix(self) -> String {
        format!("{PREFIX}{}/{}/", self.span, self.number)
    }

    /// Smallest first.
    pub fn pieces(self, notes: &Notes) -> Vec<Piece> {
        let prefix = self.prefix();
        let piece =
            |key: &str| Some(Piece { key: key.into(), class: key.strip_prefix(&prefix)?.parse().ok()? });
        let mut pieces = Vec::from_iter(notes.keys_under(&prefix).into_iter().filter_map(piece));
        pieces.sort_unstable_by_key(|piece| piece.class);
        pieces
    }

    /// All its pieces as they were at one moment.
    pub async fn fetch(self, lake: &Lake) -> Result<Vec<Bytes>> {
        notes::read_under(lake, &self.prefix()).await
    }
}
