//! Brings one table in a catalog in line with the log. Every step may be repeated, or race with another
//! worker's: each reads the catalog first and the log second, so it never takes newer work for stale.

use std::collections::BTreeSet;

use metricsd_schemas::names::PARTITION_COLUMNS;
use streamx_lake::Lake;
use streamx_lake::layout::Hour;
use streamx_lake::schema::Column;

use crate::catalog::{BATCH, Catalog, Failure, Result, unless_missing};
use crate::definition::{Definition, is_same_place, table_location};
use crate::record::{self, NAME, PARTITION_KEYS, PARTITION_STORAGE, PROPERTIES, Record, TABLE_STORAGE};

/// The lake's id and the entry that created the table, which tell it from an earlier one in its place.
const IDENTITY: &str = "streamx.table";

pub(crate) struct TableUpdate<'a, C> {
    pub lake: &'a Lake,
    pub catalog: &'a mut C,
    pub name: &'a str,
}

impl<C: Catalog> TableUpdate<'_, C> {
    /// `before` is what the last update returned, if the catalog can be trusted to hold it still.
    pub async fn apply(&mut self, before: Option<&Definition>) -> Result<Option<Definition>> {
        let mut found = unless_missing(self.catalog.table(self.name).await)?;
        let is_here = found.as_ref().is_some_and(|table| self.is_here(table));
        let before = before.filter(|before| self.identity_of(&found) == Some(&self.identity(before)));
        let mut registered = before.filter(|_| is_here).map(Definition::hours).unwrap_or_default();
        let mut wanted = self.definition().await?;
        // After a removal, another process may have dropped a partition whose hour has been filled again.
        let mut listed_after = before.map(|before| before.last_removal);
        while let Some(now) = wanted.as_ref().filter(|now| is_here && listed_after != Some(now.last_removal))
        {
            listed_after = Some(now.last_removal);
            registered = self.catalog.hours(self.name).await?.into_iter().collect();
            wanted = self.definition().await?;
        }

        let identity = wanted.as_ref().map(|wanted| self.identity(wanted));
        if is_here && self.identity_of(&found).is_some_and(|found| Some(found) != identity.as_deref()) {
            unless_missing(self.catalog.drop_table(self.name).await)?;
            (found, registered) = (None, BTreeSet::new());
        }
        let Some(wanted) = wanted else { return Ok(None) };
        let hours = wanted.hours();
        let table = match found {
            Some(table) => self.check(table)?,
            None if hours.is_empty() => return Ok(Some(wanted)),
            None => self.create(&wanted).await?,
        };
        self.drop_hours(&Vec::from_iter(registered.difference(&hours).copied())).await?;
        // Columns that the catalog refuses are no reason to hide new hours.
        let altered = self.alter(table.clone(), &wanted).await;
        if let Err(Failure::Unavailable(cause)) = altered {
            return Err(Failure::Unavailable(cause));
        }
        let new = Vec::from_iter(hours.difference(&registered).copied());
        self.add_hours(altered.as_ref().unwrap_or(&table), &new, &wanted).await?;
        altered.map(|_| Some(wanted))
    }

    async fn definition(&mut self) -> Result<Option<Definition>> {
        self.lake.catch_up().await?;
        Ok(self.lake.read(|state| Definition::of(state, self.name)))
    }

    fn identity(&self, definition: &Definition) -> String {
        self.lake.read(|state| format!("{}/{}", state.id, definition.created))
    }

    fn identity_of<'t>(&self, table: &'t Option<C::Record>) -> Option<&'t str> {
        table.as_ref()?.field(PROPERTIES)?.property(IDENTITY)
    }

    fn with_identity(&self, table: C::Record, definition: &Definition) -> C::Record {
        let properties = table.field(PROPERTIES).cloned().unwrap_or_else(C::Record::no_properties);
        table.with(PROPERTIES, properties.with_property(IDENTITY, &self.identity(definition)))
    }

    fn location(&self) -> String {
        table_location(self.lake.store.location(), self.name, C::S3_SCHEME)
    }

    fn is_here(&self, table: &C::Record) -> bool {
        is_same_place(table.location(TABLE_STORAGE), &self.location())
    }

    fn check(&self, table: C::Record) -> Result<C::Record> {
        if !self.is_here(&table) {
            let location = Some(table.location(TABLE_STORAGE)).filter(|location| !location.is_empty());
            return Err(Failure::Elsewhere(location.unwrap_or("no location").to_owned()));
        }
        if !table.items_of(PARTITION_KEYS).iter().map(|key| key.text_of(NAME)).eq(PARTITION_COLUMNS) {
            return Err(Failure::Refused("a table of that name is not partitioned by dt and hour".into()));
        }
        Ok(table)
    }

    async fn create(&mut self, wanted: &Definition) -> Result<C::Record> {
        let table =
            self.with_identity(record::new_table(self.name, self.location(), &wanted.columns), wanted);
        self.catalog.create_table(table).await?;
        tracing::info!("created the table {} in {}", self.name, self.catalog.name());
        let created = self.catalog.table(self.name).await?;
        self.check(created)
    }

    /// Appends columns, and takes over a table that someone defined on the lake's folder by hand.
    async fn alter(&mut self, table: C::Record, wanted: &Definition) -> Result<C::Record> {
        let existing = table.columns(TABLE_STORAGE);
        let has_columns = record::starts_with(existing, &wanted.columns);
        if has_columns && table.field(PROPERTIES).is_some_and(|all| all.property(IDENTITY).is_some()) {
            return Ok(table);
        }
        // Partitions go first, so that after a crash the table still shows that there is work to do.
        if !has_columns && !C::CASCADES {
            let hours = self.catalog.hours(self.name).await?;
            self.widen(&hours, &wanted.columns).await?;
        }
        let columns = record::merged_columns(existing, &wanted.columns);
        let altered = self.with_identity(table, wanted).with_columns(TABLE_STORAGE, columns);
        self.catalog.alter_table(self.name, altered.clone()).await?;
        Ok(altered)
    }

    async fn add_hours(&mut self, table: &C::Record, hours: &[Hour], wanted: &Definition) -> Result<()> {
        if hours.is_empty() {
            return Ok(());
        }
        for hours in hours.chunks(BATCH) {
            let partitions = hours.iter().map(|&hour| record::new_partition(table, hour)).collect();
            self.catalog.add_partitions(self.name, partitions).await?;
        }
        // Another worker may have appended columns meanwhile, before it could see these partitions.
        match self.definition().await? {
            Some(now) if now.created == wanted.created && now.columns != wanted.columns => {
                self.widen(hours, &now.columns).await
            }
            _ => Ok(()),
        }
    }

    /// Hive reads a partition with the partition's own columns, not the table's.
    async fn widen(&mut self, hours: &[Hour], columns: &[Column]) -> Result<()> {
        for hours in hours.chunks(BATCH) {
            let mut narrow = self.own_partitions(hours).await?;
            narrow.retain(|partition| !record::starts_with(partition.columns(PARTITION_STORAGE), columns));
            let widened = Vec::from_iter(narrow.into_iter().map(|partition| {
                let merged = record::merged_columns(partition.columns(PARTITION_STORAGE), columns);
                partition.with_columns(PARTITION_STORAGE, merged)
            }));
            if !widened.is_empty() {
                self.catalog.alter_partitions(self.name, widened).await?;
            }
        }
        Ok(())
    }

    async fn drop_hours(&mut self, hours: &[Hour]) -> Result<()> {
        for hours in hours.chunks(BATCH) {
            let own = Vec::from_iter(self.own_partitions(hours).await?.iter().filter_map(Record::hour));
            if !own.is_empty() {
                self.catalog.drop_partitions(self.name, &own).await?;
            }
        }
        Ok(())
    }

    /// Without any that someone has pointed at other data.
    async fn own_partitions(&mut self, hours: &[Hour]) -> Result<Vec<C::Record>> {
        let mut partitions = self.catalog.partitions(self.name, hours).await?;
        let table = self.location();
        partitions.retain(|partition| {
            let location = partition.location(PARTITION_STORAGE);
            partition.hour().is_some_and(|hour| is_same_place(location, &hour.folder(&table)))
        });
        Ok(partitions)
    }
}
