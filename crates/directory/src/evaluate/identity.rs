//! An identity from its founding to its purge.

use std::collections::BTreeMap;

use super::txn::Txn;
use super::{Stop, devices, require};
use crate::canonical::pack;
use crate::limits::{BATCH, CEILING_BYTES, GRACE, GRANT_BYTES, IDENTITIES_PER_ACCOUNT, MAX_CEILING_BYTES};
use crate::records::{Account, FAMILIES, Row};
use crate::{
    Code, DeviceId, Genesis, Identity, IdentityId, Key, Predecessor, Purpose, Rid, Role, Rotation, Sealed,
};

/// The identity that `genesis` describes. Founding it again changes nothing.
pub(super) fn found(
    txn: &mut Txn<'_>,
    existing: Option<Identity>,
    genesis: &Genesis,
    account: &str,
    predecessor: Option<Predecessor>,
) -> Result<Identity, Stop> {
    let Genesis { root, recovery, devices } = genesis;
    let is_sound = root.identity() == txn.identity && recovery.is_from(root, Purpose::Recovery);
    require(is_sound && (1..=BATCH).contains(&devices.len()), Code::BadRequest)?;
    if let Some(existing) = existing {
        let is_repeat = existing.recovery == recovery.key.device() && !existing.is_away() && !existing.purged;
        return require(is_repeat && existing.account == account, Code::Exists).map(|()| existing);
    }
    let (draft, recovery_id) = (predecessor.is_some(), recovery.key.device());
    let mut identity = Identity { draft, recovery: recovery_id, ..blank(txn, *root, account)? };
    if let Some(predecessor) = predecessor {
        succeed(txn, &mut identity, predecessor)?;
    }
    devices::grant(txn, recovery_id, Role::Recovery)?;
    devices.iter().try_for_each(|device| devices::enroll(txn, &mut identity, device))?;
    Ok(identity)
}

/// One more identity of `account`, with no keys yet.
pub(super) fn blank(txn: &mut Txn<'_>, root: Key, account: &str) -> Result<Identity, Stop> {
    let Account { identities } = txn.get(account)?.unwrap_or_default();
    require(identities < IDENTITIES_PER_ACCOUNT, Code::Capacity)?;
    txn.put_free(account, &Account { identities: identities + 1 })?;
    Ok(Identity {
        root,
        account: account.to_owned(),
        store: txn.identity,
        recovery: DeviceId([0; 16]),
        vault: None,
        rotation: None,
        draft: false,
        moves: 0,
        departure: None,
        arrival: None,
        carriers: [].into(),
        version: 0,
        bytes: 0,
        ceiling: CEILING_BYTES,
        devices: 0,
        workers: 0,
        live_sessions: 0,
        retained_sessions: 0,
        purged: false,
    })
}

/// A successor gets the frames and the room of the identity that it replaces. So there is one at a time, and
/// none outlives a thaw: it would be a stolen device's way around its revocation.
fn succeed(txn: &mut Txn<'_>, identity: &mut Identity, predecessor: Predecessor) -> Result<(), Stop> {
    let key = Identity::key(predecessor.identity, "");
    let mut old: Identity = txn.get_at(&key)?.ok_or(Code::Unauthorized)?;
    require(old.account == identity.account, Code::Unauthorized)?;
    let rotation = old.rotation.as_mut().ok_or(Code::RotationStep)?;
    require(rotation.by == predecessor.device && rotation.retire_at.is_none(), Code::Rotated)?;
    require(rotation.successor.replace(txn.identity).is_none(), Code::Conflict)?;
    old.version += 1;
    (identity.store, identity.ceiling) = (old.store, old.ceiling);
    Ok(txn.put_free_at(key, pack(&old))?)
}

pub(super) fn set_vault(
    txn: &mut Txn<'_>,
    identity: &mut Identity,
    old: Option<Rid>,
    new: Option<Rid>,
) -> Result<(), Stop> {
    require(identity.vault == old, Code::Cas)?;
    (identity.vault, txn.is_visible) = (new, old != new);
    Ok(())
}

