//! Table declarations: an optional TOML file per event type. `docs/tables.md` is the reference.

mod file;
mod path;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::file::retention;
pub use self::path::FieldPath;
use crate::names;

const BUILT_IN: &[(&str, &str)] = &[
    ("cluster", include_str!("../../tables/cluster.toml")),
    ("hive", include_str!("../../tables/hive.toml")),
    ("metricsd_heartbeat", include_str!("../../tables/metricsd_heartbeat.toml")),
    ("presto", include_str!("../../tables/presto.toml")),
    ("spark", include_str!("../../tables/spark.toml")),
    ("tez", include_str!("../../tables/tez.toml")),
    ("trino", include_str!("../../tables/trino.toml")),
];

/// How a declared column reads its field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeclaredType {
    Boolean,
    Bigint,
    Double,
    String,
    Json,
    Timestamp,
    /// A double, from a number of seconds or a duration such as `PT1.5S` or `1.50s`.
    Seconds,
    /// A string, from an array of strings joined by dots.
    Dotted,
}

#[derive(Clone, Debug)]
pub struct DeclaredColumn {
    pub name: String,
    pub from: FieldPath,
    pub kind: DeclaredType,
}

/// What holds for one table.
#[derive(Clone, Debug, Default)]
pub struct TableRules {
    pub columns: Vec<DeclaredColumn>,
    /// The first of these fields that holds a plausible time gives `event_time`.
    pub time: Vec<FieldPath>,
    pub json: Vec<FieldPath>,
    pub drop: Vec<FieldPath>,
    /// Top-level keys whose objects are read as if their fields were at the top level.
    pub unwrap: Vec<String>,
    pub keep_payload: bool,
    pub retention: Option<Duration>,
    /// Only events with this field belong in the table.
    pub has: Option<FieldPath>,
}

/// What holds for one event type.
#[derive(Clone, Debug, Default)]
pub struct Declaration {
    /// The field whose value picks the table.
    pub split: Option<FieldPath>,
    split_prefix: String,
    /// In the order in which they are tried, where there is no `split`.
    pub tables: Vec<(String, Arc<TableRules>)>,
    /// For tables of this type that have no entry of their own.
    pub common: Arc<TableRules>,
}

impl Declaration {
    /// The table for a value of the `split` field, or why there can be none.
    pub fn split_table(&self, event_type: &str, value: &str) -> Result<String, names::BadType> {
        let last = value.rsplit('.').next().unwrap_or(value);
        let kind = names::snake_case(last.strip_prefix(&self.split_prefix).unwrap_or(last));
        names::event_type(format!("{event_type}_{kind}").trim_end_matches('_')).map(Into::into)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot load the table declaration {file}: {cause}")]
pub struct DeclarationError {
    file: String,
    cause: String,
}

/// The declarations in force, by event type.
#[derive(Clone, Debug)]
pub struct Declarations {
    by_type: BTreeMap<String, Declaration>,
}

impl Declarations {
    pub fn built_in() -> Self {
        let mut declarations = Self { by_type: BTreeMap::new() };
        for (event_type, text) in BUILT_IN {
            declarations.add(event_type, text).expect("built-in declarations are valid");
        }
        declarations
    }

    /// The built-in declarations, and over them each `<type>.toml` in `folder`.
    pub fn load(folder: &Path) -> Result<Self, DeclarationError> {
        let error = |path: &Path, cause: &dyn ToString| DeclarationError {
            file: path.display().to_string(),
            cause: cause.to_string(),
        };
        let mut declarations = Self::built_in();
        for entry in folder.read_dir().map_err(|e| error(folder, &e))? {
            let path = entry.map_err(|e| error(folder, &e))?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let Some(stem) = name.strip_suffix(".toml").filter(|stem| !stem.starts_with('.')) else {
                continue;
            };
            let event_type = match names::event_type(stem) {
                Err(names::BadType::Reserved(own_table)) => own_table.into(),
                other => other.map_err(|e| error(&path, &e))?,
            };
            let text = std::fs::read_to_string(&path).map_err(|e| error(&path, &e))?;
            declarations.add(&event_type, &text).map_err(|e| error(&path, &e))?;
        }
        Ok(declarations)
    }

    /// Adds a declaration. One for a type that already has one is laid over it.
    pub fn add(&mut self, event_type: &str, toml: &str) -> Result<(), String> {
        let base = BUILT_IN.iter().find(|(name, _)| *name == event_type && self.by_type.contains_key(*name));
        let declaration = file::parse(base.map(|(_, text)| *text), toml)?;
        self.by_type.insert(event_type.to_owned(), declaration);
        Ok(())
    }

    pub fn get(&self, event_type: &str) -> Option<&Declaration> {
        self.by_type.get(event_type)
    }

    /// The rules of a table. They depend on its name alone, whichever type an event came as.
    pub fn rules(&self, table: &str) -> Arc<TableRules> {
        let named = self.by_type.values().flat_map(|d| &d.tables).find(|(name, _)| name == table);
        let split_from = || {
            let splits_into =
                |event_type: &str| table.strip_prefix(event_type).is_some_and(|k| k.starts_with('_'));
            self.by_type.iter().rfind(|(event_type, d)| d.split.is_some() && splits_into(event_type))
        };
        match (named, self.by_type.get(table)) {
            (Some((_, rules)), _) => rules.clone(),
            (None, Some(own)) => own.common.clone(),
            (None, None) => {
                split_from().map(|(_, declaration)| declaration.common.clone()).unwrap_or_default()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spark_kinds_become_table_names() {
        let declarations = Declarations::built_in();
        let spark = declarations.get("spark").unwrap();
        assert_eq!(spark.split_table("spark", "SparkListenerTaskEnd").unwrap(), "spark_task_end");
        let qualified = "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionStart";
        assert_eq!(spark.split_table("spark", qualified).unwrap(), "spark_sql_execution_start");
        assert_eq!(spark.split_table("spark", "/../../X").unwrap(), "spark_x");
    }

    #[test]
    fn a_users_file_adds_to_the_built_in_one() {
        let mut declarations = Declarations::built_in();
        declarations.add("trino", "\u{feff}retention = '30d'\r\ndrop = ['metadata.payload']\r\n").unwrap();
        let rules = declarations.rules("trino_query_completed");
        assert_eq!(rules.retention, Some(Duration::from_secs(30 * 86_400)));
        assert!(rules.columns.iter().any(|column| column.name == "queued_time_s"));
    }

    #[test]
    fn mistakes_are_named() {
        for (text, named) in [
            ("tyme = 'a'", "tyme"),
            ("[tables.t]\njsn = []", "jsn"),
            ("[tables.t]\nsplit = 'a'", "split"),
            ("[tables.'../t']", "../t"),
            ("[columns]\nx = 'decimal'", "decimal"),
            ("[columns]\nhour = 'bigint'", "hour"),
            ("[columns]\nx = 'bigint'\ny = { from = 'x', type = 'double' }", "same field"),
            ("retention = 'long'", "retention"),
            ("retention = '84M'", "minutes or months"),
        ] {
            let message = Declarations::built_in().add("t", text).unwrap_err();
            assert!(message.contains(named), "{message}");
        }
    }
}
