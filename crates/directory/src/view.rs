//! Reads. A member answers one only behind its read barrier, and these functions then check the reader
//! against the very rows that they answer from.
#![expect(missing_docs, reason = "a query and its view are named alike")]

mod export;
mod workers;

use serde::{Deserialize, Serialize};

use crate::evaluate::{Staging, Stop};
use crate::limits::{BATCH, DEVICES, RENEWAL};
use crate::records::{Authority, FAMILIES, Hint, Row, Session};
use crate::store::{Rows, Store};
use crate::wire::{
    Caller, CellView, Enrollment, Export, Listing, Presence, Present, RotationState, RotationView, RunPage,
    RunView, SessionView, WorkerPage,
};
use crate::{
    Cell, Code, Device, DeviceId, Fault, Hash, Identity, IdentityId, Join, Role, Sender, Undelivered,
};

/// The cells in one page of a listing.
const PAGE: usize = 256;

/// What a device may ask about its own identity. A worker may ask some of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Query {
    Caller,
    Listing {
        after: String,
    },
    Cell(String),
    Session(String),
    Presence,
    Rotation,
    /// The caller, if it may use this shelf.
    Shelf(String),
    Enrollment,
    Workers {
        after: Option<DeviceId>,
    },
    Runs {
        after: String,
    },
    Run(String),
    /// How many pages of the body with this hash are staged.
    Staged(Hash),
    Export {
        after: String,
    },
}

/// What a member may ask for its own duties, or for an administrator.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Survey {
    Identity(IdentityId),
    Identities {
        after: Option<IdentityId>,
    },
    Listing {
        identity: IdentityId,
        after: String,
    },
    Workers {
        identity: IdentityId,
        after: Option<DeviceId>,
    },
    Runs {
        identity: IdentityId,
        after: String,
    },
    Outbox {
        after: Option<Undelivered>,
    },
    Join(Undelivered),
    /// The keys of some of an identity's rows.
    Keys(IdentityId),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum View {
    Caller(Caller),
    Listing(Listing),
    Cell(Box<CellView>),
    Session(SessionView),
    Presence(Presence),
    Rotation(RotationView),
    Enrollment(Box<Enrollment>),
    Workers(WorkerPage),
    Runs(RunPage),
    Run(Box<RunView>),
    Staged(u32),
    Export(Export),
    Identities { now: u64, identities: Vec<Identity> },
    Outbox(Vec<Undelivered>),
    Join { now: u64, join: Box<Join> },
    Keys(Vec<String>),
}

impl Identity {
    /// How far its replacement has come.
    pub fn state(&self) -> RotationState {
        match &self.rotation {
            None => RotationState::Active,
            Some(rotation) if rotation.retire_at.is_none() => RotationState::Frozen,
            Some(_) => RotationState::Retired,
        }
    }
}

impl Device {
    /// Whether it has given a sign of life lately.
    pub fn is_online(&self, now: u64) -> bool {
        !self.revoked && now < self.last_seen.saturating_add(2 * RENEWAL)
    }
}

/// The sender's identity and role, unless it has no business reading.
fn authorize(rows: Rows<'_, impl Store>, sender: &Sender, now: u64) -> Result<(Identity, Role), Stop> {
    let identity: Identity = rows.get(sender.identity(), "")?.ok_or(Code::Unauthorized)?;
    match rows.get::<Authority>(sender.identity(), sender.device())? {
        _ if identity.is_gone(now) => Err(Code::Gone.into()),
        _ if identity.disowns(sender.device()) => Err(Code::Unauthorized.into()),
        Some(Authority { revoked: true, .. }) => Err(Code::Revoked.into()),
        Some(Authority { role: role @ (Role::Personal | Role::Worker), .. }) => Ok((identity, role)),
        _ => Err(Code::Unauthorized.into()),
    }
}

