//! Workers: their enrollment, their incarnations, and the little that they may touch.

use super::txn::Txn;
use super::{Stop, cells, devices, pairing, require};
use crate::limits::{AVAILABILITY, FRAME_HINTS, GRANT_BYTES, LENT_CELLS, NAME_BYTES, WORKERS};
use crate::records::{Authority, Receipt};
use crate::run::Slot;
use crate::worker::Granted;
use crate::{
    Change, Code, Decision, DeviceId, Grants, Identity, Role, Saved, Sealed, Worker, WorkerCertificate,
};

/// Enrolls the worker that asked under `code`, and decides its request.
pub(super) fn enroll(
    txn: &mut Txn<'_>,
    identity: &mut Identity,
    code: &str,
    certificate: &WorkerCertificate,
    name: &Sealed,
    grants: &Grants,
) -> Result<(), Stop> {
    let decision = Decision::Enrolled { root: identity.root, certificate: Box::new(certificate.clone()) };
    let Some(join) = pairing::undecided(txn, code, &decision)? else { return Ok(()) };
    let (applicant, loan) = (&join.request.applicant, &certificate.loan);
    require(applicant.is_worker() && applicant.key == certificate.badge.key, Code::BadRequest)?;
    let is_sound = certificate.is_from(&identity.root) && certificate.covers(grants);
    require(
        is_sound && loan.cluster == txn.cluster && loan.from.max(txn.now) < loan.until,
        Code::BadRequest,
    )?;
    let are_small = grants.values().all(|grant| (1..=GRANT_BYTES).contains(&grant.0.len()));
    let fits = (1..=LENT_CELLS).contains(&grants.len()) && are_small && name.0.len() <= NAME_BYTES;
    require(fits, Code::BadRequest)?;
    let shelves = loan.cells.iter().map(|cell| Ok(cells::find(txn, cell)?.shelf));
    let shelves = shelves.collect::<Result<_, Stop>>()?;

    let id = applicant.key.device();
    devices::require_unrevoked(txn, id)?;
    require(txn.get::<Authority>(id)?.is_none_or(|it| !it.revoked), Code::Revoked)?;
    require(devices::grant(txn, id, Role::Worker)?, Code::Conflict)?;
    require(identity.workers < WORKERS, Code::Capacity)?;
    identity.workers += 1;
    let worker = Worker {
        id,
        certificate: certificate.clone(),
        shelves,
        name: name.clone(),
        added_by: txn.actor,
        created: txn.now,
        revoked: false,
        incarnation: 0,
        caps: Vec::new(),
        seen_at: 0,
        available_until: 0,
        draining: false,
    };
    txn.show(id, &worker)?;
    txn.put(id, &Granted { grants: grants.clone() })?;
    pairing::decide(txn, code, join, decision)
}

/// The worker, unless it is revoked or its loan is not running.
pub(super) fn trusted(txn: &Txn<'_>, id: DeviceId) -> Result<Worker, Stop> {
    let worker: Worker = txn.get(id)?.ok_or(Code::Unauthorized)?;
    require(!worker.revoked, Code::Revoked)?;
    require(worker.certificate.is_valid(txn.now), Code::Unauthorized).map(|()| worker)
}

/// What every command of a worker passes before its session is looked at. So it learns nothing of a cell that
/// is not its own, and the saved answer to a claim is not given again once that claim has been overtaken.
pub(super) fn police(txn: &Txn<'_>, identity: &Identity, change: &Change) -> Result<(), Stop> {
    require(!identity.is_read_only(), Code::Rotated)?;
    let worker = trusted(txn, txn.actor)?;

    let Some(cell) = cells::named(change) else { return Ok(()) };
    let slot = slot_of(txn, &worker, cell)?;
    let Change::Claim { run } = change else { return Ok(()) };
    require(slot.active && slot.run == *run && run.incarnation == worker.incarnation, Code::Conflict)
}

fn slot_of(txn: &Txn<'_>, worker: &Worker, cell: &str) -> Result<Slot, Stop> {
    Ok(txn.get::<Slot>(cell)?.filter(|slot| slot.run.target == worker.id).ok_or(Code::Unauthorized)?)
}

/// The cell's slot, if the worker's present incarnation has claimed it and the run is not over.
pub(super) fn hold(txn: &Txn<'_>, worker: &Worker, cell: &str) -> Result<(Slot, u64), Stop> {
    let slot = slot_of(txn, worker, cell)?;
    let fence = slot.hold.ok_or(Code::FenceStale)?;
    require(slot.run.incarnation == worker.incarnation, Code::Conflict).map(|()| (slot, fence))
}

pub(super) fn register(txn: &mut Txn<'_>, incarnation: u64, caps: &[String]) -> Result<(), Stop> {
    let worker = trusted(txn, txn.actor)?;
    require(worker.incarnation.checked_add(1) == Some(incarnation), Code::Conflict)?;
    require(devices::are_caps(caps), Code::BadRequest)?;
    let worker = Worker { incarnation, caps: caps.to_vec(), seen_at: txn.now, available_until: 0, ..worker };
    Ok(txn.show(txn.actor, &worker)?)
}

fn current(txn: &Txn<'_>, incarnation: u64) -> Result<Worker, Stop> {
    let worker = trusted(txn, txn.actor)?;
    require(incarnation != 0 && worker.incarnation == incarnation, Code::Conflict).map(|()| worker)
}

pub(super) fn beat(txn: &mut Txn<'_>, incarnation: u64) -> Result<(), Stop> {
    let worker = current(txn, incarnation)?;
    let available_until = txn.now.saturating_add(AVAILABILITY).min(worker.certificate.loan.until);
    Ok(txn.put(txn.actor, &Worker { seen_at: txn.now, available_until, ..worker })?)
}

pub(super) fn drain(txn: &mut Txn<'_>, incarnation: u64, draining: bool) -> Result<(), Stop> {
    let worker = current(txn, incarnation)?;
    Ok(txn.show(txn.actor, &Worker { draining, ..worker })?)
}

pub(super) fn record_upload(txn: &mut Txn<'_>, id: DeviceId, cell: &str, saved: &Saved) -> Result<(), Stop> {
    require(saved.frames.len() <= FRAME_HINTS, Code::BadRequest)?;
    let (slot, fence) = hold(txn, &trusted(txn, id)?, cell)?;
    cells::held(txn, cell, id, fence)?;
    Ok(txn.put(cell, &Slot { receipt: Some(Receipt::name(id, saved)), ..slot })?)
}
