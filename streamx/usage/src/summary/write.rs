//! Keeps the summaries in step with the rows. Each function stages notes, and returns the edits that put them in place.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use foldhash::HashMap;
use streamx_lake::layout::Hour;
use streamx_lake::{Lake, NoteEdits, Notes, Result};

use super::columns::Columns;
use super::load::{Hourly, Outcomes};
use super::period::{Period, Piece, SPANS};
use super::recurring::Fingerprints;
use super::section::{ENGINE, Part, Section};
use super::tables::Tables;
use crate::stored::{self, Depth};
use crate::unread::Unread;
use crate::{Query, Scope, notes, packed};

/// The cells in a piece of the smallest class. Each class holds four times as many.
const SMALL_PIECE_CELLS: usize = 512;
const ROLL_UPS_A_COMMIT: usize = 32;

trait AnySection: Send {
    fn add(&mut self, queries: &[&Query]);
    fn absorb(&mut self, note: &[u8]) -> Result<()>;
    /// Returns how many cells are left.
    fn bound(&mut self) -> usize;
    fn pack(&self) -> Vec<u8>;
}

struct SectionOf<P: Part>(Section<P::Cell>);

impl<P: Part> AnySection for SectionOf<P> {
    /// They all have the same dimensions and engine.
    fn add(&mut self, queries: &[&Query]) {
        let mut dimensions = (*queries[0].dimensions).clone();
        dimensions.entry(ENGINE.into()).or_insert_with(|| queries[0].engine.clone());
        let mut group = self.0.group(dimensions);
        queries.iter().for_each(|query| P::add(query, &mut group));
    }

    fn absorb(&mut self, note: &[u8]) -> Result<()> {
        self.0.absorb(&packed::section(note, P::PLACE)?)
    }

    fn bound(&mut self) -> usize {
        self.0.bound();
        self.0.cells()
    }

    fn pack(&self) -> Vec<u8> {
        self.0.pack()
    }
}

/// Its sections are in the order of [`Part::PLACE`].
struct Summary([Box<dyn AnySection>; 5]);

impl Summary {
    fn of<'a>(queries: impl IntoIterator<Item = &'a Query>) -> Self {
        fn empty<P: Part + 'static>() -> Box<dyn AnySection> {
            Box::new(SectionOf::<P>(Section::default()))
        }
        let mut sections =
            [empty::<Outcomes>, empty::<Hourly>, empty::<Tables>, empty::<Columns>, empty::<Fingerprints>]
                .map(|empty| empty());
        let mut groups = HashMap::<_, Vec<_>>::default();
        queries.into_iter().for_each(|q| groups.entry((&q.dimensions, &q.engine)).or_default().push(q));
        sections.iter_mut().for_each(|section| groups.values().for_each(|queries| section.add(queries)));
        Self(sections)
    }

    fn absorb(&mut self, note: &[u8]) -> Result<()> {
        self.0.iter_mut().try_for_each(|section| section.absorb(note))
    }

    fn bounded_class(&mut self) -> u32 {
        let cells: usize = self.0.iter_mut().map(|section| section.bound()).sum();
        (cells / SMALL_PIECE_CELLS * 4).max(1).ilog(4)
    }

    fn note(&self) -> Bytes {
        packed::note(&self.0.each_ref().map(|section| section.pack()))
    }

    /// Stores it as a piece of `period`, in place of those that it has absorbed or that are void.
    async fn stage(mut self, lake: &Lake, period: Period, replaced: Vec<Piece>) -> Result<NoteEdits> {
        let key = period.key(self.bounded_class());
        let mut edits = forget(replaced.into_iter().filter(|piece| piece.key != key));
        edits.extend(NoteEdits::write(lake, &key, self.note()).await?);
        Ok(edits)
    }
}

fn forget(pieces: impl IntoIterator<Item = Piece>) -> NoteEdits {
    let mut edits = NoteEdits::default();
    pieces.into_iter().for_each(|piece| edits.forget(&piece.key));
    edits
}

/// The hours that have a summary.
pub(crate) fn summed_hours(notes: &Notes) -> BTreeSet<Hour> {
    Period::stored(notes, 1).into_iter().map(|period| period.hours().start).collect()
}

/// Adds new queries to their hours, and to the longer periods that have a summary already.
pub(crate) async fn add(lake: &Lake, notes: &Notes, queries: &[Query]) -> Result<NoteEdits> {
    let mut edits = NoteEdits::default();
    for span in SPANS {
        let mut periods = BTreeMap::<_, Vec<_>>::new();
        queries
            .iter()
            .for_each(|q| periods.entry(Period::of(Hour::of(q.end_time), span)).or_default().push(q));
        for (period, queries) in periods {
            let pieces = period.pieces(notes);
            if span > 1 && pieces.is_empty() {
                continue;
            }
            let (mut summary, mut absorbed) = (Summary::of(queries), Vec::new());
            for piece in pieces {
                if piece.class > summary.bounded_class() {
                    break;
                }
                summary.absorb(&notes::read(lake, notes, &piece.key).await?.expect("the notes list it"))?;
                absorbed.push(piece);
            }
            edits.extend(summary.stage(lake, period, absorbed).await?);
        }
    }
    Ok(edits)
}

/// Gives summaries to some periods that are over, shortest first. No edits means that all have one.
pub(crate) async fn roll_up(lake: &Lake, notes: &Notes) -> Result<NoteEdits> {
    let now = lake.env.now();
    let mut edits = NoteEdits::default();
    for spans in SPANS.windows(2) {
        let parts = Period::stored(notes, spans[0]);
        let done = Period::stored(notes, spans[1]);
        let wholes = BTreeSet::from_iter(parts.iter().map(|part| Period::of(part.hours().start, spans[1])));
        for &period in wholes.difference(&done).filter(|p| p.times().end <= now).take(ROLL_UPS_A_COMMIT) {
            let mut summary = Summary::of([]);
            for part in period.parts(spans[0]) {
                part.fetch(lake).await?.iter().try_for_each(|note| summary.absorb(note))?;
            }
            edits.extend(summary.stage(lake, period, Vec::new()).await?);
        }
        if !edits.is_empty() {
            break;
        }
    }
    Ok(edits)
}

/// Sums these hours again from the rows that a drop has left, and forgets the longer periods around them.
/// It also returns the files that it had to do without.
pub(crate) async fn redo(lake: &Lake, notes: &Notes, hours: &[Hour]) -> Result<(NoteEdits, Vec<Unread>)> {
    let around =
        BTreeSet::from_iter(SPANS[1..].iter().flat_map(|&s| hours.iter().map(move |&h| Period::of(h, s))));
    let mut edits = forget(around.iter().flat_map(|period| period.pieces(notes)));
    let mut unread = Vec::new();
    for &hour in hours {
        let period = Period::of(hour, 1);
        let scope = Scope::default().within(period.times());
        let mut queries = Vec::new();
        let keep = |query: &Query| queries.push(query.clone());
        unread.extend(stored::readable_queries(lake, &scope, Depth::Columns, keep).await?);
        if queries.is_empty() {
            edits.extend(forget(period.pieces(notes)));
        } else {
            edits.extend(Summary::of(&queries).stage(lake, period, period.pieces(notes)).await?);
        }
    }
    Ok((edits, unread))
}
