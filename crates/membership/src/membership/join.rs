//! Founding, joining and leaving a cluster, and being removed from it.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use covey_acn::{Call, CallError, Peer, PublicKey, Refusal, Reply, Request, seal};
use covey_model::{ClusterId, NodeId, Time};
use futures_util::future::join_all;
use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::pace::PUSH_WAIT;
use crate::record::{Admission, SignedRecord, next_stamp};
use crate::register::Register;
use crate::state::{State, check_name};
use crate::{ClusterInfo, FORMAT, JoinToken, Membership, MembershipError, TokenError};

const JOIN: &str = "join";
const LEAVE: &str = "leave";
const EVICT: &str = "evict";
const MAX_USED_TOKENS: usize = 64;

/// What [`Membership::start`] did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// It founded a cluster.
    Founded,
    /// It joined one with the token.
    Joined,
    /// The node is in the cluster that it was in before.
    Resumed,
    /// The node has left or been removed, and is in no cluster.
    Alone,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Application {
    format: u32,
    cluster_id: ClusterId,
    token_id: String,
    /// The applicant's key and then the secret, sealed to the issuer, in base64. A proxy can neither read
    /// the secret nor spend it on another key.
    secret: String,
    node: SignedRecord,
}

#[derive(Serialize, Deserialize)]
struct Welcome {
    format: u32,
    register: Register,
    admission: Admission,
}

impl Membership {
    /// Does what `covey serve` does: joins with `token` if that is still to do, founds a cluster if there is
    /// no token and the node has never been in one, and otherwise carries on as before.
    pub async fn start(&self, token: Option<&str>) -> Result<Start, MembershipError> {
        let state = self.state();
        match token.map(str::parse::<JoinToken>).transpose()? {
            Some(token) if !is_behind(&state, &token)? => {
                return self.join_with(token).await.map(|_| Start::Joined);
            }
            None if !state.stored.ever_in_cluster => {
                return self.create(&state.stored.config.name).await.map(|_| Start::Founded);
            }
            _ => self.push(None).await,
        }
        self.await_tunnel().await;
        Ok(if self.roster().cluster.is_some() { Start::Resumed } else { Start::Alone })
    }

    /// Whether [`Membership::start`] with this token would end a cluster of which this node is the only member.
    pub fn would_end_cluster(&self, token: &str) -> bool {
        let (roster, state) = (self.roster(), self.state());
        let is_new = token.parse().is_ok_and(|token| matches!(is_behind(&state, &token), Ok(false)));
        is_new && roster.cluster.is_some() && roster.peers().next().is_none()
    }

    /// Founds a cluster, with this node as its only member and its identity origin.
    pub async fn create(&self, name: &str) -> Result<ClusterInfo, MembershipError> {
        let cluster =
            ClusterInfo::found(ClusterId::random(), check_name(name)?, self.id().clone(), Time::now());
        let _moving = self.0.moving.lock().await;
        self.update(|state| {
            if let Some(register) = state.register() {
                return Err(MembershipError::AlreadyMember(register.cluster.name.clone()));
            }
            state.take_seat(Register::new(cluster.clone()), Time::now(), None);
            Ok(cluster)
        })
        .await
    }

    /// Joins the cluster that `token` leads to. A cluster's only member may do so, and stays where it was if
    /// this fails. On return the members that are online know this node, and it has heard from them.
    pub async fn join(&self, token: &str) -> Result<ClusterInfo, MembershipError> {
        self.join_with(token.parse()?).await
    }

    /// Leaves the cluster, and takes a new key. Members that are off learn of it from those that are on.
    pub async fn leave(&self) -> Result<(), MembershipError> {
        let _moving = self.0.moving.lock().await;
        let trust = self.keyring().current();
        let cluster = trust.cluster.ok_or(MembershipError::NoCluster)?;
        if self.twin().is_some() {
            return Err(MembershipError::Cloned);
        }
        // The peers first: should this node crash now, they tell it that it has left.
        let peers: Vec<_> = trust.members.values().filter(|peer| peer.id != trust.node).collect();
        let farewell = Request::post(LEAVE, Bytes::new()).timeout(self.0.timing.connect_timeout);
        let calls = peers.iter().map(|peer| self.transport().call_once(cluster, peer, farewell.clone()));
        if !join_all(calls).await.iter().any(Result::is_ok) && !peers.is_empty() {
            tracing::warn!("no member heard that this node left; remove it on one of them");
        }
        self.update(|state| {
            state.depart();
            // A heartbeat may have brought back word of the farewell first.
            state.stored.removed_from = None;
            Ok(())
        })
        .await
    }

