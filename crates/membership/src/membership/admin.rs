//! What an admin does to a running node: tokens, settings and probes.

use std::time::{Duration, Instant};

use bytes::Bytes;
use covey_acn::Request;
use covey_model::{NodeId, Time};

use crate::record::next_stamp;
use crate::state::check_name;
use crate::view::millis;
use crate::{
    AdminState, Capabilities, Config, FORMAT, JoinToken, Membership, MembershipError, NewToken, ProbeView,
    TokenView, UrlTestView,
};

/// A change to a node's [`Config`], as a form gives it. `None` leaves a setting as it is.
#[derive(Debug, Clone, Default)]
pub struct ConfigChange {
    /// The node's name.
    pub name: Option<String>,
    /// Its URL. Empty text clears it.
    pub url: Option<String>,
    /// The id of its preferred tunnel host. Empty text clears it.
    pub tunnel_via: Option<String>,
    /// See [`Config::insecure_tls`].
    pub insecure: Option<bool>,
}

impl Membership {
    /// How long a join token lasts, unless the admin says otherwise.
    pub const TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 3600);

    /// Issues a token with which one node can join through this one, within `lifetime`.
    pub async fn new_token(&self, lifetime: Duration) -> Result<NewToken, MembershipError> {
        self.update(move |state| {
            let cluster = &state.register().ok_or(MembershipError::NoCluster)?.cluster;
            let token = JoinToken {
                format: FORMAT,
                cluster: cluster.id,
                name: cluster.name.clone(),
                url: state.stored.config.advertise_url.clone().ok_or(MembershipError::NoUrl)?,
                id: hex::encode(rand::random::<[u8; 8]>()),
                secret: hex::encode(rand::random::<[u8; 32]>()),
                issuer: state.id.clone(),
                key: state.key.public(),
            };
            // To the second, as it is shown, or a token would work for a moment after it had "expired".
            let now = Time::now();
            let expires = Time::from_seconds(now.seconds().saturating_add_unsigned(lifetime.as_secs()));
            state.seat_mut()?.tokens.add(&token, now, expires)?;
            Ok(NewToken { token: token.to_string(), id: token.id, expires: expires.seconds() })
        })
        .await
    }

    /// The tokens that this node has issued and that are neither revoked nor expired.
    pub fn tokens(&self) -> Vec<TokenView> {
        self.state().stored.seat.as_ref().map(|seat| seat.tokens.list(Time::now())).unwrap_or_default()
    }

    /// Withdraws a token. A node that has already joined with it stays.
    pub async fn revoke_token(&self, id: &str) -> Result<(), MembershipError> {
        let id = id.trim().to_owned();
        self.update(move |state| state.seat_mut()?.tokens.revoke(&id)).await
    }

    /// Changes this node's settings: all of those given, or none.
    pub async fn configure(&self, change: ConfigChange) -> Result<Config, MembershipError> {
        self.update_and_push(move |state| {
            let (config, filled) = (&mut state.stored.config, |text: &&str| !text.is_empty());
            if let Some(name) = &change.name {
                config.name = check_name(name)?;
            }
            if let Some(url) = &change.url {
                config.advertise_url = Some(url.trim()).filter(filled).map(str::parse).transpose()?;
                state.stored.url_is_chosen = true;
            }
            if let Some(host) = &change.tunnel_via {
                config.tunnel_via = Some(host.trim()).filter(filled).map(str::parse).transpose()?;
            }
            config.insecure_tls = change.insecure.unwrap_or(config.insecure_tls);
            Ok(config.clone())
        })
        .await
    }

    /// Sets any member's admin state.
    pub async fn set_admin_state(
        &self,
        node: &NodeId,
        admin_state: AdminState,
    ) -> Result<(), MembershipError> {
        let key = self.roster().member(node).ok_or_else(|| MembershipError::UnknownNode(node.clone()))?.key;
        self.update_and_push(move |state| {
            state.seat_mut().map(|seat| seat.register.set_admin_state(key, admin_state, Time::now()))
        })
        .await
    }

    /// Names the member that keeps the accounts, or none.
    pub async fn set_identity_origin(&self, origin: Option<NodeId>) -> Result<(), MembershipError> {
        if let Some(node) = origin.as_ref().filter(|node| self.roster().member(node).is_none()) {
            return Err(MembershipError::UnknownNode(node.clone()));
        }
        self.update_and_push(move |state| {
            let cluster = &mut state.seat_mut()?.register.cluster;
            cluster.identity_origin = origin;
            cluster.settings_version = next_stamp(cluster.settings_version, Time::now());
            Ok(())
        })
        .await
    }

    /// What this machine can do. With `refresh` it is looked over again first.
    pub async fn capabilities(&self, refresh: bool) -> Result<Capabilities, MembershipError> {
        if refresh {
            self.update_and_push(|state| {
                state.stored.capabilities.refresh(Capabilities::detect());
                Ok(())
            })
            .await?;
        }
        Ok(self.state().stored.capabilities.clone())
    }

    /// Calls a member and reports how that went.
    pub async fn probe(&self, node: &NodeId) -> ProbeView {
        let ping = Request::post("ping", Bytes::new()).timeout(self.0.timing.connect_timeout * 2);
        let sent = Instant::now();
        let error = self.transport().call(node, ping).await.err().map(|error| error.to_string());
        ProbeView {
            node_id: node.clone(),
            ok: error.is_none(),
            latency_ms: millis(sent.elapsed()),
            route: self.route_name(node),
            error,
        }
    }

    /// The route that a call to `node` would take now, or `none`.
    pub fn route_name(&self, node: &NodeId) -> String {
        self.transport().route(node).map_or_else(|| "none".to_owned(), |route| route.to_string())
    }

    /// Checks that members could reach a node at `url`.
    pub async fn test_url(&self, url: &str) -> Result<UrlTestView, MembershipError> {
        let sent = Instant::now();
        let hello = self.transport().hello(&url.parse()?).await?;
        Ok(UrlTestView {
            ok: true,
            latency_ms: millis(sent.elapsed()),
            version: hello.version,
            in_cluster: hello.in_cluster,
        })
    }
}
