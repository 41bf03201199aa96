//! A device's [`Link`]: HTTP to whichever node of its cluster answers.

mod socket;
mod way;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use covey_workspace::{Heard, Link, LinkError, Reply, Request, Socket};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::header::{AUTHORIZATION, HOST};
use http::{HeaderValue, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

pub(crate) use self::way::Way;
use super::endpoint::{Connection, Endpoint};
use super::{ClientError, MAX_ANSWER_BYTES, SILENCE, login};
use crate::data_folder::DataFolderError;
use crate::error::Error;
use crate::output::Output;

/// Long enough for an election. A node that finds no majority has waited for one itself before it says so.
const PATIENCE: Duration = Duration::from_secs(4);

/// The next node is tried beside one that has not connected in this time.
const HEAD_START: Duration = Duration::from_millis(500);

/// While an answer is awaited, the node is asked this often whether it is still there, and has this long to say.
const PULSE: Duration = Duration::from_secs(2);
const PULSE_LIMIT: Duration = Duration::from_secs(6);

/// A longer body can fill the line and hold up the pulse.
const SMALL_BODY_BYTES: usize = 64 << 10;

/// The slowest line on which a frame still gets through.
const SLOWEST_BYTES_A_SECOND: u64 = 16 << 10;

pub(crate) struct Relays {
    runtime: Handle,
    data: PathBuf,
    out: Output,
    ways: Vec<Way>,
    state: Mutex<State>,
    /// Asked for once, when the first request needs it.
    login: OnceLock<HeaderValue>,
}

#[derive(Default)]
struct State {
    /// The way to try first.
    preferred: usize,
    /// Never more than there were requests at once.
    idle: Vec<Open>,
    has_first_answered: bool,
}

/// A connection to a node.
struct Open {
    way: usize,
    endpoint: Arc<Endpoint>,
    /// The node's own secret, if it runs in the device's data folder.
    bearer: Option<HeaderValue>,
    connection: Connection,
}

impl Relays {
    /// `ways` is not empty. The link blocks, so it must be used off the runtime's own threads.
    pub(crate) fn new(data: &Path, ways: Vec<Way>, out: Output) -> Self {
        let (state, login) = Default::default();
        Self { runtime: Handle::current(), data: data.to_owned(), out, ways, state, login }
    }

    /// Whether the first way has led to a directory.
    pub(crate) fn has_first_answered(&self) -> bool {
        self.state.lock().has_first_answered
    }

    async fn exchange(&self, request: &Request) -> Result<Reply, Error> {
        let mut open = self.open().await?;
        let mut request = request.clone();
        if request.logs_in {
            request.headers.insert(AUTHORIZATION, self.credentials(&open)?);
        }
        let (head, body) = open.send(&request).await?.into_parts();
        let body = whole(body).await.map_err(|cause| broken(&open.endpoint, cause))?;
        let mut state = self.state.lock();
        state.has_first_answered |= open.way == 0 && head.status.is_success();
        if open.way == state.preferred {
            state.idle.push(open);
        }
        Ok(Reply { status: head.status, body })
    }

    fn credentials(&self, open: &Open) -> Result<HeaderValue, ClientError> {
        if let Some(known) = open.bearer.as_ref().or(self.login.get()) {
            return Ok(known.clone());
        }
        let (basic, _) = login::basic(&open.endpoint.to_string())?;
        Ok(self.login.get_or_init(|| basic).clone())
    }

    async fn open(&self) -> Result<Open, Error> {
        loop {
            let idle = self.state.lock().idle.pop();
            let Some(mut open) = idle else { break };
            if matches!(timeout(PULSE_LIMIT, open.connection.sender.ready()).await, Ok(Ok(()))) {
                return Ok(open);
            }
        }
        let open = self.race().await?;
        self.state.lock().preferred = open.way;
        Ok(open)
    }

    /// The first way to connect. If none does, the error is that of the way that the user knows best.
    async fn race(&self) -> Result<Open, Error> {
        let preferred = self.state.lock().preferred;
        let mut untried = (preferred..self.ways.len()).chain(0..preferred).peekable();
        let (mut racing, mut first_error) = (FuturesUnordered::new(), None);
        loop {
            racing.extend(untried.next().map(|way| async move { (way, self.connect(way).await) }));
            let patience = if untried.peek().is_some() { HEAD_START } else { Duration::MAX };
            match timeout(patience, racing.next()).await {
                Ok(Some((_, Ok(open)))) => return Ok(open),
                Ok(Some((0, Err(error)))) => first_error = Some(error),
                Ok(Some(_)) | Err(_) => {}
                Ok(None) => {
                    return Err(first_error.unwrap_or(DataFolderError::NoNode(self.data.clone()).into()));
                }
            }
        }
    }

    async fn connect(&self, way: usize) -> Result<Open, Error> {
        let (endpoint, connection, bearer) = self.ways[way].connect(&self.data, self.out).await?;
        Ok(Open { way, endpoint: Arc::new(endpoint), bearer, connection })
    }

    fn classify(&self, error: Error) -> LinkError {
        let may_pass = match &error {
            Error::Client(error) => error.is_transient(),
            Error::DataFolder(DataFolderError::NoNode(_)) => self.ways.len() > 1,
            Error::DataFolder(DataFolderError::NotServing(_)) => true,
            _ => false,
        };
        if may_pass { LinkError::Down(error.into()) } else { LinkError::Unusable(error.into()) }
    }
}

impl Link for Relays {
    fn send(&self, request: &Request) -> Result<Reply, LinkError> {
        self.runtime.block_on(self.exchange(request)).map_err(|error| self.classify(error))
    }

    fn listen(&self, request: &Request, hear: Box<dyn Fn(Heard) + Send>) -> Result<Socket, LinkError> {
        let listening = async { Ok(socket::listen(self.open().await?, request.clone(), hear).await?) };
        self.runtime.block_on(listening).map_err(|error| self.classify(error))
    }

    fn turn_elsewhere(&self) {
        let mut state = self.state.lock();
        state.preferred = (state.preferred + 1) % self.ways.len();
        state.idle.clear();
    }

    fn patience(&self) -> Duration {
        PATIENCE
    }
}

impl Open {
    /// Waits for as long as the node shows signs of life, since a long wait may be its own for a majority.
    async fn send(&mut self, request: &Request) -> Result<Response<Incoming>, ClientError> {
        let Self { endpoint, connection, .. } = self;
        let limit = SILENCE + Duration::from_secs(request.body.len() as u64 / SLOWEST_BYTES_A_SECOND);
        let pulse = async {
            loop {
                sleep(PULSE).await;
                if request.body.len() <= SMALL_BODY_BYTES && !is_alive(endpoint).await {
                    break;
                }
            }
        };
        tokio::select! {
            biased;
            response = send_on(endpoint, connection, request) => response,
            _ = timeout(limit, pulse) => Err(broken(endpoint, io::ErrorKind::TimedOut.into())),
        }
    }
}

async fn send_on(
    endpoint: &Endpoint,
    connection: &mut Connection,
    request: &Request,
) -> Result<Response<Incoming>, ClientError> {
    let mut sent = http::Request::builder()
        .method(&request.method)
        .uri(format!("{}{}", endpoint.url().path(), request.uri))
        .header(HOST, endpoint.url().authority())
        .body(Full::new(request.body.clone()).map_err(|never| match never {}).boxed_unsync())?;
    sent.headers_mut().extend(request.headers.clone());
    connection.sender.send_request(sent).await.map_err(|cause| broken(endpoint, io::Error::other(cause)))
}

async fn is_alive(endpoint: &Endpoint) -> bool {
    let probe = async { send_on(endpoint, &mut endpoint.connect().await?, &Request::get("/healthz")).await };
    matches!(timeout(PULSE_LIMIT, probe).await, Ok(Ok(_)))
}

async fn whole(body: Incoming) -> io::Result<Bytes> {
    let (mut body, mut whole) = (Limited::new(body, MAX_ANSWER_BYTES), Vec::new());
    while let Some(frame) = timeout(SILENCE, body.frame()).await? {
        whole.extend_from_slice(&frame.map_err(io::Error::other)?.into_data().unwrap_or_default());
    }
    Ok(whole.into())
}

fn broken(endpoint: &Endpoint, cause: io::Error) -> ClientError {
    ClientError::Broken { server: endpoint.to_string(), cause }
}
