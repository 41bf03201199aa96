//! What the routes get of a node: its member, its cluster's accounts, the drive and the mailboxes.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use covey_directory::wire::Door;
use covey_directory::{
    Answer, Applicant, Code, FrameName, Hash, Host, IdentityId, LinkCall, LinkView, Origin, Query, Refusal,
    Sender, Signed, Signer, Survey, View,
};
use covey_drive::{Download, DriveError};
use covey_identity::{AuthError, Caller, Identity, Intent};
use covey_membership::{Member, Membership};
use covey_model::Time;
use http::{HeaderMap, Method, StatusCode};
use tokio::sync::Notify;

use crate::Group;
use crate::holders::Holders;
use crate::links::Links;
use crate::witness::Witness;

/// How long an account that another node has just made may need to get here.
const ACCOUNT_LAG: Duration = Duration::from_secs(1);

pub(crate) struct NodeHost {
    pub(crate) group: Group,
    pub(crate) membership: Membership,
    pub(crate) identity: Identity,
    pub(crate) holders: Holders,
    pub(crate) witness: Witness,
    pub(crate) links: Links,
    pub(crate) duties: Notify,
}

/// In Unix milliseconds.
pub(crate) fn now() -> u64 {
    Time::now().millis().try_into().unwrap_or_default()
}

pub(crate) fn unavailable(cause: impl ToString) -> Refusal {
    Refusal::new(Code::Unavailable, cause)
}

impl NodeHost {
    /// The name of the account with this id, whether or not this node admits it.
    pub(crate) fn account_name(&self, id: &str) -> Option<String> {
        let who = self.identity.user(id).ok()?.who;
        (*who.id == *id).then(|| who.user.to_string())
    }
}

impl Host for NodeHost {
    type Frame = Download;

    fn cluster(&self) -> Result<String, Refusal> {
        let id = self.membership.roster().cluster.as_ref().map(|cluster| cluster.id.to_string());
        id.ok_or_else(|| unavailable(DriveError::NoCluster))
    }

    fn now(&self) -> u64 {
        now()
    }

    fn effects(&self) -> Signer {
        self.group.effects()
    }

    fn anchor(&self) -> Signer {
        self.group.anchor()
    }

    fn doors(&self) -> Vec<Door> {
        let door = |member: &Member| Some(Door { url: member.url.clone()?, key: member.key.to_string() });
        self.membership.roster().members.iter().filter_map(door).collect()
    }

    async fn submit(&self, signed: Signed) -> Result<Answer, Refusal> {
        self.group.submit(signed).await
    }

    async fn query(&self, sender: Sender, query: Query) -> Result<View, Refusal> {
        self.group.query(sender, query).await
    }

    async fn survey(&self, survey: Survey) -> Result<View, Refusal> {
        self.group.survey(survey).await
    }

    async fn login(&self, headers: &HeaderMap, origin: Origin) -> Result<String, Refusal> {
        let caller = Caller { address: origin.address, tls: origin.tls };
        let who = self.identity.authenticate(headers, Intent::of(&Method::POST), caller).await;
        let cause = match who.map_err(refuse_login)? {
            who if who.delegated => "an app password cannot set up a device; give your own password",
            who if who.local => "this account is of one node only; workspaces need an account of the cluster",
            who => return Ok(who.id.to_string()),
        };
        Err(Refusal::new(Code::Unauthorized, cause))
    }

    async fn has_account(&self, id: &str) -> Result<bool, Refusal> {
        let is_admitted = || self.identity.principal(id).is_some();
        if is_admitted() {
            return Ok(true);
        }
        self.identity.await_accounts(ACCOUNT_LAG, is_admitted).await;
        if is_admitted() {
            Ok(true)
        } else if self.identity.users().iter().all(|user| user.who.local) {
            Err(unavailable(AuthError::NoAccounts))
        } else if self.account_name(id).is_some() {
            // No verdict on the device, which will try another node.
            Err(unavailable(AuthError::NotAdmitted))
        } else {
            Ok(false)
        }
    }

    async fn put_frame(&self, name: &FrameName, bytes: Bytes, sha256: Hash) -> Result<(), Refusal> {
        self.holders.put(name, bytes, sha256).await
    }

    async fn get_frame(&self, name: &FrameName, range: Range<u64>) -> Result<Download, Refusal> {
        self.holders.get(name, range).await
    }

    async fn require_frames(&self, names: &[FrameName]) -> Result<(), Refusal> {
        self.holders.require(names).await
    }

    async fn list_frames(
        &self,
        store: IdentityId,
        after: Option<&FrameName>,
    ) -> Result<Vec<FrameName>, Refusal> {
        self.holders.list(store, after).await
    }

    fn post_link(&self, applicant: Applicant, address: &str) -> Result<LinkView, Refusal> {
        self.links.post(applicant, address)
    }

    async fn call_link(&self, code: &str, call: LinkCall) -> Result<LinkView, Refusal> {
        self.links.call(code, call).await
    }

    async fn await_decision(&self, code: &str, millis: u64) -> Result<LinkView, Refusal> {
        self.links.look(code, Duration::from_millis(millis)).await
    }

    fn wake_duties(&self) {
        self.duties.notify_one();
    }
}

fn refuse_login(error: AuthError) -> Refusal {
    let code = match error.status() {
        StatusCode::TOO_MANY_REQUESTS => Code::TooMany,
        StatusCode::SERVICE_UNAVAILABLE => Code::Unavailable,
        _ => Code::Unauthorized,
    };
    Refusal::new(code, error)
}
