//! How a device shows who it is: certificates, and the four headers of a signed request.
//!
//! Neither gives any authority. That comes only from a committed enrollment.

use http::{HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};

use crate::{DeviceId, Hash, IdentityId, Key, Signature, Signer};

const HEADERS: [&str; 4] = ["x-covey-root", "x-covey-certificate", "x-covey-time", "x-covey-signature"];

/// What a root key vouches for a key as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// One of the person's own computers.
    Device,
    /// The key behind the recovery phrase.
    Recovery,
    /// A machine to which some cells are lent.
    Worker,
}

/// A root key's word that another key belongs to its identity.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certificate {
    /// The key that is vouched for.
    pub key: Key,
    /// By the root key.
    pub signature: Signature,
}

impl Certificate {
    /// Vouches for `key`.
    pub fn issue(root: &Signer, purpose: Purpose, key: Key) -> Self {
        Self { key, signature: root.sign(Self::text(purpose, key).as_bytes()) }
    }

    /// Whether `root` issued it, for this purpose.
    pub fn is_from(&self, root: &Key, purpose: Purpose) -> bool {
        root.verifies(Self::text(purpose, self.key).as_bytes(), &self.signature)
    }

    fn text(purpose: Purpose, key: Key) -> String {
        match purpose {
            Purpose::Device => format!("covey device 1\n{key}"),
            Purpose::Recovery => format!("covey recovery 1\n{key}"),
            Purpose::Worker => format!("covey worker 1\n{key}"),
        }
    }
}

/// The part of a request that a [`Proof`] covers.
#[derive(Debug, Clone, Copy)]
pub struct Target<'a> {
    /// In upper case.
    pub method: &'a str,
    /// The path and query as sent, from `/v1/` or `/v2/` on.
    pub uri: &'a str,
    /// The SHA-256 of the body, also of an empty one.
    pub body: Hash,
}

/// The four headers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof {
    /// The identity's root key.
    pub root: Key,
    /// The device's, or a worker's badge.
    pub certificate: Certificate,
    /// Unix milliseconds.
    #[serde(with = "crate::canonical::decimal")]
    pub time: u64,
    /// By the device.
    pub signature: Signature,
}

impl Proof {
    /// Signs a request as the device that `certificate` names.
    pub fn sign(device: &Signer, root: Key, certificate: Certificate, time: u64, target: Target<'_>) -> Self {
        Self { root, certificate, time, signature: device.sign(Self::text(time, target).as_bytes()) }
    }

    /// The proof in a request's headers, if all four are there and well formed.
    pub fn from_headers(headers: &HeaderMap) -> Option<Self> {
        let [root, certificate, time, signature] = HEADERS.map(|name| headers.get(name)?.to_str().ok());
        let (key, vouched) = certificate?.split_once('.')?;
        Some(Self {
            root: root?.parse().ok()?,
            certificate: Certificate { key: key.parse().ok()?, signature: vouched.parse().ok()? },
            time: time?.parse().ok()?,
            signature: signature?.parse().ok()?,
        })
    }

    /// The headers that carry it.
    pub fn to_headers(&self) -> HeaderMap {
        let Self { root, certificate: Certificate { key, signature: vouched }, time, signature } = self;
        let values = [root.to_string(), format!("{key}.{vouched}"), time.to_string(), signature.to_string()];
        let values = values.map(|value| HeaderValue::try_from(value).expect("digits fit in a header"));
        HEADERS.map(http::HeaderName::from_static).into_iter().zip(values).collect()
    }

    /// Who sent the request, if both signatures hold.
    pub fn verify(&self, target: Target<'_>) -> Option<Sender> {
        let key = self.certificate.key;
        let holds =
            [Purpose::Device, Purpose::Worker].iter().any(|it| self.certificate.is_from(&self.root, *it))
                && key.verifies(Self::text(self.time, target).as_bytes(), &self.signature);
        holds.then(|| Sender { identity: self.root.identity(), device: key.device(), time: Some(self.time) })
    }

    fn text(time: u64, Target { method, uri, body }: Target<'_>) -> String {
        format!("covey request 1\n{method}\n{uri}\n{time}\n{body}")
    }
}

/// The sender of a request. Only [`Proof::verify`] makes one, so nothing reads as a device without proof.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sender {
    identity: IdentityId,
    device: DeviceId,
    time: Option<u64>,
}

impl Sender {
    /// Whose device it says it is.
    pub fn identity(&self) -> IdentityId {
        self.identity
    }

    /// Which.
    pub fn device(&self) -> DeviceId {
        self.device
    }

    /// When it signed, unless that was to open a socket.
    pub fn time(&self) -> Option<u64> {
        self.time
    }

    /// The same sender on a socket that it has kept open.
    pub(crate) fn still_there(self) -> Self {
        Self { time: None, ..self }
    }
}
