//! Starting and stopping it all, and what the doors may ask.

use std::path::Path;
use std::sync::Arc;

use covey_drive::SharedDrive;
use covey_identity::Identity;
use covey_index::IndexError;
use covey_model::{Event, JsonShape, Principal, Time, Vpath};
use covey_script::Scripts;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::feed::Seats;
use crate::hooks::HookFile;
use crate::pattern::type_name;
use crate::{EventError, Feed, Hook, Patterns, Start, nodes, runner};

const MAX_DATA_BYTES: usize = 64 << 10;
const MAX_HOOKS_OF_ONE_USER: usize = 100;

/// This node's events and hooks. Cheap to clone.
#[derive(Clone)]
pub struct Events {
    shared: Arc<Shared>,
    tasks: Arc<tokio::sync::Mutex<JoinSet<()>>>,
}

pub(crate) struct Shared {
    pub(crate) drive: SharedDrive,
    pub(crate) identity: Identity,
    pub(crate) scripts: Scripts,
    pub(crate) hooks: HookFile,
    pub(crate) hooks_changed: Notify,
    seats: Mutex<Seats>,
}

impl Events {
    /// Reads the hooks in the `data` folder, and starts watching the members.
    pub async fn open(
        data: &Path,
        drive: SharedDrive,
        identity: Identity,
        scripts: Scripts,
    ) -> Result<Self, EventError> {
        let (hooks, mut tasks) = (HookFile::open(data).await?, JoinSet::new());
        tasks.spawn(nodes::follow_roster(drive.clone()));
        let shared =
            Shared { drive, identity, scripts, hooks, hooks_changed: Notify::new(), seats: Mutex::default() };
        Ok(Self { shared: Arc::new(shared), tasks: Arc::new(tasks.into()) })
    }

    /// Starts running the hooks. Call it once scripts have their `cluster` library.
    pub async fn run_hooks(&self) {
        self.tasks.lock().await.spawn(runner::run_hooks(self.shared.clone()));
    }

    /// Ends the hooks' runs. Those that are cut short are repeated at the next start.
    pub async fn stop(&self) {
        self.tasks.lock().await.shutdown().await;
        if let Err(error) = self.shared.hooks.save().await {
            tracing::warn!(%error, "cannot note how far the hooks have come");
        }
    }

    /// Opens a feed.
    pub fn feed(&self, who: &Principal, types: Patterns, start: Start) -> Result<Feed, EventError> {
        let seat = self.shared.seats.lock().take(who)?;
        Ok(Feed::new(self.shared.drive.index().clone(), who.clone(), types, start, seat))
    }

    /// Raises an `app.` event, which its user and the administrators hear of.
    pub async fn emit(
        &self,
        who: &Principal,
        kind: &str,
        data: Option<serde_json::Value>,
    ) -> Result<(), EventError> {
        let (kind, data, membership) = (
            type_name(kind)?,
            data.map_or("{}".to_owned(), |it| it.to_string()),
            self.shared.drive.membership(),
        );
        if data.len() > MAX_DATA_BYTES {
            return Err(EventError::TooLarge { bytes: data.len(), limit: MAX_DATA_BYTES });
        } else if JsonShape::of(data.as_bytes()).depth > JsonShape::MAX_DEPTH {
            return Err(EventError::TooDeep(JsonShape::MAX_DEPTH));
        } else if membership.roster().cluster.is_none() {
            return Err(EventError::NoCluster);
        }
        let kind = format!("app.{}", kind.strip_prefix("app.").unwrap_or(&kind));
        let event =
            Event { data: Some(data), ..Event::new(kind, membership.id().clone(), Time::now()).by(who) };
        let raised = self.shared.drive.index().write(move |txn| {
            txn.raise(event);
            Ok::<_, IndexError>(())
        });
        Ok(raised.await?)
    }

    /// One's own hooks on this node, or for an administrator everyone's.
    pub fn hooks(&self, who: &Principal) -> Vec<Hook> {
        let stored = self.shared.hooks.current.lock();
        stored.hooks.iter().filter(|hook| who.admin || *hook.account == *who.id).cloned().collect()
    }

    /// Has this node run `script` as `who` for each event of these types from now on.
    pub async fn add_hook(
        &self,
        who: &Principal,
        types: Patterns,
        script: &Vpath,
    ) -> Result<Hook, EventError> {
        let Shared { scripts, hooks, drive, .. } = &*self.shared;
        scripts.permit(who)?;
        scripts.check(&scripts.load(who, script).await?).await?;
        let hook = Hook {
            id: hex::encode(rand::random::<[u8; 8]>()),
            owner: who.user.to_string(),
            types,
            script: script.to_string(),
            created: Time::now(),
            last_run: None,
            last_error: None,
            runs: 0,
            last_miss: None,
            account: who.id.to_string(),
            delegated: who.delegated,
            after: drive.index().committed().head.logged,
        };
        {
            let stored = &mut hooks.current.lock().hooks;
            if stored.iter().filter(|it| it.account == hook.account).count() >= MAX_HOOKS_OF_ONE_USER {
                return Err(EventError::TooManyHooks(MAX_HOOKS_OF_ONE_USER));
            }
            stored.push(hook.clone());
        }
        self.shared.hooks_changed.notify_one();
        let saved = hooks.save().await;
        saved.inspect_err(|_| hooks.current.lock().hooks.retain(|it| it.id != hook.id)).map(|()| hook)
    }

    /// Removes one's own hook, or as an administrator anyone's.
    pub async fn remove_hook(&self, who: &Principal, id: &str) -> Result<(), EventError> {
        let is_it = |hook: &mut Hook| hook.id == id && (who.may_administer() || *hook.account == *who.id);
        self.shared.hooks.current.lock().hooks.extract_if(.., is_it).next().ok_or(EventError::NoHook)?;
        self.shared.hooks_changed.notify_one();
        self.shared.hooks.save().await
    }
}
