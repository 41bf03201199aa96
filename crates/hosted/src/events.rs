//! What goes into a step and what comes out. Each is JSON, with a blob beside it. hosted/src/events.ts has the same.

use serde::{Deserialize, Serialize};

/// What has happened.
#[derive(Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub(crate) enum Input {
    /// A request, whose body is still unread.
    Request(Request),
    /// On the socket that a request has become. The blob is the message.
    Message { id: u64, text: bool },
    /// That socket is gone.
    Closed { id: u64 },
    /// An errand is done.
    Done { ticket: u64, result: serde_json::Value },
    /// An errand has failed.
    Failed { ticket: u64, cause: String },
    /// The alarm has rung.
    Alarm,
}

#[derive(Deserialize)]
pub(crate) struct Request {
    /// Greater than any before.
    pub(crate) id: u64,
    pub(crate) method: String,
    /// The path and query.
    pub(crate) target: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) address: String,
    pub(crate) tls: bool,
}

/// What the host is to do, in order, once the step's writes are durable.
#[derive(Serialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub(crate) enum Output {
    /// Answer a request with the blob, which is JSON.
    Respond { id: u64, status: u16 },
    /// Answer it with a part of an object, which is not empty unless the length is zero.
    Stream { id: u64, key: String, offset: u64, length: u64 },
    /// Make it a WebSocket, and close that if a message is longer than `limit`.
    Accept { id: u64, limit: usize },
    /// Give a socket a new limit.
    Widen { id: u64, limit: usize },
    /// Send the blob on a socket.
    Send { id: u64, text: bool },
    /// Close a socket.
    Close { id: u64, code: u16, reason: String },
    /// Do this, and come back with the ticket.
    Errand { ticket: u64, errand: Errand },
    /// Ring at this time, even if the instance has ended by then.
    Alarm { at: u64 },
}

#[derive(Serialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub(crate) enum Errand {
    /// Gives whether a request's body ends within `limit` bytes, and if so the body as the blob.
    ReadBody { id: u64, limit: usize, millis: u64 },
    /// Stores the blob unless there is an object with this key, and gives nothing.
    Put { key: String, sha256: String },
    /// Gives an [`Object`] or null for each key.
    Find { keys: Vec<String> },
    /// Gives the first keys with a prefix that are greater than `after`.
    List { prefix: String, after: String },
}

/// What the bucket knows of an object.
#[derive(Deserialize)]
pub(crate) struct Object {
    pub(crate) size: u64,
    pub(crate) sha256: Option<covey_directory::Hash>,
}
