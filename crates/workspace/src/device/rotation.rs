//! Replacing an identity, so that whoever had its keys reads nothing that is saved from then on.
//!
//! Until the old identity is retired its successor is only a draft. An attempt that finds an earlier one's
//! draft discards it, because the old identity may have been thawed and written to in between.

use std::collections::btree_map::{BTreeMap, Entry};
use std::time::Duration;

use covey_directory::wire::{Listing, RotationState, RotationView};
use covey_directory::{Code, DeviceId, Saved, limits};

use super::enroll::{enrollee, genesis};
use super::{Device, Fellow, State, time};
use crate::keys::{Card, IdentityKeys};
use crate::{Error, Phrase, crash};

/// The lock that keeps two commands of one device from rotating at once.
const ROTATION: &str = "rotation";

/// How to rotate.
#[derive(Debug, Clone, Copy)]
pub struct Plan {
    /// Leave every other device behind.
    pub alone: bool,
    /// How long the old identity stays readable, and devices have to follow.
    pub grace: Duration,
}

/// What a rotation comes to.
#[derive(Debug, Clone)]
pub struct Rotated {
    /// The devices that get the new keys.
    pub carried: Vec<Fellow>,
    /// Those that are not revoked, and must be paired again.
    pub left: Vec<Fellow>,
    /// How many workspaces move.
    pub workspaces: usize,
}

impl Device {
    /// Moves to the identity that has replaced this one, if that took this device along.
    pub(crate) fn follow(&mut self) -> Result<RotationView, Error> {
        for _ in 0..limits::IDENTITIES_PER_ACCOUNT {
            let rotation = match self.directory.rotation() {
                Err(error) if error.is(Code::Gone) => return Err(Error::IdentityGone),
                rotation => rotation?,
            };
            let Some(grant) = &rotation.grant else { return Ok(rotation) };
            let next = self.state.keys.inherit(&self.state.own.exchange(), grant);
            let next = next.ok_or(Error::Forged("the keys of the new identity"))?;
            self.update(|state| {
                state.draft.take_if(|draft| draft.root().key() == next.root().key());
                state.keys = next;
            })?;
        }
        Err(Error::Forged("rotations without an end"))
    }

    /// Refuses unless the identity takes changes, and says what to do about that.
    pub fn require_active(&self) -> Result<(), Error> {
        let rotation = self.directory.rotation()?;
        match (rotation.by, rotation.retire_at) {
            (_, Some(end)) if rotation.grant.is_none() => Err(Error::LeftBehind { until: time(end) }),
            (Some(by), _) => Err(Error::Frozen { by: self.name_of(by) }),
            (None, _) => Ok(()),
        }
    }

    /// Replaces the identity. `confirm` must show the new phrase: once it agrees there is no way back.
    pub fn rotate<E: From<Error>>(
        &mut self,
        plan: Plan,
        confirm: impl FnOnce(&Phrase, &Rotated) -> Result<(), E>,
    ) -> Result<Rotated, E> {
        let grace = u64::try_from(plan.grace.as_millis()).unwrap_or(u64::MAX);
        if !(limits::GRACE[0]..=limits::GRACE[2]).contains(&grace) {
            return Err(Error::from(Code::BadGrace).into());
        }
        let _lock = self.home.lock(ROTATION)?;
        self.freeze()?;
        let phrase = Phrase::generate();
        let agreed = match self.draft(&phrase, plan) {
            Ok((rotated, cards)) => confirm(&phrase, &rotated).map(|()| (rotated, cards)),
            Err(error) if error.is_outage() => return Err(Error::RotationInterrupted(Box::new(error)).into()),
            Err(error) => Err(error.into()),
        };
        let (rotated, cards) = match agreed {
            Ok(agreed) => agreed,
            Err(refusal) => return Err(self.give_up().map_or_else(E::from, |()| refusal)),
        };
        Ok(self.commit(&IdentityKeys::of(&phrase), &cards, grace).map(|()| rotated)?)
    }

    /// Ends a rotation that any device began and did not finish.
    pub fn abort_rotation(&mut self) -> Result<(), Error> {
        let _lock = self.home.lock(ROTATION)?;
        self.give_up()
    }

    fn freeze(&mut self) -> Result<(), Error> {
        match self.directory.freeze() {
            Err(error) if error.is(Code::Rotated) => return self.require_active().and(Err(error)),
            frozen => frozen?,
        };
        // The last word of an attempt that died may have landed just before.
        if self.directory.rotation()?.state == RotationState::Retired {
            return Err(Code::Rotated.into());
        }
        crash::point("frozen")?;
        self.discard_draft()
    }

    fn give_up(&mut self) -> Result<(), Error> {
        match self.directory.thaw() {
            Err(error) if error.is(Code::Rotated) => self.require_active().and(Err(error)),
            thawed => thawed.and_then(|_| self.discard_draft()),
        }
    }

