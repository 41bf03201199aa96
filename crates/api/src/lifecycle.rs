//! Founding, joining and leaving, each of which takes several services in a fixed order.

use covey_membership::ClusterInfo;

use crate::api::Node;
use crate::error::ApiError;

impl Node {
    pub(crate) async fn create(&self, name: &str) -> Result<ClusterInfo, ApiError> {
        let cluster = self.membership()?.create(name).await?;
        self.follow_membership().await.map(|()| cluster)
    }

    pub(crate) async fn join(&self, token: &str) -> Result<ClusterInfo, ApiError> {
        let cluster = self.membership()?.join(token).await?;
        self.follow_membership().await.map(|()| cluster)
    }

    pub(crate) async fn leave(&self, force: bool) -> Result<(), ApiError> {
        let membership = self.membership()?;
        let careful = !force && membership.roster().cluster.is_some();
        let _departure = if careful { Some(self.replication()?.hand_over().await?) } else { None };
        membership.leave().await?;
        self.follow_membership().await
    }

    /// The move has happened by now, so the drive follows even if the accounts are late.
    async fn follow_membership(&self) -> Result<(), ApiError> {
        let accounts = self.identity.follow_membership().await;
        self.drive.follow_membership().await?;
        Ok(accounts?)
    }
}
