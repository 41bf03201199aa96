//! What a node and its child say to each other. Both are the same binary, so it has no version.
//!
//! The node sends [`START`]. The child then sends calls, each answered by [`OK`] or [`FAULT`], and
//! [`NOTES`], which are not answered, and last of all [`END`].

use std::fmt::Display;
use std::io::{self, Read};

use covey_drive::{DriveError, ErrorKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{MAX_OUTPUT_BYTES, ScriptError};

pub(crate) const START: &str = "start";
pub(crate) const OK: &str = "ok";
pub(crate) const FAULT: &str = "fault";
pub(crate) const END: &str = "end";
pub(crate) const NOTES: [&str; 3] = ["log", "console", "progress"];

/// The most that a child may send as the arguments of one call.
pub(crate) const MAX_JSON_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 64;

/// The longest line of a log.
pub(crate) const MAX_LINE_BYTES: usize = 4 << 10;

/// Three lengths, then a name, JSON and bytes.
#[derive(Default)]
pub(crate) struct Frame {
    pub(crate) name: String,
    pub(crate) json: Vec<u8>,
    pub(crate) data: Vec<u8>,
}

pub(crate) fn encode(name: &str, json: &[u8], data: &[u8]) -> Vec<u8> {
    let parts = [name.as_bytes(), json, data];
    let lengths = parts.map(|part| (part.len() as u32).to_le_bytes());
    [lengths.as_flattened(), parts[0], parts[1], parts[2]].concat()
}

impl Frame {
    /// Reads what the node sent.
    pub(crate) fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut lengths = [[0; 4]; 3];
        from.read_exact(lengths.as_flattened_mut())?;
        let mut parts = lengths.map(|length| vec![0; u32::from_le_bytes(length) as usize]);
        parts.iter_mut().try_for_each(|part| from.read_exact(part))?;
        Ok(Self::of(parts))
    }

    /// Reads what a child sent.
    pub(crate) async fn receive(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let mut lengths = [[0; 4]; 3];
        from.read_exact(lengths.as_flattened_mut()).await?;
        let lengths = lengths.map(|length| u32::from_le_bytes(length) as usize);
        if lengths.iter().zip([MAX_NAME_BYTES, MAX_JSON_BYTES, MAX_OUTPUT_BYTES]).any(|(it, most)| *it > most)
        {
            return Err(io::Error::other("it sent too long a message"));
        }
        let mut parts = lengths.map(|length| vec![0; length]);
        for part in &mut parts {
            from.read_exact(part).await?;
        }
        Ok(Self::of(parts))
    }

    fn of([name, json, data]: [Vec<u8>; 3]) -> Self {
        Self { name: text(name), json, data }
    }
}

/// What a child is to do. A script's text travels as the frame's bytes.
#[derive(Serialize, Deserialize)]
pub(crate) enum Start {
    Check,
    /// `setting` is for `core.js`.
    Run {
        name: String,
        setting: Box<serde_json::value::RawValue>,
    },
    Thumbnail {
        path: String,
        edge: u32,
    },
}

/// How a run ended. The output travels as the frame's bytes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Ending {
    /// After `exit()` the child has gone.
    Finished {
        content_type: String,
        exited: bool,
    },
    Threw {
        message: String,
        stack: Option<String>,
    },
    Memory,
    Output,
}

/// A failed call, which the script sees as a thrown error.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Fault {
    pub(crate) name: String,
    pub(crate) message: String,
    /// Whether a file exists and cannot be had.
    #[serde(skip)]
    pub(crate) is_outage: bool,
}

impl Fault {
    pub(crate) const DENIED: &str = "PermissionDenied";

    pub(crate) fn new(name: &str, message: impl Display) -> Self {
        Self { name: name.to_owned(), message: message.to_string(), is_outage: false }
    }

    /// The kind that the libraries turn into `false`.
    pub(crate) fn file(message: impl Display) -> Self {
        Self::new("FileError", message)
    }
}

impl From<DriveError> for Fault {
    fn from(error: DriveError) -> Self {
        match error.kind() {
            ErrorKind::Forbidden => Self::new(Self::DENIED, error),
            kind => Self {
                is_outage: matches!(kind, ErrorKind::Unavailable | ErrorKind::Internal),
                ..Self::file(error)
            },
        }
    }
}

impl From<ScriptError> for Fault {
    fn from(error: ScriptError) -> Self {
        match error {
            ScriptError::Drive(error) => (*error).into(),
            ScriptError::Store(_) => Self::new("Error", error),
            other => Self::file(other),
        }
    }
}

/// The arguments of a call. One that is missing or of another type reads as empty or zero.
pub(crate) struct Args(pub(crate) Vec<Value>);

impl Args {
    pub(crate) fn parse(json: &[u8]) -> Result<Self, Fault> {
        /// An object takes far more of the node's memory than of the call's bytes.
        const MAX_CONTAINERS: usize = 40_000;
        if covey_model::JsonShape::of(json).containers > MAX_CONTAINERS {
            return Err(Fault::new(
                "RangeError",
                format!("a call takes at most {MAX_CONTAINERS} arrays and objects"),
            ));
        }
        let unreadable =
            |error| Fault::new("TypeError", format!("the arguments cannot be passed on: {error}"));
        serde_json::from_slice(json).map(Self).map_err(unreadable)
    }

    pub(crate) fn text(&self, at: usize) -> &str {
        self.0.get(at).and_then(Value::as_str).unwrap_or_default()
    }

    pub(crate) fn number(&self, at: usize) -> f64 {
        self.0.get(at).and_then(Value::as_f64).unwrap_or_default()
    }

    pub(crate) fn count(&self, at: usize) -> u64 {
        self.number(at) as u64
    }
}

/// Bytes as text, with U+FFFD for what is not UTF-8.
pub(crate) fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

pub(crate) fn cut(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit - '…'.len_utf8()));
        text.push('…');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_frame_arrives_whole_or_is_refused_by_its_length() {
        let sent = encode("write", b"[1]", b"bytes");
        let frame = Frame::receive(&mut &sent[..]).await.unwrap();
        assert_eq!((&*frame.name, &*frame.json, &*frame.data), ("write", &b"[1]"[..], &b"bytes"[..]));
        assert!(Frame::receive(&mut &sent[..sent.len() - 1]).await.is_err());
        let refusal = Frame::receive(&mut &[0xff; 12][..]).await.err().unwrap();
        assert!(refusal.to_string().contains("too long"));
    }
}
