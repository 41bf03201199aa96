//! Reading requests' bodies within bounds of size, time and memory.

use std::sync::Arc;

use bytes::Bytes;
use covey_directory::limits::{COMMAND_BYTES, FRAME_BYTES};
use covey_directory::{Body, Code, Refusal};
use covey_model::Timing;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

/// For all the frames that are being received or stored. Further ones wait.
const FRAME_MEMORY_BYTES: usize = 6 * FRAME_BYTES;
const MAX_DRAINS: usize = 16;

pub(crate) struct Intake {
    timing: Timing,
    memory: Arc<Semaphore>,
    drains: Arc<Semaphore>,
}

/// A body that the routes may read.
pub(crate) struct Unread<'a>(pub(crate) &'a Intake, pub(crate) &'a mut Incoming);

/// A frame, which counts against the memory for as long as any part of it is in use.
struct Counted {
    bytes: Vec<u8>,
    _memory: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Intake {
    pub(crate) fn new(timing: Timing) -> Self {
        let [memory, drains] =
            [FRAME_MEMORY_BYTES, MAX_DRAINS].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { timing, memory, drains }
    }

    /// Discards the rest of a refused body. A client that is still sending would see a reset, and no refusal.
    pub(crate) fn drain(&self, mut body: Incoming) -> Option<impl Future<Output: Send> + use<>> {
        let turn = self.drains.clone().try_acquire_owned().ok()?;
        Some(timeout(self.timing.request_timeout, async move {
            let (_turn, mut discarded) = (turn, 0);
            while discarded <= 2 * FRAME_BYTES
                && let Some(Ok(part)) = body.frame().await
            {
                discarded += part.data_ref().map_or(0, Bytes::len);
            }
        }))
    }

    async fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Refusal> {
        let memory =
            timeout(self.timing.request_timeout, self.memory.clone().acquire_many_owned(bytes as u32));
        Ok(memory.await.ok().and_then(Result::ok).ok_or(Code::TooMany)?)
    }
}

impl Body for Unread<'_> {
    async fn read(self, limit: usize) -> Result<Bytes, Refusal> {
        let (Self(intake, body), timing) = (&self, self.0.timing);
        let declared = body.size_hint().exact().map(|size| usize::try_from(size).unwrap_or(usize::MAX));
        if declared > Some(limit) {
            return Err(Refusal::too_large(limit));
        }
        // Only a device that has proved itself gets to send a frame, and may do so over a slow line.
        let (memory, whole) = match limit > COMMAND_BYTES {
            true => (Some(intake.reserve(declared.unwrap_or(limit)).await?), timing.upload_idle),
            false => (None, timing.request_timeout),
        };
        let (mut bytes, end) = (Vec::with_capacity(declared.unwrap_or_default()), Instant::now() + whole);
        let broken = || Refusal::new(Code::BadRequest, "the body stopped short; send it again");
        while !self.1.is_end_stream() {
            let pause = end.min(Instant::now() + timing.request_timeout);
            let Some(part) = timeout_at(pause, self.1.frame()).await.map_err(|_| broken())? else { break };
            let part = part.map_err(|_| broken())?.into_data().unwrap_or_default();
            if bytes.len() + part.len() > limit {
                return Err(Refusal::too_large(limit));
            }
            bytes.extend_from_slice(&part);
        }
        Ok(match memory {
            Some(_memory) => Bytes::from_owner(Counted { bytes, _memory }),
            None => bytes.into(),
        })
    }
}
