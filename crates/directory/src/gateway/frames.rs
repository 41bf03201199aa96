//! Encrypted frames, and the receipts which say that they are safely stored.

use std::ops::Range;

use http::request::Parts;
use serde::de::DeserializeOwned;

use super::{Body, FrameName, Gateway, Host, access, parse, route, wrong_view};
use crate::limits::{COMMAND_BYTES, FRAME_BYTES, FRAME_HINTS, ID_BYTES};
use crate::wire::{AskReceipt, AskRunReceipt, Caller};
use crate::{Answer, Change, Code, Hash, IdentityId, Query, Refusal, Rid, Saved, Sender, View};

impl<H: Host> Gateway<H> {
    pub(super) async fn put_frame(
        &self,
        sender: Sender,
        (shelf, rid): (String, Rid),
        sha256: Hash,
        body: impl Body,
    ) -> Result<(), Refusal> {
        let store = self.on_shelf(sender, &shelf).await?.require_unrotated()?.store;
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
        let store = self.on_shelf(sender, &shelf).await?.store;
        self.host.get_frame(&FrameName { store, shelf, rid }, range).await
    }

    pub(super) async fn receipt(&self, head: &Parts, body: impl Body) -> Result<Answer, Refusal> {
        let (sender, AskReceipt { shelf, saved }) = proven(head, body).await?;
        let shelf = route::plain("shelf", &shelf, ID_BYTES)?;
        require_few_hints(&saved)?;
        self.require_saved(self.writer(sender).await?.store, &shelf, &saved).await?;
        self.sign_and_submit(sender.identity(), Change::RecordUpload { device: sender.device(), saved }).await
    }

    pub(super) async fn run_receipt(&self, head: &Parts, body: impl Body) -> Result<Answer, Refusal> {
        let (sender, AskRunReceipt { cell, saved }) = proven(head, body).await?;
        let cell = route::plain("cell", &cell, ID_BYTES)?;
        require_few_hints(&saved)?;
        let View::Cell(view) = self.query(sender, Query::Cell(cell.clone())).await? else {
            return Err(wrong_view());
        };
        let store = self.on_shelf(sender, &view.cell.shelf).await?.require_unrotated()?.store;
        self.require_saved(store, &view.cell.shelf, &saved).await?;
        let upload = Change::RecordRunUpload { worker: sender.device(), cell, saved };
        self.sign_and_submit(sender.identity(), upload).await
    }

    /// The caller, if the shelf is within its reach.
    async fn on_shelf(&self, sender: Sender, shelf: &str) -> Result<Caller, Refusal> {
        self.device_or_worker(sender, Query::Shelf(shelf.to_owned())).await
    }

    async fn require_saved(&self, store: IdentityId, shelf: &str, saved: &Saved) -> Result<(), Refusal> {
        let name = |rid: &Rid| FrameName { store, shelf: shelf.to_owned(), rid: *rid };
        let names: Vec<_> = saved.frames.iter().chain([&saved.rid]).map(name).collect();
        self.host.require_frames(&names).await
    }
}

/// A request's JSON body, and who signed it.
async fn proven<T: DeserializeOwned>(head: &Parts, body: impl Body) -> Result<(Sender, T), Refusal> {
    access::proof(head)?;
    let body = body.read(COMMAND_BYTES).await?;
    Ok((access::sender(head, &body)?, parse(&body)?))
}

fn require_few_hints(saved: &Saved) -> Result<(), Refusal> {
    if saved.frames.len() <= FRAME_HINTS {
        return Ok(());
    }
    Err(Refusal::new(Code::BadRequest, format_args!("a receipt names {FRAME_HINTS} frames at most")))
}
