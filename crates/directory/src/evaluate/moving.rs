//! Moving house: the freeze at one end, and the import at the other. Parcels come from outside, so each item
//! must keep the limits that its own verb would have set.

use super::txn::Txn;
use super::v1::Recent;
use super::{Stop, cells, devices, identity, require};
use crate::id::is_plain;
use crate::limits::{
    BATCH, FRAME_HINTS, GRANT_BYTES, ID_BYTES, NAME_BYTES, PARCEL_ITEMS, WORD_BYTES, WORKERS,
};
use crate::moving::Item;
use crate::records::{Authority, Hint, RelayKey, Row};
use crate::run::{Queued, Slot};
use crate::{
    Arrival, Cell, Certificate, Code, Departure, Device, DeviceId, Essentials, Identity, IdentityId, Key,
    Purpose, Role, Run, RunStatus, Sealed, Tally, Worker, pack, unpack,
};

/// More than any worker or run takes that a verb has made.
const MAX_ROW_BYTES: usize = 8 << 10;

pub(super) fn move_out(
    txn: &mut Txn<'_>,
    identity: &mut Identity,
    to: &str,
    address: &Sealed,
) -> Result<(), Stop> {
    require(is_plain(to, ID_BYTES) && to != txn.cluster && address.0.len() <= GRANT_BYTES, Code::BadRequest)?;
    require(!identity.draft, Code::RotationStep)?;
    identity.moves = identity.moves.checked_add(1).ok_or(Code::Capacity)?;
    identity.departure = Some(Departure { to: to.to_owned(), address: address.clone(), at: txn.now });
    txn.is_visible = true;
    Ok(())
}

/// The identity as it awaits its rows. One that has been here before takes only a later move than its last,
/// or a device that was slow to follow could bring back what has since moved on.
pub(super) fn arrive(
    txn: &mut Txn<'_>,
    existing: Option<Identity>,
    (root, certificate): (Key, Certificate),
    account: &str,
    moves: u32,
) -> Result<Identity, Stop> {
    require(
        root.identity() == txn.identity && certificate.is_from(&root, Purpose::Device),
        Code::BadRequest,
    )?;
    let mut identity = match existing {
        None => identity::blank(txn, root, account)?,
        Some(known) => {
            require(known.is_away() && known.moves < moves, Code::Exists)?;
            require(known.account == account, Code::Unauthorized).map(|()| known)?
        }
    };
    let by = certificate.key.device();
    devices::require_unrevoked(txn, by)?;

    if devices::grant(txn, by, Role::Personal)? {
        require(identity.carriers.len() < BATCH, Code::Capacity)?;
        identity.carriers.insert(by);
    }
    let earlier = identity.arrival.take().filter(|earlier| earlier.moves == moves);
    identity.arrival =
        Some(Arrival { by, moves, received: earlier.map_or(Tally::NOTHING, |it| it.received) });
    Ok(identity)
}

fn items(parcel: &Sealed) -> Option<Vec<Item>> {
    unpack(&parcel.0).ok().filter(|items: &Vec<_>| items.len() <= PARCEL_ITEMS)
}

pub(super) fn rows(id: IdentityId, parcel: &Sealed) -> Vec<String> {
    let key = |key: DeviceId| [RelayKey::key(id, key), Authority::key(id, key)];
    let of = |item: Item| match item {
        Item::Cell(cell) => vec![Cell::key(id, &cell.id), Hint::key(id, &cell.id)],
        Item::Device(Device { id: it, .. }, _) => {
            [key(it), [Device::key(id, it), Recent::key(id, it)]].concat()
        }
        Item::Worker(worker) => vec![Authority::key(id, worker.id), Worker::key(id, worker.id)],
        Item::Run(run) => {
            let run = run.order.run;
            vec![
                Run::key(id, &run.id),
                Slot::key(id, &run.cell),
                Queued::key(id, Queued::name(run.target, &run.id)),
            ]
        }
    };
    items(parcel).into_iter().flatten().flat_map(of).collect()
}

fn carried<'a>(txn: &Txn<'_>, identity: &'a mut Identity) -> Result<&'a mut Arrival, Stop> {
    Ok(identity.arrival.as_mut().filter(|arrival| arrival.by == txn.actor).ok_or(Code::Conflict)?)
}

