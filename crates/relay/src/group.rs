//! This node's member of the directory's Raft group: a thread that owns it, and a handle to ask it things.

mod actor;
mod database;
mod post;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use covey_directory::member::{self, ELECTION_TICKS, Envelope, Reply, Request};
use covey_directory::{
    Answer, Code, IdentityId, Query, Refusal, Sender, Signed, Signer, Status, Survey, View, witness,
};
use covey_membership::{Liveness, Membership, Roster};
use covey_model::{ClusterId, NodeId, Timing};
use parking_lot::Mutex;
use tokio::sync::{broadcast, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::actor::{Actor, Event};
use self::post::Post;
pub(crate) use self::post::gather;

/// Events that wait for the thread. Whoever finds the queue full waits in turn.
const QUEUE: usize = 1024;

/// A handle on the member. Every request works on any node, and goes through the leader.
#[derive(Clone)]
pub struct Group(Arc<Shared>);

struct Shared {
    events: mpsc::Sender<Event>,
    board: Arc<Board>,
    timing: Timing,
    /// How the cluster's witness is doing, if it has one.
    witness: watch::Sender<Option<member::Liveness>>,
    /// Takes the mail for it while a line is open.
    to_witness: Mutex<Option<mpsc::Sender<Envelope>>>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

/// What the thread shows of the member.
struct Board {
    status: watch::Sender<Status>,
    is_awake: watch::Sender<bool>,
    changes: broadcast::Sender<(IdentityId, u64)>,
    /// The effects key and the anchor key.
    keys: Mutex<[Signer; 2]>,
}

/// What the member needs to know of the cluster.
#[derive(Clone, PartialEq, Eq)]
struct Company {
    cluster: Option<ClusterId>,
    others: BTreeMap<String, member::Liveness>,
}

impl Company {
    fn of(roster: &Roster, witness: Option<member::Liveness>) -> Self {
        let liveness = |liveness| match liveness {
            Liveness::Online => member::Liveness::Online,
            Liveness::Unknown => member::Liveness::Quiet,
            Liveness::Offline => member::Liveness::Offline,
        };
        let peers = roster.peers().map(|peer| (peer.id.to_string(), liveness(peer.liveness)));
        Self {
            cluster: roster.cluster.as_ref().map(|cluster| cluster.id),
            others: peers.chain(witness.map(|liveness| (witness::HOST.to_owned(), liveness))).collect(),
        }
    }
}

impl Group {
    /// Starts the member whose state is under `data`. One whose store cannot be used says so in its
    /// [standing](Self::standing), and the node runs without it.
    pub async fn start(
        data: &Path,
        membership: Membership,
        has_witness: bool,
        timing: Timing,
    ) -> io::Result<Self> {
        let (events, inbox) = mpsc::channel(QUEUE);
        let board = Arc::new(Board {
            status: watch::Sender::default(),
            is_awake: watch::Sender::new(true),
            changes: broadcast::Sender::new(QUEUE),
            keys: Mutex::new([(); 2].map(|()| Signer::from_seed(&rand::random()))),
        });
        let (tasks, stop) = (TaskTracker::new(), CancellationToken::new());
        let (witness, mut livenesses) = watch::channel(has_witness.then_some(member::Liveness::Quiet));
        let to_witness = Mutex::default();
        let group =
            Self(Arc::new(Shared { events, board: board.clone(), timing, witness, to_witness, tasks, stop }));

        let mut rosters = membership.watch();
        let company = Company::of(&rosters.borrow_and_update(), *livenesses.borrow_and_update());
        let post = Post::new(group.clone(), &membership);
        let actor = Actor::new(data.join("directory"), membership.id().to_string(), timing, board, post);
        let (opened, has_opened) = oneshot::channel();
        let (first, running) = (company.clone(), group.0.tasks.token());
        std::thread::Builder::new().name("directory".to_owned()).spawn(move || {
            actor.run(first, opened, inbox);
            drop(running);
        })?;
        group.spawn(group.clone().tick());
        group.spawn(group.clone().follow(rosters, livenesses, company));
        let _ = has_opened.await;
        Ok(group)
    }

    /// Ends the thread, and waits until it has closed its store.
    pub async fn stop(&self) {
        self.0.stop.cancel();
        self.tell(Event::Stop).await;
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }

    /// Commits a command.
    pub async fn submit(&self, signed: Signed) -> Result<Answer, Refusal> {
        match self.ask(Request::Command(Arc::new(signed))).await? {
            Reply::Answer(answer) => Ok(answer),
            _ => Err(Code::Unavailable.into()),
        }
    }

    /// Reads as a device, behind the read barrier.
    pub async fn query(&self, sender: Sender, query: Query) -> Result<View, Refusal> {
        self.view(Request::Query(sender, query)).await
    }

    /// Reads as a member, behind the read barrier.
    pub async fn survey(&self, survey: Survey) -> Result<View, Refusal> {
        self.view(Request::Survey(survey)).await
    }

    /// Goes on alone from this node's copy, unless a majority answers or another node has a newer one.
    pub async fn recover(&self) -> Result<(), Refusal> {
        self.ask(Request::Recover).await.map(drop)
    }

    /// Moves the vote of a node that is about to leave, and gives it none for a minute.
    pub async fn vacate(&self, node: &NodeId) -> Result<(), Refusal> {
        self.ask(Request::Vacate(node.to_string())).await.map(drop)
    }

    /// The same for the witness.
    pub(crate) async fn vacate_witness(&self) -> Result<(), Refusal> {
        self.ask(Request::Vacate(witness::HOST.to_owned())).await.map(drop)
    }

    /// Says how the witness is doing, or that there is none.
    pub(crate) fn see_witness(&self, liveness: Option<member::Liveness>) {
        self.0.witness.send_replace(liveness);
    }

    /// The mail for the witness from now on. What comes once this is dropped is lost.
    pub(crate) fn mail_for_witness(&self) -> mpsc::Receiver<Envelope> {
        let (queue, queued) = mpsc::channel(QUEUE);
        *self.0.to_witness.lock() = Some(queue);
        queued
    }

    /// Takes mail from the witness.
    pub(crate) async fn hear_witness(&self, mail: Vec<Envelope>) {
        self.tell(Event::Mail(witness::HOST.to_owned(), mail, None)).await;
    }

    /// Mail to the witness may have been lost.
    pub(crate) async fn miss_witness(&self) {
        self.tell(Event::Unreachable(witness::HOST.to_owned())).await;
    }

    /// The key with which this member records what happened outside the log.
    pub fn effects(&self) -> Signer {
        self.0.board.keys.lock()[0].clone()
    }

    /// The key with which it acts for an account or an administrator.
    pub fn anchor(&self) -> Signer {
        self.0.board.keys.lock()[1].clone()
    }

    /// Each identity whose version rises here, with that version.
    pub fn changes(&self) -> broadcast::Receiver<(IdentityId, u64)> {
        self.0.board.changes.subscribe()
    }

    /// The member's view of its group. A change in `applied` alone wakes nobody.
    pub fn standing(&self) -> watch::Receiver<Status> {
        self.0.board.status.subscribe()
    }

    async fn view(&self, request: Request) -> Result<View, Refusal> {
        match self.ask(request).await? {
            Reply::View(view) => Ok(view),
            _ => Err(Code::Unavailable.into()),
        }
    }

    async fn ask(&self, request: Request) -> Result<Reply, Refusal> {
        let Timing { election, directory_wait, .. } = self.0.timing;
        // The member gives up sooner, and says why, unless its own disk is what hangs.
        let limit = directory_wait + election * if matches!(request, Request::Recover) { 10 } else { 2 };
        let (reply, replied) = oneshot::channel();
        let asked = async {
            self.tell(Event::Ask(request, reply)).await;
            replied.await.ok()
        };
        tokio::time::timeout(limit, asked)
            .await
            .ok()
            .flatten()
            .unwrap_or_else(|| Err(Code::Unavailable.into()))
    }

    async fn tell(&self, event: Event) {
        // Once the thread has ended, the event is dropped, and with it any way to reply.
        let _ = self.0.events.send(event).await;
    }

    /// Runs a task until the member stops.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.0.tasks.spawn(self.0.stop.clone().run_until_cancelled_owned(task));
    }

    async fn tick(self) {
        let mut is_awake = self.0.board.is_awake.subscribe();
        while is_awake.wait_for(|&is_awake| is_awake).await.is_ok() {
            tokio::time::sleep(tick_of(&self.0.timing)).await;
            self.tell(Event::Tick).await;
        }
    }

    async fn follow(
        self,
        mut rosters: watch::Receiver<Arc<Roster>>,
        mut witness: watch::Receiver<Option<member::Liveness>>,
        mut known: Company,
    ) {
        while tokio::select! { it = rosters.changed() => it.is_ok(), it = witness.changed() => it.is_ok() } {
            let company = Company::of(&rosters.borrow_and_update(), *witness.borrow_and_update());
            if company != known {
                known = company.clone();
                self.tell(Event::Company(company)).await;
            }
        }
    }
}

fn tick_of(timing: &Timing) -> Duration {
    timing.election / ELECTION_TICKS as u32
}
