//! Cells: their leases and heads, and the receipts that a head needs.

use super::txn::Txn;
use super::{Fault, Stop, devices, require, sift, workers};
use crate::id::is_plain;
use crate::limits::{
    BATCH, EVIDENCE, FRAME_HINTS, GRANT_BYTES, ID_BYTES, LEASE, NAME_BYTES, SKEW, V1_FENCE, WORD_BYTES,
};
use crate::records::{Hint, Receipt};
use crate::run::Slot;
use crate::{Cell, Change, Code, DeviceId, Hash, Hold, Holder, Lease, Rid, Role, Saved, Sealed, Worker};

/// The one cell that a change is about.
pub(super) fn named(change: &Change) -> Option<&str> {
    match change {
        Change::Create { cell, .. }
        | Change::Acquire { cell, .. }
        | Change::AcquireFree { cell }
        | Change::Heartbeat { cell, .. }
        | Change::Publish { cell, .. }
        | Change::Release { cell, .. }
        | Change::Archive { cell, .. } => Some(cell),
        Change::Assign { order } | Change::Reassign { order, .. } => Some(&order.run.cell),
        Change::Claim { run } | Change::Finish { run, .. } | Change::Cancel { run } => Some(&run.cell),
        _ => None,
    }
}

pub(super) fn find(txn: &Txn<'_>, id: &str) -> Result<Cell, Stop> {
    require(is_plain(id, ID_BYTES), Code::BadRequest)?;
    Ok(txn.get(id)?.ok_or(Code::NotFound)?)
}

/// The cell, if `device` holds it at `fence`. A lease that merely ran out is still its holder's.
pub(super) fn held(txn: &Txn<'_>, id: &str, device: DeviceId, fence: u64) -> Result<Cell, Stop> {
    let cell = find(txn, id)?;
    require(cell.lease.holder() == Holder { device, fence } && cell.lease.expires != 0, Code::FenceStale)?;
    Ok(cell)
}

/// The same for the actor. A worker's lease is good only while the run that it came with is.
fn held_by_actor(txn: &Txn<'_>, id: &str, fence: u64) -> Result<Cell, Stop> {
    if txn.role == Role::Worker {
        workers::hold(txn, &workers::trusted(txn, txn.actor)?, id)?;
    }
    held(txn, id, txn.actor, fence)
}

fn lease(txn: &Txn<'_>, fence: u64) -> Lease {
    Lease { device: txn.actor, fence, expires: txn.now.saturating_add(LEASE), released_at: None }
}

/// A receipt is good for one head. Spending it keeps a busy identity from filling up with them.
/// A client of v1 needs none, and is trusted to have uploaded first.
fn spend_receipt(txn: &mut Txn<'_>, cell: &str, saved: &Saved) -> Result<(), Stop> {
    let name = Receipt::name(txn.actor, saved);
    require(saved.class.len() <= WORD_BYTES, Code::BadRequest)?;
    if txn.role == Role::Worker {
        let slot =
            txn.get::<Slot>(cell)?.filter(|slot| slot.receipt == Some(name)).ok_or(Code::BadRequest)?;
        txn.put(cell, &Slot { receipt: None, ..slot })?;
    } else if !txn.is_v1 {
        txn.get::<Receipt>(name)?.ok_or(Code::BadRequest)?;
        txn.delete::<Receipt>(name)?;
    }
    Ok(set_hint(txn, cell, saved.frames.clone())?)
}

pub(super) fn set_hint(txn: &mut Txn<'_>, cell: &str, frames: Vec<Rid>) -> Result<(), Fault> {
    if frames.is_empty() { txn.delete::<Hint>(cell) } else { txn.put(cell, &Hint { frames }) }
}

pub(super) fn create(
    txn: &mut Txn<'_>,
    id: &str,
    parent: Option<&str>,
    shelf: &str,
    [title, keys]: [&Sealed; 2],
    saved: &Saved,
) -> Result<(), Stop> {
    require([id, shelf].into_iter().chain(parent).all(|id| is_plain(id, ID_BYTES)), Code::BadRequest)?;
    require(txn.get::<Cell>(id)?.is_none(), Code::Exists)?;
    require(title.0.len() <= NAME_BYTES && keys.0.len() <= GRANT_BYTES, Code::BadRequest)?;
    spend_receipt(txn, id, saved)?;
    let Saved { head, rid, size, class, .. } = saved.clone();
    let cell = Cell {
        id: id.to_owned(),
        parent: parent.map(str::to_owned),
        shelf: shelf.to_owned(),
        title: title.clone(),
        keys: keys.clone(),
        head,
        rid,
        frames: Vec::new(),
        size,
        class,
        durable_at: txn.now,
        archived: false,
        lease: lease(txn, 1),
    };
    devices::see(txn, txn.actor)?;
    Ok(txn.show(id, &cell)?)
}

