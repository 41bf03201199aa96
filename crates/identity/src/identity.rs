//! The service that says who is asking.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use covey_membership::Membership;
use covey_model::{Principal, Time, Timing};
use http::{HeaderMap, HeaderValue, header};
use subtle::ConstantTimeEq;
use tokio_util::task::AbortOnDropHandle;

use crate::accounts::{Account, Directory, Store, is_alone};
use crate::checker::Checker;
use crate::credentials::{Credentials, MAX_PASSWORD_BYTES, account_name};
use crate::session::Sessions;
use crate::{AuthError, IdentityError, Intent, Stay, password, spread};

/// The connection that a request came over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Caller {
    /// The other end. Failed logins are counted by it.
    pub address: IpAddr,
    /// Whether it is under TLS.
    pub tls: bool,
}

/// What [`Identity::ensure_admin`] did.
#[derive(Clone, PartialEq, Eq)]
pub enum AdminAccount {
    /// Nothing: the node has accounts, or gets the cluster's.
    Unchanged,
    /// It made `admin` with the given password.
    Created,
    /// It made `admin` with this random password, which cannot be shown again.
    Generated(String),
}

/// Accounts, password checks and sessions. Cheap to clone; its task ends with the last clone.
#[derive(Clone)]
pub struct Identity(Arc<Shared>);

struct Shared {
    store: Store,
    checker: Checker,
    sessions: Sessions,
    local_secret: String,
    membership: Option<Membership>,
    timing: Timing,
    _spreading: Option<AbortOnDropHandle<()>>,
}

impl Identity {
    /// Reads the accounts in the `data` folder. Without a membership they stay on this node.
    pub async fn open(
        data: &Path,
        timing: Timing,
        membership: Option<Membership>,
    ) -> Result<Self, IdentityError> {
        let store = Store::open(data).await?;
        Ok(Self(Arc::new(Shared {
            _spreading: membership.as_ref().map(|membership| spread::start(&store, membership, timing)),
            store,
            checker: Checker::new(),
            sessions: Sessions::default(),
            local_secret: hex::encode(rand::random::<[u8; 32]>()),
            membership,
            timing,
        })))
    }

    /// Makes `admin` if the node has no account and no peer. Call it at every start, after founding or joining.
    pub async fn ensure_admin(&self, password: Option<&str>) -> Result<AdminAccount, IdentityError> {
        let roster = self.0.membership.as_ref().map(Membership::roster);
        if !roster.as_deref().is_none_or(is_alone) {
            return Ok(AdminAccount::Unchanged);
        } else if !self.0.store.current().accounts.is_empty() {
            return self.follow_membership().await.map(|()| AdminAccount::Unchanged);
        }
        let text = password.map_or_else(password::generate, str::to_owned);
        if !(1..=MAX_PASSWORD_BYTES).contains(&text.len()) {
            return Err(IdentityError::Password);
        }
        let cluster = roster.and_then(|roster| Some(roster.cluster.as_ref()?.id));
        let founded = Directory::founded(self.0.checker.hash(text.clone()).await, cluster);
        Ok(match self.0.store.update(|own| own.accounts.is_empty().then_some(founded)).await? {
            false => AdminAccount::Unchanged,
            true if password.is_some() => AdminAccount::Created,
            true => AdminAccount::Generated(text),
        })
    }

    /// Returns once the accounts are those of the cluster that the node has just founded or joined.
    pub async fn follow_membership(&self) -> Result<(), IdentityError> {
        let Some(membership) = &self.0.membership else { return Ok(()) };
        spread::claim(&self.0.store, membership).await?;
        let mut directory = self.0.store.watch();
        let arrived = directory.wait_for(|directory| directory.applies(&membership.roster()));
        match tokio::time::timeout(self.0.timing.request_timeout, arrived).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(IdentityError::Late),
        }
    }

    /// A secret of this process. As `Authorization: Bearer`, it stands for `admin`.
    pub fn local_secret(&self) -> &str {
        &self.0.local_secret
    }

    /// Says who made a request, by HTTP Basic, the local secret or else the session cookie.
    pub async fn authenticate(
        &self,
        headers: &HeaderMap,
        intent: Intent,
        caller: Caller,
    ) -> Result<Principal, AuthError> {
        let Some(authorization) = headers.get(header::AUTHORIZATION) else {
            let who = self.resume(headers)?;
            return intent.check_origin(headers).map(|()| who);
        };
        match Credentials::parse(authorization).ok_or(AuthError::Wrong)? {
            Credentials::Bearer(secret) => {
                let right = secret.as_bytes().ct_eq(self.0.local_secret.as_bytes());
                bool::from(right).then(Principal::admin).ok_or(AuthError::Wrong)
            }
            Credentials::Basic { user, password } => {
                intent.check_origin(headers)?;
                let (directory, name) = (self.directory()?, account_name(&user));
                Ok(self.check(&directory, name, &password, caller).await?.principal(name))
            }
        }
    }

    /// Opens a session on this node and gives the `Set-Cookie` value for it.
    pub async fn login(
        &self,
        user: &str,
        password: &str,
        stay: Stay,
        caller: Caller,
    ) -> Result<HeaderValue, AuthError> {
        let (directory, name) = (self.directory()?, account_name(user));
        let account = self.check(&directory, name, password, caller).await?;
        Ok(self.0.sessions.open(name, account.password.stamp(), stay, caller.tls, Time::now()))
    }

    /// Ends the request's session, if it has one, and gives the `Set-Cookie` value that clears it.
    pub fn logout(&self, headers: &HeaderMap, caller: Caller) -> HeaderValue {
        self.0.sessions.close(headers, caller.tls)
    }

    fn resume(&self, headers: &HeaderMap) -> Result<Principal, AuthError> {
        let session = self.0.sessions.find(headers, Time::now()).ok_or(AuthError::Missing)?;
        match self.directory()?.accounts.get(&session.user) {
            Some(account) if account.password.stamp() == session.stamp => {
                Ok(account.principal(&session.user))
            }
            _ => Err(AuthError::Missing),
        }
    }

    async fn check<'a>(
        &self,
        directory: &'a Directory,
        name: &str,
        password: &str,
        caller: Caller,
    ) -> Result<&'a Account, AuthError> {
        let account = directory.accounts.get(name);
        self.0
            .checker
            .check(name, password, account.map(|account| &account.password), caller.address)
            .await?;
        account.ok_or(AuthError::Wrong)
    }

    fn directory(&self) -> Result<Arc<Directory>, AuthError> {
        let directory = self.0.store.current();
        let applies =
            self.0.membership.as_ref().is_none_or(|membership| directory.applies(&membership.roster()));
        if applies { Ok(directory) } else { Err(AuthError::NoAccounts) }
    }
}
