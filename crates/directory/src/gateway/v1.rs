//! The v1 routes that change things.

use http::request::Parts;

use super::commands::read_command;
use super::{Body, Gateway, Host, Reply, access, wrong_view};
use crate::limits::V1_BODY_BYTES;
use crate::v1::{Changed, translate};
use crate::{Answer, Change, Code, Hash, Query, Refusal, Sender, Signed, View};

impl<H: Host> Gateway<H> {
    pub(super) async fn change_v1(&self, head: &Parts, body: impl Body) -> Result<Reply<H::Frame>, Refusal> {
        let proof = access::proof(head)?;
        let body = body.read(V1_BODY_BYTES).await?;
        let sender = access::sender(head, &body)?;
        let mut pages =
            translate(&self.host.cluster()?, proof, head.method.as_str(), access::uri(head), &body)?;
        let last = read_command(pages.pop().unwrap_or_default())?;
        if !pages.is_empty() {
            self.stage(sender, Hash::of(&body), pages).await?;
        }
        self.admit_request(sender, &last).await?;
        let answer = self.submit(last).await?.require_ok()?;
        if head.uri.path() == "/v1/identity/rotation" {
            self.read(sender, Query::Rotation).await
        } else {
            Ok(Reply::json(&Changed::from(answer)))
        }
    }

    /// Sends the pages that an earlier try has not.
    async fn stage(&self, sender: Sender, body: Hash, pages: Vec<Vec<u8>>) -> Result<(), Refusal> {
        let View::Staged(staged) = self.query(sender, Query::Staged(body)).await? else {
            return Err(wrong_view());
        };
        for page in pages.into_iter().skip(staged as usize) {
            match self.submit(read_command(page)?).await? {
                // The whole request has been answered before, and its last step will say how.
                Answer { recorded: true, .. } => break,
                answer => answer.require_ok()?,
            };
        }
        Ok(())
    }

    /// A v1 client decides a request to pair without binding it first.
    async fn admit_request(&self, sender: Sender, decision: &Signed) -> Result<(), Refusal> {
        let (Change::Approve { code, .. } | Change::Deny { code }) = &decision.command.change else {
            return Ok(());
        };
        match self.join(sender, code).await {
            // Whatever else is wrong with it, the log has the verdict.
            Err(refusal) if matches!(refusal.err, Code::Unavailable | Code::AlreadyDecided) => Err(refusal),
            _ => Ok(()),
        }
    }
}
