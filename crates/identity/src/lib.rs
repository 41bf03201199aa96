//! Accounts, password checks and sessions.

// COMING (this block goes when the code lands):
//
// #[derive(Clone)] pub struct Identity;
// #[derive(Clone, Copy)] pub struct Caller { pub address: std::net::IpAddr, pub tls: bool }   // of the connection
// impl Identity {
//     // Reads DATA/accounts.json, registers its ACN route and gossip topic. Open it BEFORE founding or joining. None with --disable-cluster.
//     pub async fn open(data: &Path, timing: Timing, membership: Option<Membership>) -> Result<Self, IdentityError>;
//     // Call on every start, AFTER founding or joining. Creates `admin` only if the node has no account and no peer.
//     pub async fn ensure_admin(&self, password: Option<&str>) -> Result<AdminAccount, IdentityError>;
//     pub fn local_secret(&self) -> &str;     // random per process; `Authorization: Bearer <it>` is admin
//     // Basic, Bearer or the session cookie. For WebDAV: identity.authenticate(req.headers(), Intent::of(req.method()), caller).await
//     pub async fn authenticate(&self, headers: &HeaderMap, intent: Intent, caller: Caller) -> Result<Principal, AuthError>;
// }   // its background task ends when the last clone is dropped
// pub enum AdminAccount { Unchanged, Created, Generated(String) /* the random password: print it once */ }
// pub enum Intent { Read, Change }  impl Intent { pub fn of(method: &http::Method) -> Self; }
// pub enum AuthError { .. }  // Error
// impl AuthError {
//     pub fn status(&self) -> http::StatusCode;                                   // 401, 403, 429 or 503
//     pub fn headers(&self) -> http::HeaderMap;                                   // WWW-Authenticate or Retry-After
// }
