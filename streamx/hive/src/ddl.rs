//! Statements that define a lake's tables, for those who register none.

use anyhow::{Result, ensure};
use metricsd_schemas::names::PARTITION_COLUMNS;
use streamx_lake::Lake;
use streamx_lake::layout::Hour;
use streamx_lake::schema::{ColumnType, Timestamps};

use crate::definition::{Definition, comment, hive_type, table_location};

const PARTITIONS_A_STATEMENT: usize = 100;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Dialect {
    Hive,
    #[value(alias = "presto")]
    Trino,
    Spark,
    Duckdb,
    Athena,
}

impl Dialect {
    /// A comment on what the engine must be started with, which no statement can set.
    pub fn advice(self) -> Option<&'static str> {
        (self == Self::Spark).then_some(
            "-- Start Spark with spark.sql.metadataCacheTTLSeconds=60, or it misses new files and fails on merged ones.",
        )
    }

    fn is_standard(self) -> bool {
        matches!(self, Self::Trino | Self::Duckdb)
    }

    /// Every name is quoted, since each engine and release reserves other words.
    pub(crate) fn name(self, name: &str) -> String {
        let quote = if self.is_standard() { "\"" } else { "`" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }

    fn text(self, text: &str) -> String {
        if self.is_standard() {
            return format!("'{}'", text.replace('\'', "''"));
        }
        // Hive's and Spark's shells split at `;` and expand `${…}` even between quotes.
        let escaped =
            text.replace('\\', r"\\").replace('\'', r"\'").replace(';', r"\073").replace('$', r"\044");
        format!("'{escaped}'")
    }

    fn type_name(self, kind: ColumnType, timestamps: Timestamps) -> String {
        match (self, kind) {
            (Self::Trino, ColumnType::String | ColumnType::Json) => "varchar".into(),
            (Self::Trino, ColumnType::Binary) => "varbinary".into(),
            (Self::Trino, ColumnType::Float) => "real".into(),
            // Spark 3 reads INT96 only as an instant.
            (Self::Spark, ColumnType::Datetime) if timestamps == Timestamps::Int64 => "timestamp_ntz".into(),
            _ => hive_type(kind),
        }
    }
}

/// Without their closing semicolons. Each can be run again. They name no side folder, since nobody would
/// point a partition back from there.
pub fn statements(lake: &Lake, dialect: Dialect, database: &str, only: Option<&str>) -> Result<Vec<String>> {
    let root = lake.store.location();
    ensure!(dialect != Dialect::Athena || root.starts_with("s3://"), "Athena can only read a lake on S3");
    let mut statements = Vec::new();
    if dialect != Dialect::Duckdb {
        statements.push(format!("CREATE SCHEMA IF NOT EXISTS {}", dialect.name(database)));
    }
    let timestamps = lake.timestamps();
    let tables = lake.tables();
    let names = tables.iter().map(|table| table.name.as_str());
    for name in names.filter(|name| only.is_none_or(|only| only == *name)) {
        let Some(definition) = Definition::of(lake, name) else { continue };
        let hours = Vec::from_iter(definition.hours());
        let table = Table { dialect, root, database, name, definition, hours, timestamps };
        statements.extend(match dialect {
            Dialect::Hive => table.with_partitions(table.external()),
            Dialect::Spark => table.with_partitions(table.spark()),
            Dialect::Trino => table.trino(),
            Dialect::Duckdb => Vec::from_iter(table.duckdb()),
            Dialect::Athena => vec![table.athena(Hour::of(lake.env.now()))],
        });
    }
    Ok(statements)
}

struct Table<'a> {
    dialect: Dialect,
    root: &'a str,
    database: &'a str,
    name: &'a str,
    definition: Definition,
    hours: Vec<Hour>,
    timestamps: Timestamps,
}

