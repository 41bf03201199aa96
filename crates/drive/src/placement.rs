//! Which volumes a read or a write goes to.

use std::cmp::Reverse;
use std::sync::Arc;

use covey_index::{Copy, CopyState};
use covey_membership::{AdminState, Liveness, Member, Roster, VolumeHealth, VolumeRecord};
use covey_model::{Body, NodeId, VolumeId};
use covey_volume::Volume;

use crate::namespace::Namespace;
use crate::remote::Remote;

/// A volume as the roster shows it.
#[derive(Debug, Clone, Copy)]
pub struct KnownVolume<'a> {
    /// Its node.
    pub member: &'a Member,
    /// What its node has declared.
    pub record: &'a VolumeRecord,
}

impl<'a> KnownVolume<'a> {
    /// Every volume of every member.
    pub fn all(roster: &'a Roster) -> impl Iterator<Item = Self> {
        roster
            .members
            .iter()
            .flat_map(|member| member.volumes.iter().map(move |record| Self { member, record }))
    }

    /// The volume with this id, unless it or its node has been removed.
    pub fn find(roster: &'a Roster, id: VolumeId) -> Option<Self> {
        Self::all(roster).find(|known| known.record.id == id)
    }

    /// Whether its node last found it missing.
    pub fn is_missing(&self) -> bool {
        self.health().is_some_and(|health| health.missing)
    }

    /// Whether its node is online and has it mounted.
    pub fn is_present(&self) -> bool {
        self.member.liveness == Liveness::Online && !self.is_missing()
    }

    /// The room left on it when its node last looked.
    pub fn free(&self) -> u64 {
        self.health().map_or(0, |health| health.free)
    }

    fn health(&self) -> Option<&'a VolumeHealth> {
        self.member.volume_health.iter().find(|health| health.id == self.record.id)
    }
}

/// A volume that can be read or written from here.
#[derive(Clone)]
pub(crate) enum Target {
    Local(Arc<Volume>),
    Remote(Remote),
}

impl Target {
    pub(crate) fn volume(&self) -> VolumeId {
        match self {
            Self::Local(volume) => volume.id(),
            Self::Remote(remote) => remote.volume,
        }
    }

    /// None for this node.
    pub(crate) fn node(&self) -> Option<&NodeId> {
        match self {
            Self::Local(_) => None,
            Self::Remote(remote) => Some(&remote.node),
        }
    }
}

/// What gossip says only sets the order. It can be out of date, so in the end every volume is tried.
impl Namespace {
    /// Where a new file may go, the best place first. `holders` have the file that it replaces.
    pub(crate) fn write_targets(self: &Arc<Self>, holders: &[VolumeId]) -> Vec<Target> {
        let Some(peers) = &self.peers else { return self.volumes().into_iter().map(Target::Local).collect() };
        let roster = peers.membership.roster();
        let mut volumes: Vec<_> = KnownVolume::all(&roster).filter(|it| !it.record.read_only).collect();
        volumes.sort_by_cached_key(|it| {
            let (resting, held) =
                (it.member.admin_state != AdminState::Normal, holders.contains(&it.record.id));
            (self.is_doubtful(it), resting, !it.member.local, !held, Reverse(it.free()))
        });
        volumes.iter().filter_map(|known| self.target(known)).collect()
    }

    /// Where these copies can be read, the best place first.
    pub(crate) fn read_targets(self: &Arc<Self>, copies: &[Copy]) -> Vec<(Target, Body)> {
        let Some(peers) = &self.peers else {
            return copies
                .iter()
                .filter_map(|it| Some((Target::Local(self.volume(it.volume).ok()?), it.body)))
                .collect();
        };
        let roster = peers.membership.roster();
        let mut found: Vec<_> =
            copies.iter().filter_map(|it| Some((KnownVolume::find(&roster, it.volume)?, it))).collect();
        found.sort_by_cached_key(|(it, copy)| {
            (self.is_doubtful(it), copy.state != CopyState::Held, !it.member.local, it.member.latency)
        });
        found.iter().filter_map(|(known, copy)| Some((self.target(known)?, copy.body))).collect()
    }

    fn is_doubtful(&self, known: &KnownVolume<'_>) -> bool {
        let failing =
            self.peers.iter().any(|peers| peers.membership.transport().is_failing(&known.member.id));
        !known.is_present() || failing
    }

    fn target(self: &Arc<Self>, known: &KnownVolume<'_>) -> Option<Target> {
        let volume = known.record.id;
        if known.member.local {
            self.volume(volume).ok().map(Target::Local)
        } else {
            Some(Target::Remote(Remote { namespace: self.clone(), node: known.member.id.clone(), volume }))
        }
    }
}
