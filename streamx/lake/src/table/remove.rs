//! Takes hours and whole tables out of the log. Their swaps then delete the files.

use std::ops::Range;
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::layout::{self, ALL_HOURS, Hour};
use crate::state::{Action, Turnover};
use crate::{Error, Extent, Lake, Replacement, Result, Table, TableKind};

/// Bounds an entry's size.
const HOURS_AN_ENTRY: usize = 256;
/// An hour that is being filled can be taken only between two flushes, which may need many tries.
const MOST_ROUNDS: u32 = 10;

impl Lake {
    /// Removes each hour at one instant: rows that come later stay. Catalogs' readers keep its files for `grace`.
    pub async fn remove(&self, table: &str, hours: &Range<Hour>, grace: Duration) -> Result<Extent> {
        match self.table(table) {
            Some(table) => self.remove_from(&table, hours, grace).await,
            None => Ok(Extent::default()),
        }
    }

    async fn remove_from(&self, table: &Table, hours: &Range<Hour>, grace: Duration) -> Result<Extent> {
        let mut removed = Extent::default();
        for chunk in self.hours(&table.name, hours).chunks(HOURS_AN_ENTRY) {
            let mut left = chunk.to_vec();
            let mut fruitless_rounds = 0;
            while !left.is_empty() && self.still_has(table) {
                let removals =
                    left.iter().map(|&hour| Replacement::of_hour(table, hour, Vec::new())).collect();
                let before = left.len();
                for replace in self.replace_each(removals, grace).await? {
                    removed += replace.taken;
                    left.retain(|&hour| hour != replace.hour);
                }
                left.retain(|&hour| self.has_hour(&table.name, hour));
                fruitless_rounds += u32::from(left.len() == before);
                if fruitless_rounds == MOST_ROUNDS {
                    let folder = left[0].folder(&table.name);
                    return Err(Error::Busy(format!(
                        "{folder} keeps changing, and cannot be removed; try again"
                    )));
                }
            }
        }
        Ok(removed)
    }

    /// The next event of its type starts a new table.
    pub fn drop_table<'a>(&'a self, table: &'a str, grace: Duration) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let Some(table) = self.table(table) else { return Ok(()) };
            if let TableKind::Imported { job } = &table.kind {
                // First, so that no import goes on from rows that are gone.
                self.forget_notes(job).await?;
            }
            while self.still_has(&table) {
                self.remove_from(&table, &ALL_HOURS, grace).await?;
                let action = self.following_index(|| self.plan_drop(&table)).await?;
                self.commit_and_follow_up(vec![action]).await?;
                if self
                    .table(&table.name)
                    .is_some_and(|now| now.files > 0 && self.hours(&now.name, &ALL_HOURS).is_empty())
                {
                    // Release 0.1 could hide an hour that has files. Listing the table anew finds it.
                    self.archive_table(&table.name).await?;
                }
            }
            Ok(())
        })
    }

    /// False also if another table has taken its name.
    fn still_has(&self, table: &Table) -> bool {
        self.table(&table.name).is_some_and(|now| now.created == table.created)
    }

    async fn plan_drop(&self, table: &Table) -> Result<Action> {
        let (months, listed_at) = self.read(|state| {
            let months = state.tables.get(&table.name).into_iter().flat_map(|table| table.months.values());
            (Vec::from_iter(months.cloned()), state.length)
        });
        let mut retired = Vec::new();
        for month in months {
            retired
                .extend(self.archived_days(&month).await?.values().map(|day| layout::index_key(&day.object)));
            retired.extend(month.index.as_deref().map(layout::index_key));
        }
        let objects = Turnover { retired, ..Turnover::default() };
        Ok(Action::DropTable { table: table.name.clone(), created: table.created, listed_at, objects })
    }
}
