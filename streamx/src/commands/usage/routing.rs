use std::process::ExitCode;

use anyhow::Result;
use metricsd_config::report::{Format, aligned, printable};
use streamx_schedule::routing::Routes;
use streamx_schedule::routing::accuracy::{self, Accuracy, Scores};
use streamx_usage::Scope;

use crate::settings::ExistingLake;

/// Measure how well routing predicts each query's cost from the queries before it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  streamx usage routing --route small:run=10s --route large")]
pub struct Routing {
    #[command(flatten)]
    routes: Routes,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    lake: ExistingLake,
    #[command(flatten)]
    format: Format,
}

impl Routing {
    pub async fn execute(self) -> Result<ExitCode> {
        let lake = self.lake.open().await?;
        let accuracy = accuracy::measure(&lake, &self.scope, &self.routes).await?;
        self.format.print(&accuracy, || {
            let warnings = accuracy.warnings.iter().map(|warning| printable(warning));
            Vec::from_iter([text(&accuracy)].into_iter().chain(warnings)).join("\n\n")
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

fn text(accuracy: &Accuracy) -> String {
    let count =
        format!("{}{} queries", if accuracy.truncated { "the latest " } else { "" }, accuracy.queries);
    let (Some(predicted), Some(baseline)) = (&accuracy.predicted, &accuracy.baseline) else {
        return format!("None of {count} of Trino or Presto was like an earlier one.");
    };
    let row = |(name, scores): (&str, &Scores)| {
        let [run, cpu, memory] = [&scores.run_time, &scores.cpu_time, &scores.peak_memory].map(|errors| {
            format!(
                "{:.2}x / {:.2}x / {:.0}%",
                errors.median_factor,
                errors.p90_factor,
                errors.within_2x * 100.0
            )
        });
        let group = scores.right_group.map_or("-".into(), |share| format!("{:.1}%", share * 100.0));
        [name.replace('_', " "), scores.queries.to_string(), run, cpu, memory, group]
    };
    let bases = accuracy.by_basis.iter().map(|(basis, scores)| (basis.name(), scores));
    let rows = bases.chain([("all", predicted), ("baseline", baseline)]).map(row);
    format!(
        "{} of {count} had a prediction.\n\n{}\n\nErrors are the median factor / the 90th percentile / the share \
         within 2x.\nThe baseline takes each query to be like those that ended just before it.",
        predicted.queries,
        aligned(["PREDICTED FROM", "QUERIES", "RUN TIME", "CPU TIME", "PEAK MEMORY", "RIGHT GROUP"], rows)
    )
}
