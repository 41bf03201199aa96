//! Calling other nodes.

mod hello;
mod pool;
mod request;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use covey_model::{ClusterId, NodeId, Time, Timing};
use http::Method;
use http::header::HOST;
use http_body_util::Full;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::hello::HelloError;
use self::pool::{Destination, Failure, Pool};
pub use self::request::{CallError, Request};
use crate::wire::{self, BodyHash, Envelope, ReplyText};
use crate::{Denial, Keyring, MAX_BODY_BYTES, NodeUrl, PREFIX, Peer, SealError, Trust, body, seal};

/// Enough for a dead connection, then a new clock and epoch, and one to spare.
const MAX_ATTEMPTS: usize = 4;

/// The way that calls to a node take.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// To the node's own URL.
    Direct(NodeUrl),
}

impl Route {
    fn to(peer: &Peer) -> Option<Self> {
        peer.url.clone().map(Self::Direct)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct(_) => f.write_str("direct"),
        }
    }
}

/// Signs calls, finds their route and checks their replies. Clones share their connections.
#[derive(Clone)]
pub struct Transport(Arc<Shared>);

struct Shared {
    keyring: Keyring,
    timing: Timing,
    links: Mutex<HashMap<NodeId, Arc<Link>>>,
}

/// What is kept for one peer.
#[derive(Default)]
struct Link {
    pool: Pool,
    learned: Mutex<Learned>,
}

#[derive(Default, Clone, Copy)]
struct Learned {
    /// The peer's clock less ours.
    clock_offset_millis: Option<i64>,
    epoch: u64,
    failing: bool,
}

impl Transport {
    /// A transport for the node that `keyring` describes.
    pub fn new(keyring: Keyring, timing: Timing) -> Self {
        Self(Arc::new(Shared { keyring, timing, links: Mutex::default() }))
    }

    /// Who this node is and whom it trusts.
    pub fn keyring(&self) -> &Keyring {
        &self.0.keyring
    }

    /// Calls a member and returns the body of its reply. The future may be dropped at any point.
    ///
    /// A request is sent again when a kept connection broke before any reply, so a handler may run twice.
    pub async fn call(&self, to: &NodeId, request: Request) -> Result<Bytes, CallError> {
        let trust = self.keyring().current();
        let (Some(cluster), Some(peer)) = (trust.cluster, trust.members.get(to)) else {
            return Err(CallError::NotMember { node: to.clone() });
        };
        let link = self.link(to);
        let outcome = self.exchange(&trust, cluster, peer, &link, &request).await;
        match &outcome {
            Err(error) if error.is_silence() => {
                link.learned.lock().failing = true;
                link.pool.close_idle();
            }
            Ok(_) | Err(CallError::Refused { .. } | CallError::Denied { .. }) => {
                link.learned.lock().failing = false
            }
            Err(_) => {}
        }
        outcome
    }

    /// [`call`](Self::call), with JSON both ways.
    pub async fn call_json<I: Serialize, O: DeserializeOwned>(
        &self,
        to: &NodeId,
        route: &'static str,
        input: &I,
    ) -> Result<O, CallError> {
        let reply = self.call(to, Request::json(route, input)?).await?;
        serde_json::from_slice(&reply).map_err(|cause| CallError::json(route, cause))
    }

    /// Calls a node of `cluster` that need not be in the keyring, and keeps nothing about it.
    pub async fn call_once(
        &self,
        cluster: ClusterId,
        to: &Peer,
        request: Request,
    ) -> Result<Bytes, CallError> {
        self.exchange(&self.keyring().current(), cluster, to, &Link::default(), &request).await
    }

    /// Whether the latest call to `node` got no answer, and nothing has come from it since.
    pub fn is_failing(&self, node: &NodeId) -> bool {
        self.learned(node).failing
    }

    /// How far the clock of `node` was ahead of this node's at its latest signed reply.
    pub fn clock_offset_millis(&self, node: &NodeId) -> Option<i64> {
        self.learned(node).clock_offset_millis
    }

    /// The way that a call to `node` would take now.
    pub fn route(&self, node: &NodeId) -> Option<Route> {
        self.keyring().current().members.get(node).and_then(Route::to)
    }

    /// Encrypts `message` so that only the member `to` can [`open`](Self::open) it.
    pub fn seal(&self, to: &NodeId, message: &[u8]) -> Result<Vec<u8>, SealError> {
        seal(&self.keyring().current().members.get(to).ok_or(SealError::Recipient)?.key, message)
    }

    /// Reads a message that was sealed to this node.
    pub fn open(&self, sealed: &[u8]) -> Result<Vec<u8>, SealError> {
        self.keyring().current().key.open(sealed)
    }

    pub(crate) fn heard_from(&self, node: &NodeId) {
        if let Some(link) = self.0.links.lock().get(node) {
            link.learned.lock().failing = false;
        }
    }

    fn learned(&self, node: &NodeId) -> Learned {
        self.0.links.lock().get(node).map(|link| *link.learned.lock()).unwrap_or_default()
    }

