//! Founding, joining and leaving, each of which takes several services in a fixed order.

use covey_membership::ClusterInfo;
use covey_model::NodeId;

use crate::api::Node;
use crate::error::ApiError;
use crate::wire::ErrorCode;

impl Node {
    pub(crate) async fn create(&self, name: &str) -> Result<ClusterInfo, ApiError> {
        let cluster = self.membership()?.create(name).await?;
        self.follow_membership().await.map(|()| cluster)
    }

    pub(crate) async fn join(&self, token: &str) -> Result<ClusterInfo, ApiError> {
        self.require_no_stranded_workspaces()?;
        let cluster = self.membership()?.join(token).await?;
        self.follow_membership().await.map(|()| cluster)
    }

    pub(crate) async fn leave(&self, force: bool) -> Result<(), ApiError> {
        let membership = self.membership()?;
        if !force {
            self.require_no_stranded_workspaces()?;
        }
        // Both are held until the index has been cleared, or leaving has failed.
        let closure = self.drive.close_to_changes().await?;
        let _departure = if !force && membership.roster().cluster.is_some() {
            closure.await_staged().await?;
            Some(self.replication()?.hand_over().await?)
        } else {
            None
        };
        self.vacate(membership.id(), force).await?;
        membership.leave().await?;
        self.follow_membership().await
    }

    pub(crate) async fn remove(&self, node: &NodeId, force: bool) -> Result<(), ApiError> {
        let membership = self.membership()?;
        if !force {
            self.drive.check_removable(node).await?;
        }
        // Anything else is refused below, and must keep its vote.
        if membership.roster().peers().any(|peer| peer.id == *node) {
            self.vacate(node, force).await?;
        }
        Ok(membership.remove(node).await?)
    }

    /// The directory stays with its cluster, which ends when its only member goes.
    fn require_no_stranded_workspaces(&self) -> Result<(), ApiError> {
        let roster = self.membership()?.roster();
        if roster.cluster.is_none() || roster.peers().next().is_some() || self.relay()?.status().is_empty {
            return Ok(());
        }
        let message = "this node alone has its cluster's workspaces, which would stay behind; have other \
                       machines join it, or run `covey directory move` on a device and then `covey leave --force`";
        Err(ApiError::new(ErrorCode::Conflict, message))
    }

    /// A voter that just went would count against the directory's majority until the others had replaced it.
    async fn vacate(&self, node: &NodeId, force: bool) -> Result<(), ApiError> {
        match self.relay()?.vacate(node).await {
            Err(refusal) if !force => Err(refusal.into()),
            _ => Ok(()),
        }
    }

    /// The move has happened by now, so the drive follows even if the accounts are late.
    async fn follow_membership(&self) -> Result<(), ApiError> {
        let accounts = self.identity.follow_membership().await;
        self.drive.follow_membership().await?;
        Ok(accounts?)
    }
}
