//! Brings some partitions of one table in line with the log.
//!
//! No catalog can refuse the late write of a worker that was frozen. So every write is followed by another
//! look at the catalog and then at the log, until the two agree.

use streamx_lake::Lake;
use streamx_lake::layout::{Hour, MOVING};

use crate::catalog::{BATCH, Catalog, Failure, Result};
use crate::definition::{Definition, is_same_place};
use crate::record::{self, PARTITION_STORAGE, Record, TABLE_STORAGE};

/// One write settles a batch, unless the log moves on or another worker writes meanwhile.
const MAX_WRITES: usize = 10;

pub(crate) struct PartitionUpdate<'a, C: Catalog> {
    pub lake: &'a Lake,
    pub catalog: &'a mut C,
    pub name: &'a str,
    /// The entry that created the table.
    pub created: u64,
    /// As the catalog has it. New partitions are modelled on it.
    pub table: &'a C::Record,
    /// Whether to give partitions the lake's columns. Hive reads a partition with its own, not the table's.
    pub widens: bool,
}

struct Repairs<R> {
    add: Vec<R>,
    alter: Vec<R>,
    drop: Vec<Hour>,
}

impl<C: Catalog> PartitionUpdate<'_, C> {
    /// Succeeds only once it has seen each of `hours` as the log wants it, or pointed at other data.
    pub async fn apply(mut self, hours: &[Hour]) -> Result<()> {
        for batch in hours.chunks(BATCH) {
            self.mend(batch).await?;
        }
        Ok(())
    }

    async fn mend(&mut self, hours: &[Hour]) -> Result<()> {
        for _ in 0..MAX_WRITES {
            let found = self.catalog.partitions(self.name, hours).await?;
            let wanted = Definition::latest(self.lake, self.name)
                .await?
                .filter(|wanted| wanted.created == self.created)
                .ok_or_else(|| Failure::Refused("the table was dropped meanwhile".into()))?;
            let Repairs { add, alter, drop } = self.compare(hours, &found, &wanted);
            if !alter.is_empty() {
                self.catalog.alter_partitions(self.name, alter).await?;
            } else if !drop.is_empty() {
                self.catalog.drop_partitions(self.name, &drop).await?;
            } else if !add.is_empty() {
                self.catalog.add_partitions(self.name, add).await?;
            } else {
                return Ok(());
            }
        }
        Err(Failure::Refused("its partitions do not stay as they were written".into()))
    }

    fn compare(&self, hours: &[Hour], found: &[C::Record], wanted: &Definition) -> Repairs<C::Record> {
        let folders = Folders::new(self.table.location(TABLE_STORAGE), self.name);
        let mut repairs = Repairs { add: Vec::new(), alter: Vec::new(), drop: Vec::new() };
        for &hour in hours {
            let partition = found.iter().find(|partition| partition.hour() == Some(hour));
            let location = wanted.folder(self.name, hour).map(|folder| folders.location(&folder));
            match (partition, location) {
                (None, None) => {}
                (None, Some(location)) => repairs.add.push(record::new_partition(self.table, hour, location)),
                (Some(partition), _) if !folders.is_own(partition.location(PARTITION_STORAGE), hour) => {}
                (Some(_), None) => repairs.drop.push(hour),
                (Some(partition), Some(location)) => {
                    repairs.alter.extend(self.altered(partition, location, wanted));
                }
            }
        }
        repairs
    }

    /// `None` if it is right as it is.
    fn altered(&self, partition: &C::Record, location: String, wanted: &Definition) -> Option<C::Record> {
        let columns = partition.columns(PARTITION_STORAGE);
        let is_narrow = self.widens && !record::starts_with(columns, &wanted.columns);
        if !is_narrow && is_same_place(partition.location(PARTITION_STORAGE), &location) {
            return None;
        }
        let moved = partition.clone().with_location(PARTITION_STORAGE, location);
        if !is_narrow {
            return Some(moved);
        }
        Some(moved.with_columns(PARTITION_STORAGE, record::merged_columns(columns, &wanted.columns)))
    }
}

/// Where a table's hours can be, spelt as the catalog spells the table's own location.
struct Folders<'a> {
    /// Ends with a slash.
    lake: &'a str,
    table: &'a str,
}

impl<'a> Folders<'a> {
    fn new(table_location: &'a str, table: &'a str) -> Self {
        let lake = table_location.trim_end_matches('/').strip_suffix(table).unwrap_or_default();
        Self { lake, table }
    }

    fn location(&self, key: &str) -> String {
        format!("{}{key}", self.lake)
    }

    /// Whether it is the hour's folder or a side folder of it, also one of a swap that is long over.
    fn is_own(&self, location: &str, hour: Hour) -> bool {
        // A side folder ends with `<swap>/dt=…/hour=…`.
        let swap = location.trim_end_matches('/').rsplit('/').nth(2).unwrap_or_default();
        let parents = [self.table.to_owned(), format!("{MOVING}{}/{swap}", self.table)];
        parents.iter().any(|parent| is_same_place(location, &self.location(&hour.folder(parent))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hours_own_folders_are_ours() {
        let folders = Folders::new("s3a://bucket/lake/t/", "t");
        let is_own = |location: &str| folders.is_own(location, Hour(1));
        assert!(is_own("s3a://bucket/lake/t/dt=1970-01-01/hour=01"));
        assert!(is_own("s3://bucket/lake/_moving/t/any-swap/dt=1970-01-01/hour=01/"));
        for other in [
            "s3a://bucket/lake/t/dt=1970-01-01/hour=02",
            "s3a://bucket/lake/_moving/t/swap/dt=1970-01-01/hour=02",
            "s3a://bucket/lake/_moving/t2/swap/dt=1970-01-01/hour=01",
            "s3a://bucket/other/_moving/t/swap/dt=1970-01-01/hour=01",
            "s3a://bucket/archive/t/dt=1970-01-01/hour=01",
            "",
        ] {
            assert!(!is_own(other), "{other}");
        }
    }
}
