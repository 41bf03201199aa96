//! Keeps bulk data from crowding a tunnel.
//!
//! HTTP/2 serves its streams in turn, a frame each. On a slow line a round of many streams would take
//! seconds, so large bodies go out only a few at a time, and small ones never wait for them.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::FRAME_BYTES;

/// One is being written while the next gets ready.
const LARGE_BODIES: usize = 2;

#[derive(Clone)]
pub(super) struct Turns(Arc<Semaphore>);

/// Bytes that hold a turn until the last of them has been written.
struct Held {
    bytes: Bytes,
    _turn: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Turns {
    pub(super) fn new() -> Self {
        Self(Arc::new(Semaphore::new(LARGE_BODIES)))
    }

    /// Gives `body` back when it may be sent.
    pub(super) async fn take(&self, body: Full<Bytes>) -> Full<Bytes> {
        let Ok(bytes) = body.collect().await.map(|whole| whole.to_bytes());
        if bytes.len() <= FRAME_BYTES as usize {
            return Full::new(bytes);
        }
        Full::new(Bytes::from_owner(Held { bytes, _turn: self.0.clone().acquire_owned().await.ok() }))
    }
}
