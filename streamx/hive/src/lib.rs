//! Makes a lake's tables known to query engines: as [`ddl`] to run, or by keeping [`Catalogs`] in step
//! with the commit log. `docs/catalogs.md` is the manual.

mod catalog;
pub mod ddl;
mod definition;
mod follower;
mod glue;
mod layout;
mod metastore;
mod partitions;
mod record;
mod suspects;
mod table;
pub mod view;

use std::sync::Arc;
use std::time::Duration;

use streamx_lake::Lake;
use streamx_lake::schema::Timestamps;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use crate::catalog::Failure;
use crate::catalog::{Catalog, unless_missing};
use crate::follower::Follower;
use crate::glue::Glue;
pub use crate::layout::{TableLayout, TableLayouts};
pub use crate::metastore::Address;
use crate::metastore::Metastore;

/// How long the creation of a lake waits to learn the metastore's version.
const VERSION_WAIT: Duration = Duration::from_secs(5);

const SURVEY_WAIT: Duration = Duration::from_secs(15);

/// Where a lake's tables are registered.
pub struct Catalogs {
    /// The replicas of one metastore, or none.
    pub metastore: Vec<Address>,
    pub glue: bool,
    pub database: String,
}

/// Keeps catalogs up to date until it is finished or dropped.
pub struct Registration {
    followers: JoinSet<()>,
    last_round: CancellationToken,
}

impl Catalogs {
    fn metastore(&self) -> Option<Metastore> {
        (!self.metastore.is_empty()).then(|| Metastore::new(self.metastore.clone(), &self.database))
    }

    /// The choice is for good, so in doubt it is the form that every engine reads.
    pub async fn timestamps_for_new_lake(&self) -> Timestamps {
        let Some(mut metastore) = self.metastore() else { return Timestamps::default() };
        let cause = match tokio::time::timeout(VERSION_WAIT, metastore.reads_int64_timestamps()).await {
            Ok(Ok(true)) => return Timestamps::Int64,
            Ok(Ok(false)) => {
                tracing::info!("the new lake stores timestamps as INT96, which Hive before 4 needs");
                return Timestamps::Int96;
            }
            Ok(Err(failure)) => failure.to_string(),
            Err(_) => "it did not answer".into(),
        };
        tracing::warn!(
            "the new lake stores timestamps as INT96, which every Hive reads, because the metastore's \
             version is unknown: {cause}"
        );
        Timestamps::Int96
    }

    /// Those that the lake has never been registered in, by name.
    pub async fn unknown_to(&self, lake: &Lake) -> Vec<String> {
        let glue = if self.glue { Some(Glue::new(&self.database).await.name()) } else { None };
        let names = self.metastore().map(|metastore| metastore.name()).into_iter().chain(glue);
        names.filter(|name| !lake.has_catalog(name)).collect()
    }

    /// Asks each replica of the metastore, and Glue, without changing anything. By address.
    pub async fn survey(&self) -> Vec<(String, Result<Survey, Failure>)> {
        let mut answers = Vec::new();
        for replica in &self.metastore {
            answers.push(survey(Metastore::new(vec![replica.clone()], &self.database)).await);
        }
        if self.glue {
            answers.push(survey(Glue::new(&self.database).await).await);
        }
        answers
    }

    /// For a command that ends: registers what has been committed, and returns what went wrong.
    pub async fn register(&self, lake: &Arc<Lake>) -> Vec<String> {
        let mut failures = Vec::new();
        if let Some(metastore) = self.metastore() {
            failures.extend(Follower::new(lake.clone(), metastore).run_once().await);
        }
        if self.glue {
            failures.extend(Follower::new(lake.clone(), Glue::new(&self.database).await).run_once().await);
        }
        failures
    }

    pub async fn follow(&self, lake: &Arc<Lake>) -> Registration {
        let (mut followers, last_round) = (JoinSet::new(), CancellationToken::new());
        if let Some(metastore) = self.metastore() {
            followers.spawn(Follower::new(lake.clone(), metastore).run(last_round.clone()));
        }
        if self.glue {
            followers
                .spawn(Follower::new(lake.clone(), Glue::new(&self.database).await).run(last_round.clone()));
        }
        Registration { followers, last_round }
    }
}

/// What a catalog says of itself.
pub struct Survey {
    /// `None` if it lacks the database.
    pub tables: Option<usize>,
    pub reads_int64_timestamps: bool,
}

async fn survey(mut catalog: impl Catalog) -> (String, Result<Survey, Failure>) {
    let name = catalog.name();
    let ask = async {
        let tables = match unless_missing(catalog.check_database().await)? {
            Some(()) => Some(catalog.table_names().await?.len()),
            None => None,
        };
        Ok(Survey { tables, reads_int64_timestamps: catalog.reads_int64_timestamps().await? })
    };
    let answer = tokio::time::timeout(SURVEY_WAIT, ask).await;
    (name, answer.unwrap_or_else(|_| Err(Failure::Unavailable("it did not answer".into()))))
}

impl Registration {
    /// Makes one more attempt at all that has been committed, and ends.
    pub async fn finish(self) {
        self.last_round.cancel();
        self.followers.join_all().await;
    }
}
