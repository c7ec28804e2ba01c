//! Adds up one part of the summaries in a scope.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use streamx_lake::env::offload;
use streamx_lake::layout::Hour;
use streamx_lake::schema::Origin;
use streamx_lake::{Lake, Notes, Result, Table};

use super::period::{Period, SPANS};
use super::section::{ENGINE, Part, Section};
use crate::{Dimensions, QUERIES, Query, Scope, notes, packed, stored};

const PERIODS_AT_ONCE: usize = 4;

pub(super) async fn sum<P: Part>(lake: &Lake, scope: &Scope) -> Result<Section<P::Cell>> {
    let (mut sum, rest) = summarised::<P>(lake, scope).await?;
    let mut group = sum.group(Dimensions::new());
    for hour in rest {
        let scope = scope.within(hour.start()..hour.end());
        stored::queries(lake, &scope, P::DEPTH, |query| P::add(query, &mut group)).await?;
    }
    Ok(sum)
}

/// Two parts, with rows read once for both. The first must be the deeper.
pub(super) async fn sum_both<P: Part, Q: Part>(
    lake: &Lake,
    scope: &Scope,
) -> Result<(Section<P::Cell>, Section<Q::Cell>)> {
    let (mut first, first_rest) = summarised::<P>(lake, scope).await?;
    let (mut second, second_rest) = summarised::<Q>(lake, scope).await?;
    let mut groups = (first.group(Dimensions::new()), second.group(Dimensions::new()));
    for hour in first_rest.union(&second_rest) {
        let visit = |query: &Query| {
            first_rest.contains(hour).then(|| P::add(query, &mut groups.0));
            second_rest.contains(hour).then(|| Q::add(query, &mut groups.1));
        };
        stored::queries(lake, &scope.within(hour.start()..hour.end()), P::DEPTH, visit).await?;
    }
    Ok((first, second))
}

/// What summaries can answer, and the hours that are left to their rows.
async fn summarised<P: Part>(lake: &Lake, scope: &Scope) -> Result<(Section<P::Cell>, BTreeSet<Hour>)> {
    // A range that ends after the last query, as one up to now does, has no edge there.
    let table = lake.table(QUERIES).unwrap_or_default();
    let edges = Scope { to: scope.to.filter(|&to| Some(to) <= table.newest_event), ..scope.clone() };
    let range = edges.range();
    let mut hours = BTreeSet::from_iter(lake.hours(QUERIES, &edges.hours()));
    let spans = if needs_rows(&table, scope) { &[][..] } else { &SPANS };
    let notes = notes::current(lake).await?;
    let mut sum = Section::default();
    for &span in spans.iter().rev() {
        let mut periods = BTreeSet::from_iter(hours.iter().map(|&hour| Period::of(hour, span)));
        periods.retain(|period| range.start <= period.times().start && period.times().end <= range.end);
        periods.retain(|&period| !has_lost_hours(lake, &notes, period));
        let fetching = Vec::from_iter(periods.iter().map(|&period| sections(lake, period, P::PLACE)));
        let mut fetched = stream::iter(fetching).buffered(PERIODS_AT_ONCE);
        for period in periods {
            let sections = fetched.try_next().await?.unwrap_or_default();
            if !sections.is_empty() && sum.absorb_within(scope, &sections)? {
                hours.retain(|hour| !period.hours().contains(hour));
            }
        }
    }
    Ok((sum, hours))
}

/// They are decompressed on another thread, while this one adds up those before.
async fn sections(lake: &Lake, period: Period, place: usize) -> Result<Vec<Vec<u8>>> {
    let notes = period.fetch(lake).await?;
    offload(&*lake.env, move || notes.iter().map(|note| packed::section(note, place)).collect()).join().await
}

/// Summaries tell queries apart only by their dimensions and engine.
fn needs_rows(table: &Table, scope: &Scope) -> bool {
    let mut columns = table.columns.iter();
    columns.any(|c| matches!(c.origin, Origin::Given(_)) && c.name != ENGINE && scope.filters_by(&c.name))
}

/// Whether hours have been dropped from it that no update has yet taken out of its summary.
fn has_lost_hours(lake: &Lake, notes: &Notes, period: Period) -> bool {
    let is_gone = |hour: &Period| !lake.has_hour(QUERIES, hour.hours().start);
    period.parts(1).filter(is_gone).any(|hour| !hour.pieces(notes).is_empty())
}
