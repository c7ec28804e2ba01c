//! Gives a lake a past quickly: few large commits, through a store without delay, of files without content.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use parking_lot::Mutex;
use streamx_lake::env::Env;
use streamx_lake::ingest::{Advance, Watermarks};
use streamx_lake::layout::Hour;
use streamx_lake::maintain::Duties;
use streamx_lake::schema::Timestamps;
use streamx_lake::{Append, DataFile, Lake, TableKind};

use crate::bucket::Bucket;
use crate::store::{AT_ONCE, SimStore};
use crate::world::World;

const SOURCE: &str = "past";

pub struct Past {
    pub world: Arc<World>,
    pub bucket: Arc<Mutex<Bucket>>,
    pub lake: Lake,
}

impl Past {
    /// With tables of events that have no rows yet.
    pub async fn new(world: Arc<World>, tables: impl IntoIterator<Item = String>) -> Result<Self> {
        let bucket = Bucket::new(world.clone(), None);
        let store = SimStore::new(&bucket, SOURCE, AT_ONCE);
        let lake = Lake::open_or_create(store, world.clone(), Timestamps::Int64).await?;
        lake.claim(&TableKind::Events, &tables.into_iter().map(|table| (table, Vec::new())).collect())
            .await?;
        Ok(Self { world, bucket, lake })
    }

    /// Stages a stand-in for a file of 1 to 32 MiB that spans the hour.
    pub async fn stage(&self, hour: Hour) -> Result<DataFile> {
        let bytes = self.world.pick(1 << 20..32 << 20);
        Ok(DataFile {
            name: self.lake.stage(Bytes::new()).await?,
            hour,
            rows: bytes / 40,
            bytes,
            crc32: self.world.random() as u32,
            oldest_event: hour.start(),
            newest_event: hour.end() - 1,
            micros: true,
            ..DataFile::default()
        })
    }

    /// Does a worker's upkeep, short of merging, until none is left. Then forgets the tables' own objects.
    pub async fn maintain(&self) -> Result<()> {
        let mut append = Append::default();
        append.advance(SOURCE.into(), Advance { read_through: self.world.now(), ..Advance::default() });
        self.lake.append(append).await?;
        let watermarks = Watermarks { own_sources: vec![SOURCE.into()], lateness: Duration::from_secs(60) };
        let duties = Duties { watermarks: Some(watermarks), ..Duties::default() };
        let mut position = 0;
        while position < self.lake.position() {
            position = self.lake.position();
            self.lake.maintain(&duties).await?;
        }
        self.bucket.lock().keep_only_own_files();
        Ok(())
    }
}