/// Takes the parcel that follows `after`. Beginning again from nothing is harmless.
pub(super) fn import(
    txn: &mut Txn<'_>,
    identity: &mut Identity,
    after: Tally,
    parcel: &Sealed,
) -> Result<(), Stop> {
    let arrival = carried(txn, identity)?;
    require(after == arrival.received || after == Tally::NOTHING, Code::Conflict)?;
    arrival.received = after.and(parcel);
    items(parcel).ok_or(Code::BadRequest)?.into_iter().try_for_each(|item| match item {
        Item::Cell(cell) => import_cell(txn, cell),
        Item::Device(device, latest) => import_device(txn, identity, device, latest),
        Item::Worker(worker) => import_worker(txn, identity, *worker),
        Item::Run(run) => import_run(txn, *run),
    })
}

/// A live lease stays live.
fn import_cell(txn: &mut Txn<'_>, mut cell: Cell) -> Result<(), Stop> {
    let frames = std::mem::take(&mut cell.frames);
    let fits = [&cell.id, &cell.shelf].into_iter().chain(&cell.parent).all(|id| is_plain(id, ID_BYTES))
        && cell.title.0.len() <= NAME_BYTES
        && cell.keys.0.len() <= GRANT_BYTES
        && cell.class.len() <= WORD_BYTES
        && frames.len() <= FRAME_HINTS;
    require(fits, Code::BadRequest)?;
    cells::set_hint(txn, &cell.id, frames)?;
    Ok(txn.put(&cell.id, &cell)?)
}

fn import_device(
    txn: &mut Txn<'_>,
    identity: &mut Identity,
    device: Device,
    latest: u64,
) -> Result<(), Stop> {
    let Device { id, key, name, platform, caps, revoked, .. } = &device;
    require(key.is_none_or(|key| key.device() == *id), Code::BadRequest)?;
    devices::upsert(txn, identity, *id, name, platform, caps)?;
    if key.is_some() {
        devices::grant(txn, *id, Role::Personal)?;
        identity.carriers.remove(id);
        txn.put_free(id, &Recent::from_floor(latest))?;
    }
    if *revoked {
        devices::withdraw(txn, identity, *id)?;
    }
    Ok(txn.put(id, &device)?)
}

/// Its loan was for the cluster that it leaves, so it is kept for the record only.
fn import_worker(txn: &mut Txn<'_>, identity: &mut Identity, worker: Worker) -> Result<(), Stop> {
    require(pack(&worker).len() <= MAX_ROW_BYTES, Code::BadRequest)?;
    if txn.get::<Worker>(worker.id)?.is_none() {
        require(identity.workers < WORKERS, Code::Capacity)?;
        identity.workers += 1;
    }
    devices::withdraw(txn, identity, worker.id)?;
    Ok(txn.put(worker.id, &Worker { revoked: true, available_until: 0, ..worker })?)
}

/// No worker can end a run here, so one that was active is cancelled.
fn import_run(txn: &mut Txn<'_>, mut run: Run) -> Result<(), Stop> {
    let name = run.order.run.clone();
    let are_ids = is_plain(&name.id, ID_BYTES) && is_plain(&name.cell, ID_BYTES);
    require(are_ids && pack(&run).len() <= MAX_ROW_BYTES, Code::BadRequest)?;
    if run.is_active() {
        (run.status, run.ended_at) = (RunStatus::Cancelled, Some(txn.now));
    }
    txn.delete::<Slot>(&name.cell)?;
    txn.delete::<Queued>(Queued::name(name.target, &name.id))?;
    Ok(txn.put(&name.id, &run)?)
}

/// Opens the identity for changes, if all that was sent has come.
pub(super) fn move_in(
    txn: &mut Txn<'_>,
    identity: &mut Identity,
    sent: Tally,
    Essentials { recovery, vault, version }: Essentials,
) -> Result<(), Stop> {
    let &mut Arrival { moves, received, .. } = carried(txn, identity)?;
    require(received == sent && !identity.carriers.contains(&txn.actor), Code::Conflict)?;
    let is_the_same_phrase = identity.moves == 0 || identity.recovery == recovery;
    require(is_the_same_phrase && version <= u64::MAX / 2, Code::BadRequest)?;
    devices::grant(txn, recovery, Role::Recovery)?;
    (identity.arrival, identity.departure, identity.moves) = (None, None, moves);
    (identity.recovery, identity.vault) = (recovery, vault);
    (identity.version, identity.ceiling) =
        (identity.version.max(version), identity.ceiling.max(identity.bytes));
    txn.is_visible = true;
    Ok(())
}
