//! A node's signed word that it acts for a user, which another node can check without asking the origin.
//!
//! It is the payload and the signature in URL-safe base64, with a dot between them. It goes into the
//! request's signed target, so a proxy can neither drop it nor put another in its place.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use covey_acn::{Call, Refusal, Request, Trust};
use covey_model::{ClusterId, NodeId, Principal, Time};
use http::StatusCode;
use serde::{Deserialize, Serialize};

use crate::Identity;

const PURPOSE: &str = "user assertion 1";
const PARAMETER: &str = "user";
const LIFETIME: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
enum AssertionError {
    #[error("the user assertion is malformed, or was not signed by the node that sent it")]
    Forged,
    #[error("the user assertion has expired; try again")]
    Expired,
    #[error("the user has no account on this node, or is not admitted here")]
    NoAccount,
}

#[derive(Serialize, Deserialize)]
struct Payload {
    /// The account's id.
    u: String,
    g: Vec<String>,
    i: NodeId,
    c: ClusterId,
    /// Issued and expires, in Unix seconds by the issuer's clock.
    t: i64,
    e: i64,
    /// Whether the user came with an app password.
    d: bool,
}

fn issue(who: &Principal, trust: &Trust, now: Time) -> Option<String> {
    let (u, g, t) = (who.id.to_string(), who.groups.to_vec(), now.seconds());
    let (i, c, e) = (trust.node.clone(), trust.cluster?, t.saturating_add_unsigned(LIFETIME.as_secs()));
    let payload = serde_json::to_vec(&Payload { u, g, i, c, t, e, d: who.delegated }).ok()?;
    let signature = trust.key.sign(PURPOSE, &payload).to_string();
    Some(format!("{}.{}", BASE64.encode(payload), BASE64.encode(signature)))
}

/// `now` is by the issuer's clock.
fn verify(token: &str, issuer: &NodeId, trust: &Trust, now: i64) -> Result<Payload, AssertionError> {
    let read = || {
        let (payload, signature) = token.split_once('.')?;
        let payload = BASE64.decode(payload).ok()?;
        let signature = String::from_utf8(BASE64.decode(signature).ok()?).ok()?.parse().ok()?;
        trust.members.get(issuer)?.key.verifies(PURPOSE, &payload, &signature).then_some(())?;
        serde_json::from_slice::<Payload>(&payload).ok()
    };
    match read().filter(|payload| payload.i == *issuer && Some(payload.c) == trust.cluster) {
        Some(payload) if now > payload.e => Err(AssertionError::Expired),
        payload => payload.ok_or(AssertionError::Forged),
    }
}

impl Identity {
    /// Makes `request` one that this node makes for `who`.
    pub fn on_behalf_of(&self, who: &Principal, request: Request) -> Request {
        let token = self.mirror().and_then(|it| issue(who, &it.membership.keyring().current(), Time::now()));
        request.query(PARAMETER, token.unwrap_or_default())
    }

    /// The user for whom a member makes `call`, with the rights that this node knows them to have.
    /// A local-only account, whether here or there, is never taken for another.
    pub fn acting_user(&self, call: &Call) -> Result<Principal, Refusal> {
        let token: String = call.query(PARAMETER)?;
        let find = || {
            let transport = self.mirror().ok_or(AssertionError::Forged)?.membership.transport();
            let now = Time::now().seconds() + transport.clock_offset_millis(&call.from).unwrap_or(0) / 1000;
            let payload = verify(&token, &call.from, &transport.keyring().current(), now)?;
            let who = self.principal(&payload.u).filter(|who| !who.local).ok_or(AssertionError::NoAccount)?;
            Ok(Principal { delegated: payload.d, ..who })
        };
        find().map_err(|error: AssertionError| Refusal::new(StatusCode::FORBIDDEN, error))
    }
}

#[cfg(test)]
mod tests {
    use covey_acn::{NodeKey, Peer};

    use super::*;

    #[test]
    fn an_assertion_holds_for_its_issuer_cluster_and_time_alone() {
        let cluster = Some(ClusterId::random());
        let node = |id: &str| Trust { cluster, ..Trust::alone(id.parse().unwrap(), NodeKey::generate()) };
        let (a, b, mut here) = (node("a"), node("b"), node("here"));
        let peer =
            |it: &Trust| (it.node.clone(), Peer { id: it.node.clone(), key: it.key.public(), url: None });
        here.members = [peer(&a), peer(&b)].into();
        let token = issue(&Principal::named("alice"), &a, Time::from_seconds(1000)).unwrap();
        let user =
            |token: &str, issuer: &Trust, here, now| verify(token, &issuer.node, here, now).map(|it| it.u);

        assert_eq!(user(&token, &a, &here, 1300).unwrap(), "alice");
        assert_eq!(user(&token, &a, &here, 1301), Err(AssertionError::Expired));
        assert_eq!(user(&token, &b, &here, 1000), Err(AssertionError::Forged));
        let admin = issue(&Principal::admin(), &a, Time::from_seconds(1000)).unwrap();
        let spliced = format!("{}.{}", admin.split_once('.').unwrap().0, token.split_once('.').unwrap().1);
        assert_eq!(user(&spliced, &a, &here, 1000), Err(AssertionError::Forged));
        let elsewhere = Trust { cluster: Some(ClusterId::random()), ..here.clone() };
        assert_eq!(user(&token, &a, &elsewhere, 1000), Err(AssertionError::Forged));
    }
}
