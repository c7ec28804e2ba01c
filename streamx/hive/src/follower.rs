//! Keeps one catalog in step with the log. Every worker runs one, so none depends on another. It remembers
//! what it has registered, and calls the catalog only when the log comes to differ from that, or a swap
//! waits for the catalog.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use metricsd_config::logs::Outage;
use metricsd_config::metrics::{IntGaugeVec, gauge_by};
use streamx_lake::Lake;
use streamx_lake::layout::Hour;
use streamx_lake::schema::Timestamps;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::catalog::{Catalog, Failure, Result, unless_missing};
use crate::definition::Definition;
use crate::table::TableUpdate;

/// How often it looks at the log's length in memory.
const GLANCE: Duration = Duration::from_millis(50);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_OUTAGE_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_TABLE_PAUSE: Duration = Duration::from_secs(60);
/// How often it forgets what it knows and reads the catalog, to mend what others have removed or left.
const SURVEY_EVERY: Duration = Duration::from_secs(3600);

static BACKLOG: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    gauge_by("streamx_catalog_backlog", "Tables with committed changes that the catalog may lack", "catalog")
});
static REFUSED: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    gauge_by("streamx_catalog_refused_tables", "Tables that the catalog refuses, or has elsewhere", "catalog")
});

/// A table that failed, and waits while the others go on.
struct Setback {
    outage: Outage,
    pause: Duration,
    retry_at: Instant,
    /// The catalog's table of that name is not the lake's, so nothing there points to its files.
    elsewhere: bool,
}

pub(crate) struct Follower<C> {
    lake: Arc<Lake>,
    catalog: C,
    /// Every table that may be in the catalog, and what the catalog holds of it, if that is known.
    known: BTreeMap<String, Option<Definition>>,
    setbacks: BTreeMap<String, Setback>,
    survey_at: Instant,
    /// The log's length when the last complete round began.
    followed: u64,
}

impl<C: Catalog> Follower<C> {
    pub fn new(lake: Arc<Lake>, catalog: C) -> Self {
        Self {
            lake,
            catalog,
            known: BTreeMap::new(),
            setbacks: BTreeMap::new(),
            survey_at: Instant::now(),
            followed: 0,
        }
    }

