//! Settings that several commands share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use metricsd_config::settings::{duration, size};
use metricsd_schemas::declaration::Declarations;
use metricsd_schemas::names;
use streamx_lake::env::SystemEnv;
use streamx_lake::schema::Timestamps;
use streamx_lake::{Lake, store};

/// A lake that exists, for the commands that report on one.
#[derive(clap::Args)]
pub struct ExistingLake {
    /// A folder, or s3://BUCKET/PREFIX
    #[arg(long, default_value = "./lake", value_name = "LAKE")]
    lake: String,
}

impl ExistingLake {
    pub async fn open(&self) -> Result<Lake> {
        Ok(Lake::open(store::open(&self.lake).await?, Arc::new(SystemEnv)).await?)
    }
}

/// How `run` and `local` write tables.
#[derive(clap::Args)]
#[command(next_help_heading = "Tables")]
pub struct SinkSettings {
    /// A folder of table declarations, one <type>.toml each
    #[arg(long, value_name = "DIR")]
    declarations: Option<PathBuf>,
    /// Give only these types a table, and send the others to `rejected`; repeatable
    #[arg(long = "allow-type", value_name = "TYPE", value_delimiter = ',', value_parser = event_type)]
    pub allowed_types: Vec<String>,
    /// How a new lake stores timestamps: int64, or int96 for Hive before 4
    #[arg(long, value_name = "FORM", value_parser = timestamps)]
    pub timestamps: Option<Timestamps>,
    /// How long an hour's _SUCCESS waits for a silent agent
    #[arg(long, default_value = "15m", value_name = "DURATION", value_parser = duration)]
    pub lateness: Duration,
    /// Memory for rows that are not committed yet
    #[arg(long, default_value = "128MiB", value_name = "SIZE", value_parser = buffer_size)]
    pub buffer: usize,
}

impl SinkSettings {
    pub fn declarations(&self) -> Result<Declarations> {
        Ok(self.declarations.as_deref().map_or_else(|| Ok(Declarations::built_in()), Declarations::load)?)
    }
}

pub fn event_type(text: &str) -> Result<String, names::BadType> {
    names::event_type(text.trim()).map(Into::into)
}

fn timestamps(text: &str) -> Result<Timestamps, serde_json::Error> {
    serde_json::from_value(text.to_lowercase().into())
}

/// The upper bound keeps a column of one row group within Arrow's 32-bit offsets.
fn buffer_size(text: &str) -> Result<usize, String> {
    let bytes = size(text)?;
    if (1 << 20..=4 << 30).contains(&bytes) {
        Ok(bytes as usize)
    } else {
        Err("it must be from 1MiB to 4GiB".into())
    }
}
