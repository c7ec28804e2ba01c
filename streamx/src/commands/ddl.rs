use std::process::ExitCode;

use anyhow::Result;
use metricsd_config::report::Format;
use streamx_hive::ddl::{self, Dialect};
use streamx_hive::view;

use crate::settings::{Database, ExistingLake, existing_table};

/// Print the SQL that defines a lake's tables in an engine, and views of imported ones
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
        let dialect = self.dialect;
        let database = &self.database.name;
        let mut statements = ddl::statements(&lake, dialect, database, only.as_deref())?;
        let names = lake.tables().into_iter().map(|table| table.name);
        for table in names.filter(|name| only.as_ref().is_none_or(|only| only == name)) {
            if let Some(versions) = streamx_import::versions(&lake, &table).await? {
                statements.extend(view::statement(&lake, dialect, database, &table, &versions));
            }
        }
        let script = || {
            let advice = dialect.advice().map(str::to_owned);
            let statements = statements.iter().map(|sql| format!("{sql};"));
            Vec::from_iter(advice.into_iter().chain(statements)).join("\n\n")
        };
        self.format.print(&serde_json::json!({ "statements": statements }), script)?;
        Ok(ExitCode::SUCCESS)
    }
}
