//! Runs, from their assignment to their end. Each writes its own cell, and never that cell's parent.

use super::txn::Txn;
use super::{Stop, cells, require};
use crate::id::is_plain;
use crate::limits::{ID_BYTES, OUTCOME_BYTES, PAYLOAD_BYTES};
use crate::records::Row;
use crate::run::{Queued, Slot};
use crate::{Cell, Code, DeviceId, IdentityId, Order, Report, Run, RunRef, RunStatus, Worker};

/// The rows of a run, but for its cell.
pub(super) fn rows(identity: IdentityId, run: &RunRef) -> [String; 4] {
    [
        Run::key(identity, &run.id),
        Slot::key(identity, &run.cell),
        Worker::key(identity, run.target),
        Queued::key(identity, Queued::name(run.target, &run.id)),
    ]
}

fn cell_of(txn: &Txn<'_>, run: &RunRef) -> Result<Cell, Stop> {
    require(is_plain(&run.id, ID_BYTES) && run.revision != 0 && run.incarnation != 0, Code::BadRequest)?;
    cells::find(txn, &run.cell)
}

/// The run and its cell, if `named` is its latest revision.
fn find(txn: &Txn<'_>, named: &RunRef) -> Result<(Run, Cell), Stop> {
    let cell = cell_of(txn, named)?;
    let run: Run = txn.get(&named.id)?.ok_or(Code::NotFound)?;
    require(run.order.run == *named, Code::Conflict).map(|()| (run, cell))
}

/// Writes a run, and the slot and the place in its worker's queue that follow from it.
fn store(txn: &mut Txn<'_>, run: &Run) -> Result<(), Stop> {
    let (named, active) = (&run.order.run, run.is_active());
    let place = Queued::name(named.target, &named.id);
    if active {
        txn.put(place, &Queued { run: named.id.clone() })?;
    } else {
        txn.delete::<Queued>(place)?;
    }
    let hold = run.fence.filter(|_| active);
    txn.put(&named.cell, &Slot { run: named.clone(), active, hold, receipt: None })?;
    Ok(txn.show(&named.id, run)?)
}

pub(super) fn assign(txn: &mut Txn<'_>, order: &Order) -> Result<(), Stop> {
    let cell = cell_of(txn, &order.run)?;
    require(txn.get::<Run>(&order.run.id)?.is_none(), Code::Exists)?;
    let is_free = txn.get::<Slot>(&cell.id)?.is_none_or(|slot| !slot.active);
    require(order.run.revision == 1 && is_free, Code::Conflict)?;
    place(txn, order, &cell)
}

pub(super) fn reassign(txn: &mut Txn<'_>, from: DeviceId, order: &Order) -> Result<(), Stop> {
    let cell = cell_of(txn, &order.run)?;
    let run: Run = txn.get(&order.run.id)?.ok_or(Code::NotFound)?;
    let Order { run: last, parent, .. } = &run.order;
    let follows = last.revision.checked_add(1) == Some(order.run.revision) && last.target == from;
    require(follows && run.is_active() && last.cell == cell.id && *parent == order.parent, Code::Conflict)?;
    txn.delete::<Queued>(Queued::name(from, &last.id))?;
    place(txn, order, &cell)?;
    fence_out(txn, &run, cell)
}

fn place(txn: &mut Txn<'_>, order: &Order, cell: &Cell) -> Result<(), Stop> {
    require(order.parent != cell.id && cell.parent.as_ref() == Some(&order.parent), Code::BadRequest)?;
    require(cells::find(txn, &order.parent)?.shelf == cell.shelf, Code::BadRequest)?;
    let fits = (1..=PAYLOAD_BYTES).contains(&order.payload.0.len());
    require(order.expires > txn.now && fits, Code::BadRequest)?;
    require(cell.lease.holder() == order.expected, Code::LeaseHeld)?;
    require_eligible(txn, order)?;
    let run = Run {
        order: order.clone(),
        status: RunStatus::Pending,
        assigned_by: txn.actor,
        assigned_at: txn.now,
        fence: None,
        claimed_at: None,
        ended_at: None,
        report: None,
        rid: None,
    };
    store(txn, &run)
}

fn require_eligible(txn: &Txn<'_>, Order { run, parent, .. }: &Order) -> Result<(), Stop> {
    let worker: Worker = txn.get(run.target)?.ok_or(Code::Unauthorized)?;
    let lent = &worker.certificate.loan.cells;
    let is_in_scope = lent.contains(parent) && !lent.contains(&run.cell);
    require(worker.is_trusted(txn.now) && is_in_scope, Code::Unauthorized)?;
    require(worker.incarnation == run.incarnation && worker.is_available(txn.now), Code::Conflict)
}

/// Ends the lease that a run's claim took, unless another has been taken since.
fn fence_out(txn: &mut Txn<'_>, run: &Run, mut cell: Cell) -> Result<(), Stop> {
    if run.holder() == Some(cell.lease.holder()) {
        cell.lease.expires = 0;
    }
    Ok(txn.show(&cell.id, &cell)?)
}

pub(super) fn claim(txn: &mut Txn<'_>, named: &RunRef) -> Result<(), Stop> {
    let (run, _) = find(txn, named)?;
    require(named.target == txn.actor, Code::Unauthorized)?;
    require(run.status == RunStatus::Pending && run.order.expires > txn.now, Code::Conflict)?;
    require_eligible(txn, &run.order)?;
    let fence = Some(cells::take(txn, &named.cell, run.order.expected, true)?);
    store(txn, &Run { status: RunStatus::Claimed, fence, claimed_at: Some(txn.now), ..run })
}

/// A later incarnation may do this for an earlier one: it runs nothing, and is how a crash gets reported.
pub(super) fn finish(txn: &mut Txn<'_>, named: &RunRef, fence: u64, report: &Report) -> Result<(), Stop> {
    let (run, cell) = find(txn, named)?;
    require(named.target == txn.actor, Code::Unauthorized)?;
    if run.fence == Some(fence) && run.report.as_ref() == Some(report) {
        return Ok(());
    }
    require(run.status == RunStatus::Claimed, Code::Conflict)?;
    require(run.fence == Some(fence) && run.holder() == Some(cell.lease.holder()), Code::FenceStale)?;
    require(report.head == cell.head, Code::HeadMoved)?;
    require(report.outcome.0.len() <= OUTCOME_BYTES, Code::BadRequest)?;
    let (report, rid, ended_at) = (Some(report.clone()), Some(cell.rid), Some(txn.now));
    store(txn, &Run { status: RunStatus::Finished, report, rid, ended_at, ..run })
}

pub(super) fn cancel(txn: &mut Txn<'_>, named: &RunRef) -> Result<(), Stop> {
    let (run, cell) = find(txn, named)?;
    if !run.is_active() {
        return require(run.status == RunStatus::Cancelled, Code::Conflict);
    }
    fence_out(txn, &run, cell)?;
    store(txn, &Run { status: RunStatus::Cancelled, ended_at: Some(txn.now), ..run })
}
