//! Devices: what is said of them, and apart from that, whether they may act.

use super::txn::Txn;
use super::{Fault, Stop, require};
use crate::limits::{DEVICES, NAME_BYTES, WORD_BYTES};
use crate::records::{Authority, RelayKey};
use crate::{Code, Device, DeviceId, Enrollee, Identity, Purpose, Role, Sealed, Worker};

const MAX_CAPS: usize = 16;

pub(super) fn are_caps(caps: &[String]) -> bool {
    caps.len() <= MAX_CAPS && caps.iter().all(|cap| cap.len() <= WORD_BYTES)
}

/// The device's row, or a new one.
fn described(txn: &Txn<'_>, identity: &mut Identity, id: DeviceId) -> Result<Device, Stop> {
    if let Some(device) = txn.get(id)? {
        return Ok(device);
    }
    require(identity.devices < DEVICES, Code::Capacity)?;
    identity.devices += 1;
    Ok(Device {
        id,
        key: None,
        name: Sealed::default(),
        platform: String::new(),
        caps: Vec::new(),
        added_by: txn.actor,
        revoked: false,
        created: txn.date,
        last_seen: 0,
    })
}

pub(super) fn upsert(
    txn: &mut Txn<'_>,
    identity: &mut Identity,
    id: DeviceId,
    name: &Sealed,
    platform: &str,
    caps: &[String],
) -> Result<(), Stop> {
    require(name.0.len() <= NAME_BYTES && platform.len() <= WORD_BYTES && are_caps(caps), Code::BadRequest)?;
    let (name, platform, caps) = (name.clone(), platform.to_owned(), caps.to_vec());
    let device = Device { name, platform, caps, ..described(txn, identity, id)? };
    Ok(txn.show(id, &device)?)
}

pub(super) fn require_unrevoked(txn: &Txn<'_>, id: DeviceId) -> Result<(), Stop> {
    require(txn.get::<Device>(id)?.is_none_or(|device| !device.revoked), Code::Revoked)
}

/// Gives a key a person's authority. Doing so again changes nothing.
pub(super) fn enroll(txn: &mut Txn<'_>, identity: &mut Identity, enrollee: &Enrollee) -> Result<(), Stop> {
    let Enrollee { certificate, name, platform } = enrollee.clone();
    let id = certificate.key.device();
    require_unrevoked(txn, id)?;
    let is_sound = certificate.is_from(&identity.root, Purpose::Device);
    require(is_sound && name.0.len() <= NAME_BYTES && platform.len() <= WORD_BYTES, Code::BadRequest)?;
    if grant(txn, id, Role::Personal)? {
        let device = Device { key: Some(certificate.key), name, platform, ..described(txn, identity, id)? };
        txn.show(id, &device)?;
    }
    Ok(())
}

/// Gives a key its one role, and says whether that is new.
pub(super) fn grant(txn: &mut Txn<'_>, id: DeviceId, role: Role) -> Result<bool, Stop> {
    let known = txn.get::<Authority>(id)?;
    let is_other = txn.get::<RelayKey>(id)?.is_some() || known.as_ref().is_some_and(|it| it.role != role);
    require(!is_other, Code::Unauthorized)?;
    if known.is_none() {
        txn.put_free(id, &Authority { role, revoked: false, live_sessions: 0, worker_sessions: 0 })?;
    }
    Ok(known.is_none())
}

pub(super) fn revoke(txn: &mut Txn<'_>, identity: &mut Identity, id: DeviceId) -> Result<(), Stop> {
    let (device, worker) = (txn.get::<Device>(id)?, txn.get::<Worker>(id)?);
    require(device.is_some() || worker.is_some(), Code::NotFound)?;
    withdraw(txn, identity, id)?;
    if let Some(worker) = worker {
        txn.show(id, &Worker { revoked: true, available_until: 0, ..worker })?;
    }
    Ok(device.map_or(Ok(()), |device| txn.show(id, &Device { revoked: true, ..device }))?)
}

/// Takes a key's authority away, if it has any.
pub(super) fn withdraw(txn: &mut Txn<'_>, identity: &mut Identity, id: DeviceId) -> Result<(), Stop> {
    require(id != txn.actor, Code::SelfRevoke)?;
    if let Some(authority) = txn.get::<Authority>(id)? {
        // Or a thief could describe the recovery key as a device, and then revoke it.
        require(authority.role != Role::Recovery, Code::Unauthorized)?;
        // It can never close its sessions now.
        identity.live_sessions = identity.live_sessions.saturating_sub(authority.live_sessions);
        txn.put_free(id, &Authority { revoked: true, live_sessions: 0, ..authority })?;
    }
    Ok(())
}

/// Refuses unless a relay may record things about this device.
pub(super) fn require_active(txn: &Txn<'_>, id: DeviceId) -> Result<(), Stop> {
    let authority: Authority = txn.get(id)?.ok_or(Code::Unauthorized)?;
    require(!authority.revoked, Code::Revoked)?;
    require(authority.role == Role::Personal, Code::Unauthorized)
}

pub(super) fn see(txn: &mut Txn<'_>, id: DeviceId) -> Result<(), Fault> {
    txn.get::<Device>(id)?.map_or(Ok(()), |device| txn.put(id, &Device { last_seen: txn.now, ..device }))
}
