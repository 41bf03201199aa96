//! Everything that a node keeps across restarts, and the rules that hold it together. No I/O.

use covey_acn::{NodeKey, NodeUrl, Peer, PublicKey, Trust};
use covey_model::{ClusterId, NodeId, Time};
use serde::{Deserialize, Serialize};

use crate::presence::Twin;
use crate::record::{Admission, NodeRecord, SignedRecord, next_stamp};
use crate::register::{Register, empty_for_none};
use crate::token::TokenBook;
use crate::{Capabilities, FORMAT, MembershipError, VolumeRecord};

const MAX_NAME_CHARS: usize = 128;

/// What an admin can set about a node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    /// A name for people. It need not be unique.
    pub name: String,
    /// Where other nodes reach this one.
    #[serde(with = "empty_for_none")]
    pub advertise_url: Option<NodeUrl>,
    /// The member that this node prefers as its tunnel host.
    #[serde(with = "empty_for_none")]
    pub tunnel_via: Option<NodeId>,
    /// Accept any certificate from a proxy in front of a peer, and a proxy that has no TLS.
    pub insecure_tls: bool,
}

/// A node's place in a cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Seat {
    pub(crate) register: Register,
    pub(crate) joined: Time,
    pub(crate) admission: Option<Admission>,
    pub(crate) tokens: TokenBook,
}

/// The content of `cluster.json`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Stored {
    pub(crate) format: u32,
    pub(crate) config: Config,
    /// An admin set the URL, so a guess at start-up must not replace it.
    pub(crate) url_is_chosen: bool,
    pub(crate) capabilities: Capabilities,
    pub(crate) volumes: Vec<VolumeRecord>,
    pub(crate) seat: Option<Seat>,
    pub(crate) ever_in_cluster: bool,
    /// The ids of the tokens that this node joined with, latest last.
    pub(crate) used_tokens: Vec<String>,
    /// The name of the cluster that removed this node, until it enters another.
    pub(crate) removed_from: Option<String>,
    /// The key before the present one. If the key file still holds it, a crash cut its replacement short.
    pub(crate) retired_key: Option<PublicKey>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct State {
    pub(crate) id: NodeId,
    pub(crate) key: NodeKey,
    pub(crate) stored: Stored,
    /// See [`Settings::loopback_only`](crate::Settings::loopback_only). Not stored.
    pub(crate) loopback_only: bool,
}

impl State {
    pub(crate) fn register(&self) -> Option<&Register> {
        self.stored.seat.as_ref().map(|seat| &seat.register)
    }

    pub(crate) fn seat_mut(&mut self) -> Result<&mut Seat, MembershipError> {
        self.stored.seat.as_mut().ok_or(MembershipError::NoCluster)
    }

    /// The other members, by id.
    pub(crate) fn peers(&self) -> impl Iterator<Item = &NodeRecord> {
        let members = self.register().map(Register::members).unwrap_or_default();
        members.into_values().filter(|record| record.id != self.id)
    }

    /// Only a node that is nobody's peer may join a cluster.
    pub(crate) fn check_alone(&self) -> Result<(), MembershipError> {
        match self.register().filter(|_| self.peers().next().is_some()) {
            Some(register) => Err(MembershipError::InAnotherCluster(register.cluster.name.clone())),
            None => Ok(()),
        }
    }

    pub(crate) fn take_seat(&mut self, register: Register, joined: Time, admission: Option<Admission>) {
        self.stored.seat = Some(Seat { register, joined, admission, tokens: TokenBook::default() });
        self.stored.ever_in_cluster = true;
        self.stored.removed_from = None;
    }

    /// Leaves the cluster. The key is dead there, so the node takes a new one.
    pub(crate) fn depart(&mut self) {
        self.stored.seat = None;
        self.replace_key();
    }

    /// Departs because the cluster says so.
    pub(crate) fn accept_removal(&mut self) {
        self.stored.removed_from = self.register().map(|register| register.cluster.name.clone());
        self.depart();
    }

    /// Only for a node without peers: they would not know the new key.
    pub(crate) fn replace_key(&mut self) {
        self.stored.retired_key = Some(self.key.public());
        self.key = NodeKey::generate();
        if let Some(seat) = &mut self.stored.seat {
            seat.register = Register::new(seat.register.cluster.clone());
            (seat.admission, seat.tokens) = (None, TokenBook::default());
        }
    }

    /// What this node has to say about itself in `cluster`.
    pub(crate) fn describe(&self, cluster: ClusterId, joined: Time, updated: i64) -> NodeRecord {
        let Stored { config, capabilities, volumes, .. } = &self.stored;
        NodeRecord {
            format: FORMAT,
            cluster,
            id: self.id.clone(),
            public_key: self.key.public(),
            name: config.name.clone(),
            advertise_url: config.advertise_url.clone(),
            tunnel_via: config.tunnel_via.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            capabilities: capabilities.clone(),
            volumes: volumes.clone(),
            joined,
            admission: None,
            updated,
        }
    }

    /// Draws the consequences of a change. `twin` says whether another process holds this node's key.
    pub(crate) fn settle(&mut self, twin: Option<Twin>, now: Time) {
        if let Some(seat) = &mut self.stored.seat {
            seat.register.shut_out_latecomers();
        }
        let Some(register) = self.register() else { return };
        let key = self.key.public();
        // Twins that both kept their record true would overtake each other for ever.
        let yields = twin == Some(Twin::Younger) && register.record(&key).is_some();
        if register.is_removed(&key) {
            self.accept_removal();
        } else if !yields {
            self.sign_own_record(now);
        }
    }

    /// Makes the register's record of this node true, with a stamp that beats the one held. That is also how
    /// a data folder restored from a backup overtakes the newer record that its peers hand it.
    fn sign_own_record(&mut self, now: Time) {
        let Some(seat) = &self.stored.seat else { return };
        let held = seat.register.record(&self.key.public());
        let stamp = held.map_or(0, |held| held.updated);
        let admission = seat.admission.clone();
        let record = NodeRecord { admission, ..self.describe(seat.register.cluster.id, seat.joined, stamp) };
        if held != Some(&record)
            && let Some(seat) = &mut self.stored.seat
        {
            let record = NodeRecord { updated: next_stamp(stamp, now), ..record };
            seat.register.add_record(SignedRecord::sign(record, &self.key));
        }
    }

    pub(crate) fn trust(&self) -> Trust {
        let mut trust = Trust::alone(self.id.clone(), self.key.clone());
        trust.insecure = self.stored.config.insecure_tls;
        trust.loopback_only = self.loopback_only;
        if let Some(register) = self.register() {
            let url = self.stored.config.advertise_url.clone();
            let local = Peer { id: self.id.clone(), key: self.key.public(), url };
            let peers = self.peers().map(|record| Peer {
                id: record.id.clone(),
                key: record.public_key,
                url: record.advertise_url.clone(),
            });
            trust.cluster = Some(register.cluster.id);
            trust.members = peers.chain([local]).map(|peer| (peer.id.clone(), peer)).collect();
            trust.removed = register.removed().collect();
        }
        trust
    }
}

/// A node's or a cluster's name, trimmed.
pub(crate) fn check_name(name: &str) -> Result<String, MembershipError> {
    let name = name.trim();
    if (1..=MAX_NAME_CHARS).contains(&name.chars().count()) && !name.contains(char::is_control) {
        Ok(name.to_owned())
    } else {
        Err(MembershipError::Name(MAX_NAME_CHARS))
    }
}
