//! Who may ask: a request's proof, its device's enrollment, and its identity's account.

use std::collections::BTreeMap;

use http::request::Parts;

use super::{Gateway, Host, lock, wrong_view};
use crate::wire::Caller;
use crate::{Code, Hash, IdentityId, Proof, Query, Refusal, Role, Sender, Survey, Target, View};

const MAX_REMEMBERED: usize = 4096;

/// Whose each identity is. That never changes, so a command need not wait for a read to learn it.
#[derive(Default)]
pub(super) struct Accounts(BTreeMap<IdentityId, String>);

impl Accounts {
    fn remember(&mut self, identity: IdentityId, account: &str) {
        if !self.0.contains_key(&identity) {
            if self.0.len() >= MAX_REMEMBERED {
                self.0.pop_first();
            }
            self.0.insert(identity, account.to_owned());
        }
    }
}

/// The proof in a request's headers, not yet checked.
pub(super) fn proof(head: &Parts) -> Result<Proof, Refusal> {
    let missing = "this route needs a device's signature, in the four x-covey-* headers";
    Proof::from_headers(&head.headers).ok_or_else(|| Refusal::new(Code::Unauthorized, missing))
}

/// The path and query, as they are signed.
pub(super) fn uri(head: &Parts) -> &str {
    head.uri.path_and_query().map_or("", |it| it.as_str())
}

/// Who signed a request with this body.
pub(super) fn sender(head: &Parts, body: &[u8]) -> Result<Sender, Refusal> {
    sender_of_hashed(head, Hash::of(body))
}

/// Who signed a request whose body is to have this hash.
pub(super) fn sender_of_hashed(head: &Parts, body: Hash) -> Result<Sender, Refusal> {
    let wrong =
        "the signature is not for this request; a proxy must pass on its path, query and body unchanged";
    let sender = proof(head)?.verify(Target { method: head.method.as_str(), uri: uri(head), body });
    sender.ok_or_else(|| Refusal::new(Code::Unauthorized, wrong))
}

impl Caller {
    pub(super) fn require_unrotated(self) -> Result<Self, Refusal> {
        if self.rotated { Err(Code::Rotated.into()) } else { Ok(self) }
    }
}

impl<H: Host> Gateway<H> {
    /// The one way in which a route reads for a device.
    pub(super) async fn query(&self, sender: Sender, query: Query) -> Result<View, Refusal> {
        let found = self.host.query(sender, query).await;
        match &found {
            Ok(View::Caller(caller)) => lock(&self.accounts).remember(sender.identity(), &caller.account),
            // These are answers too, and not for a removed account.
            Err(Refusal { err: Code::NotFound | Code::Rotated | Code::RotationStep, .. }) => {}
            Err(_) => return found,
            _ => {}
        }
        self.require_account(sender.identity()).await.and(found)
    }

    /// The caller in either role, from a query that gives it.
    pub(super) async fn device_or_worker(&self, sender: Sender, query: Query) -> Result<Caller, Refusal> {
        let View::Caller(caller) = self.query(sender, query).await? else { return Err(wrong_view()) };
        Ok(caller)
    }

    /// The caller, if it is a person's own device.
    pub(super) async fn caller(&self, sender: Sender) -> Result<Caller, Refusal> {
        let caller = self.device_or_worker(sender, Query::Caller).await?;
        if caller.role == Role::Personal { Ok(caller) } else { Err(Code::Unauthorized.into()) }
    }

    /// The caller, if its identity still takes changes.
    pub(super) async fn writer(&self, sender: Sender) -> Result<Caller, Refusal> {
        self.caller(sender).await?.require_unrotated()
    }

    pub(super) async fn require_account(&self, identity: IdentityId) -> Result<(), Refusal> {
        let remembered = lock(&self.accounts).0.get(&identity).cloned();
        let account = match remembered {
            Some(account) => account,
            None => self.look_up_account(identity).await?,
        };
        let removed = "the account that this device was set up with has been removed from the cluster";
        if self.host.has_account(&account).await? {
            Ok(())
        } else {
            Err(Refusal::new(Code::Unauthorized, removed))
        }
    }

    async fn look_up_account(&self, identity: IdentityId) -> Result<String, Refusal> {
        let View::Identities { mut identities, .. } = self.host.survey(Survey::Identity(identity)).await?
        else {
            return Err(wrong_view());
        };
        let account = identities.pop().ok_or(Code::Unauthorized)?.account;
        lock(&self.accounts).remember(identity, &account);
        Ok(account)
    }
}
