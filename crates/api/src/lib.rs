//! The JSON routes, translated to calls on the services.

// COMING (this block goes when the code lands):
//
// pub struct Services { pub identity: Identity, pub drive: Drive, pub timing: Timing,
//     pub membership: Option<Membership>, pub replication: Option<Replication> }   // both None with --disable-cluster
// #[derive(Clone)] pub struct Api;
// impl Api {
//     pub fn new(services: Services) -> Self;          // call inside the runtime
//     pub fn serves(path: &str) -> bool;               // under /api/ or /system/
//     // Authenticates by itself. Any body: hyper's Incoming or axum's Body.
//     pub async fn handle<B>(&self, request: http::Request<B>, caller: covey_identity::Caller) -> http::Response<axum::body::Body>;
//     pub async fn stop(&self);                        // at shutdown, before replication.stop() and drive.stop()
// }
// // For `serve --join`, where the drive is not open yet (pass None). The node's port must be serving ACN already.
// // Returns once the cluster's accounts are here.
// pub async fn join(membership: &Membership, identity: &Identity, drive: Option<&Drive>, token: &str) -> Result<covey_membership::ClusterInfo, LifecycleError>;
// pub enum LifecycleError { Membership(MembershipError), Identity(IdentityError), Drive(DriveError), HandOver(HandOverError), .. }
//
// The command line sends `Authorization: Bearer <local secret>` or HTTP Basic on every request; there is no login step.

mod v1;

pub use v1::wire;
