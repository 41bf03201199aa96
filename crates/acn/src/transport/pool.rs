//! Sending one request: over the connections that are kept open to a peer, or down a tunnel.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::body::{self, BodyError};
use crate::listen::HEADER_TIMEOUT;
use crate::tunnel::Sender;
use crate::{ConnectError, Connection, MAX_BODY_BYTES, NodeUrl, Security, connect};

/// Further calls wait their turn.
const MAX_CALLS: usize = 128;
const MAX_IDLE: usize = 32;
/// Short of the time after which the peer hangs up, so that the two rarely cross.
const IDLE_LIMIT: Duration = HEADER_TIMEOUT.saturating_sub(Duration::from_secs(5));

/// Why an exchange brought no reply.
pub(crate) enum Failure {
    Connect(String, ConnectError),
    /// A kept connection turned out dead. A new one may well work.
    Stale,
    Interrupted,
    TooLarge,
}

/// Where connections lead and what they were checked against. One is reused only for the same.
#[derive(Clone, PartialEq)]
pub(super) struct Destination {
    pub(super) url: NodeUrl,
    pub(super) security: Security,
}

struct Idle {
    connection: Connection<Full<Bytes>>,
    destination: Destination,
    since: Instant,
}

pub(super) struct Pool {
    calls: Semaphore,
    /// Oldest first.
    idle: Mutex<VecDeque<Idle>>,
}

impl Default for Pool {
    fn default() -> Self {
        Self { calls: Semaphore::new(MAX_CALLS), idle: Mutex::default() }
    }
}

impl Pool {
    /// Sends one request and reads its whole reply. Dropping the future closes the connection it used.
    pub(super) async fn exchange(
        &self,
        destination: Destination,
        request: http::Request<Full<Bytes>>,
        connect_timeout: Duration,
    ) -> Result<http::Response<Bytes>, Failure> {
        let _turn = self.calls.acquire().await;
        let (mut connection, broken) = match self.take(&destination) {
            Some(connection) => (connection, Failure::Stale),
            None => {
                let opened = connect(&destination.url, destination.security, connect_timeout).await;
                (
                    opened.map_err(|cause| Failure::Connect(destination.url.to_string(), cause))?,
                    Failure::Interrupted,
                )
            }
        };
        let sent = async {
            connection.sender.ready().await?;
            connection.sender.send_request(request).await
        };
        let Ok(response) = sent.await else {
            // Whatever ended this connection has probably ended the others too.
            self.close_idle();
            return Err(broken);
        };
        let response = read_whole(response).await?;
        self.keep(Idle { connection, destination, since: Instant::now() });
        Ok(response)
    }

    pub(super) fn close_idle(&self) {
        self.idle.lock().clear();
    }

    /// The one used last: its buffers and its congestion window are warm.
    fn take(&self, destination: &Destination) -> Option<Connection<Full<Bytes>>> {
        let mut idle = self.idle.lock();
        while idle.pop_front_if(|oldest| oldest.since.elapsed() > IDLE_LIMIT).is_some() {}
        std::iter::from_fn(|| idle.pop_back())
            .find(|kept| kept.destination == *destination && !kept.connection.sender.is_closed())
            .map(|kept| kept.connection)
    }

    fn keep(&self, kept: Idle) {
        let mut idle = self.idle.lock();
        if idle.len() == MAX_IDLE {
            idle.pop_front();
        }
        idle.push_back(kept);
    }
}

pub(crate) async fn send_down(
    tunnel: Sender,
    request: http::Request<Full<Bytes>>,
) -> Result<http::Response<Bytes>, Failure> {
    read_whole(tunnel.send(request).await.map_err(|_| Failure::Stale)?).await
}

pub(super) async fn read_whole(response: http::Response<Incoming>) -> Result<http::Response<Bytes>, Failure> {
    let (head, body) = response.into_parts();
    let body = body::collect(body, MAX_BODY_BYTES).await.map_err(|error| match error {
        BodyError::TooLarge(_) => Failure::TooLarge,
        BodyError::CutShort => Failure::Interrupted,
    })?;
    Ok(http::Response::from_parts(head, body))
}
