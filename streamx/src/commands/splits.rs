use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use bytesize::ByteSize;
use metricsd_config::report::{Format, aligned};
use streamx_splits::{Options, Plan, Planner, UnreadableFile};

use crate::settings::ExistingLake;

/// Plan the reading of a table: which parts of which files, and on which worker
#[derive(clap::Args)]
#[command(after_help = "Example:\n  streamx splits spark_task_end --from 2026-03-01 --to 2026-03-02 \
                        --where cluster_id=etl --workers a,b,c")]
pub struct Splits {
    table: String,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    lake: ExistingLake,
    #[command(flatten)]
    format: Format,
}

impl Splits {
    pub async fn execute(self) -> Result<ExitCode> {
        let plan = Planner::new(self.lake.open().await?.into()).plan(&self.table, &self.options).await?;
        if plan.unpublished_files > 0 {
            eprintln!(
                "warning: {} committed files are left out until they are published",
                plan.unpublished_files
            );
        }
        for UnreadableFile { path, cause } in &plan.unreadable_files {
            eprintln!(
                "warning: {path} is planned whole, since it cannot be read: {cause}; see `streamx audit`"
            );
        }
        // Written as it goes, since a plan may have millions of lines.
        let mut out = BufWriter::new(io::stdout().lock());
        if self.format.json {
            serde_json::to_writer_pretty(&mut out, &plan.report(self.options.paths))
                .map_err(io::Error::from)?;
            writeln!(out)?;
        } else if self.options.paths {
            plan.paths().try_for_each(|path| writeln!(out, "{path}"))?;
        } else {
            describe(&plan, &mut out)?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(plan: &Plan, out: &mut impl Write) -> io::Result<()> {
    let width =
        plan.workers.iter().map(|worker| worker.name.chars().count()).fold("WORKER".len(), usize::max);
    writeln!(out, "{:width$}  {:>11}  {:>11}  {:>9}  PATH", "WORKER", "OFFSET", "LENGTH", "ROWS")?;
    let mut splits = 0;
    for streamx_splits::Split { path, offset, length, rows, worker } in plan.splits() {
        writeln!(out, "{:width$}  {offset:>11}  {length:>11}  {rows:>9}  {path}", worker.unwrap_or("-"))?;
        splits += 1;
    }
    if !plan.workers.is_empty() {
        let loads = plan
            .workers
            .iter()
            .map(|load| [load.name.clone(), load.splits.to_string(), ByteSize(load.bytes).to_string()]);
        writeln!(out, "\n{}", aligned(["WORKER", "SPLITS", "SIZE"], loads))?;
    }
    let (Plan { files, rows, pruned_files, .. }, size) = (plan, ByteSize(plan.bytes));
    writeln!(
        out,
        "\n{splits} splits of {files} files: {rows} rows, {size}. Statistics ruled out {pruned_files} more files."
    )
}
