//! A client of one node's `/api/v1/`, and a device's link to the directory.

mod call;
mod endpoint;
mod error;
mod files;
mod known_nodes;
mod login;
mod relays;
mod retry;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use covey_api::wire;
use http::header::{AUTHORIZATION, HOST};
use http::{HeaderValue, Method, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

pub(crate) use self::call::Call;
use self::endpoint::{Connection, Endpoint};
pub(crate) use self::error::ClientError;
pub(crate) use self::files::Download;
pub(crate) use self::relays::{Relays, Way};
pub(crate) use self::retry::Retry;
use crate::data_folder::{DataFolderError, Local};
use crate::error::Error;
use crate::output::Output;
use crate::process::blocking;

/// A request's body.
pub(crate) type Body = UnsyncBoxBody<Bytes, io::Error>;

/// A page of a thousand entries with the longest paths is well below this.
const MAX_ANSWER_BYTES: usize = 32 << 20;

/// How long a node may say nothing when it only has to read.
const SILENCE: Duration = Duration::from_secs(120);

/// How long a command waits for a node that is starting.
const STARTING: Duration = Duration::from_secs(30);

/// Cheap to clone; clones share their connections.
#[derive(Clone)]
pub(crate) struct Client(Arc<Shared>);

struct Shared {
    endpoint: Endpoint,
    authorization: HeaderValue,
    /// None on the node itself, where the data folder stands in for it.
    password: Option<String>,
    /// Never more than there were requests at once.
    idle: Mutex<Vec<Connection>>,
}

impl Client {
    /// Reaches the node that runs in `data`. Whoever can read that folder needs no password.
    pub(crate) async fn local(data: &Path) -> Result<Self, Error> {
        let local = serving(data).await?;
        Ok(Self::new(Endpoint::plain(local.address)?, login::bearer(&local.secret)?, None, Vec::new()))
    }

    /// Logs in to `server`. No password is asked for until the node has shown a key that is trusted.
    pub(crate) async fn remote(server: &str, data: &Path, out: Output) -> Result<Self, Error> {
        let (endpoint, connection) = Endpoint::meet(server, data, out).await?;
        let (authorization, password) = login::basic(&endpoint.to_string())?;
        Ok(Self::new(endpoint, authorization, Some(password), vec![connection]))
    }

    fn new(
        endpoint: Endpoint,
        authorization: HeaderValue,
        password: Option<String>,
        idle: Vec<Connection>,
    ) -> Self {
        Self(Arc::new(Shared { endpoint, authorization, password, idle: Mutex::new(idle) }))
    }

    /// Whether the node is known to share this machine's folders.
    pub(crate) fn is_local(&self) -> bool {
        self.0.password.is_none()
    }

    /// The password that the user logged in with.
    pub(crate) fn password(&self) -> Option<&str> {
        self.0.password.as_deref()
    }

    /// Makes a call and reads its JSON answer. A call that only reads is repeated if the line breaks.
    pub(crate) async fn ask<T: DeserializeOwned>(&self, call: Call) -> Result<T, ClientError> {
        let mut retry = Retry::default();
        loop {
            match async { self.send(&call).await?.json().await }.await {
                Err(error) if call.method == Method::GET => retry.pause_after(error).await?,
                answer => return answer,
            }
        }
    }

    /// Makes a call whose answer is of no interest.
    pub(crate) async fn tell(&self, call: Call) -> Result<(), ClientError> {
        self.send(&call).await?.whole().await.map(drop)
    }

    async fn send(&self, call: &Call) -> Result<Answer, ClientError> {
        // A change may be a hand-over or the move of a huge folder, which takes as long as it takes.
        let limit = if call.method == Method::GET { SILENCE } else { Duration::MAX };
        let body = Full::new(call.body.clone()).map_err(|never| match never {}).boxed_unsync();
        self.stream(call, body, limit).await
    }

    /// Makes a call with `body` as its body. A refusal is an error.
    pub(crate) async fn stream(
        &self,
        call: &Call,
        body: Body,
        limit: Duration,
    ) -> Result<Answer, ClientError> {
        let endpoint = &self.0.endpoint;
        let request = call
            .head(endpoint.url().path())
            .header(HOST, endpoint.url().authority())
            .header(AUTHORIZATION, &self.0.authorization)
            .body(body)?;
        let mut connection = self.connection().await?;
        let response = self.within(limit, connection.sender.send_request(request)).await?;
        let status = response.status();
        let mut answer = Answer { client: self.clone(), connection: Some(connection), response };
        if status.is_success() {
            return Ok(answer);
        }
        Err(match serde_json::from_slice::<wire::Error>(&answer.whole().await?) {
            Ok(refusal) => ClientError::Refused(refusal),
            Err(_) => ClientError::Foreign { server: endpoint.to_string(), status },
        })
    }

    async fn connection(&self) -> Result<Connection, ClientError> {
        loop {
            let idle = self.0.idle.lock().pop();
            let Some(mut connection) = idle else { return self.0.endpoint.connect().await };
            if self.within(SILENCE, connection.sender.ready()).await.is_ok() {
                return Ok(connection);
            }
        }
    }

    async fn within<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = hyper::Result<T>>,
    ) -> Result<T, ClientError> {
        let cause = match tokio::time::timeout(limit, step).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(cause)) => io::Error::other(cause),
            Err(_) => io::ErrorKind::TimedOut.into(),
        };
        Err(self.broken(cause))
    }

    fn broken(&self, cause: io::Error) -> ClientError {
        ClientError::Broken { server: self.0.endpoint.to_string(), cause }
    }
}

/// The node that runs in `data`, once it has started.
async fn serving(data: &Path) -> Result<Local, DataFolderError> {
    let started = tokio::time::Instant::now();
    loop {
        let data = data.to_owned();
        match blocking(move || Local::serving(&data)).await {
            Err(DataFolderError::NotServing(_)) if started.elapsed() < STARTING => {
                tokio::time::sleep(Duration::from_millis(25)).await;
            }
            found => return found,
        }
    }
}

/// An answer whose body is still to come. Reading it to the end frees its connection for reuse.
pub(crate) struct Answer {
    client: Client,
    connection: Option<Connection>,
    response: Response<Incoming>,
}

impl Answer {
    async fn next(&mut self) -> Result<Option<Bytes>, ClientError> {
        let body = self.response.body_mut();
        while let Some(frame) = self.client.within(SILENCE, async { body.frame().await.transpose() }).await? {
            if let Ok(bytes) = frame.into_data() {
                return Ok(Some(bytes));
            }
        }
        self.client.0.idle.lock().extend(self.connection.take());
        Ok(None)
    }

    async fn whole(&mut self) -> Result<Vec<u8>, ClientError> {
        let mut whole = Vec::new();
        while let Some(bytes) = self.next().await? {
            if whole.len() + bytes.len() > MAX_ANSWER_BYTES {
                return Err(ClientError::Nonsense("the answer is too long"));
            }
            whole.extend_from_slice(&bytes);
        }
        Ok(whole)
    }

    pub(crate) async fn json<T: DeserializeOwned>(mut self) -> Result<T, ClientError> {
        Ok(serde_json::from_slice(&self.whole().await?)?)
    }
}
