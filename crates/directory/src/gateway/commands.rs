//! Changes: those that devices sign, and those that a member signs for them.

use http::header::AUTHORIZATION;
use http::request::Parts;

use super::{Body, Gateway, Host, Origin, access, parse};
use crate::limits::COMMAND_BYTES;
use crate::{
    Answer, Change, Code, Command, Genesis, IdentityId, Malformed, Predecessor, Refusal, Role, Signed,
};

pub(super) fn read_command(bytes: Vec<u8>) -> Result<Signed, Refusal> {
    Signed::parse(bytes).map_err(|cause| match cause {
        Malformed::TooLarge(_) => Refusal::new(Code::Size, cause),
        _ => Refusal::new(Code::BadRequest, cause),
    })
}

impl Answer {
    /// For a route whose own answer is something else.
    pub(super) fn require_ok(self) -> Result<Self, Refusal> {
        if self.code == Code::Ok { Ok(self) } else { Err(self.code.into()) }
    }
}

impl<H: Host> Gateway<H> {
    pub(super) async fn command(&self, body: impl Body) -> Result<Answer, Refusal> {
        let signed = read_command(body.read(COMMAND_BYTES).await?.into())?;
        let change = &signed.command().change;
        // What a member signs has no time limit, so a copy of it must not be able to come in from outside.
        let is_from_inside = matches!(change.role(), Role::Effects | Role::Anchor);
        if !signed.is_authentic || is_from_inside || signed.v1.is_some() || change.is_v1_only() {
            return Err(Code::Unauthorized.into());
        }
        self.submit(signed).await
    }

    /// The one way in which a route submits for a device.
    pub(super) async fn submit(&self, signed: Signed) -> Result<Answer, Refusal> {
        let Command { identity, change, .. } = signed.command();
        let makes_work = matches!(
            change,
            Change::Approve { .. }
                | Change::EnrollWorker { .. }
                | Change::Deny { .. }
                | Change::Retire { .. }
                | Change::Thaw { .. }
        );
        self.require_account(*identity).await?;
        let answer = self.host.submit(signed).await;
        // Without a verdict, the change may have been made all the same.
        if makes_work
            && answer.as_ref().map_or_else(|it| it.err == Code::Unavailable, |it| it.code == Code::Ok)
        {
            self.host.wake_duties();
        }
        answer
    }

    /// Begins an identity for an account, or in place of the one that the sender has frozen.
    pub(super) async fn found(
        &self,
        head: &Parts,
        body: impl Body,
        origin: Origin,
    ) -> Result<Answer, Refusal> {
        let (body, account, predecessor) = if access::proof(head).is_ok() {
            let body = body.read(COMMAND_BYTES).await?;
            let sender = access::sender(head, &body)?;
            let predecessor = Predecessor { identity: sender.identity(), device: sender.device() };
            (body, self.caller(sender).await?.account, Some(predecessor))
        } else if head.headers.contains_key(AUTHORIZATION) {
            let account = self.host.login(&head.headers, origin).await?;
            (body.read(COMMAND_BYTES).await?, account, None)
        } else {
            let message = "a first device needs the name and password of an account of the cluster";
            return Err(Refusal::new(Code::Unauthorized, message));
        };
        let genesis: Genesis = parse(&body)?;
        // A purge that is overdue may be what keeps the account at its limit.
        self.host.wake_duties();
        self.sign_and_submit(genesis.root.identity(), Change::Found { genesis, account, predecessor }).await
    }

    /// Gives an identity more room. The host must have made sure that an administrator asks.
    pub async fn raise_ceiling(&self, identity: IdentityId, bytes: u64) -> Result<Answer, Refusal> {
        self.sign_and_submit(identity, Change::RaiseCeiling { bytes }).await
    }

    /// Submits one of the member's own verbs, under the key that is for it.
    pub(super) async fn sign_and_submit(
        &self,
        identity: IdentityId,
        change: Change,
    ) -> Result<Answer, Refusal> {
        let key = if change.role() == Role::Anchor { self.host.anchor() } else { self.host.effects() };
        let command = Command::new(&self.host.cluster()?, identity, self.host.now(), change);
        self.host.submit(read_command(command.sign(&key))?).await
    }
}