    pub async fn run(mut self, last_round: CancellationToken) {
        let outage = Outage::new(format!("registration in {}", self.catalog.name()));
        let mut pause = GLANCE;
        loop {
            let is_last = last_round.is_cancelled();
            if self.has_work() {
                match self.round().await {
                    Ok(()) => {
                        outage.succeeded();
                        pause = GLANCE;
                    }
                    // Whoever shares the lake meets the same error, and reports it.
                    Err(Failure::LakeRestored(_)) => return,
                    Err(failure) => {
                        outage.failed(failure);
                        pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_OUTAGE_PAUSE);
                    }
                }
                self.catalog.rest();
            }
            if is_last && (outage.cause().is_some() || !self.has_work()) {
                return;
            }
            let _ = timeout(pause, last_round.cancelled()).await;
        }
    }

    /// Registers what has been committed, and returns what went wrong.
    pub async fn run_once(mut self) -> Vec<String> {
        let name = self.catalog.name();
        if let Err(failure) = self.round().await {
            return vec![format!("cannot register the tables in {name}: {failure}")];
        }
        let refused =
            self.setbacks.iter().filter_map(|(table, setback)| Some((table, setback.outage.cause()?)));
        refused.map(|(table, cause)| format!("cannot register {table} in {name}: {cause}")).collect()
    }

    fn has_work(&self) -> bool {
        let now = Instant::now();
        self.lake.position() > self.followed
            || now >= self.survey_at
            || self.setbacks.values().any(|setback| now >= setback.retry_at)
    }

    /// The tables to update, each with the hours whose swaps wait for this catalog.
    fn outdated(&self) -> BTreeMap<String, Vec<Hour>> {
        let in_lake = self.lake.tables().into_iter().map(|table| table.name);
        let names: BTreeSet<_> = in_lake.chain(self.known.keys().cloned()).collect();
        let is_current = |name: &String| {
            let known = self.known.get(name);
            known.is_some_and(|known| known.is_some() && *known == Definition::of(&self.lake, name))
        };
        let changed = names.into_iter().filter(|name| !is_current(name));
        let mut outdated = BTreeMap::from_iter(changed.map(|name| (name, Vec::new())));
        // The log can be as it is remembered while the catalog is not: others made the steps in between.
        let catalog = self.catalog.name();
        for swap in self.lake.swaps().into_iter().filter(|swap| swap.waiting_for.contains(&catalog)) {
            outdated.entry(swap.table).or_default().push(swap.hour);
        }
        outdated
    }

    async fn round(&mut self) -> Result<()> {
        let [backlog, refused] = [&BACKLOG, &REFUSED].map(|gauge| gauge.with_label_values(&[C::KIND]));
        if Instant::now() >= self.survey_at {
            backlog.set(self.outdated().len() as i64);
            self.survey().await?;
        }
        // Taken first, so that all that follows sees this much of the log or more.
        let position = self.lake.position();
        let outdated = self.outdated();
        backlog.set(outdated.len() as i64);
        for (name, awaited) in outdated {
            if self.is_due(&name, &awaited) {
                self.update(&name, &awaited).await?;
                // If the log moved on meanwhile, the update may have undone another worker's newer one.
                self.lake.catch_up().await?;
            }
            if !self.setbacks.contains_key(&name) {
                backlog.dec();
            }
        }
        refused.set(self.setbacks.len() as i64);

        let stuck = self.setbacks.iter().filter(|(_, setback)| !setback.elsewhere);
        let stuck = stuck.map(|(name, _)| name.clone()).collect();
        self.lake.confirm_catalog(&self.catalog.name(), position, &stuck).await?;
        self.followed = position;
        Ok(())
    }

    fn is_due(&self, name: &str, awaited: &[Hour]) -> bool {
        self.setbacks.get(name).is_none_or(|setback| {
            // No swap goes on by an old sighting of someone else's table.
            Instant::now() >= setback.retry_at || (setback.elsewhere && !awaited.is_empty())
        })
    }

    async fn survey(&mut self) -> Result<()> {
        self.ensure_database().await?;
        // From here on, swaps wait for this catalog.
        self.lake.confirm_catalog(&self.catalog.name(), 0, &BTreeSet::new()).await?;
        if self.lake.timestamps() == Timestamps::Int64 && !self.catalog.reads_int64_timestamps().await? {
            tracing::warn!(
                "this lake stores timestamps as INT64, which Hive before 4 cannot read, and {} is that old; \
                 other engines can, and a lake for Hive needs --timestamps int96",
                self.catalog.name()
            );
        }
        // The lake may have dropped some of these since a worker last ran.
        let listed = self.catalog.table_names().await?;
        self.known =
            listed.into_iter().chain(self.setbacks.keys().cloned()).map(|name| (name, None)).collect();
        self.survey_at = Instant::now() + SURVEY_EVERY;
        Ok(())
    }

    async fn ensure_database(&mut self) -> Result<()> {
        if unless_missing(self.catalog.check_database().await)?.is_none()
            && let Err(failure) = self.catalog.create_database().await
        {
            // Another worker may have been first.
            return self.catalog.check_database().await.map_err(|_| failure);
        }
        Ok(())
    }

    /// Fails only if the whole catalog does.
    async fn update(&mut self, name: &str, awaited: &[Hour]) -> Result<()> {
        let before = self.known.insert(name.to_owned(), None).flatten();
        let mut result = self.table(name, awaited).apply(before.as_ref()).await;
        // Most refusals are lost races with other workers, which a second look settles.
        if let Err(Failure::Refused(_) | Failure::Missing(_)) = result {
            self.ensure_database().await?;
            result = self.table(name, awaited).apply(None).await;
        }
        match result {
            Ok(registered) => {
                match registered {
                    Some(_) => self.known.insert(name.to_owned(), registered),
                    None => self.known.remove(name),
                };
                self.setbacks.remove(name).inspect(|setback| setback.outage.succeeded());
            }
            Err(failure @ (Failure::Unavailable(_) | Failure::LakeRestored(_))) => return Err(failure),
            // Someone else's table in the same database, which this worker may not even read.
            Err(_) if before.is_none() && !self.concerns_lake(name) => drop(self.known.remove(name)),
            Err(failure) => self.set_back(name, failure),
        }
        Ok(())
    }

    fn table<'a>(&'a mut self, name: &'a str, awaited: &'a [Hour]) -> TableUpdate<'a, C> {
        TableUpdate { lake: &self.lake, catalog: &mut self.catalog, name, awaited }
    }

    fn concerns_lake(&self, name: &str) -> bool {
        self.setbacks.contains_key(name)
            || self.lake.table(name).is_some()
            || self.lake.swaps().iter().any(|swap| swap.table == name)
    }

    fn set_back(&mut self, name: &str, failure: Failure) {
        let setback = self.setbacks.entry(name.to_owned()).or_insert_with(|| Setback {
            outage: Outage::new(format!("registration of {name} in {}", self.catalog.name())),
            pause: FIRST_PAUSE,
            retry_at: Instant::now(),
            elsewhere: false,
        });
        setback.retry_at = Instant::now() + setback.pause;
        setback.pause = LONGEST_TABLE_PAUSE.min(setback.pause * 2);
        setback.elsewhere = matches!(failure, Failure::Elsewhere(_));
        setback.outage.failed(failure);
    }
}