    /// Removes a member for good. If it is off, it learns so when it comes back.
    pub async fn remove(&self, node: &NodeId) -> Result<(), MembershipError> {
        let trust = self.keyring().current();
        let cluster = trust.cluster.ok_or(MembershipError::NoCluster)?;
        if node == self.id() {
            return Err(MembershipError::RemoveSelf);
        }
        let peer = trust.members.get(node).ok_or_else(|| MembershipError::UnknownNode(node.clone()))?;
        self.strike(node.clone(), Register::expel).await?;
        let notice = Request::post(EVICT, Bytes::new()).timeout(PUSH_WAIT);
        let (evicted, ()) = tokio::join!(self.transport().call_once(cluster, peer, notice), self.push(None));
        if let Err(error) = evicted {
            tracing::info!(%error, "the removed node will learn of it when it next calls");
        }
        Ok(())
    }

    pub(super) fn add_join_routes(&self) {
        let this = self.clone();
        self.0.routes.add_unsigned(JOIN, move |body| this.clone().answer_application(body));
        self.add_route(LEAVE, |this, call: Call| async move {
            this.strike(call.from, Register::remove).await?;
            this.beat_now();
            Ok(Reply::json(&true))
        });
        self.add_route(EVICT, |this, _| async move {
            this.strike(this.id().clone(), Register::remove).await?;
            Ok(Reply::json(&true))
        });
    }

    /// Records the removal of every key that claims the id `node`.
    async fn strike(
        &self,
        node: NodeId,
        end: fn(&mut Register, PublicKey, NodeId),
    ) -> Result<(), MembershipError> {
        self.update(move |state| {
            let register = &mut state.seat_mut()?.register;
            let records = register.records().map(SignedRecord::record);
            let keys: Vec<_> =
                records.filter(|record| record.id == node).map(|record| record.public_key).collect();
            keys.into_iter().for_each(|key| end(register, key, node.clone()));
            Ok(())
        })
        .await
    }

    async fn join_with(&self, token: JoinToken) -> Result<ClusterInfo, MembershipError> {
        let moving = self.0.moving.lock().await;
        let state = self.state();
        if let Some(register) = state.register().filter(|register| register.cluster.id == token.cluster) {
            return if state.stored.used_tokens.last() == Some(&token.id) {
                Ok(register.cluster.clone())
            } else {
                Err(MembershipError::AlreadyMember(register.cluster.name.clone()))
            };
        }
        state.check_alone()?;

        let joined = Time::now();
        let mut outcome = self.apply(&token, joined).await;
        if let Err(MembershipError::JoinFailed(CallError::Refused { status: StatusCode::GONE, .. })) = outcome
        {
            // The cluster removed this key, and this data folder never heard: it is from a backup.
            self.update(|state| state.check_alone().map(|()| state.replace_key())).await?;
            outcome = self.apply(&token, joined).await;
        }
        let Welcome { register, admission, .. } = outcome.map_err(|error| match error {
            MembershipError::JoinFailed(CallError::Refused { message, .. }) => {
                MembershipError::JoinRefused(message)
            }
            other => other,
        })?;

        let cluster = register.cluster.clone();
        self.update(move |state| {
            state.check_alone()?;
            state.take_seat(register, joined, Some(admission));
            let used = &mut state.stored.used_tokens;
            used.drain(..used.len().saturating_sub(MAX_USED_TOKENS - 1));
            used.push(token.id);
            Ok::<_, MembershipError>(())
        })
        .await?;
        drop(moving);
        self.push(None).await;
        self.await_tunnel().await;
        Ok(cluster)
    }

