//! An imported table's note: whose table it is, and how far it has come. `docs/formats.md` describes it.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::incremental::Range;
use crate::job::Mode;

pub(crate) const VERSION: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub version: u32,
    pub owner: Owner,
    pub progress: Progress,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub database: String,
    pub table: String,
    /// Where the server was reached, and what it calls itself. A failover changes one, a proxy the other.
    pub address: String,
    pub server: String,
    pub mode: Mode,
    pub check: Option<String>,
    pub partition_by: Option<String>,
    /// The key's columns, each with how it sorts. Empty for snapshots.
    pub key: Vec<(String, String)>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The highest `import_version`, and the highest number of a range's note.
    pub row_version: u64,
    pub last_note: u64,
    pub ranges: Vec<Range>,
}

impl Position {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }
        let Head { version } = serde_json::from_slice(bytes)?;
        ensure!(version == VERSION, "it has format version {version}; this release reads {VERSION}");
        Ok(serde_json::from_slice(bytes)?)
    }
}

impl Owner {
    /// Fails unless an import as `now` describes it can add to the table that this one has filled.
    pub fn admit(&self, now: &Self, into: &str, new_server: bool) -> Result<()> {
        let way_out = format!("choose another name with --into, or start over with `streamx drop {into}`");
        let Self { database, table, address, .. } = self;
        if (database, table) != (&now.database, &now.table) {
            bail!("the lake's table {into} is imported from {:?}; {way_out}", format!("{database}.{table}"));
        }
        ensure!(
            new_server || *address == now.address || self.server == now.server,
            "the lake's table {into} is imported from the server at {address}; if the database has moved, give \
             --new-server, or else {way_out}"
        );
        ensure!(
            self.mode == now.mode,
            "the lake's table {into} is imported {}; {way_out}",
            self.mode.describe()
        );
        if self.partition_by != now.partition_by {
            let by = self
                .partition_by
                .as_ref()
                .map_or("the time of the import".into(), |name| format!("{name:?}"));
            bail!("the lake's table {into} has --partition-by {by}; keep that, {way_out}");
        }
        let continues =
            |(old, new): (&(String, String), &(String, String))| old.0 == new.0 && new.1.starts_with(&old.1);
        ensure!(
            self.key.len() == now.key.len() && self.key.iter().zip(&now.key).all(continues),
            "its key, or the key's type or collation, has changed since {into} was imported; {way_out}"
        );
        Ok(())
    }
}
