//! Mail between members, over the nodes' signed calls, so that it goes wherever those do.
//!
//! Each peer has one call under way at a time, which takes along all that has queued up. The reply brings
//! back what the peer had to say at once, so one round of Raft is one call.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use covey_acn::{Call, Refusal, Reply, Request, Transport};
use covey_directory::member::{Envelope, Liveness};
use covey_directory::{pack, unpack, witness};
use covey_membership::Membership;
use covey_model::NodeId;
use http::StatusCode;
use serde_bytes::ByteBuf;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::actor::Event;
use super::{Group, tick_of};

const ROUTE: &str = "directory/mail";
/// Mail that finds this much waiting is dropped. Raft sends again what matters.
const QUEUE: usize = 2048;
/// A call takes along no more mail once it has this much.
const CALL_BYTES: usize = 512 << 10;
/// How long mail that can wait does. It is what one command loses when the quicker follower fails.
const HOLD_BACK: Duration = Duration::from_millis(4);

pub(super) struct Post {
    group: Group,
    transport: Transport,
    runtime: Handle,
    queues: HashMap<String, mpsc::Sender<Envelope>>,
    /// The peers that are on the line during this turn.
    lines: HashMap<String, oneshot::Sender<Vec<Envelope>>>,
}

impl Post {
    pub(super) fn new(group: Group, membership: &Membership) -> Self {
        let answering = group.clone();
        membership.routes().add(ROUTE, move |call| answer(answering.clone(), call));
        let transport = membership.transport().clone();
        Self { group, transport, runtime: Handle::current(), queues: HashMap::new(), lines: HashMap::new() }
    }

    pub(super) fn hold(&mut self, host: String, line: Option<oneshot::Sender<Vec<Envelope>>>) {
        self.lines.extend(line.map(|line| (host, line)));
    }

    pub(super) fn hang_up(&mut self) {
        self.lines.clear();
    }

    /// A courier ends with its queue.
    pub(super) fn keep_only(&mut self, hosts: &BTreeMap<String, Liveness>) {
        self.queues.retain(|host, _| hosts.contains_key(host));
    }

    pub(super) fn send(&mut self, mail: Vec<(String, Envelope)>) {
        let mut replies = HashMap::<_, Vec<_>>::new();
        for (host, envelope) in mail {
            match self.lines.contains_key(&host) && !envelope.is_ordered() {
                true => replies.entry(host).or_default().push(envelope),
                false => self.queue(&host, envelope),
            }
        }
        for (host, mail) in replies {
            let unsent = self.lines.remove(&host).and_then(|line| line.send(mail).err());
            unsent.into_iter().flatten().for_each(|envelope| self.queue(&host, envelope));
        }
    }

    fn queue(&mut self, host: &str, envelope: Envelope) {
        if host == witness::HOST {
            if let Some(queue) = &*self.group.0.to_witness.lock() {
                let _is_lost = queue.try_send(envelope);
            }
            return;
        } else if !self.queues.contains_key(host)
            && let Ok(peer) = host.parse()
        {
            let (queue, queued) = mpsc::channel(QUEUE);
            let _within = self.runtime.enter();
            self.group.spawn(carry(self.group.clone(), self.transport.clone(), peer, queued));
            self.queues.insert(host.to_owned(), queue);
        }
        if let Some(queue) = self.queues.get(host) {
            let _is_full = queue.try_send(envelope);
        }
    }
}

async fn carry(group: Group, transport: Transport, peer: NodeId, mut queued: mpsc::Receiver<Envelope>) {
    let timing = group.0.timing;
    while let Some(first) = queued.recv().await {
        let packed = gather(first, &mut queued).await;
        let request = Request::post(ROUTE, pack(&packed).into()).query("format", Envelope::FORMAT);
        let called =
            transport.call(&peer, request.timeout(timing.connect_timeout + 4 * timing.election)).await;
        match called.map_err(|error| error.to_string()).and_then(|reply| open(&reply)) {
            Ok(mail) if mail.is_empty() => {}
            Ok(mail) => group.tell(Event::Mail(peer.to_string(), mail, None)).await,
            Err(error) => {
                tracing::debug!(%peer, error, "mail of the directory was lost");
                while queued.try_recv().is_ok() {}
                group.tell(Event::Unreachable(peer.to_string())).await;
                tokio::time::sleep(2 * tick_of(&timing)).await;
            }
        }
    }
}

/// The envelopes for one call.
pub(crate) async fn gather(first: Envelope, queued: &mut mpsc::Receiver<Envelope>) -> Vec<ByteBuf> {
    let (due, mut next) = (Instant::now() + HOLD_BACK, Some(first));
    let (mut packed, mut bytes, mut can_wait) = (Vec::new(), 0, true);
    while let Some(envelope) = next {
        let one = pack(&envelope);
        bytes += one.len();
        can_wait &= envelope.can_wait;
        packed.push(one.into());
        next = match (bytes < CALL_BYTES, can_wait) {
            (false, _) => None,
            (true, false) => queued.try_recv().ok(),
            (true, true) => timeout_at(due, queued.recv()).await.ok().flatten(),
        };
    }
    packed
}

async fn answer(group: Group, call: Call) -> Result<Reply, Refusal> {
    call.require_format(Envelope::FORMAT)?;
    let mail = open(&call.body).map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))?;
    let (line, replied) = oneshot::channel();
    let handled = async {
        group.tell(Event::Mail(call.from.to_string(), mail, Some(line))).await;
        replied.await.ok()
    };
    // A slow disk must not look like a dead node. Mail that comes later goes in a call of its own.
    let mail = tokio::time::timeout(group.0.timing.election, handled).await.ok().flatten();
    let packed: Vec<_> = mail.iter().flatten().map(|envelope| ByteBuf::from(pack(envelope))).collect();
    Ok(Reply::bytes(pack(&packed).into()))
}

/// A body is a list of envelopes that were packed one by one.
fn open(body: &[u8]) -> Result<Vec<Envelope>, String> {
    let opened = unpack::<Vec<ByteBuf>>(body).and_then(|packed| packed.iter().map(|it| unpack(it)).collect());
    opened.map_err(|error| format!("this is not mail of the directory: {error}"))
}