pub(crate) fn query(
    rows: Rows<'_, impl Store>,
    sender: &Sender,
    query: &Query,
    now: u64,
) -> Result<View, Stop> {
    let ((identity, role), id) = (authorize(rows, sender, now)?, sender.identity());
    if role == Role::Worker {
        workers::police(rows, &identity, sender.device(), query, now)?;
    }
    let (version, rotated) = (identity.version, identity.is_read_only());
    let is_about_the_sender =
        matches!(query, Query::Caller | Query::Shelf(_) | Query::Session(_) | Query::Rotation);
    if identity.arrival.is_some() && !is_about_the_sender {
        // Its rows are only partly there.
        return Err(Code::Rotated.into());
    }
    Ok(match query {
        Query::Caller | Query::Shelf(_) => {
            // The device that brings an identity must store its frames.
            let rotated = rotated && identity.arrival.as_ref().is_none_or(|it| it.by != sender.device());
            let Identity { account, store, .. } = identity;
            View::Caller(Caller { role, account, store, version, now, rotated })
        }
        Query::Listing { after } => View::Listing(listing(rows, &identity, after, now)?),
        Query::Cell(name) => {
            View::Cell(Box::new(CellView { version, now, rotated, cell: cell(rows, id, name)? }))
        }
        Query::Enrollment => {
            View::Enrollment(Box::new(workers::enrollment(rows, &identity, sender.device(), now)?))
        }
        Query::Workers { after } => View::Workers(workers::workers(rows, id, *after, now)?),
        Query::Runs { after } if role == Role::Worker => {
            View::Runs(workers::queue(rows, id, sender.device(), after, now)?)
        }
        Query::Runs { after } => View::Runs(workers::runs(rows, id, after, now)?),
        Query::Run(run) => View::Run(Box::new(workers::run(rows, &identity, run, now)?)),
        Query::Session(session) => {
            let found = rows.get::<Session>(id, format_args!("{}/{session}", sender.device()))?;
            let (sequence, closed) = found.map_or((0, false), |it| (it.sequence, it.last.is_none()));
            View::Session(SessionView { sequence, closed })
        }
        Query::Staged(body) => {
            View::Staged(rows.get::<Staging>(id, "")?.filter(|it| it.body == *body).map_or(0, |it| it.pages))
        }
        Query::Export { after } => View::Export(export::parcel(rows, &identity, after)?),
        Query::Presence => {
            let present = |device: Device| Present {
                device: device.id,
                last_seen: device.last_seen,
                online: device.is_online(now),
            };
            let devices = rows.list(id, "", DEVICES as usize)?.into_iter().map(present).collect();
            View::Presence(Presence { now, devices })
        }
        Query::Rotation => {
            let rotation = identity.rotation.as_ref();
            let retire_at = rotation.and_then(|it| it.retire_at);
            View::Rotation(RotationView {
                state: identity.state(),
                by: rotation.map(|it| it.by),
                at: rotation.map(|it| it.at),
                retire_at,
                successor: rotation.and_then(|it| it.successor),
                grant: rotation.and_then(|it| it.grants.get(&sender.device()).cloned()),
                moves: identity.moves,
                departure: identity.departure.clone(),
                arrival: identity.arrival.clone(),
            })
        }
    })
}

pub(crate) fn survey(rows: Rows<'_, impl Store>, survey: &Survey, now: u64) -> Result<View, Stop> {
    Ok(match survey {
        Survey::Identity(id) => View::Identities { now, identities: Vec::from_iter(rows.get(*id, "")?) },
        Survey::Identities { after } => {
            let after = after.map(|id| Identity::key(id, ""));
            View::Identities { now, identities: rows.across(after.as_deref(), BATCH)? }
        }
        Survey::Listing { identity, after } => {
            View::Listing(listing(rows, &rows.get(*identity, "")?.ok_or(Code::NotFound)?, after, now)?)
        }
        Survey::Workers { identity, after } => View::Workers(workers::workers(rows, *identity, *after, now)?),
        Survey::Runs { identity, after } => View::Runs(workers::runs(rows, *identity, after, now)?),
        Survey::Outbox { after } => {
            let after = after.as_ref().map(|it| Undelivered::key(it.identity, &it.code));
            View::Outbox(rows.across(after.as_deref(), BATCH)?)
        }
        Survey::Join(Undelivered { identity, code }) => {
            View::Join { now, join: Box::new(rows.get(*identity, code)?.ok_or(Code::RequestGone)?) }
        }
        Survey::Keys(identity) => {
            let mut keys = Vec::new();
            for family in FAMILIES {
                let found = rows.0.scan(&format!("{family}/{identity}/"), "", BATCH - keys.len());
                keys.extend(found.map_err(Fault::from)?.into_iter().map(|(key, _)| key));
            }
            View::Keys(keys)
        }
    })
}

/// With its frame hint.
fn cell(rows: Rows<'_, impl Store>, identity: IdentityId, id: &str) -> Result<Cell, Stop> {
    let Hint { frames } = rows.get(identity, id)?.unwrap_or_default();
    Ok(Cell { frames, ..rows.get(identity, id)?.ok_or(Code::NotFound)? })
}

fn listing(rows: Rows<'_, impl Store>, identity: &Identity, after: &str, now: u64) -> Result<Listing, Fault> {
    let (id, &Identity { version, bytes, ceiling, vault, .. }) = (identity.root.identity(), identity);
    let cells: Vec<Cell> = rows.list(id, after, PAGE)?;
    let next = cells.last().filter(|_| cells.len() == PAGE).map(|last| last.id.clone());
    let devices = rows.list(id, "", DEVICES as usize)?;
    Ok(Listing { identity: id, version, now, bytes, ceiling, vault, devices, cells, next })
}

#[cfg(test)]
mod tests;
