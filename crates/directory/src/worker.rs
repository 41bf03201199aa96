//! A worker: a key to which an identity has lent some cells for a time. It has no personal key.
#![expect(missing_docs, reason = "fields that their name explains have no comment")]

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::canonical::{self, decimal};
use crate::{Certificate, DeviceId, Hash, IdentityId, Key, Purpose, Sealed, Signature, Signer};

/// The content keys of each lent cell, sealed to the worker.
pub type Grants = BTreeMap<String, Sealed>;

/// What is lent, and for how long.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loan {
    pub identity: IdentityId,
    pub cluster: String,
    #[serde(with = "decimal")]
    pub from: u64,
    #[serde(with = "decimal")]
    pub until: u64,
    /// The worker writes none of these, only the children that its runs name.
    pub cells: BTreeSet<String>,
    /// Anyone can seal to a worker. This hash keeps a relay from handing it keys of the relay's own.
    pub grants: Hash,
}

/// A root key's word that it has made a [`Loan`] to a key. Like any certificate, it gives no authority.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerCertificate {
    /// Names the key, and goes in each [`Proof`](crate::Proof) where a device's certificate would.
    pub badge: Certificate,
    pub loan: Loan,
    /// By the root key.
    pub signature: Signature,
}

impl WorkerCertificate {
    /// Lends `key` the cells that `grants` opens.
    pub fn issue(root: &Signer, cluster: &str, key: Key, validity: Range<u64>, grants: &Grants) -> Self {
        let loan = Loan {
            identity: root.key().identity(),
            cluster: cluster.to_owned(),
            from: validity.start,
            until: validity.end,
            cells: grants.keys().cloned().collect(),
            grants: Hash::of(&canonical::json(grants)),
        };
        let signature = root.sign(Self::text(key, &loan).as_bytes());
        Self { badge: Certificate::issue(root, Purpose::Worker, key), loan, signature }
    }

    /// Whether `root` issued it.
    pub fn is_from(&self, root: &Key) -> bool {
        self.loan.identity == root.identity()
            && self.badge.is_from(root, Purpose::Worker)
            && root.verifies(Self::text(self.badge.key, &self.loan).as_bytes(), &self.signature)
    }

    /// Whether it was issued with these very grants.
    pub fn covers(&self, grants: &Grants) -> bool {
        grants.keys().eq(&self.loan.cells) && Hash::of(&canonical::json(grants)) == self.loan.grants
    }

    /// Whether the loan has begun and is not over.
    pub fn is_valid(&self, now: u64) -> bool {
        (self.loan.from..self.loan.until).contains(&now)
    }

    fn text(key: Key, loan: &Loan) -> String {
        format!("covey loan 1\n{key}\n{}", Hash::of(&canonical::json(loan)))
    }
}

/// What is known of a worker. It is no [`Device`](crate::Device), so nothing that is meant for those finds it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worker {
    pub id: DeviceId,
    pub certificate: WorkerCertificate,
    /// Those of its lent cells.
    pub shelves: BTreeSet<String>,
    pub name: Sealed,
    pub added_by: DeviceId,
    pub created: u64,
    pub revoked: bool,
    /// How often it has registered.
    pub incarnation: u64,
    pub caps: Vec<String>,
    /// Its latest registration or beat.
    pub seen_at: u64,
    pub available_until: u64,
    /// Whether it has asked for no new runs.
    pub draining: bool,
}

impl Worker {
    /// Whether it can be given a run, and claim one.
    pub fn is_available(&self, now: u64) -> bool {
        self.is_trusted(now) && !self.draining && now < self.available_until
    }

    pub(crate) fn is_trusted(&self, now: u64) -> bool {
        !self.revoked && self.certificate.is_valid(now)
    }
}

/// A worker's grants. In its own row they would be rewritten with each beat.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Granted {
    pub(crate) grants: Grants,
}
