//! The records that all members share, and how two sets of them merge.
//!
//! Merging is commutative, associative and idempotent, so members that exchange registers in any order end
//! up equal. Everything is filed under a node's key, not its id: a removal ends the key for good, and the
//! node may come back with a new one.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use covey_acn::PublicKey;
use covey_model::{ClusterId, NodeId, Time};
use serde::{Deserialize, Serialize};

use crate::AdminState;
use crate::record::{NodeRecord, SignedRecord, json, next_stamp};

/// Fields from a later version, kept so that they pass on.
type Unknown = BTreeMap<String, serde_json::Value>;

/// A cluster's own settings.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterInfo {
    /// Fixed at its founding.
    pub id: ClusterId,
    /// A name for people.
    pub name: String,
    /// When it was founded, in Unix seconds.
    pub created: i64,
    /// The node that keeps the accounts: at first, the founder. Written as `""` when there is none.
    #[serde(with = "empty_for_none")]
    pub identity_origin: Option<NodeId>,
    /// The settings with the greater stamp win.
    pub settings_version: i64,
    #[serde(flatten)]
    unknown: Unknown,
}

impl ClusterInfo {
    pub(crate) fn found(id: ClusterId, name: String, founder: NodeId, now: Time) -> Self {
        Self {
            id,
            name,
            created: now.seconds(),
            identity_origin: Some(founder),
            settings_version: next_stamp(0, now),
            unknown: Unknown::new(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct AdminRecord {
    /// Text, so that a state from a later version passes on.
    state: String,
    updated: i64,
    #[serde(flatten)]
    unknown: Unknown,
}

/// Kept for good: it is small, and a node may return after any length of time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Removal {
    node: NodeId,
    /// Who admitted the key, and for which token. Its record, which says so, is dropped.
    by: Option<PublicKey>,
    token: Option<String>,
    /// Of the keys that this one admitted, only these may stay. None for a node that left by itself.
    admitted: Option<BTreeSet<PublicKey>>,
    #[serde(flatten)]
    unknown: Unknown,
}

impl Removal {
    /// Field by field. A key that either removal shuts out stays out.
    fn merge(self, other: Self) -> Self {
        Self {
            node: self.node.max(other.node),
            by: self.by.max(other.by),
            token: self.token.max(other.token),
            admitted: self.admitted.into_iter().chain(other.admitted).reduce(|ours, theirs| &ours & &theirs),
            unknown: std::cmp::max_by_key(self.unknown, other.unknown, json),
        }
    }
}

/// How a present or former member's key came in.
struct Origin<'a> {
    key: PublicKey,
    node: &'a NodeId,
    by: Option<PublicKey>,
    token: Option<&'a str>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Register {
    pub(crate) cluster: ClusterInfo,
    nodes: BTreeMap<PublicKey, SignedRecord>,
    admin: BTreeMap<PublicKey, AdminRecord>,
    removals: BTreeMap<PublicKey, Removal>,
}

impl Register {
    pub(crate) fn new(cluster: ClusterInfo) -> Self {
        Self { cluster, nodes: BTreeMap::new(), admin: BTreeMap::new(), removals: BTreeMap::new() }
    }

    /// Takes in whatever `other` knows better. A register of another cluster is ignored.
    pub(crate) fn merge(&mut self, other: Self) {
        if other.cluster.id != self.cluster.id {
            return;
        }
        let rank = |cluster: &ClusterInfo| (cluster.settings_version, json(cluster));
        if rank(&other.cluster) > rank(&self.cluster) {
            self.cluster = other.cluster;
        }
        for (key, removal) in other.removals {
            self.add_removal(key, removal);
        }
        for record in other.nodes.into_values() {
            self.add_record(record);
        }
        for (key, admin) in other.admin {
            self.add_admin(key, admin);
        }
    }

    pub(crate) fn add_record(&mut self, signed: SignedRecord) {
        let NodeRecord { cluster, public_key, .. } = *signed.record();
        if cluster == self.cluster.id && !self.is_removed(&public_key) {
            keep_greater(self.nodes.entry(public_key), signed, |it| {
                (it.record().updated, it.signed().clone())
            });
        }
    }

    /// Takes from an untrusted source the new keys that a chain of admissions links to a present member.
    pub(crate) fn add_admitted(&mut self, mut candidates: Vec<SignedRecord>) {
        while let Some(next) = candidates.iter().position(|candidate| {
            candidate
                .record()
                .admission
                .as_ref()
                .is_some_and(|admission| self.nodes.contains_key(&admission.by))
        }) {
            let candidate = candidates.swap_remove(next);
            let record = candidate.record();
            if record.admission.as_ref().is_some_and(|admission| admission.covers(record)) {
                self.add_record(candidate);
            }
        }
    }

    /// Ends a key on its own node's word. Those that it admitted stay.
    pub(crate) fn remove(&mut self, key: PublicKey, node: NodeId) {
        self.end(key, node, None);
    }

    /// Ends a key against its node's will, and with it every admission of its that is not known here.
    pub(crate) fn expel(&mut self, key: PublicKey, node: NodeId) {
        // A record names its sponsor only once its node has signed it anew after joining.
        let known = self.origins().filter(|origin| origin.by.is_none_or(|by| by == key));
        let admitted = known.map(|origin| origin.key).collect();
        self.end(key, node, Some(admitted));
    }

    /// Ends the keys that an expelled key admitted unknown to its remover, and those that they admitted.
    /// It only ever adds to the removals, so members that do this between merges still end up equal.
    pub(crate) fn shut_out_latecomers(&mut self) {
        let allowed = |register: &Self, key: &PublicKey| register.removals.get(key)?.admitted.clone();
        loop {
            let is_late = |origin: &Origin<'_>| {
                origin.by.and_then(|by| allowed(self, &by)).is_some_and(|keys| !keys.contains(&origin.key))
                    && allowed(self, &origin.key).is_none_or(|keys| !keys.is_empty())
            };
            let late = self.origins().find(is_late).map(|origin| (origin.key, origin.node.clone()));
            let Some((key, node)) = late else { return };
            self.end(key, node, Some(BTreeSet::new()));
        }
    }

    /// Whether a token was spent by a key other than the member's `key`.
    pub(crate) fn is_spent(&self, token: &str, key: &PublicKey) -> bool {
        self.origins()
            .any(|origin| origin.token == Some(token) && (origin.key != *key || self.is_removed(key)))
    }

    fn origins(&self) -> impl Iterator<Item = Origin<'_>> {
        let present = self.records().map(SignedRecord::record).map(|record| Origin {
            key: record.public_key,
            node: &record.id,
            by: record.admission.as_ref().map(|admission| admission.by),
            token: record.admission.as_ref().and_then(|admission| admission.token.as_deref()),
        });
        present.chain(self.removals.iter().map(|(key, removal)| Origin {
            key: *key,
            node: &removal.node,
            by: removal.by,
            token: removal.token.as_deref(),
        }))
    }

