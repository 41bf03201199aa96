//! Pairing: a request is admitted, decided once, and its decision delivered from the outbox.

use super::txn::Txn;
use super::{Stop, devices, require};
use crate::limits::{GRANT_BYTES, LINK_LIFE, SKEW};
use crate::{
    Certificate, Code, Decision, Enrollee, Hash, Identity, Join, LinkRequest, Outcome, Sealed, Undelivered,
};

pub(super) fn admit(txn: &mut Txn<'_>, request: &LinkRequest) -> Result<(), Stop> {
    let is_timely =
        request.expires.checked_sub(txn.now).is_some_and(|left| (1..=LINK_LIFE + SKEW).contains(&left));
    require(request.applicant.is_valid() && is_timely, Code::BadRequest)?;
    let code = request.applicant.code();
    match txn.get::<Join>(&code)? {
        Some(known) if known.request.applicant != request.applicant => Err(Code::Conflict.into()),
        Some(known) if known.decision.is_some() || known.request.expires >= request.expires => Ok(()),
        // A device that waited in vain, or whose relay forgot it, asks again and is given a later expiry.
        _ => Ok(txn.put(code, &Join { request: request.clone(), decision: None, outcome: None })?),
    }
}

/// The join, unless it has had this very decision before.
pub(super) fn undecided(txn: &Txn<'_>, code: &str, decision: &Decision) -> Result<Option<Join>, Stop> {
    let join: Join = txn.get(code)?.ok_or(Code::RequestGone)?;
    match &join.decision {
        Some(first) => require(first == decision, Code::AlreadyDecided).map(|()| None),
        None => require(join.request.expires > txn.now, Code::RequestGone).map(|()| Some(join)),
    }
}

pub(super) fn decide(txn: &mut Txn<'_>, code: &str, join: Join, decision: Decision) -> Result<(), Stop> {
    txn.put(code, &Undelivered { identity: txn.identity, code: code.to_owned() })?;
    Ok(txn.put(code, &Join { decision: Some(decision), ..join })?)
}

pub(super) fn approve(
    txn: &mut Txn<'_>,
    identity: &mut Identity,
    code: &str,
    certificate: Certificate,
    grant: &Sealed,
) -> Result<(), Stop> {
    let decision = Decision::Approved { root: identity.root, certificate, grant: grant.clone() };
    let Some(join) = undecided(txn, code, &decision)? else { return Ok(()) };
    let applicant = &join.request.applicant;
    require(
        certificate.key == applicant.key && !applicant.is_worker() && !grant.0.is_empty(),
        Code::BadRequest,
    )?;
    devices::require_unrevoked(txn, certificate.key.device())?;
    require(grant.0.len() <= GRANT_BYTES, Code::BadRequest)?;
    let platform = applicant.platform.clone();
    devices::enroll(txn, identity, &Enrollee { certificate, name: Sealed::default(), platform })?;
    decide(txn, code, join, decision)
}

pub(super) fn deny(txn: &mut Txn<'_>, code: &str) -> Result<(), Stop> {
    let Some(join) = undecided(txn, code, &Decision::Denied {})? else { return Ok(()) };
    decide(txn, code, join, Decision::Denied {})
}

pub(super) fn complete(txn: &mut Txn<'_>, code: &str, decision: Hash, outcome: Outcome) -> Result<(), Stop> {
    let join: Join = txn.get(code)?.ok_or(Code::RequestGone)?;
    let decided = join.decision.as_ref().ok_or(Code::RequestGone)?;
    require(decided.hash() == decision && join.outcome.is_none_or(|first| first == outcome), Code::Conflict)?;
    txn.delete::<Undelivered>(code)?;
    Ok(txn.put(code, &Join { outcome: Some(outcome), ..join })?)
}
