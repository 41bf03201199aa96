//! Replacing an identity, so that whoever had its keys reads nothing that is saved from then on.
//!
//! Until the old identity is retired its successor is only a draft. An attempt that finds an earlier one's
//! draft, whose phrase is lost, thaws to be rid of it and begins anew.

use std::collections::BTreeMap;
use std::time::Duration;

use covey_directory::wire::{RotationState, RotationView};
use covey_directory::{Code, DeviceId, limits};

use super::enroll::{enrollee, genesis};
use super::{Device, Fellow, State, Stranded, time};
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
#[derive(Debug, Clone, Default)]
pub struct Rotated {
    /// The devices that get the new keys.
    pub carried: Vec<Fellow>,
    /// Those that are not revoked, and must be paired again.
    pub left: Vec<Fellow>,
    /// How many workspaces move.
    pub workspaces: usize,
    /// The cells that do not.
    pub stranded: Vec<Stranded>,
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
            self.update(|state| state.keys = next)?;
        }
        Err(Error::Forged("rotations without an end"))
    }

    /// Refuses unless the identity takes changes, and says what to do about that.
    pub fn require_active(&self) -> Result<(), Error> {
        let rotation = self.directory.rotation()?;
        if let Some(address) = self.address_in(&rotation)? {
            return Err(Error::MovedOut { server: address.server });
        }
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
            // Another device has thawed, which ends the draft.
            Err(_) if self.directory.rotation().is_ok_and(|it| it.by != Some(self.id())) => {
                return Err(Error::RotationAborted.into());
            }
            Err(error) => Err(error.into()),
        };
        let (rotated, cards) = match agreed {
            Ok(agreed) => agreed,
            Err(refusal) => return Err(self.thaw().map_or_else(E::from, |()| refusal)),
        };
        Ok(self.commit(&IdentityKeys::of(&phrase), &cards, grace).map(|()| rotated)?)
    }

    /// Ends a rotation that any device began and did not finish.
    pub fn abort_rotation(&mut self) -> Result<(), Error> {
        let _lock = self.home.lock(ROTATION)?;
        self.thaw()
    }

    fn freeze(&self) -> Result<(), Error> {
        self.directory.freeze().map_err(|error| self.explain(error))?;
        let rotation = self.directory.rotation()?;
        // The last word of an attempt that died may have landed just before.
        if rotation.state == RotationState::Retired {
            return Err(Code::Rotated.into());
        } else if rotation.successor.is_some() {
            self.thaw()?;
            self.directory.freeze().map_err(|error| self.explain(error))?;
        }
        Ok(crash::point("frozen")?)
    }

    /// Ends whichever rotation is under way, and with it its draft.
    fn thaw(&self) -> Result<(), Error> {
        let thaw = || self.directory.thaw(self.directory.rotation()?.successor);
        let thawed = match thaw() {
            // The draft was founded in between, which happens once in a rotation.
            Err(error) if error.is(Code::Conflict) => thaw(),
            thawed => thawed,
        };
        thawed.map(drop).map_err(|error| self.explain(error))
    }

    /// Says who is rotating or has, if that is why a change was refused.
    fn explain(&self, error: Error) -> Error {
        if error.is(Code::Rotated) { self.require_active().err().unwrap_or(error) } else { error }
    }

    /// Founds the successor and fills it. Also gives the card of each device that it has.
    fn draft(&self, phrase: &Phrase, plan: Plan) -> Result<(Rotated, BTreeMap<DeviceId, Card>), Error> {
        let (listing, keys) = (self.directory.listing()?, IdentityKeys::of(phrase));
        let mut rotated = Rotated::default();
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
        self.directory.found_successor(&genesis(phrase, enrollees))?;
        crash::point("founded")?;
        rotated.stranded = self.copy_cells(&listing.cells, &self.under(keys))?;
        rotated.workspaces = listing.cells.len() - rotated.stranded.len();
        Ok((rotated, cards))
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
        match self.directory.retire(Some(next.root().key().identity()), grace, grants) {
            Err(error) if error.is_outage() => return Err(Error::RotationUnconfirmed(Box::new(error))),
            Err(error)
                if matches!(error.code(), Some(Code::RotationStep | Code::Rotated | Code::Conflict)) =>
            {
                return Err(Error::RotationAborted);
            }
            retired => retired?,
        };
        crash::point("retired")?;
        self.update(|state| (state.keys, state.is_introduced) = (next.clone(), true))
    }

    /// This device, as a member of another identity.
    fn under(&self, keys: IdentityKeys) -> Self {
        Self::new(self.home.clone(), self.line.clone(), State { keys, ..self.state.clone() })
    }
}
