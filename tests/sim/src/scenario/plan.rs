//! What one seed's run includes. Few features at a time keep a run short, and its faults close together.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use metricsd_schemas::declaration::Declarations;
use metricsd_schemas::time::HOUR_MS;
use streamx_lake::layout::Hour;
use streamx_lake::maintain::Retention;
use streamx_lake::{Table, Tuning};
use streamx_sink::{Routing, WorkerSettings};

use crate::oracle::EVENTS;
use crate::world::{START, World};

pub const STORM_STEPS: u64 = 60;
pub const LATENESS: Duration = Duration::from_secs(4);
/// Late events have this time.
pub const LATE: i64 = START - HOUR_MS;

pub(crate) static DECLARATIONS: LazyLock<Arc<Declarations>> =
    LazyLock::new(|| Arc::new(Declarations::built_in()));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// With its index in the group.
    Worker(usize),
    Follower,
    Counter,
    Importer,
    Compactor,
    Remover,
    Scanner,
}

#[derive(Debug)]
pub struct Plan {
    pub workers: usize,
    /// One for each process.
    pub roles: Vec<Role>,
    pub tuning: Tuning,
    pub grace: Duration,
    /// It takes the hour of late events, from some moment of the storm on.
    retention: Option<Duration>,
    pub late_one_in: u64,
    /// The steps of the storm at which the lake is backed up, and restored.
    pub restore: Option<[u64; 2]>,
}

impl Plan {
    pub fn draw(world: &World) -> Self {
        let millis = |range| Duration::from_millis(world.pick(range));
        let workers = world.pick(1..4) as usize;
        let mut roles = Vec::from_iter((0..workers).map(Role::Worker));
        for (role, one_in, most) in [
            (Role::Follower, 2, 1),
            (Role::Counter, 5, 2),
            (Role::Importer, 5, 2),
            (Role::Compactor, 4, 1),
            (Role::Remover, 4, 1),
            (Role::Scanner, 6, 1),
        ] {
            if world.one_in(one_in) {
                roles.extend(std::iter::repeat_n(role, world.pick(1..most + 1) as usize));
            }
        }
        // Small enough that a short run takes snapshots, archives, sweeps a frozen worker's files, and
        // cuts the log behind its back.
        let tuning = Tuning {
            snapshot_every_entries: 8,
            archive_streams_from: 2,
            archive_files_from: 6,
            archive_notes_from: 1,
            stalled_after: millis(100..3000),
            abandoned_after: Duration::from_secs(3),
            keep_entries: if world.one_in(2) { millis(1000..4000) } else { Tuning::default().keep_entries },
            ..Tuning::default()
        };
        let age_of_late_hour = Duration::from_millis((START - Hour::of(LATE).end()) as u64);
        let backup = world.pick(5..STORM_STEPS - 15);
        Self {
            workers,
            roles,
            tuning,
            grace: millis(200..3000),
            retention: world.one_in(4).then(|| age_of_late_hour + millis(0..20_000)),
            late_one_in: world.pick(2..9),
            restore: world.one_in(6).then(|| [backup, backup + world.pick(1..15)]),
        }
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    /// The partition that retention takes, and from when.
    pub fn expiry(&self) -> Option<(String, i64)> {
        let hour = Hour::of(LATE);
        self.retention.map(|retention| (hour.folder(EVENTS), hour.end() + retention.as_millis() as i64))
    }

    /// They differ at each start.
    pub fn worker_settings(&self, world: &World) -> WorkerSettings {
        let of_events =
            |kept| Arc::new(move |table: &Table| (table.name == EVENTS).then_some(kept)) as Retention;
        WorkerSettings {
            flush_every: Some(Duration::from_millis(world.pick(1000..6000))),
            buffer_bytes: if world.one_in(4) { 20_000 } else { 1 << 20 },
            decoders: world.pick(1..4) as usize,
            lateness: LATENESS,
            grace: self.grace,
            retention: self.retention.map(of_events),
            declarations: DECLARATIONS.clone(),
            routing: Routing { plain_types: [(None, EVENTS.into())].into(), ..Routing::default() },
        }
    }
}
