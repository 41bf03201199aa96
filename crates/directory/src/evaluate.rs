//! The evaluator. [`dependencies`] names the rows that a command reads, and [`evaluate`] turns the command
//! and those rows into an answer and writes. It has no other input, so every member computes the same.

mod cells;
mod devices;
mod identity;
mod moving;
mod pairing;
mod read_set;
mod runs;
mod session;
mod txn;
mod v1;
mod workers;

use std::collections::BTreeMap;

pub use self::read_set::dependencies;
use self::session::Turn;
use self::txn::Txn;
pub(crate) use self::v1::{Page, Recent, Staging};
use crate::limits::{MAX_CEILING_BYTES, READ_SET_BYTES, SKEW};
use crate::records::{Authority, RelayKey, Row};
use crate::{Answer, Cell, Change, Code, Identity, Role, Signed, StoreError};

/// Rows by key. `None` is a row that is known to be absent, or one to delete. A key that is missing was not read.
pub type RowSet = BTreeMap<String, Option<Vec<u8>>>;

/// What a command is evaluated under.
#[derive(Debug, Clone, Copy)]
pub struct Context<'a> {
    /// The id of this cluster.
    pub cluster: &'a str,
    /// The committed time so far.
    pub committed: u64,
    /// The leader's clock when it took the command in.
    pub ingress: u64,
}

/// What a command comes to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Evaluated {
    /// For the caller. A retry gets the first answer, with the time that it bore then.
    pub answer: Answer,
    /// The new committed time.
    pub now: u64,
    /// For the store.
    pub writes: RowSet,
}

/// Why a member cannot go on. Refusing the command instead would let it part ways with the others.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The host did not read a row that was declared.
    #[error("the row {0} was not read")]
    Unread(String),
    /// The rows are larger than any that could have been written.
    #[error("a command's rows take {0} bytes")]
    ReadSetTooLarge(usize),
    /// An answer does not fit in its session's reserve, and none may be given unrecorded.
    #[error("the session {0} has no room for its answer")]
    NoRoomForAnswer(String),
    /// The log holds something that this release cannot apply.
    #[error("entry {index} of the log cannot be applied: {cause}")]
    Entry {
        /// Which.
        index: u64,
        /// Why not.
        cause: String,
    },
    /// The disk.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The two ways in which a rule ends early.
#[derive(Debug)]
pub(crate) enum Stop {
    Refused(Code),
    Fault(Fault),
}

impl From<Code> for Stop {
    fn from(code: Code) -> Self {
        Self::Refused(code)
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

/// Parts a refusal, which is an answer, from a fault, which is not.
pub(crate) fn sift<T>(outcome: Result<T, Stop>) -> Result<Result<T, Code>, Fault> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(Stop::Refused(code)) => Ok(Err(code)),
        Err(Stop::Fault(fault)) => Err(fault),
    }
}

fn require(holds: bool, otherwise: Code) -> Result<(), Stop> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

/// Evaluates one command against its [`dependencies`].
pub fn evaluate(context: Context<'_>, signed: &Signed, rows: &RowSet) -> Result<Evaluated, Fault> {
    let counted = rows.iter().filter(|(key, _)| key.split('/').next() != Some(Page::FAMILY));
    let bytes = counted.flat_map(|(_, value)| value).map(Vec::len).sum();
    if bytes > READ_SET_BYTES {
        return Err(Fault::ReadSetTooLarge(bytes));
    } else if let Some(key) = dependencies(signed).into_iter().find(|key| !rows.contains_key(key)) {
        return Err(Fault::Unread(key));
    }
    let now = context.committed.max(context.ingress);
    let mut txn = Txn::new(signed, rows, now);
    Ok(match sift(judge(context.cluster, signed, &mut txn))? {
        Ok(answer) => Evaluated { answer, now, writes: txn.into_writes() },
        // Whoever is refused this early learns nothing, and changes nothing.
        Err(code) => Evaluated {
            answer: Answer { code, now, version: 0, recorded: false, cell: None, items: Vec::new() },
            now,
            writes: RowSet::new(),
        },
    })
}