    /// Has the relay delete it soon. The old identity must be known not to have been retired for it.
    fn discard_draft(&mut self) -> Result<(), Error> {
        // Another process may have made one since this one started.
        self.update(|_| {})?;
        let Some(draft) = self.state.draft.clone() else { return Ok(()) };
        let directory = self.under(draft).directory;
        match directory.freeze().and_then(|_| directory.retire(limits::GRACE[0], BTreeMap::new())) {
            Err(error) if error.is_outage() => Err(error),
            // Any refusal means that it was never founded, or is on its way out.
            _ => self.update(|state| state.draft = None),
        }
    }

    /// Founds the successor and fills it. Also gives the card of each device that it has.
    fn draft(&mut self, phrase: &Phrase, plan: Plan) -> Result<(Rotated, BTreeMap<DeviceId, Card>), Error> {
        let (listing, keys) = (self.directory.listing()?, IdentityKeys::of(phrase));
        let mut rotated = Rotated { carried: Vec::new(), left: Vec::new(), workspaces: listing.cells.len() };
        let (mut enrollees, mut cards) = (Vec::new(), BTreeMap::new());
        for device in listing.devices.iter().filter(|device| !device.revoked) {
            let card = match device.id == self.id() {
                true => Some(self.state.own.card()),
                false => self.state.keys.card(device).filter(|_| !plan.alone),
            };
            let Some((key, card)) = device.key.zip(card) else {
                rotated.left.push(self.fellow(device));
                continue;
            };
            enrollees.push(enrollee(&keys, key, &card, &device.platform)?);
            cards.insert(device.id, card);
            rotated.carried.push(self.fellow(device));
        }
        if cards.len() > limits::BATCH {
            return Err(Error::TooManyDevices);
        }
        self.update(|state| state.draft = Some(keys.clone()))?;
        self.directory.found_successor(&genesis(phrase, enrollees))?;
        crash::point("founded")?;
        self.copy_cells(&listing, &self.under(keys))?;
        Ok((rotated, cards))
    }

    /// Frames stay where they are. The new epoch is what the old keys cannot read.
    fn copy_cells(&self, listing: &Listing, next: &Self) -> Result<(), Error> {
        let (old, new) = (&self.state.keys, &next.state.keys);
        let titles = listing.cells.iter().map(|cell| Some((cell.id.as_str(), old.title(cell)?)));
        let titles: BTreeMap<_, _> =
            titles.collect::<Option<_>>().ok_or(Error::Forged("a workspace's name"))?;
        // The cells of a shelf share objects, so they must go on sharing keys.
        let mut shelves = BTreeMap::new();
        for cell in &listing.cells {
            let keys = match shelves.entry(&cell.shelf) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(room) => {
                    let keys = old.content_keys(cell).ok_or(Error::Forged("a workspace's keys"))?;
                    room.insert(new.seal_content_keys(&cell.shelf, &keys.with_new_epoch()?)?)
                }
            };
            let mut title = titles[cell.id.as_str()].clone();
            let owner = title.owner(cell.lease);
            title.keeper = owner.filter(|owner| *owner != self.id());
            let parent = cell.parent.as_deref().and_then(|id| titles.get(id)).map(|it| new.cell(&it.name));
            let (id, class) = (new.cell(&title.name), cell.class.clone());
            let saved = Saved { head: cell.head, rid: cell.rid, frames: Vec::new(), size: cell.size, class };
            next.directory.receipt(&cell.shelf, &saved)?;
            next.directory.create(&id, parent, &cell.shelf, new.seal_title(&title)?, keys.clone(), saved)?;
            if owner != Some(self.id()) {
                next.directory.release(&id, 1, true)?;
            }
            if cell.archived {
                next.directory.archive(&id, true)?;
            }
            crash::point("copied a cell")?;
        }
        Ok(())
    }

    fn commit(
        &mut self,
        next: &IdentityKeys,
        cards: &BTreeMap<DeviceId, Card>,
        grace: u64,
    ) -> Result<(), Error> {
        let grants = cards.iter().map(|(id, card)| Ok((*id, self.state.keys.bequeath(next, card.exchange)?)));
        let grants = grants.collect::<Result<_, Error>>()?;
        crash::point("shown the phrase")?;
        match self.directory.retire(grace, grants) {
            Err(error) if error.is_outage() => return Err(Error::RotationUnconfirmed(Box::new(error))),
            Err(error) if error.is(Code::RotationStep) || error.is(Code::Rotated) => {
                return self.discard_draft().and(Err(Error::RotationAborted));
            }
            retired => retired?,
        };
        crash::point("retired")?;
        self.update(|state| (state.keys, state.draft, state.is_introduced) = (next.clone(), None, true))
    }

    /// This device, as a member of another identity.
    fn under(&self, keys: IdentityKeys) -> Self {
        Self::new(self.home.clone(), self.line.clone(), State { keys, ..self.state.clone() })
    }
}
