//! Scripts that anyone who knows a secret id may run, as the account that registered them.

use covey_model::{Principal, Vpath};
use rusqlite::{OptionalExtension, Row, Transaction, params};

use crate::{Launched, Program, Request, ScriptError, Scripts};

const MAX_ENDPOINTS: u32 = 256;

/// A registered script.
#[derive(Debug, Clone)]
pub struct Endpoint {
    /// The secret in its URL.
    pub id: String,
    /// The name of the account that it runs as.
    pub user: String,
    /// The script, which is read anew for each run.
    pub path: String,
    account: String,
    delegated: bool,
}

impl Endpoint {
    fn of(row: &Row<'_>) -> rusqlite::Result<Self> {
        let (id, account, user, delegated, path) = row.try_into()?;
        Ok(Self { id, user, path, account, delegated })
    }

    /// The id is as good as a password, so an app password must not learn one that can do more than itself.
    fn is_shown_to(&self, who: &Principal) -> bool {
        who.may_administer() || (self.account == *who.id && (self.delegated || !who.delegated))
    }
}

impl Scripts {
    /// Registers a script and gives the endpoint's id.
    pub async fn add_endpoint(&self, who: &Principal, script: &Vpath) -> Result<String, ScriptError> {
        let who = self.permitted(who)?;
        self.load(&who, script).await?;
        let (id, path) = (uuid::Uuid::new_v4().to_string(), script.to_string());
        let added = self.0.store.with(move |db| {
            let add = "INSERT INTO endpoints SELECT ?1, ?2, ?3, ?4, ?5
                WHERE (SELECT count(*) FROM endpoints WHERE account = ?2) < ?6";
            let added =
                db.execute(add, params![id, &*who.id, &*who.user, who.delegated, path, MAX_ENDPOINTS])?;
            Ok((added > 0).then_some(id))
        });
        added.await?.ok_or(ScriptError::TooManyEndpoints(MAX_ENDPOINTS as usize))
    }

    /// One's own endpoints; for an administrator, everyone's.
    pub async fn endpoints(&self, who: &Principal) -> Result<Vec<Endpoint>, ScriptError> {
        let who = who.clone();
        let list = move |db: &Transaction<'_>| {
            let mut all = db.prepare("SELECT * FROM endpoints")?;
            all.query_map([], Endpoint::of)?
                .filter(|it| it.as_ref().map_or(true, |it| it.is_shown_to(&who)))
                .collect()
        };
        self.0.store.with(list).await
    }

    /// Removes one of those.
    pub async fn remove_endpoint(&self, who: &Principal, id: &str) -> Result<(), ScriptError> {
        let endpoint = self.endpoint(id).await?;
        if !endpoint.is_shown_to(who) {
            return Err(ScriptError::NoEndpoint);
        }
        self.0
            .store
            .with(|db| db.execute("DELETE FROM endpoints WHERE id = ?", [endpoint.id]).map(drop))
            .await
    }

    /// The endpoint with this id.
    pub async fn endpoint(&self, id: &str) -> Result<Endpoint, ScriptError> {
        let id = id.to_owned();
        let find = |db: &Transaction<'_>| {
            db.query_row("SELECT * FROM endpoints WHERE id = ?", [id], Endpoint::of).optional()
        };
        self.0.store.with(find).await?.ok_or(ScriptError::NoEndpoint)
    }

    /// Runs an endpoint's script for a caller who has not logged in.
    pub async fn run_endpoint(&self, endpoint: Endpoint, request: Request) -> Result<Launched, ScriptError> {
        let who =
            self.0.identity.principal(&endpoint.account).ok_or(ScriptError::NoAccount(endpoint.user))?;
        let who = Principal { delegated: endpoint.delegated, ..who };
        self.launch_for(&who, Program::Stored(endpoint.path.parse()?), request, true).await
    }
}
