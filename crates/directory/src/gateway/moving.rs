//! The routes that a move needs besides commands and reads.

use http::request::Parts;

use super::{Body, FrameName, Gateway, Host, Origin, access, parse};
use crate::limits::COMMAND_BYTES;
use crate::wire::{AskArrival, FrameList, Stored};
use crate::{Answer, Change, Refusal, Sender};

impl<H: Host> Gateway<H> {
    /// Makes room for an identity under an account. The proof shows that the device is one of its own.
    pub(super) async fn arrive(
        &self,
        head: &Parts,
        body: impl Body,
        origin: Origin,
    ) -> Result<Answer, Refusal> {
        let (proof, account) = (access::proof(head)?, self.host.login(&head.headers, origin).await?);
        let body = body.read(COMMAND_BYTES).await?;
        let (sender, AskArrival { moves }) = (access::sender(head, &body)?, parse(&body)?);
        let arrive = Change::Arrive { root: proof.root, certificate: proof.certificate, account, moves };
        self.sign_and_submit(sender.identity(), arrive).await
    }

    pub(super) async fn list_frames(
        &self,
        sender: Sender,
        after: Option<Stored>,
    ) -> Result<FrameList, Refusal> {
        let store = self.caller(sender).await?.store;
        let after = after.map(|Stored { shelf, rid }| FrameName { store, shelf, rid });
        let names = self.host.list_frames(store, after.as_ref()).await?;
        Ok(FrameList {
            frames: names.into_iter().map(|FrameName { shelf, rid, .. }| Stored { shelf, rid }).collect(),
        })
    }
}
