//! Encrypted frames, and the receipts which say that they are safely stored.

use std::ops::Range;

use http::request::Parts;

use super::{Body, FrameName, Gateway, Host, access, parse, route};
use crate::limits::{COMMAND_BYTES, FRAME_BYTES, FRAME_HINTS, ID_BYTES};
use crate::wire::AskReceipt;
use crate::{Answer, Change, Code, Hash, Refusal, Rid, Sender};

impl<H: Host> Gateway<H> {
    pub(super) async fn put_frame(
        &self,
        sender: Sender,
        (shelf, rid): (String, Rid),
        sha256: Hash,
        body: impl Body,
    ) -> Result<(), Refusal> {
        let store = self.writer(sender).await?.store;
        let bytes = body.read(FRAME_BYTES).await?;
        if bytes.is_empty() {
            return Err(Refusal::new(Code::BadRequest, "a frame cannot be empty"));
        }
        self.host.put_frame(&FrameName { store, shelf, rid }, bytes, sha256).await
    }

    pub(super) async fn get_frame(
        &self,
        sender: Sender,
        (shelf, rid): (String, Rid),
        range: Range<u64>,
    ) -> Result<H::Frame, Refusal> {
        let store = self.caller(sender).await?.store;
        self.host.get_frame(&FrameName { store, shelf, rid }, range).await
    }

    pub(super) async fn receipt(&self, head: &Parts, body: impl Body) -> Result<Answer, Refusal> {
        access::proof(head)?;
        let body = body.read(COMMAND_BYTES).await?;
        let (sender, AskReceipt { shelf, saved }) = (access::sender(head, &body)?, parse(&body)?);
        let shelf = route::plain("shelf", &shelf, ID_BYTES)?;
        if saved.frames.len() > FRAME_HINTS {
            return Err(Refusal::new(
                Code::BadRequest,
                format_args!("a receipt names {FRAME_HINTS} frames at most"),
            ));
        }
        let store = self.writer(sender).await?.store;
        let name = |rid: &Rid| FrameName { store, shelf: shelf.clone(), rid: *rid };
        let names: Vec<_> = saved.frames.iter().chain([&saved.rid]).map(name).collect();
        self.host.require_frames(&names).await?;
        self.sign_and_submit(sender.identity(), Change::RecordUpload { device: sender.device(), saved }).await
    }
}
