//! Which rows a command is evaluated against. That follows from the command alone.

use std::collections::BTreeSet;

use super::{cells, moving, runs, v1};
use crate::limits::{BATCH, LENT_CELLS};
use crate::records::{Account, Authority, Hint, Receipt, RelayKey, Row, Session};
use crate::run::{Queued, Slot};
use crate::worker::Granted;
use crate::{Cell, Change, Command, Device, DeviceId, Identity, Join, Role, Signed, Undelivered, Worker};

/// The keys of all the rows that [`evaluate`](super::evaluate) may read or write for this command. A purge also deletes the
/// rows that it names, unread.
pub fn dependencies(signed: &Signed) -> BTreeSet<String> {
    let Signed { command: Command { identity, session, change, .. }, actor, .. } = signed;
    let (id, actor) = (*identity, *actor);
    let enrollment =
        |device: DeviceId| [RelayKey::key(id, device), Authority::key(id, device), Device::key(id, device)];
    let mut keys =
        BTreeSet::from([Identity::key(id, ""), RelayKey::key(id, actor), Authority::key(id, actor)]);
    if let Some(original) = &signed.v1 {
        keys.extend(v1::dependencies(signed, original));
    } else if matches!(change.role(), Role::Personal | Role::Worker) {
        keys.insert(Session::key(id, format_args!("{actor}/{session}")));
    }
    keys.extend(cells::named(change).map(|cell| Cell::key(id, cell)));
    if change.is_open_to(Role::Worker) {
        keys.insert(Worker::key(id, actor));
        keys.extend(cells::named(change).map(|cell| Slot::key(id, cell)));
    }
    match change {
        Change::Create { cell, saved, .. } | Change::Publish { cell, saved, .. } => {
            let receipt = Receipt::key(id, Receipt::name(actor, saved));
            keys.extend([receipt, Hint::key(id, cell), Device::key(id, actor)]);
        }
        Change::Acquire { .. } | Change::AcquireFree { .. } | Change::Seen {} => {
            keys.extend([Device::key(id, actor)])
        }
        Change::UpsertDevice { device, .. } => keys.extend(enrollment(*device)),
        Change::Revoke { device } => {
            keys.extend(enrollment(*device).into_iter().chain([Worker::key(id, device)]))
        }
        Change::Recover { device } => keys.extend(enrollment(device.certificate.key.device())),
        Change::Approve { code, certificate, .. } => {
            keys.extend(enrollment(certificate.key.device()));
            keys.extend([Join::key(id, code), Undelivered::key(id, code)]);
        }
        Change::EnrollWorker { code, certificate, .. } => {
            let worker = certificate.badge.key.device();
            keys.extend(enrollment(worker));
            keys.extend([Worker::key(id, worker), Granted::key(id, worker)]);
            keys.extend([Join::key(id, code), Undelivered::key(id, code)]);
            keys.extend(certificate.loan.cells.iter().take(LENT_CELLS).map(|cell| Cell::key(id, cell)));
        }
        Change::Assign { order } | Change::Reassign { order, .. } => {
            keys.extend(runs::rows(id, &order.run));
            keys.insert(Cell::key(id, &order.parent));
            if let Change::Reassign { from, .. } = change {
                keys.insert(Queued::key(id, Queued::name(*from, &order.run.id)));
            }
        }
        Change::Claim { run } | Change::Finish { run, .. } | Change::Cancel { run } => {
            keys.extend(runs::rows(id, run))
        }
        Change::RecordRunUpload { worker, cell, .. } => {
            keys.extend([Worker::key(id, worker), Slot::key(id, cell), Cell::key(id, cell)]);
        }
        Change::Deny { code } | Change::CompleteJoin { code, .. } => {
            keys.extend([Join::key(id, code), Undelivered::key(id, code)]);
        }
        Change::AdmitJoin { request } => keys.extend([Join::key(id, request.applicant.code())]),
        Change::RecordUpload { device, saved } => {
            keys.extend([Authority::key(id, device), Receipt::key(id, Receipt::name(*device, saved))]);
        }
        Change::RenewHolds { device, holds, .. } => {
            keys.extend(enrollment(*device));
            keys.insert(Worker::key(id, device));
            let cells = holds.iter().take(BATCH).map(|hold| &hold.cell);
            keys.extend(cells.flat_map(|cell| [Cell::key(id, cell), Slot::key(id, cell)]));
        }
        Change::Found { genesis, account, predecessor } => {
            let certificates =
                genesis.devices.iter().take(BATCH).map(|it| it.certificate).chain([genesis.recovery]);
            keys.extend(certificates.flat_map(|certificate| enrollment(certificate.key.device())));
            keys.extend(predecessor.map(|it| Identity::key(it.identity, "")));
            keys.insert(Account::key(id, account));
        }
        Change::Thaw { successor } | Change::Retire { successor, .. } => {
            keys.extend(successor.map(|it| Identity::key(it, "")));
        }
        Change::Arrive { certificate, account, .. } => {
            keys.extend(enrollment(certificate.key.device()).into_iter().chain([Account::key(id, account)]));
        }
        Change::Import { parcel, .. } => keys.extend(moving::rows(id, parcel)),
        Change::MoveIn { essentials, .. } => {
            keys.extend(enrollment(essentials.recovery));
        }
        Change::MoveOut { .. } | Change::StagePage {} => {}
        Change::Purge { account, .. } => keys.extend([Account::key(id, account)]),
        Change::Heartbeat { .. } | Change::Release { .. } | Change::Archive { .. } => {}
        Change::SetVault { .. } | Change::RaiseCeiling { .. } | Change::CloseSession {} => {}
        Change::Freeze {} | Change::Register { .. } | Change::Beat { .. } | Change::Drain { .. } => {}
    }
    keys
}