pub(super) fn acquire(txn: &mut Txn<'_>, id: &str, expected: Holder, force: bool) -> Result<(), Stop> {
    take(txn, id, expected, force)?;
    Ok(devices::see(txn, txn.actor)?)
}

pub(super) fn acquire_free(txn: &mut Txn<'_>, id: &str) -> Result<(), Stop> {
    acquire(txn, id, find(txn, id)?.lease.holder(), false)
}

/// Gives the actor the lease, and says at which fence.
pub(super) fn take(txn: &mut Txn<'_>, id: &str, expected: Holder, force: bool) -> Result<u64, Stop> {
    let cell = find(txn, id)?;
    let is_free = force || cell.lease.device == txn.actor || !cell.lease.is_live(txn.now);
    require(cell.lease.holder() == expected && is_free, Code::LeaseHeld)?;
    let fence = cell
        .lease
        .fence
        .checked_add(1)
        .filter(|&next| next <= V1_FENCE || !txn.is_v1)
        .ok_or(Code::Capacity)?;
    txn.show(id, &Cell { lease: lease(txn, fence), ..cell })?;
    Ok(fence)
}

pub(super) fn heartbeat(txn: &mut Txn<'_>, id: &str, fence: u64) -> Result<(), Stop> {
    let cell = held_by_actor(txn, id, fence)?;
    Ok(txn.put(id, &Cell { lease: lease(txn, fence), ..cell })?)
}

pub(super) fn publish(
    txn: &mut Txn<'_>,
    id: &str,
    fence: u64,
    old_head: Hash,
    saved: &Saved,
    title: &Sealed,
) -> Result<(), Stop> {
    let cell = held_by_actor(txn, id, fence)?;
    require(cell.head == old_head, Code::HeadMoved)?;
    require(title.0.len() <= NAME_BYTES, Code::BadRequest)?;
    spend_receipt(txn, id, saved)?;
    let Saved { head, rid, size, class, .. } = saved.clone();
    let title = if title.0.is_empty() { &cell.title } else { title }.clone();
    let (durable_at, lease) = (txn.now, lease(txn, fence));
    devices::see(txn, txn.actor)?;
    Ok(txn.show(id, &Cell { head, rid, size, class, title, durable_at, lease, ..cell })?)
}

pub(super) fn release(txn: &mut Txn<'_>, id: &str, fence: u64, quiet: bool) -> Result<(), Stop> {
    let mut cell = find(txn, id)?;
    require(cell.lease.holder() == Holder { device: txn.actor, fence }, Code::FenceStale)?;
    if cell.lease.expires != 0 {
        (cell.lease.expires, cell.lease.released_at) = (0, (!quiet).then_some(txn.now));
    }
    Ok(txn.show(id, &cell)?)
}

pub(super) fn archive(txn: &mut Txn<'_>, id: &str, archived: bool) -> Result<(), Stop> {
    let cell = find(txn, id)?;
    Ok(txn.show(id, &Cell { archived, ..cell })?)
}

pub(super) fn record_upload(txn: &mut Txn<'_>, device: DeviceId, saved: &Saved) -> Result<(), Stop> {
    require(saved.frames.len() <= FRAME_HINTS, Code::BadRequest)?;
    devices::require_active(txn, device)?;
    Ok(txn.put(Receipt::name(device, saved), &Receipt {})?)
}

/// Counts from the sign of life, so a renewal that was long on its way gains nothing by that.
pub(super) fn renew(
    txn: &mut Txn<'_>,
    device: DeviceId,
    evidence: u64,
    holds: &[Hold],
) -> Result<Vec<Code>, Stop> {
    // The clock of the member that saw the device may be ahead of the leader's.
    let is_fresh = (txn.now.saturating_sub(EVIDENCE)..=txn.now.saturating_add(SKEW)).contains(&evidence);
    require(holds.len() <= BATCH && is_fresh, Code::BadRequest)?;
    let evidence = evidence.min(txn.now);
    let worker = txn.get::<Worker>(device)?.map(|_| workers::trusted(txn, device)).transpose()?;
    if worker.is_none() {
        devices::require_active(txn, device)?;
        devices::see(txn, device)?;
    }
    let mut renew = |Hold { cell: id, fence }: &Hold| {
        if let Some(worker) = &worker {
            workers::hold(txn, worker, id)?;
        }
        let mut cell = held(txn, id, device, *fence)?;
        cell.lease.expires = cell.lease.expires.max(evidence.saturating_add(LEASE));
        Ok(txn.put(id, &cell)?)
    };
    holds.iter().map(|hold| Ok(sift(renew(hold))?.err().unwrap_or(Code::Ok))).collect()
}