/// The checks that every command passes, in their order.
fn judge(cluster: &str, signed: &Signed, txn: &mut Txn<'_>) -> Result<Answer, Stop> {
    let Signed { command, actor, .. } = signed;
    require(signed.is_authentic && command.cluster == cluster, Code::Unauthorized)?;
    let role = match (txn.get::<RelayKey>(actor)?, txn.get::<Authority>(actor)?) {
        (Some(RelayKey { role }), _) | (_, Some(Authority { role, revoked: false, .. })) => role,
        (None, Some(_)) => return Err(Code::Revoked.into()),
        (None, None) => return Err(Code::Unauthorized.into()),
    };
    require(command.change.is_open_to(role), Code::Unauthorized)?;
    require(
        if txn.is_v1 { role == Role::Personal } else { !command.change.is_v1_only() },
        Code::Unauthorized,
    )?;
    txn.role = role;
    let mut identity = match (txn.get::<Identity>("")?, &command.change) {
        (existing, Change::Found { genesis, account, predecessor }) => {
            identity::found(txn, existing, genesis, account, *predecessor)?
        }
        (existing, Change::Arrive { root, certificate, account, moves }) => {
            moving::arrive(txn, existing, (*root, *certificate), account, *moves)?
        }
        (existing, _) => existing.ok_or(Code::Unauthorized)?,
    };
    require(!identity.disowns(*actor), Code::Unauthorized)?;
    if role == Role::Worker {
        workers::police(txn, &identity, &command.change)?;
    }
    let before = txn.get::<Identity>("")?;
    let turn = match role {
        _ if txn.is_v1 => match v1::recall(txn, signed)? {
            Some(saved) => return Ok(saved),
            None => None,
        },
        Role::Personal | Role::Worker => match Turn::begin(txn, &identity, signed)? {
            Ok(turn) => Some(turn),
            Err(saved) => return Ok(saved),
        },
        _ => None,
    };
    // A member's own clock may be anywhere, and what it signs is harmless to repeat.
    let is_relay = matches!(role, Role::Effects | Role::Anchor);
    require(is_relay || command.now.abs_diff(txn.now) <= SKEW, Code::BadRequest)?;

    if let Some(original) = &signed.v1 {
        v1::stage(txn, original, &command.change)?;
    }
    let (code, items) = attempt(txn, &mut identity, &command.change)?;
    let cell = cells::named(&command.change).map(|cell| txn.get::<Cell>(cell)).transpose()?.flatten();
    let (now, version, cell) = (txn.now, identity.version, cell.as_ref().map(Cell::standing));
    let ends_request = txn.is_v1 && command.change != Change::StagePage {};
    let answer = Answer { code, now, version, recorded: turn.is_some() || ends_request, cell, items };
    if let Some(turn) = turn {
        turn.end(txn, &mut identity, &answer)?;
    } else if ends_request {
        v1::remember(txn, signed, &answer)?;
    }
    if before.as_ref() != Some(&identity) {
        txn.put_free("", &identity)?;
    }
    Ok(answer)
}

/// Runs the verb, and undoes it if it is refused or does not fit.
fn attempt(txn: &mut Txn<'_>, identity: &mut Identity, change: &Change) -> Result<(Code, Vec<Code>), Fault> {
    let (mut trial, mut after) = (txn.clone(), identity.clone());
    let is_taken = match identity.is_away() {
        true => change.is_for_arrival(),
        false => identity.rotation.is_none() || change.outlasts_rotation(),
    };
    let outcome = require(is_taken, Code::Rotated)
        .and_then(|()| verb(&mut trial, &mut after, change))
        .and_then(|items| {
            after.bytes = after.bytes.saturating_add_signed(trial.growth);
            // What fitted where it comes from must fit here.
            let room = if after.arrival.is_some() { MAX_CEILING_BYTES } else { after.ceiling };
            let fits = trial.growth <= 0 || after.bytes <= room || change.is_coordination();
            require(fits, Code::Capacity).map(|()| items)
        });
    Ok(match sift(outcome)? {
        Ok(items) => {
            after.version += u64::from(trial.is_visible);
            (*txn, *identity) = (trial, after);
            (Code::Ok, items)
        }
        Err(code) => (code, Vec::new()),
    })
}

