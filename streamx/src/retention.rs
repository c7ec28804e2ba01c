//! A worker's part in dropping: it removes expired hours, and finishes any drop that anyone began.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use metricsd_schemas::declaration::Declarations;
use metricsd_schemas::time;
use streamx_lake::layout::Hour;
use streamx_lake::{Lake, Result};

/// With nothing to drop, a turn only looks at memory.
const EVERY: Duration = Duration::from_secs(1);

pub struct Retention {
    /// For tables whose declaration sets none.
    pub default: Option<Duration>,
    pub declarations: Arc<Declarations>,
}

impl Retention {
    pub async fn enforce(self, lake: Arc<Lake>) -> Result<Infallible> {
        loop {
            for table in lake.read(|state| Vec::from_iter(state.tables.keys().cloned())) {
                let Some(kept) = self.declarations.rules(&table).retention.or(self.default) else { continue };
                let first_kept =
                    Hour::of(lake.env.now() - i64::try_from(kept.as_millis()).unwrap_or(i64::MAX));
                let removed = lake.remove_hours(&table, &(Hour(i64::MIN)..first_kept)).await?;
                if removed.files > 0 {
                    let before = time::format(first_kept.start());
                    tracing::info!("retention dropped {} rows of {table} from before {before}", removed.rows);
                }
            }
            lake.purge().await?;
            tokio::time::sleep(EVERY).await;
        }
    }
}
