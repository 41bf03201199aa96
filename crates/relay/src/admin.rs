//! What an administrator can see of the directory and do to it. The caller makes sure that one is asking.

use covey_directory::limits::MAX_CEILING_BYTES;
use covey_directory::wire::{Listing, RotationState, RunPage};
use covey_directory::{Cell, Code, Device, DeviceId, Identity, IdentityId, Refusal, Status, Survey, View};
use covey_model::NodeId;

use crate::Relay;

/// One identity, without anything that its devices have sealed. Times are Unix milliseconds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Overview {
    /// Its id.
    pub id: IdentityId,

    /// The name of its account, unless that has been removed.
    pub account: Option<String>,
    /// Whether it is being replaced.
    pub state: RotationState,
    /// Whether it has moved out, or is moving in.
    pub is_away: bool,
    /// What its rows take.
    pub bytes: u64,
    /// The most that they may.
    pub ceiling: u64,
    /// The directory's time.
    pub now: u64,
    /// Its devices, revoked ones too.
    pub devices: Vec<DeviceSummary>,
    /// Its workspaces.
    pub cells: Vec<CellSummary>,
}

/// The latest runs of one identity's workers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Runs {
    /// The name of its account, unless that has been removed.
    pub account: Option<String>,
    /// The newest first.
    pub page: RunPage,
}

/// A device.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeviceSummary {
    /// Its id.
    pub id: DeviceId,
    /// What it says that it runs on.
    pub platform: String,
    /// Whether it has been shut out.
    pub revoked: bool,
    /// Whether it has been seen within the last minute.
    pub online: bool,
    /// When it was added.
    pub created: u64,
    /// When it was last seen; zero if never.
    pub last_seen: u64,
}

/// A workspace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CellSummary {
    /// Its id, which says nothing of its name.
    pub id: String,
    /// What its device has told of its size.
    pub size: u64,
    /// When it was last saved.
    pub durable_at: u64,
    /// Whether it has been put away.
    pub archived: bool,
    /// The device whose lease is live.
    pub holder: Option<DeviceId>,
    /// How often it has been taken.
    pub fence: u64,
}

impl Relay {
    /// How this node's member stands. That is its own view, and wakes nobody.
    pub fn status(&self) -> Status {
        self.group().standing().borrow().clone()
    }

    /// The identities that have not been purged: all, or those of the account with this id.
    pub async fn overview(&self, account: Option<&str>) -> Result<Vec<Overview>, Refusal> {
        let mut all = Vec::new();
        for identity in self.identities(account).await? {
            all.push(self.describe(&identity).await?);
        }
        Ok(all)
    }

    /// The runs of the same identities.
    pub async fn runs(&self, account: Option<&str>) -> Result<Vec<Runs>, Refusal> {
        let mut all = Vec::new();
        for identity in self.identities(account).await? {
            let first = Survey::Runs { identity: identity.root.identity(), after: String::new() };
            if let View::Runs(page) = self.group().survey(first).await? {
                all.push(Runs { account: self.host().account_name(&identity.account), page });
            }
        }
        Ok(all)
    }

    async fn identities(&self, account: Option<&str>) -> Result<Vec<Identity>, Refusal> {
        let (mut all, mut after) = (Vec::new(), None);
        while let View::Identities { identities, .. } =
            self.group().survey(Survey::Identities { after }).await?
            && let Some(last) = identities.last()
        {
            after = Some(last.root.identity());
            let is_wanted = |it: &&Identity| !it.purged && account.is_none_or(|id| id == it.account);
            all.extend(identities.iter().filter(is_wanted).cloned());
        }
        Ok(all)
    }

    async fn describe(&self, identity: &Identity) -> Result<Overview, Refusal> {
        let &Identity { bytes, ceiling, .. } = identity;
        let (id, account) = (identity.root.identity(), self.host().account_name(&identity.account));
        let (state, devices, cells) = (identity.state(), Vec::new(), Vec::new());

        let mut overview = Overview {
            id,
            account,
            state,
            is_away: identity.is_away(),
            bytes,
            ceiling,
            now: 0,
            devices,
            cells,
        };
        let mut next = Some(String::new());
        while let Some(after) = next.take()
            && let View::Listing(page) = self.group().survey(Survey::Listing { identity: id, after }).await?
        {
            let Listing { now, devices, cells, .. } = page;
            overview.devices = devices.into_iter().map(|device| DeviceSummary::new(device, now)).collect();
            overview.cells.extend(cells.into_iter().map(|cell| CellSummary::new(cell, now)));
            (overview.now, next) = (now, page.next);
        }
        Ok(overview)
    }

    /// Lets an identity's rows take this much.
    pub async fn raise_ceiling(&self, identity: IdentityId, bytes: u64) -> Result<(), Refusal> {
        match self.0.gateway.raise_ceiling(identity, bytes).await?.code {
            Code::Ok => Ok(()),
            Code::Unauthorized => Err(Refusal::new(Code::NotFound, "the directory has no such identity")),
            Code::BadRequest => Err(Refusal::new(
                Code::BadRequest,
                format_args!("a ceiling can only rise, and to {} MiB at most", MAX_CEILING_BYTES >> 20),
            )),
            code => Err(code.into()),
        }
    }

    /// Goes on alone from this member's copy, for when the majority is lost for good.
    pub async fn recover(&self) -> Result<(), Refusal> {
        self.group().recover().await
    }

    /// Has a node give up its vote before it leaves or is removed. An empty directory has nothing to lose,
    /// but a member without a seat has no copy, and can speak only for itself.
    pub async fn vacate(&self, node: &NodeId) -> Result<(), Refusal> {
        let Status { is_empty, seats, .. } = self.status();
        let can_tell = !seats.is_empty() || node == self.host().membership.id();
        if is_empty && can_tell { Ok(()) } else { self.group().vacate(node).await }
    }
}

impl DeviceSummary {
    fn new(device: Device, now: u64) -> Self {
        let (online, Device { id, platform, revoked, created, last_seen, .. }) =
            (device.is_online(now), device);
        Self { id, platform, revoked, online, created, last_seen }
    }
}

impl CellSummary {
    fn new(Cell { id, size, durable_at, archived, lease, .. }: Cell, now: u64) -> Self {
        Self {
            id,
            size,
            durable_at,
            archived,
            holder: lease.is_live(now).then_some(lease.device),
            fence: lease.fence,
        }
    }
}
