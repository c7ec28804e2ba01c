//! A lake's table in Hive's terms.

use std::collections::BTreeSet;
use std::sync::Arc;

use streamx_lake::layout::Hour;
use streamx_lake::schema::{Column, ColumnType};
use streamx_lake::{Lake, Partitions};

/// The limit of both the metastore and Glue.
const MAX_COMMENT_BYTES: usize = 255;

/// What a catalog should say of a table.
#[derive(Clone, PartialEq)]
pub(crate) struct Definition {
    pub created: u64,
    pub columns: Arc<Vec<Column>>,
    pub last_removal: u64,
    pub partitions: Partitions,
}

impl Definition {
    pub fn of(lake: &Lake, name: &str) -> Option<Self> {
        let table = lake.table(name)?;
        Some(Self {
            created: table.created,
            columns: table.columns,
            last_removal: table.last_removal,
            partitions: lake.partitions(name)?,
        })
    }

    /// As of the log's end.
    pub async fn latest(lake: &Lake, name: &str) -> streamx_lake::Result<Option<Self>> {
        lake.catch_up().await?;
        Ok(Self::of(lake, name))
    }

    /// An hour counts once it has a published file. Sooner, the metastore would create its folder, which
    /// on S3 is a stray object.
    pub fn hours(&self) -> BTreeSet<Hour> {
        self.partitions.hours()
    }

    /// The key of the folder that the hour's partition should point to, if it should have one.
    pub fn folder(&self, name: &str, hour: Hour) -> Option<String> {
        let aside = self.partitions.aside().get(&hour);
        self.partitions.contains(hour).then(|| aside.cloned().unwrap_or_else(|| hour.folder(name)))
    }
}

pub(crate) fn hive_type(kind: ColumnType) -> String {
    match kind {
        ColumnType::Json => "string".into(),
        kind if kind.is_timestamp() => "timestamp".into(),
        kind => kind.to_string(),
    }
}

/// The field that a column comes from.
pub(crate) fn comment(column: &Column) -> String {
    let source = column.origin.to_string();
    if source.len() <= MAX_COMMENT_BYTES {
        return source;
    }
    format!("{}...", &source[..source.floor_char_boundary(MAX_COMMENT_BYTES - 3)])
}

/// `lake` is an absolute path or an `s3://` URL.
pub(crate) fn table_location(lake: &str, table: &str, s3_scheme: &str) -> String {
    match lake.strip_prefix("s3://") {
        Some(path) => format!("{s3_scheme}://{path}/{table}"),
        None => format!("file://{lake}/{table}"),
    }
}

/// Catalogs respell locations, and Hadoop has three schemes for S3.
pub(crate) fn is_same_place(one: &str, other: &str) -> bool {
    fn parts(location: &str) -> (&str, &str) {
        let (scheme, path) = location.split_once(':').unwrap_or_default();
        (if matches!(scheme, "s3a" | "s3n") { "s3" } else { scheme }, path.trim_matches('/'))
    }
    parts(one) == parts(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_spelling_may_differ_between_locations() {
        assert!(is_same_place("s3a://bucket/lake/t/", "s3://bucket/lake/t"));
        assert!(is_same_place("file:/lake/t", "file:///lake/t"));
        for other in
            ["s3://bucket/lake/t2", "s3://bucket/Lake/t", "hdfs://bucket/lake/t", "/bucket/lake/t", ""]
        {
            assert!(!is_same_place(other, "s3://bucket/lake/t"), "{other}");
        }
    }
}