    async fn apply(&self, token: &JoinToken, joined: Time) -> Result<Welcome, MembershipError> {
        let state = self.state();
        let sealed = seal(&token.key, &[state.key.public().as_bytes(), token.secret.as_bytes()].concat())?;
        let application = Application {
            format: FORMAT,
            cluster_id: token.cluster,
            token_id: token.id.clone(),
            secret: BASE64_STANDARD.encode(sealed),
            node: SignedRecord::sign(
                state.describe(token.cluster, joined, next_stamp(0, joined)),
                &state.key,
            ),
        };
        let issuer = Peer { id: token.issuer.clone(), key: token.key, url: Some(token.url.clone()) };
        let reply =
            self.transport().call_once(token.cluster, &issuer, Request::json(JOIN, &application)?).await?;
        Ok(serde_json::from_slice(&reply).map_err(|cause| CallError::json(JOIN, cause))?)
    }

    async fn answer_application(self, body: Bytes) -> Result<Reply, Refusal> {
        let application: Application =
            serde_json::from_slice(&body).map_err(|_| forbidden(TokenError::Garbled))?;
        if self.0.moving.try_lock().is_err() {
            let message = "the token's issuer is itself joining or leaving a cluster; try again";
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message));
        }
        let applicant = application.node.record().id.clone();
        let admission = self.update(|state| admit(state, application, Time::now())).await?;
        tracing::info!(node = %applicant, "a node joined");
        self.push(Some(&applicant)).await;
        let register = self.state().register().ok_or(MembershipError::NoCluster)?.clone();
        Ok(Reply::json(&Welcome { format: FORMAT, register, admission }))
    }
}

/// Whether `token`, found among the arguments at start-up, has nothing left to do.
fn is_behind(state: &State, token: &JoinToken) -> Result<bool, MembershipError> {
    let Some(seat) = state.stored.seat.as_ref().filter(|seat| seat.register.cluster.id == token.cluster)
    else {
        return Ok(state.stored.used_tokens.contains(&token.id));
    };
    if token.key == state.key.public() && !seat.tokens.has(&token.id) {
        return Err(MembershipError::OwnToken);
    }
    Ok(true)
}

/// Judges an application. On a refusal the caller drops the state, and with it the token's spending.
fn admit(state: &mut State, application: Application, now: Time) -> Result<Admission, Refusal> {
    let wrong = || forbidden(TokenError::Wrong);
    let (record, own_key) = (application.node.record(), state.key.clone());
    let key = record.public_key;
    let opened =
        BASE64_STANDARD.decode(&application.secret).ok().and_then(|sealed| own_key.open(&sealed).ok());
    let secret = opened.as_ref().and_then(|opened| opened.strip_prefix(key.as_bytes())).ok_or_else(wrong)?;
    let seat = state.seat_mut().map_err(|_| wrong())?;
    if [application.cluster_id, record.cluster] != [seat.register.cluster.id; 2] {
        return Err(wrong());
    }
    let held = seat.register.record(&key);
    seat.tokens.spend(&application.token_id, secret, key, held.is_some(), now).map_err(forbidden)?;
    // The book may be from a backup.
    if seat.register.is_spent(&application.token_id, &key) {
        return Err(forbidden(TokenError::Spent));
    }

    if seat.register.is_removed(&key) {
        return Err(Refusal::new(StatusCode::GONE, "this node's key was removed from the cluster"));
    }
    let conflict = |message| Err(Refusal::new(StatusCode::CONFLICT, message));
    if key == own_key.public() || held.is_some_and(|held| held.id != record.id) {
        return conflict(
            "a member has this node's key, so its data folder is a copy; use an empty one".to_owned(),
        );
    }
    if seat.register.members().get(&record.id).is_some_and(|member| member.public_key != key) {
        let id = &record.id;
        return conflict(format!(
            "a member has the id {id}; use another --uuid, or first `covey node remove {id}`"
        ));
    }
    let admission = Admission::grant(&own_key, record, Some(application.token_id));
    seat.register.add_record(application.node);
    Ok(admission)
}

fn forbidden(error: TokenError) -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, error)
}
