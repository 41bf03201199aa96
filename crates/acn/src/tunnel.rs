//! The reverse tunnel, by which a node that cannot be called is called all the same.
//!
//! The *guest* opens a WebSocket to a member, its *host*, because that is what proxies let through. Inside
//! it the roles turn round: the host is an HTTP/2 client and the guest its server. HTTP/2 brings the
//! multiplexing, the flow control and the pings. The calls inside are signed like any other.

mod guests;
mod pipe;
mod turns;

use std::convert::Infallible;
use std::time::Duration;

use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::upgrade::Upgraded;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio_util::sync::{CancellationToken, DropGuard};

pub(crate) use self::guests::{Guests, Sender};
use self::pipe::Pipe;
use self::turns::Turns;
use crate::{Server, Stream};

pub(crate) const ROUTE: &str = "tunnel";

/// A heartbeat waits for this much of each large body that is going out.
const FRAME_BYTES: u32 = 64 << 10;
/// A chunk and its headers pass without waiting for a round trip.
const STREAM_WINDOW_BYTES: u32 = 1280 << 10;
const MAX_STREAMS: u32 = 1024;
/// Room for every stream's window, so that no call waits for the credit that another holds.
const WINDOW_BYTES: u32 = MAX_STREAMS * STREAM_WINDOW_BYTES;

/// The guest's end of a tunnel. Dropping it hangs up.
pub struct Tunnel {
    pub(crate) socket: Upgraded,
    pub(crate) ping: Duration,
}

impl Tunnel {
    /// Lets `server` answer what comes through, until the tunnel breaks or its host stops answering pings.
    pub async fn serve(self, server: Server) {
        let Ok(pipe) = Pipe::<Stream>::new(self.socket).await else { return };
        let (tasks, _owner) = Tasks::new();
        let turns = Turns::new();
        let answer = service_fn(move |request| {
            let (server, turns) = (server.clone(), turns.clone());
            async move {
                let (head, body) = server.handle(request).await.into_parts();
                Ok::<_, Infallible>(http::Response::from_parts(head, turns.take(body).await))
            }
        });
        let connection = http2::Builder::new(tasks)
            .timer(TokioTimer::new())
            .keep_alive_interval(self.ping)
            .keep_alive_timeout(self.ping * 2)
            .max_frame_size(FRAME_BYTES)
            .max_concurrent_streams(MAX_STREAMS)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            // A cancelled download resets many streams at once, and is no attack.
            .max_pending_accept_reset_streams(MAX_STREAMS as usize)
            .max_local_error_reset_streams(None)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(pipe), answer);
        if let Err(error) = connection.await {
            tracing::debug!(%error, "the tunnel broke");
        }
    }
}

/// Runs the tasks that HTTP/2 starts, for no longer than their tunnel lasts.
#[derive(Clone)]
struct Tasks(CancellationToken);

impl Tasks {
    fn new() -> (Self, DropGuard) {
        let ended = CancellationToken::new();
        (Self(ended.clone()), ended.drop_guard())
    }
}

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, task: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}
