//! The service: starts this node's member, the routes over it and its duties, and stops them.

use std::io;
use std::path::Path;
use std::sync::Arc;

use covey_directory::Gateway;
use covey_drive::Frames;
use covey_identity::Identity;
use covey_membership::Membership;
use covey_model::Timing;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::body::Intake;
use crate::holders::Holders;
use crate::host::NodeHost;
use crate::links::Links;
use crate::socket::Seats;
use crate::witness::Witness;
use crate::{Group, duties};

/// A node's part in the directory. Cheap to clone.
#[derive(Clone)]
pub struct Relay(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) gateway: Gateway<NodeHost>,
    pub(crate) timing: Timing,
    pub(crate) intake: Intake,
    pub(crate) seats: Seats,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Relay {
    /// Starts the member whose state is in the `data` folder.
    pub async fn start(
        data: &Path,
        membership: Membership,
        identity: Identity,
        frames: Frames,
        timing: Timing,
    ) -> io::Result<Self> {
        // A member that began without its witness would take it for removed, and give its vote up.
        let group = Group::start(data, membership.clone(), frames.witness().is_some(), timing).await?;
        let witness = Witness::new(membership.clone(), frames.clone(), timing);
        let (tasks, stopping) = (TaskTracker::new(), CancellationToken::new());
        let links = Links::serve(membership.clone(), timing, stopping.clone());
        let holders = Holders::new(frames, witness.clone());
        let host = NodeHost { group, membership, identity, holders, witness, links, duties: Notify::new() };
        let (gateway, intake, seats) = (Gateway::new(host), Intake::new(timing), Seats::default());
        let relay = Self(Arc::new(Shared { gateway, timing, intake, seats, tasks, stopping }));
        relay.keep_running(duties::run(relay.clone()));
        relay.keep_running(relay.host().holders.clone().keep_home(relay.host().membership.watch()));
        relay.group().spawn(relay.host().witness.clone().attend(relay.group().clone()));
        Ok(relay)
    }

    /// Whether the directory has any identity, for a node that has not started its relay.
    pub async fn is_in_use(data: &Path, membership: Membership, timing: Timing) -> io::Result<bool> {
        // This member has no line, and must not conclude that a witness has gone.
        let group = Group::start(data, membership, true, timing).await?;
        let is_empty = group.standing().borrow().is_empty;
        group.stop().await;
        Ok(!is_empty)
    }

    /// This node's member.
    pub fn group(&self) -> &Group {
        &self.host().group
    }

    /// Ends the duties, the watches and the long polls, which would hold their connections open.
    pub async fn hang_up(&self) {
        self.0.stopping.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }

    /// Stops the member too.
    pub async fn stop(&self) {
        self.hang_up().await;
        self.group().stop().await;
    }

    pub(crate) fn host(&self) -> &NodeHost {
        self.0.gateway.host()
    }

    /// Runs work that outlasts its request, until the node stops.
    pub(crate) fn keep_running(&self, work: impl Future<Output: Send> + Send + 'static) {
        self.0.tasks.spawn(self.0.stopping.clone().run_until_cancelled_owned(work));
    }
}
