//! What the routes get of a relay on its own: its member, its one account, the bucket and one mailbox.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use covey_directory::member::{Reply, Request};
use covey_directory::wire::Door;
use covey_directory::{
    Answer, Applicant, Code, FrameName, Hash, Host, IdentityId, LinkCall, LinkView, Origin, Query, Refusal,
    Sender, Signed, Signer, Survey, View,
};
use http::HeaderMap;

use crate::bucket::{self, Part};
use crate::login::{self, ACCOUNT};
use crate::world::World;

/// What the keys of its own frames begin with. A witness's have another prefix.
const FRAMES: &str = "frames/";

/// Anyone can make one, and each holds a connection.
const MAX_LONG_POLLS: usize = 256;

pub(crate) struct Hosted(pub(crate) Rc<World>);

fn key_of(name: &FrameName) -> String {
    format!("{FRAMES}{name}")
}

impl Hosted {
    async fn view(&self, request: Request) -> Result<View, Refusal> {
        match self.0.ask(request).await? {
            Reply::View(view) => Ok(view),
            _ => Err(Code::Unavailable.into()),
        }
    }
}

impl Host for Hosted {
    type Frame = Part;

    fn cluster(&self) -> Result<String, Refusal> {
        Ok(self.0.cluster.clone())
    }

    fn now(&self) -> u64 {
        self.0.now()
    }

    fn effects(&self) -> Signer {
        self.0.state().keys[0].clone()
    }

    fn anchor(&self) -> Signer {
        self.0.state().keys[1].clone()
    }

    /// It answers only where the device has found it.
    fn doors(&self) -> Vec<Door> {
        Vec::new()
    }

    async fn submit(&self, signed: Signed) -> Result<Answer, Refusal> {
        match self.0.ask(Request::Command(Arc::new(signed))).await? {
            Reply::Answer(answer) => Ok(answer),
            _ => Err(Code::Unavailable.into()),
        }
    }

    async fn query(&self, sender: Sender, query: Query) -> Result<View, Refusal> {
        self.view(Request::Query(sender, query)).await
    }

    async fn survey(&self, survey: Survey) -> Result<View, Refusal> {
        self.view(Request::Survey(survey)).await
    }

    async fn login(&self, headers: &HeaderMap, origin: Origin) -> Result<String, Refusal> {
        login::check(&self.0, headers, origin.address).map(|()| ACCOUNT.to_owned())
    }

    async fn has_account(&self, id: &str) -> Result<bool, Refusal> {
        Ok(id == ACCOUNT)
    }

    async fn put_frame(&self, name: &FrameName, bytes: Bytes, sha256: Hash) -> Result<(), Refusal> {
        bucket::put(&self.0, key_of(name), bytes, sha256).await
    }

    async fn get_frame(&self, name: &FrameName, range: Range<u64>) -> Result<Part, Refusal> {
        bucket::part(&self.0, key_of(name), range).await
    }

    async fn require_frames(&self, names: &[FrameName]) -> Result<(), Refusal> {
        bucket::find(&self.0, names.iter().map(key_of).collect()).await.map(drop)
    }

    async fn list_frames(
        &self,
        store: IdentityId,
        after: Option<&FrameName>,
    ) -> Result<Vec<FrameName>, Refusal> {
        let mut after = after.map(key_of).unwrap_or_default();
        loop {
            let mut keys = bucket::list(&self.0, format!("{FRAMES}{store}/"), after).await?;
            let names: Vec<_> =
                keys.iter().filter_map(|key| FrameName::parse(key.strip_prefix(FRAMES)?)).collect();
            match keys.pop() {
                Some(last) if names.is_empty() => after = last,
                _ => return Ok(names),
            }
        }
    }

    fn post_link(&self, applicant: Applicant, address: &str) -> Result<LinkView, Refusal> {
        Ok(self.0.state().mailbox.post(applicant, address, self.now())?)
    }

    async fn call_link(&self, code: &str, call: LinkCall) -> Result<LinkView, Refusal> {
        self.0.state().mailbox.call(code, &call, self.now()).map_err(|code| match code {
            Code::Gone => Refusal::new(code, Code::RequestGone),
            code => code.into(),
        })
    }

    async fn await_decision(&self, code: &str, millis: u64) -> Result<LinkView, Refusal> {
        if self.0.state().long_polls >= MAX_LONG_POLLS {
            return Err(Code::TooMany.into());
        }
        self.0.state().long_polls += 1;
        let is_open = |view: LinkView| view.decision.is_none();
        let ended = self.0.within(millis, |state| {
            (!state.mailbox.call(code, &LinkCall::Look, self.now()).is_ok_and(is_open)).then_some(())
        });
        ended.await;
        self.0.state().long_polls -= 1;
        self.call_link(code, LinkCall::Look).await
    }

    fn wake_duties(&self) {
        self.0.state().has_duties = true;
        self.0.is_stirred.set(true);
    }
}
