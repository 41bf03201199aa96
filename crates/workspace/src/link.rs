//! The one way out of a device. Whoever implements it carries bytes, and is trusted with nothing.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};

/// A link's own error, intact.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// An HTTP request to a relay.
#[derive(Debug, Clone)]
pub struct Request {
    /// Its method.
    pub method: Method,
    /// The path and query, from `/v1/` or `/v2/` on.
    pub uri: String,
    /// The device's proof, if the route takes one.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
    /// Whether the link must add the credentials of an account.
    pub logs_in: bool,
}

impl Request {
    pub(crate) fn new(method: Method, uri: impl Into<String>) -> Self {
        Self { method, uri: uri.into(), headers: HeaderMap::new(), body: Bytes::new(), logs_in: false }
    }

    /// An unsigned GET.
    pub fn get(uri: impl Into<String>) -> Self {
        Self::new(Method::GET, uri)
    }

    pub(crate) fn post(uri: impl Into<String>, body: &impl serde::Serialize) -> Self {
        Self::json(uri, serde_json::to_vec(body).expect("the directory's bodies have only text keys"))
    }

    pub(crate) fn json(uri: impl Into<String>, body: Vec<u8>) -> Self {
        let mut request = Self { body: body.into(), ..Self::new(Method::POST, uri) };
        request
            .headers
            .insert(http::header::CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
        request
    }
}

/// What came back.
#[derive(Debug, Clone)]
pub struct Reply {
    /// Any status.
    pub status: StatusCode,
    /// The whole body.
    pub body: Bytes,
}

/// Why nothing came back.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// The line failed, before or after the request arrived. It may work again.
    #[error(transparent)]
    Down(Cause),
    /// Trying again cannot help.
    #[error(transparent)]
    Unusable(Cause),
}

/// What a watch socket tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Heard {
    /// Something changed in the directory.
    Notice,
    /// Nothing more will come.
    Closed,
}

/// An open watch socket, which closes when this is dropped.
pub type Socket = Box<dyn Send>;

/// Reaches the relays of one cluster. Every call blocks.
pub trait Link: Send + Sync {
    /// Sends a request once.
    fn send(&self, request: &Request) -> Result<Reply, LinkError>;

    /// Opens a WebSocket, answers its pings, and passes on what it tells.
    fn listen(&self, request: &Request, hear: Box<dyn Fn(Heard) + Send>) -> Result<Socket, LinkError>;

    /// Prefers another relay from now on, if it knows one.
    fn turn_elsewhere(&self);

    /// For how long after its first failure a request is still sent again. It always is once.
    fn patience(&self) -> Duration;
}