    fn end(&mut self, key: PublicKey, node: NodeId, admitted: Option<BTreeSet<PublicKey>>) {
        let admission = self.record(&key).and_then(|record| record.admission.clone());
        let (by, token) = admission.map_or((None, None), |admission| (Some(admission.by), admission.token));
        self.add_removal(key, Removal { node, by, token, admitted, unknown: Unknown::new() });
    }

    pub(crate) fn set_admin_state(&mut self, key: PublicKey, state: AdminState, now: Time) {
        let updated = next_stamp(self.admin.get(&key).map_or(0, |held| held.updated), now);
        self.add_admin(
            key,
            AdminRecord { state: state.as_str().to_owned(), updated, unknown: Unknown::new() },
        );
    }

    pub(crate) fn admin_state(&self, key: &PublicKey) -> AdminState {
        self.admin.get(key).and_then(|admin| admin.state.parse().ok()).unwrap_or_default()
    }

    pub(crate) fn record(&self, key: &PublicKey) -> Option<&NodeRecord> {
        self.nodes.get(key).map(SignedRecord::record)
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = &SignedRecord> {
        self.nodes.values()
    }

    /// One record for each id. Where two keys claim an id, the one that joined last has it.
    pub(crate) fn members(&self) -> BTreeMap<&NodeId, &NodeRecord> {
        let mut members = BTreeMap::new();
        for record in self.records().map(SignedRecord::record) {
            keep_greater(members.entry(&record.id), record, |it| it.joined);
        }
        members
    }

    pub(crate) fn is_removed(&self, key: &PublicKey) -> bool {
        self.removals.contains_key(key)
    }

    pub(crate) fn removed(&self) -> impl Iterator<Item = (NodeId, PublicKey)> {
        self.removals.iter().map(|(key, removal)| (removal.node.clone(), *key))
    }

    /// Equal for equal registers, so a heartbeat need not carry the records.
    pub(crate) fn digest(&self) -> String {
        blake3::hash(json(self).as_bytes()).to_string()
    }

    fn add_removal(&mut self, key: PublicKey, removal: Removal) {
        self.nodes.remove(&key);
        self.admin.remove(&key);
        let merged = self.removals.remove(&key).into_iter().fold(removal, Removal::merge);
        self.removals.insert(key, merged);
    }

    fn add_admin(&mut self, key: PublicKey, admin: AdminRecord) {
        if !self.is_removed(&key) {
            keep_greater(self.admin.entry(key), admin, |it| (it.updated, json(it)));
        }
    }
}

fn keep_greater<K: Ord, V, Rank: Ord>(entry: Entry<'_, K, V>, offered: V, rank: impl Fn(&V) -> Rank) {
    match entry {
        Entry::Occupied(held) if rank(held.get()) >= rank(&offered) => {}
        entry => drop(entry.insert_entry(offered)),
    }
}

/// The HTTP interface writes an absent value as empty text.
pub(crate) mod empty_for_none {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::{Deserialize, Deserializer, Serializer};

    pub(crate) fn serialize<T: Display, S: Serializer>(value: &Option<T>, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&value.as_ref().map(T::to_string).unwrap_or_default())
    }

    pub(crate) fn deserialize<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<T>, D::Error> {
        let text = String::deserialize(from)?;
        (!text.is_empty()).then(|| text.parse().map_err(serde::de::Error::custom)).transpose()
    }
}

#[cfg(test)]
mod tests;