pub(super) fn freeze(txn: &mut Txn<'_>, identity: &mut Identity) -> Result<(), Stop> {
    if let Some(rotation) = &identity.rotation {
        return require(rotation.by == txn.actor, Code::Rotated);
    }
    require(!identity.draft, Code::RotationStep)?;
    let rotation =
        Rotation { by: txn.actor, at: txn.now, retire_at: None, successor: None, grants: [].into() };
    (identity.rotation, txn.is_visible) = (Some(rotation), true);
    Ok(())
}

pub(super) fn thaw(
    txn: &mut Txn<'_>,
    identity: &mut Identity,
    successor: Option<IdentityId>,
) -> Result<(), Stop> {
    let Some(rotation) = identity.rotation.take() else { return Ok(()) };
    require(rotation.retire_at.is_none(), Code::Rotated)?;
    require(rotation.successor == successor, Code::Conflict)?;
    txn.is_visible = true;
    let (by, now) = (txn.actor, txn.now);
    let ended = Rotation { by, at: now, retire_at: Some(now), successor: None, grants: [].into() };
    settle_draft(txn, successor, Some(ended))
}

fn settle_draft(
    txn: &mut Txn<'_>,
    draft: Option<IdentityId>,
    rotation: Option<Rotation>,
) -> Result<(), Stop> {
    let Some(key) = draft.map(|id| Identity::key(id, "")) else { return Ok(()) };
    let draft: Identity = txn.get_at(&key)?.ok_or(Code::Conflict)?;
    Ok(txn
        .put_free_at(key, pack(&Identity { rotation, draft: false, version: draft.version + 1, ..draft }))?)
}

pub(super) fn retire(
    txn: &mut Txn<'_>,
    identity: &mut Identity,
    successor: Option<IdentityId>,
    grace: u64,
    grants: &BTreeMap<DeviceId, Sealed>,
) -> Result<(), Stop> {
    let rotation = identity.rotation.as_mut().ok_or(Code::RotationStep)?;
    require(rotation.by == txn.actor, Code::Rotated)?;
    let [least, usual, most] = GRACE;
    let grace = if grace == 0 { usual } else { grace };
    require((least..=most).contains(&grace), Code::BadGrace)?;
    require(grants.len() <= BATCH && grants.values().all(|it| it.0.len() <= GRANT_BYTES), Code::BadRequest)?;
    require(rotation.successor == successor, Code::Conflict)?;
    if rotation.retire_at.is_none() {
        (rotation.retire_at, rotation.grants) = (Some(txn.now.saturating_add(grace)), grants.clone());
        txn.is_visible = true;
        settle_draft(txn, successor, None)?;
    }
    Ok(())
}

/// It only ever rises, so a late repeat of an earlier command does no harm.
pub(super) fn raise_ceiling(txn: &mut Txn<'_>, identity: &mut Identity, bytes: u64) -> Result<(), Stop> {
    require((identity.ceiling..=MAX_CEILING_BYTES).contains(&bytes), Code::BadRequest)?;
    (txn.is_visible, identity.ceiling) = (bytes != identity.ceiling, bytes);
    Ok(())
}

pub(super) fn purge(
    txn: &mut Txn<'_>,
    identity: &mut Identity,
    account: &str,
    rows: &[String],
) -> Result<(), Stop> {
    require(identity.is_gone(txn.now), Code::RotationStep)?;
    let prefixes: Vec<_> = FAMILIES.iter().map(|family| format!("{family}/{}/", txn.identity)).collect();
    let are_its_own = rows.iter().all(|key| prefixes.iter().any(|prefix| key.starts_with(prefix)));
    require(are_its_own && rows.len() <= BATCH && account == identity.account, Code::BadRequest)?;
    rows.iter().for_each(|key| txn.discard(key));
    if rows.is_empty() && !identity.purged {
        let Account { identities } = txn.get(account)?.unwrap_or_default();
        txn.put_free(account, &Account { identities: identities.saturating_sub(1) })?;
        identity.rotation.iter_mut().for_each(|rotation| rotation.grants.clear());
        (identity.purged, identity.bytes) = (true, 0);
    }
    Ok(())
}
