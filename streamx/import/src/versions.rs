//! How a view tells an imported table's current rows from its older ones.

use anyhow::Result;
use streamx_lake::Lake;
use streamx_lake::schema::{Origin, Versions};

use crate::job::Mode;
use crate::notes::ImportNotes;
use crate::plan::{self, Added};
use crate::position::Position;
use crate::{MOST_ATTEMPTS, is_lost_race};

/// `None` for a table that holds each row once.
pub async fn versions(lake: &Lake, table: &str) -> Result<Option<Versions>> {
    let Some(Position { owner, .. }) = position(lake, table).await? else { return Ok(None) };
    let columns = lake.table(table).unwrap_or_default().columns;
    let added = |added: Added| Some(columns[added.position(&columns)?].name.clone());
    let from_source = |(name, _): &(String, String)| {
        let origin = Origin::Given(name.clone());
        Some(columns.iter().find(|column| column.origin == origin)?.name.clone())
    };
    let rows = || {
        let mut key = owner.key.iter().map(from_source).collect::<Option<Vec<_>>>()?;
        key.extend(added(plan::KEY_TIMES));
        Some(Versions::Rows { key, version: added(plan::VERSION)?, deleted: added(plan::DELETED)? })
    };
    Ok(match owner.mode {
        Mode::Snapshot => added(plan::TIME).map(|time| Versions::Snapshots { time }),
        Mode::Append => None,
        Mode::Modified => rows(),
    })
}

/// An import that commits meanwhile deletes the version that was about to be read.
async fn position(lake: &Lake, table: &str) -> Result<Option<Position>> {
    for _ in 1..MOST_ATTEMPTS {
        match ImportNotes::load(lake, table).await?.position(lake).await {
            Err(error) if is_lost_race(&error) => lake.catch_up().await?,
            outcome => return outcome,
        }
    }
    ImportNotes::load(lake, table).await?.position(lake).await
}
