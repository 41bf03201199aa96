//! The host's ends of its tunnels.

use std::collections::{BTreeSet, HashMap};
use std::error::Error;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use covey_model::NodeId;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http2::{self, SendRequest};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{FRAME_BYTES, Pipe, STREAM_WINDOW_BYTES, Tasks, Turns, WINDOW_BYTES};
use crate::listen::Accepted;
use crate::{PublicKey, Trust};

/// The way into one tunnel.
#[derive(Clone)]
pub(crate) struct Sender(SendRequest<Full<Bytes>>, Turns);

impl Sender {
    pub(crate) async fn send(
        mut self,
        request: http::Request<Full<Bytes>>,
    ) -> hyper::Result<http::Response<Incoming>> {
        let (head, body) = request.into_parts();
        self.0.send_request(http::Request::from_parts(head, self.1.take(body).await)).await
    }
}

/// One tunnel for each member that has opened one. A new one replaces the old, which is probably dead.
#[derive(Default)]
pub(crate) struct Guests {
    tunnels: Mutex<HashMap<NodeId, Guest>>,
    open: watch::Sender<BTreeSet<NodeId>>,
}

struct Guest {
    key: PublicKey,
    /// Tells this tunnel from the guest's next.
    serial: u64,
    /// None before the tunnel is open and after it has broken.
    sender: Option<Sender>,
    _task: AbortOnDropHandle<()>,
}

impl Guests {
    pub(crate) fn admit(self: &Arc<Self>, node: NodeId, key: PublicKey, upgrade: OnUpgrade, ping: Duration) {
        let (guests, guest, serial) = (Arc::downgrade(self), node.clone(), rand::random());
        let host = async move {
            let opened = |sender| set_sender(&guests, &guest, serial, Some(sender));
            if let Err(error) = run(upgrade, ping, opened).await {
                tracing::debug!(%guest, %error, "a tunnel broke");
            }
            set_sender(&guests, &guest, serial, None);
        };
        self.change(|tunnels| {
            let _task = AbortOnDropHandle::new(tokio::spawn(host));
            tunnels.insert(node, Guest { key, serial, sender: None, _task });
        });
    }

    /// Hangs up on those who are no longer members.
    pub(crate) fn keep_members(&self, trust: &Trust) {
        let is_member = |node: &NodeId, key| trust.members.get(node).is_some_and(|member| member.key == key);
        self.change(|tunnels| tunnels.retain(|node, guest| is_member(node, guest.key)));
    }

    pub(crate) fn close(&self) {
        self.change(HashMap::clear);
    }

    pub(crate) fn watch(&self) -> watch::Receiver<BTreeSet<NodeId>> {
        self.open.subscribe()
    }

    pub(crate) fn sender(&self, node: &NodeId) -> Option<Sender> {
        self.tunnels.lock().get(node)?.sender.clone()
    }

    fn change(&self, change: impl FnOnce(&mut HashMap<NodeId, Guest>)) {
        let mut tunnels = self.tunnels.lock();
        change(&mut tunnels);
        let open = tunnels.iter().filter(|(_, guest)| guest.sender.is_some()).map(|(node, _)| node.clone());
        let open: BTreeSet<_> = open.collect();
        self.open.send_if_modified(|held| std::mem::replace(held, open.clone()) != open);
    }
}

fn set_sender(guests: &Weak<Guests>, node: &NodeId, serial: u64, sender: Option<Sender>) {
    let Some(guests) = guests.upgrade() else { return };
    guests.change(|tunnels| {
        if let Some(guest) = tunnels.get_mut(node).filter(|guest| guest.serial == serial) {
            guest.sender = sender;
        }
    });
}

async fn run(
    upgrade: OnUpgrade,
    ping: Duration,
    opened: impl FnOnce(Sender),
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let (tasks, _owner) = Tasks::new();
    let pipe = Pipe::<Accepted>::new(upgrade.await?).await?;
    let (sender, connection) = http2::Builder::new(tasks)
        .timer(TokioTimer::new())
        .keep_alive_interval(ping)
        .keep_alive_timeout(ping * 2)
        .keep_alive_while_idle(true)
        .max_frame_size(FRAME_BYTES)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_local_error_reset_streams(None)
        .handshake(TokioIo::new(pipe))
        .await?;
    opened(Sender(sender, Turns::new()));
    Ok(connection.await?)
}
