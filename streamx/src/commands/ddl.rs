use std::process::ExitCode;

use anyhow::Result;
use streamx_hive::ddl::{self, Dialect};

use crate::report::Format;
use crate::settings::{Database, ExistingLake, existing_table};

/// Print the SQL that defines a lake's tables in an engine
#[derive(clap::Args)]
#[command(after_help = "Example:\n  streamx ddl spark_task_end --dialect athena --lake s3://telemetry/lake")]
pub struct Ddl {
    /// Only this table
    table: Option<String>,
    /// The engine that is to run it
    #[arg(long, default_value = "hive", ignore_case = true)]
    dialect: Dialect,
    #[command(flatten)]
    database: Database,
    #[command(flatten)]
    lake: ExistingLake,
    #[command(flatten)]
    format: Format,
}

impl Ddl {
    pub async fn execute(self) -> Result<ExitCode> {
        let lake = self.lake.open().await?;
        let only = self.table.map(|table| existing_table(&lake, &table)).transpose()?;
        let statements = ddl::statements(&lake, self.dialect, &self.database.name, only.as_deref())?;
        let script = || Vec::from_iter(statements.iter().map(|sql| format!("{sql};"))).join("\n\n");
        self.format.print(&serde_json::json!({ "statements": statements }), script)?;
        Ok(ExitCode::SUCCESS)
    }
}
