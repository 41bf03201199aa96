//! Join tokens. A token leads to its issuer's URL, so a node that has none asks its tunnel's host, on behalf
//! of the administrator.

use std::time::Duration;

use covey_acn::{CallError, Refusal, Reply, Request};
use covey_identity::Identity;
use covey_membership::{Membership, MembershipError, NewToken, TokenView};
use covey_model::{NodeId, Principal};
use futures_util::future::join_all;
use http::StatusCode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::Node;
use crate::error::ApiError;
use crate::wire::ErrorCode;

const ROUTE: &str = "members/tokens";
const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
enum Order {
    New(Duration),
    List,
    Revoke(String),
}

impl Order {
    async fn carry_out(self, membership: &Membership) -> Result<Value, MembershipError> {
        Ok(match self {
            Self::New(lifetime) => json!(membership.new_token(lifetime).await?),
            Self::List => json!(membership.tokens()),
            Self::Revoke(id) => json!(membership.revoke_token(&id).await?),
        })
    }
}

/// Takes orders from members for their administrators. A token is a secret, so the answer is sealed.
pub(crate) fn serve(membership: &Membership, identity: &Identity) {
    let services = (membership.clone(), identity.clone());
    membership.routes().add(ROUTE, move |call| {
        let (membership, identity) = services.clone();
        async move {
            call.require_format(FORMAT)?;
            let (who, order): (_, Order) = (identity.acting_user(&call)?, call.json()?);
            if !(if matches!(order, Order::List) { who.admin } else { who.may_administer() }) {
                return Err(Refusal::new(StatusCode::FORBIDDEN, "only an administrator may do this"));
            }
            let answer = order.carry_out(&membership).await.map_err(|error| {
                let refusal = ApiError::from(error);
                Refusal::new(refusal.status(), refusal.message)
            })?;
            let sealed = membership.transport().seal(&call.from, answer.to_string().as_bytes());
            Ok(Reply::bytes(sealed.map_err(|cause| Refusal::new(StatusCode::FORBIDDEN, cause))?.into()))
        }
    });
}

impl Node {
    pub(crate) async fn new_token(&self, who: &Principal, lifetime: Duration) -> Result<NewToken, ApiError> {
        let roster = self.membership()?.roster();
        let local = roster.local();
        let issuer = local.tunnel_host.as_ref().filter(|_| local.url.is_none()).unwrap_or(&local.id);
        self.order(issuer, who, Order::New(lifetime)).await
    }

    /// A member that is out of reach cannot show its tokens, but neither can a node join through it.
    pub(crate) async fn tokens(&self, who: &Principal) -> Result<Vec<TokenView>, ApiError> {
        let lists = self.order_all::<Vec<TokenView>>(who, Order::List).await?;
        Ok(lists.into_iter().flatten().flatten().collect())
    }

    pub(crate) async fn revoke_token(&self, who: &Principal, id: &str) -> Result<(), ApiError> {
        let outcomes = self.order_all(who, Order::Revoke(id.to_owned())).await?.into_iter();
        // "No such token" is the answer only if everyone who could have issued it says so.
        let rank =
            |outcome: &Result<(), ApiError>| outcome.as_ref().err().map(|it| it.code == ErrorCode::NotFound);
        outcomes.min_by_key(rank).unwrap_or(Ok(()))
    }

    /// Gives an order to this node and, if it has no URL, to every member that may have been its host.
    async fn order_all<T: DeserializeOwned>(
        &self,
        who: &Principal,
        order: Order,
    ) -> Result<Vec<Result<T, ApiError>>, ApiError> {
        let roster = self.membership()?.roster();
        let hosts = roster.peers().filter(|peer| peer.url.is_some() && roster.local().url.is_none());
        let issuers = std::iter::once(roster.local()).chain(hosts);
        Ok(join_all(issuers.map(|issuer| self.order(&issuer.id, who, order.clone()))).await)
    }

    async fn order<T: DeserializeOwned>(
        &self,
        issuer: &NodeId,
        who: &Principal,
        order: Order,
    ) -> Result<T, ApiError> {
        let (membership, garbled) = (self.membership()?, |cause| CallError::json(ROUTE, cause));
        if issuer == membership.id() {
            return Ok(serde_json::from_value(order.carry_out(membership).await?).map_err(garbled)?);
        }
        let request =
            Request::json(ROUTE, &order)?.query("format", FORMAT).timeout(self.timing.connect_timeout * 2);
        let transport = membership.transport();
        let sealed = transport.call(issuer, self.identity.on_behalf_of(who, request)).await?;
        let answer = transport.open(&sealed).map_err(|cause| ApiError::new(ErrorCode::Unavailable, cause))?;
        Ok(serde_json::from_slice(&answer).map_err(garbled)?)
    }
}
