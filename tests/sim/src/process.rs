//! A process that has a lake open. Dropping it kills it.

use std::sync::{Arc, OnceLock};

use streamx_lake::schema::Timestamps;
use streamx_lake::store::PatientStore;
use streamx_lake::{Lake, Result, Tuning};
use tokio::task::{JoinError, JoinSet};

use crate::store::SimStore;
use crate::world::World;

pub struct Process {
    pub store: Arc<SimStore>,
    lake: Arc<OnceLock<Arc<Lake>>>,
    task: JoinSet<Result<()>>,
}

impl Process {
    pub fn start<F: Future<Output = Result<()>> + Send>(
        world: &Arc<World>,
        store: Arc<SimStore>,
        tuning: Tuning,
        main: impl FnOnce(Arc<Lake>) -> F + Send + 'static,
    ) -> Self {
        let patient = Arc::new(PatientStore::new(store.clone(), Arc::new(())));
        let mut process = Self { store, lake: Arc::default(), task: JoinSet::new() };
        let opened = process.lake.clone();
        let world = world.clone();
        process.task.spawn(async move {
            let mut lake = Lake::open_or_create(patient, world, Timestamps::Int64).await?;
            lake.tuning = tuning;
            main(opened.get_or_init(|| Arc::new(lake)).clone()).await
        });
        process
    }

    /// How much of the log it has read.
    pub fn position(&self) -> u64 {
        self.lake.get().map_or(0, |lake| lake.position())
    }

    pub fn is_running(&self) -> bool {
        !self.task.is_empty()
    }

    pub fn outcome(&mut self) -> Option<Result<Result<()>, JoinError>> {
        self.task.try_join_next()
    }

    pub fn kill(&mut self) {
        self.task = JoinSet::new();
    }
}
