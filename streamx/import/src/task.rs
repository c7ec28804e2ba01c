//! One attempt at a job: checks that the source and the lake's table belong together, and claims the columns.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use streamx_lake::maintain::Duties;
use streamx_lake::schema::{Column, ColumnType};
use streamx_lake::{Append, Claim, Lake, NoteEdits, Table, TableKind};

use crate::job::{Job, Mode};
use crate::mysql::{Connection, Selection, Server, SourceTable};
use crate::notes::ImportNotes;
use crate::plan::{self, Plan};
use crate::position::{self, Owner, Position};
use crate::settings::Limits;

pub(crate) struct Task<'a> {
    pub lake: &'a Arc<Lake>,
    pub job: &'a Job,
    pub limits: &'a Limits,
    /// In a transaction that began after `position` was read. So whatever is committed on top of a position
    /// shows the source at a later time than that position does.
    pub connection: Connection,
    pub source: SourceTable,
    pub notes: ImportNotes,
    pub position: Position,
    pub selection: Selection,
    pub plan: Plan,
    pub columns: Arc<Vec<Column>>,
    pub table: Table,
}

impl<'a> Task<'a> {
    pub async fn begin(
        lake: &'a Arc<Lake>,
        server: &Server,
        job: &'a Job,
        limits: &'a Limits,
    ) -> Result<Self> {
        lake.catch_up().await?;
        // An import that was killed may have committed files that readers do not see yet.
        lake.maintain(&Duties::default()).await?;
        let mut notes = ImportNotes::load(lake, &job.into).await?;
        let stored = notes.position(lake).await?;
        if stored.is_none() {
            ensure_free(lake, &job.into)?;
        }
        let mut connection = server.connect().await?;
        let names = connection.all("SELECT CONCAT(@@hostname, ':', @@port)").await?;
        let source = SourceTable::open(&mut connection, server.database(), job).await?;
        let owner =
            owner(&source, job, server.address(), names.into_iter().collect::<Vec<String>>().concat())?;
        let position = match &stored {
            None => Position { version: position::VERSION, owner, progress: Default::default() },
            Some(stored) => {
                stored.owner.admit(&owner, &job.into, job.new_server)?;
                let mut position = Position { owner, ..stored.clone() };
                if position.owner.check != stored.owner.check {
                    position.progress.ranges.iter_mut().for_each(|range| range.newest.clear());
                }
                position
            }
        };

        let mut columns = lake.table(&job.into).unwrap_or_default().columns;
        let claim = lake.plan_claim(&job.into, &notes.table_kind(), &plan::wanted(&source, job, &columns)?);
        if let Some(Claim { columns: new, .. }) = &claim {
            for new in new.iter().filter(|new| columns.iter().any(|old| old.origin == new.origin)) {
                tracing::warn!(
                    "{}: {} has changed its type, so it goes to {} too",
                    job.into,
                    new.origin,
                    new.name
                );
            }
            Arc::make_mut(&mut columns).extend(new.iter().cloned());
        }
        let is_walkable = source.has_transactions && source.key.as_ref().is_some_and(|key| key.is_walkable);
        let mut selection = Selection::new(&source, job.mode != Mode::Snapshot || is_walkable);
        let plan = Plan::new(&source, job, &columns, &mut selection)?;
        // The table and its note begin together, so a table without one is never an import's.
        if claim.is_some() || stored.as_ref() != Some(&position) {
            let mut append = Append::default();
            if let Some(claim) = claim {
                append.claim(claim);
            }
            notes.commit(lake, &position, NoteEdits::default(), append).await?;
        }
        let table = lake.table(&job.into).context("the lake's table was dropped meanwhile")?;
        Ok(Self { lake, job, limits, connection, source, notes, position, selection, plan, columns, table })
    }
}

fn ensure_free(lake: &Lake, name: &str) -> Result<()> {
    let way_out = "choose another name with --into";
    match lake.table(name).map(|table| table.kind) {
        None => Ok(()),
        Some(TableKind::Events) => bail!("the lake's table {name} holds events; {way_out}"),
        Some(TableKind::Derived | TableKind::Imported { .. }) => bail!(
            "the lake's table {name} is derived, or was being dropped; {way_out}, or finish with \
             `streamx drop {name}`"
        ),
    }
}

fn owner(source: &SourceTable, job: &Job, address: String, server: String) -> Result<Owner> {
    let check = job.check.as_ref().map(|typed| source.column(typed)).transpose()?;
    let partition_by = job.partition_by.as_ref().map(|typed| source.column(typed)).transpose()?;
    if let Some(column) = partition_by {
        let is_time = column.kind == ColumnType::Date || column.kind.is_timestamp();
        ensure!(
            is_time,
            "--partition-by needs a DATE, DATETIME or TIMESTAMP, and {:?} is {}",
            column.name,
            column.sql_type
        );
    }
    let key = match (&source.key, job.mode) {
        (_, Mode::Snapshot) => Vec::new(),
        (Some(key), _) => key.columns.iter().map(|column| (column.name.clone(), column.order())).collect(),
        (None, mode) => bail!(
            "it has no primary key, nor a unique key of NOT NULL columns, so its rows cannot be told apart {}; \
             add one, or import it as snapshots",
            mode.describe()
        ),
    };
    Ok(Owner {
        database: source.database.clone(),
        table: source.name.clone(),
        address,
        server,
        mode: job.mode,
        check: check.map(|column| column.name.clone()),
        partition_by: partition_by.map(|column| column.name.clone()),
        key,
    })
}