    fn link(&self, node: &NodeId) -> Arc<Link> {
        let mut links = self.0.links.lock();
        if !links.contains_key(node) {
            let trust = self.keyring().current();
            links.retain(|linked, _| trust.members.contains_key(linked));
        }
        links.entry(node.clone()).or_default().clone()
    }

    async fn exchange(
        &self,
        trust: &Trust,
        cluster: ClusterId,
        peer: &Peer,
        link: &Link,
        request: &Request,
    ) -> Result<Bytes, CallError> {
        if request.body.len() > MAX_BODY_BYTES {
            return Err(CallError::TooLarge { route: request.route });
        }
        let (timing, body_hash) = (&self.0.timing, body::hash(&request.body).await);
        let exchange = Exchange { timing, trust, cluster, peer, link, request, body_hash };
        let limit = request.timeout.unwrap_or(timing.request_timeout);
        tokio::time::timeout(limit, Box::pin(exchange.run()))
            .await
            .unwrap_or_else(|_| Err(CallError::TimedOut { node: peer.id.clone(), limit }))
    }
}

/// One call, through all its attempts.
struct Exchange<'a> {
    timing: &'a Timing,
    trust: &'a Trust,
    cluster: ClusterId,
    peer: &'a Peer,
    link: &'a Link,
    request: &'a Request,
    body_hash: BodyHash,
}

impl Exchange<'_> {
    async fn run(&self) -> Result<Bytes, CallError> {
        for _ in 1..MAX_ATTEMPTS {
            match self.attempt().await {
                // The denial has taught the link what the next attempt needs.
                Ok(None) | Err(CallError::Denied { denial: Denial::Clock | Denial::Epoch, .. }) => {}
                Ok(Some(body)) => return Ok(body),
                Err(error) => return Err(error),
            }
        }
        self.attempt().await?.ok_or_else(|| CallError::Interrupted { node: self.peer.id.clone() })
    }

    /// Signs the request afresh and sends it. `None` if it went down a kept connection that was dead.
    async fn attempt(&self) -> Result<Option<Bytes>, CallError> {
        let (node, route) = (self.peer.id.clone(), self.request.route);
        let Some(Route::Direct(url)) = Route::to(self.peer) else {
            return Err(CallError::NoRoute { node });
        };
        let (request, signed_text) = self.sign(&url)?;
        let security = self.trust.security(Some(self.peer.key));
        let destination = Destination { url: url.clone(), security };
        match self.link.pool.exchange(destination, request, self.timing.connect_timeout).await {
            Ok(response) => self.check(response, &signed_text).await.map(Some),
            Err(Failure::Stale) => Ok(None),
            Err(Failure::Connect(cause)) => Err(CallError::Unreachable { node, url: url.to_string(), cause }),
            Err(Failure::Interrupted) => Err(CallError::Interrupted { node }),
            Err(Failure::TooLarge) => Err(CallError::TooLarge { route }),
        }
    }

    fn sign(&self, url: &NodeUrl) -> Result<(http::Request<Full<Bytes>>, String), CallError> {
        let Request { route, query, body, .. } = self.request;
        let Learned { clock_offset_millis, epoch, .. } = *self.link.learned.lock();
        let target = format!("{PREFIX}{route}?to={}&epoch={epoch}{query}", self.peer.id);
        let envelope = Envelope {
            cluster: self.cluster,
            node: self.trust.node.clone(),
            seconds: (Time::now().millis() + clock_offset_millis.unwrap_or(0)).div_euclid(1000),
            nonce: rand::random(),
            body_hash: self.body_hash,
        };
        let signed_text = envelope.signed_text(&Method::POST, &target);
        let mut request = http::Request::post(format!("{}{target}", url.path()))
            .header(HOST, url.authority())
            .body(Full::new(body.clone()))
            .map_err(|_| CallError::Target { route })?;
        envelope.write(&self.trust.key.sign_bare(signed_text.as_bytes()), request.headers_mut());
        Ok((request, signed_text))
    }

    async fn check(&self, response: http::Response<Bytes>, signed_text: &str) -> Result<Bytes, CallError> {
        let (head, body) = response.into_parts();
        let (node, status) = (self.peer.id.clone(), head.status);
        if self.request.bulk && status.is_success() && !wire::is_signed(&head.headers) {
            return Ok(body);
        }
        let text = ReplyText { request: signed_text, status, body_hash: body::hash(&body).await };
        let Some(stamp) = text.verify(&self.peer.key, &head.headers) else {
            return Err(CallError::Forged { node, status });
        };
        let mut learned = self.link.learned.lock();
        learned.clock_offset_millis = Some(stamp.time.millis() - Time::now().millis());
        learned.epoch = stamp.epoch.unwrap_or(learned.epoch);
        match stamp.denial {
            Some(denial) => Err(CallError::Denied { node, denial, message: wire::printable(&body) }),
            None if status.is_success() => Ok(body),
            None => Err(CallError::Refused { node, status, message: wire::printable(&body) }),
        }
    }
}
