//! What `run` and `local` have in common: a lake to write, and a worker on it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use metricsd_config::logs::Outage;
use metricsd_schemas::declaration::Declarations;
use streamx_lake::Lake;
use streamx_lake::env::SystemEnv;
use streamx_lake::store::{self, PatientStore};
use streamx_sink::feed::Feed;
use streamx_sink::{Routing, Worker, WorkerSettings};
use tokio_util::sync::CancellationToken;

use crate::settings::SinkSettings;

/// How long a stopping worker waits for the store. What it cannot commit is read again at the next start.
const STOP_GRACE: Duration = Duration::from_secs(25);

pub struct Sink {
    pub lake: Arc<Lake>,
    pub store_outage: Arc<Outage>,
    settings: SinkSettings,
    declarations: Arc<Declarations>,
}

impl Sink {
    /// Fails at once if the store is unusable. From then on, its failures are waited out.
    pub async fn open(location: &str, settings: SinkSettings) -> Result<Self> {
        let declarations = Arc::new(settings.declarations()?);
        let store = store::open(location).await?;
        let mut lake =
            Lake::open_or_create(store.clone(), Arc::new(SystemEnv), settings.timestamps.unwrap_or_default())
                .await?;
        let stored = lake.read(|state| state.timestamps);
        ensure!(
            settings.timestamps.is_none_or(|asked| asked == stored),
            "the lake was created with --timestamps {}, which cannot change",
            format!("{stored:?}").to_lowercase()
        );
        let patient = PatientStore::new(store);
        let store_outage = patient.outage.clone();
        lake.store = Arc::new(patient);
        tracing::info!("writing to the lake at {}", lake.store.location());
        Ok(Self { lake: Arc::new(lake), store_outage, settings, declarations })
    }

    /// Works until `stop` or the end of the feed. `stopping` starts the time that it has left.
    pub async fn work(
        &self,
        feed: Feed,
        flush_every: Duration,
        routing: Routing,
        stop: CancellationToken,
        stopping: &CancellationToken,
    ) -> Result<()> {
        let SinkSettings { lateness, buffer: buffer_bytes, allowed_types, .. } = &self.settings;
        let settings = WorkerSettings {
            flush_every,
            buffer_bytes: *buffer_bytes,
            lateness: *lateness,
            declarations: self.declarations.clone(),
            routing: Routing { allowed_types: allowed_types.iter().cloned().collect(), ..routing },
        };
        let out_of_time = async {
            stopping.cancelled().await;
            tokio::time::sleep(STOP_GRACE).await;
        };
        tokio::select! {
            result = Worker::new(self.lake.clone(), settings, feed).run(stop) => Ok(result?),
            () = out_of_time => {
                let cause = self.store_outage.cause().unwrap_or_else(|| "it took too long".into());
                bail!("stopped before the last flush was committed, so the next start reads it again: {cause}")
            }
        }
    }
}