impl Table<'_> {
    fn qualified(&self) -> String {
        format!("{}.{}", self.dialect.name(self.database), self.dialect.name(self.name))
    }

    fn location(&self) -> String {
        let scheme = if matches!(self.dialect, Dialect::Hive | Dialect::Spark) { "s3a" } else { "s3" };
        self.dialect.text(&table_location(self.root, self.name, scheme))
    }

    fn columns(&self) -> String {
        let dialect = self.dialect;
        let columns = self.definition.columns.iter().map(|column| {
            let (name, comment) = (dialect.name(&column.name), dialect.text(&comment(column)));
            format!("  {name} {} COMMENT {comment}", dialect.type_name(column.kind, self.timestamps))
        });
        Vec::from_iter(columns).join(",\n")
    }

    fn keys(&self) -> String {
        let text = self.dialect.type_name(ColumnType::String, self.timestamps);
        PARTITION_COLUMNS.map(|key| format!("{} {text}", self.dialect.name(key))).join(", ")
    }

    fn external(&self) -> String {
        let (table, columns, keys, location) =
            (self.qualified(), self.columns(), self.keys(), self.location());
        format!(
            "CREATE EXTERNAL TABLE IF NOT EXISTS {table} (\n{columns}\n)\n\
             PARTITIONED BY ({keys})\nSTORED AS PARQUET\nLOCATION {location}"
        )
    }

    /// This form needs no Hive support.
    fn spark(&self) -> String {
        let (table, columns, keys, location) =
            (self.qualified(), self.columns(), self.keys(), self.location());
        format!(
            "CREATE TABLE IF NOT EXISTS {table} (\n{columns},\n  {keys}\n)\n\
             USING PARQUET\nPARTITIONED BY (`dt`, `hour`)\nLOCATION {location}"
        )
    }

    fn with_partitions(&self, create: String) -> Vec<String> {
        let partition = |hour: &Hour| {
            let [dt, hour] = hour.values();
            format!("\n  PARTITION (`dt` = '{dt}', `hour` = '{hour}')")
        };
        let adds = self.hours.chunks(PARTITIONS_A_STATEMENT).map(|hours| {
            let partitions: String = hours.iter().map(partition).collect();
            format!("ALTER TABLE {} ADD IF NOT EXISTS{partitions}", self.qualified())
        });
        [create].into_iter().chain(adds).collect()
    }

    /// Trino's procedure for adding one partition is off by default.
    fn trino(&self) -> Vec<String> {
        let create = format!(
            "CREATE TABLE IF NOT EXISTS {} (\n{},\n  {}\n)\n\
             WITH (format = 'PARQUET', partitioned_by = ARRAY['dt', 'hour'], external_location = {})",
            self.qualified(),
            self.columns(),
            self.keys(),
            self.location()
        );
        let (database, table) = (self.dialect.text(self.database), self.dialect.text(self.name));
        vec![create, format!("CALL system.sync_partition_metadata({database}, {table}, 'ADD')")]
    }

    /// DuckDB refuses a view over no files.
    fn duckdb(&self) -> Option<String> {
        let folder = self.root.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]");
        let files = self.dialect.text(&format!("{folder}/{}/*/*/*.parquet", self.name));
        let view = format!(
            "CREATE OR REPLACE VIEW {} AS\nSELECT * FROM read_parquet({files},\n  \
             union_by_name = true, hive_partitioning = true, hive_types_autocast = false)",
            self.dialect.name(self.name)
        );
        (!self.hours.is_empty()).then_some(view)
    }

    /// A query with no filter on `dt` looks at every day in the range, so it is no wider than the data.
    fn athena(&self, now: Hour) -> String {
        let [first_day, _] = self.hours.first().map_or(now, |&first| first.min(now)).values();
        let days_ahead = self.hours.last().map_or(0, |last| last.day() - now.day()).max(1);
        let properties = [
            ("enabled", "true"),
            ("dt.type", "date"),
            ("dt.format", "yyyy-MM-dd"),
            ("dt.range", &format!("{first_day},NOW+{days_ahead}DAYS")),
            ("dt.interval", "1"),
            ("dt.interval.unit", "DAYS"),
            ("hour.type", "integer"),
            ("hour.range", "0,23"),
            ("hour.digits", "2"),
        ];
        let properties = properties.map(|(key, value)| format!("  'projection.{key}' = '{value}'"));
        format!("{}\nTBLPROPERTIES (\n{}\n)", self.external(), properties.join(",\n"))
    }
}