fn verb(txn: &mut Txn<'_>, identity: &mut Identity, change: &Change) -> Result<Vec<Code>, Stop> {
    match change {
        Change::Create { cell, parent, shelf, title, keys, saved } => {
            cells::create(txn, cell, parent.as_deref(), shelf, [title, keys], saved)
        }
        Change::Acquire { cell, expected, force } => cells::acquire(txn, cell, *expected, *force),
        Change::AcquireFree { cell } => cells::acquire_free(txn, cell),
        Change::Heartbeat { cell, fence } => cells::heartbeat(txn, cell, *fence),
        Change::Publish { cell, fence, old_head, saved, title } => {
            cells::publish(txn, cell, *fence, *old_head, saved, title)
        }
        Change::Release { cell, fence, quiet } => cells::release(txn, cell, *fence, *quiet),
        Change::Archive { cell, archived } => cells::archive(txn, cell, *archived),
        Change::RecordUpload { device, saved } => cells::record_upload(txn, *device, saved),
        Change::RenewHolds { device, evidence, holds } => {
            return cells::renew(txn, *device, *evidence, holds);
        }
        Change::UpsertDevice { device, name, platform, caps } => {
            require(!txn.is_v1 || *device == txn.actor, Code::Unauthorized)?;
            devices::upsert(txn, identity, *device, name, platform, caps)
        }
        Change::Revoke { device } => devices::revoke(txn, identity, *device),
        Change::Recover { device } => devices::enroll(txn, identity, device),
        Change::Seen {} => Ok(devices::see(txn, txn.actor)?),
        Change::EnrollWorker { code, certificate, name, grants } => {
            workers::enroll(txn, identity, code, certificate, name, grants)
        }
        Change::Register { incarnation, caps, .. } => workers::register(txn, *incarnation, caps),
        Change::Beat { incarnation } => workers::beat(txn, *incarnation),
        Change::Drain { incarnation, draining } => workers::drain(txn, *incarnation, *draining),
        Change::RecordRunUpload { worker, cell, saved } => workers::record_upload(txn, *worker, cell, saved),
        Change::Assign { order } => runs::assign(txn, order),
        Change::Reassign { from, order } => runs::reassign(txn, *from, order),
        Change::Claim { run } => runs::claim(txn, run),
        Change::Finish { run, fence, report } => runs::finish(txn, run, *fence, report),
        Change::Cancel { run } => runs::cancel(txn, run),
        Change::AdmitJoin { request } => pairing::admit(txn, request),
        Change::Approve { code, certificate, grant } => {
            pairing::approve(txn, identity, code, *certificate, grant)
        }
        Change::Deny { code } => pairing::deny(txn, code),
        Change::CompleteJoin { code, decision, outcome } => pairing::complete(txn, code, *decision, *outcome),
        Change::SetVault { old, new } => identity::set_vault(txn, identity, *old, *new),
        Change::Freeze {} => identity::freeze(txn, identity),
        Change::Thaw { successor } => identity::thaw(txn, identity, *successor),
        Change::Retire { successor, grace, grants } => {
            identity::retire(txn, identity, *successor, *grace, grants)
        }
        Change::RaiseCeiling { bytes } => identity::raise_ceiling(txn, identity, *bytes),
        Change::Purge { account, rows } => identity::purge(txn, identity, account, rows),
        Change::MoveOut { to, address } => moving::move_out(txn, identity, to, address),
        Change::Import { after, parcel } => moving::import(txn, identity, *after, parcel),
        Change::MoveIn { sent, essentials } => moving::move_in(txn, identity, *sent, *essentials),
        // These have been done by now, but for the last, which is done when the turn ends.
        Change::Found { .. } | Change::Arrive { .. } | Change::StagePage {} | Change::CloseSession {} => {
            Ok(())
        }
    }?;
    Ok(Vec::new())
}
