//! What a node asks of the witness over HTTP.

use http::Method;
use http::request::Parts;
use serde::{Deserialize, Serialize};

use super::PREFIX;
use crate::{Code, FrameName, Hash, Key, Refusal, Signature};

/// A node's request. There is none that deletes a frame.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Errand {
    /// Store the body, which has this SHA-256.
    Put(FrameName, Hash),
    /// Give a whole frame.
    Get(FrameName),
    /// Give the SHA-256 that a frame was stored with.
    Find(FrameName),
    /// Give the next [`Keys`].
    List {
        /// What their names begin with.
        prefix: String,
        /// The last name that has been seen, or nothing.
        after: String,
    },
    /// Stop being this cluster's witness, and forget its directory.
    Release,
}

/// What is left for the host to do about an errand. Each cluster's frames have keys of their own in the bucket.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Chore {
    /// Store the body durably and answer `{}`, with the refusals of [`Host::put_frame`](crate::Host::put_frame).
    Put {
        /// In the bucket.
        key: String,
        /// Of the body.
        sha256: Hash,
    },
    /// Answer with the whole object, or `not_found`.
    Get {
        /// In the bucket.
        key: String,
    },
    /// Answer with the object's SHA-256 as JSON, which is `null` if there is no such object.
    Find {
        /// In the bucket.
        key: String,
    },
    /// Answer with [`Keys`].
    List {
        /// What they begin with.
        prefix: String,
        /// They are greater than this.
        after: String,
    },
    /// Answer `{}`.
    Done,
}

/// A page of the bucket, as JSON.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keys {
    /// Up to 1000, in order. There are none only if none are left.
    pub keys: Vec<String>,
}

impl Keys {
    /// The frames that they stand for, unless one of them is no frame's.
    pub fn names(&self) -> Option<Vec<FrameName>> {
        self.keys.iter().map(|key| FrameName::parse(key.splitn(3, '/').nth(2)?)).collect()
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Parameters {
    sha256: Option<Hash>,
    prefix: String,
    after: String,
}

impl Errand {
    /// The method, and the path and query.
    pub fn target(&self) -> (Method, String) {
        match self {
            Self::Put(name, sha256) => (Method::PUT, format!("{PREFIX}frames/{name}?sha256={sha256}")),
            Self::Get(name) => (Method::GET, format!("{PREFIX}frames/{name}")),
            Self::Find(name) => (Method::GET, format!("{PREFIX}hashes/{name}")),
            Self::List { prefix, after } => {
                let query = serde_urlencoded::to_string([("prefix", prefix), ("after", after)]);
                (Method::GET, format!("{PREFIX}frames?{}", query.unwrap_or_default()))
            }
            Self::Release => (Method::POST, format!("{PREFIX}release")),
        }
    }

    /// What a node signs to send it, under a number that it has not used on the line with this challenge.
    pub fn text(&self, challenge: Hash, number: u64) -> String {
        let (method, uri) = self.target();
        format!("errand\n{challenge}\n{number}\n{method}\n{uri}")
    }

    pub(super) fn of(head: &Parts) -> Result<Self, Refusal> {
        let Parameters { sha256, prefix, after } = serde_urlencoded::from_str(head.uri.query().unwrap_or(""))
            .map_err(|cause| Refusal::new(Code::BadRequest, cause))?;
        let path = head.uri.path().strip_prefix(PREFIX).unwrap_or_default();
        let (route, name) = path.split_once('/').unwrap_or((path, ""));
        match (&head.method, route, FrameName::parse(name), sha256) {
            (&Method::PUT, "frames", Some(name), Some(sha256)) => Ok(Self::Put(name, sha256)),
            (&Method::GET, "frames", Some(name), _) => Ok(Self::Get(name)),
            (&Method::GET, "hashes", Some(name), _) => Ok(Self::Find(name)),
            (&Method::GET, "frames", ..) if name.is_empty() => Ok(Self::List { prefix, after }),
            (&Method::POST, "release", ..) if name.is_empty() => Ok(Self::Release),
            _ => Err(Refusal::new(Code::BadRequest, "the witness has no such route")),
        }
    }

    pub(super) fn into_chore(self, cluster: &str) -> Chore {
        let key = |name: &dyn std::fmt::Display| format!("witness/{cluster}/{name}");
        match self {
            Self::Put(name, sha256) => Chore::Put { key: key(&name), sha256 },
            Self::Get(name) => Chore::Get { key: key(&name) },
            Self::List { prefix, after } => Chore::List { prefix: key(&prefix), after: key(&after) },
            Self::Find(name) => Chore::Find { key: key(&name) },
            Self::Release => Chore::Done,
        }
    }
}

/// The header that lets one errand in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pass {
    /// The node's.
    pub key: Key,
    /// The errand's.
    pub number: u64,
    /// Of [`Errand::text`].
    pub signature: Signature,
}

impl Pass {
    /// The header's name.
    pub const HEADER: &str = "x-covey-pass";

    /// The header's value.
    pub fn value(&self) -> String {
        format!("{}.{}.{}", self.key, self.number, self.signature)
    }

    pub(super) fn of(head: &Parts) -> Option<Self> {
        let parts: Vec<_> = head.headers.get(Self::HEADER)?.to_str().ok()?.split('.').collect();
        let [key, number, signature] = parts.try_into().ok()?;
        Some(Self {
            key: key.parse().ok()?,
            number: number.parse().ok()?,
            signature: signature.parse().ok()?,
        })
    }
}
