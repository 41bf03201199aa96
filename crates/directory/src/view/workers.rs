//! Reads about workers and runs, and what a worker may read at all.

use crate::evaluate::Stop;
use crate::limits::BATCH;
use crate::records::Row;
use crate::run::{Queued, Slot};
use crate::store::{Rows, Store, decode};
use crate::wire::{Enrollment, RunPage, RunView, WorkerPage};
use crate::worker::Granted;
use crate::{Cell, Code, DeviceId, Fault, Identity, IdentityId, Query, Run, Worker};

/// Refuses what is beyond a worker's loan. It cannot tell what is another's from what does not exist.
pub(super) fn police(
    rows: Rows<'_, impl Store>,
    identity: &Identity,
    reader: DeviceId,
    query: &Query,
    now: u64,
) -> Result<(), Stop> {
    // A successor has the same shelves, and none of the workers.
    if identity.is_away() || identity.rotation.as_ref().is_some_and(|it| it.retire_at.is_some()) {
        return Err(Code::Rotated.into());
    }
    let id = identity.root.identity();
    let worker: Worker = rows.get(id, reader)?.ok_or(Code::Unauthorized)?;
    let is_its_own = match query {
        Query::Caller | Query::Session(_) | Query::Enrollment | Query::Runs { .. } => true,
        Query::Shelf(shelf) => worker.shelves.contains(shelf),
        Query::Cell(cell) => rows.get::<Slot>(id, cell)?.is_some_and(|it| it.run.target == reader),
        Query::Run(run) => rows.get::<Run>(id, run)?.is_some_and(|it| it.order.run.target == reader),
        Query::Listing { .. } | Query::Presence | Query::Rotation | Query::Workers { .. } => false,
        Query::Staged(_) | Query::Export { .. } => false,
    };
    if is_its_own && worker.is_trusted(now) { Ok(()) } else { Err(Code::Unauthorized.into()) }
}

pub(super) fn enrollment(
    rows: Rows<'_, impl Store>,
    identity: &Identity,
    reader: DeviceId,
    now: u64,
) -> Result<Enrollment, Stop> {
    let (id, version, rotated) = (identity.root.identity(), identity.version, identity.rotation.is_some());
    let (worker, Granted { grants }) =
        rows.get(id, reader)?.zip(rows.get(id, reader)?).ok_or(Code::Unauthorized)?;
    Ok(Enrollment { version, now, rotated, worker, grants })
}

pub(super) fn run(
    rows: Rows<'_, impl Store>,
    identity: &Identity,
    run: &str,
    now: u64,
) -> Result<RunView, Stop> {
    let (id, version, rotated) = (identity.root.identity(), identity.version, identity.rotation.is_some());
    let run: Run = rows.get(id, run)?.ok_or(Code::NotFound)?;
    let worker: Worker = rows.get(id, run.order.run.target)?.ok_or(Code::NotFound)?;
    let cell: Cell = super::cell(rows, id, &run.order.run.cell)?;
    let may_execute = !rotated && run.may_execute(&worker, &cell, now);
    Ok(RunView { version, now, rotated, may_execute, run, cell })
}

pub(super) fn workers(
    rows: Rows<'_, impl Store>,
    id: IdentityId,
    after: Option<DeviceId>,
    now: u64,
) -> Result<WorkerPage, Fault> {
    let workers: Vec<Worker> = rows.list(id, &after.map(|it| it.to_string()).unwrap_or_default(), BATCH)?;
    let next = workers.get(BATCH - 1).map(|last| last.id);
    Ok(WorkerPage { now, workers, next })
}

pub(super) fn runs(
    rows: Rows<'_, impl Store>,
    id: IdentityId,
    after: &str,
    now: u64,
) -> Result<RunPage, Fault> {
    Ok(page(rows.list(id, after, BATCH)?, now))
}

/// The runs that are pending for a worker, or claimed by it.
pub(super) fn queue(
    rows: Rows<'_, impl Store>,
    id: IdentityId,
    worker: DeviceId,
    after: &str,
    now: u64,
) -> Result<RunPage, Fault> {
    let mut runs = Vec::new();
    for (key, value) in rows.0.scan(&Queued::key(id, Queued::name(worker, "")), after, BATCH)? {
        runs.extend(rows.get::<Run>(id, decode::<Queued>(&key, &value)?.run)?);
    }
    Ok(page(runs, now))
}

fn page(runs: Vec<Run>, now: u64) -> RunPage {
    let next = runs.get(BATCH - 1).map(|last| last.order.run.id.clone());
    RunPage { now, runs, next }
}
