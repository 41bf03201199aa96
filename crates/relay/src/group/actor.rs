//! The thread that owns the member. All that has queued up during one turn goes into the next, so the
//! busier it is, the more commands share each write.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use covey_directory::member::{
    ELECTION_TICKS, Envelope, Halt, Input, Member, Output, Reply, Request, Settings,
};
use covey_directory::{Code, Fault, Refusal, Status, StoreError};
use covey_model::{Time, Timing};
use tokio::sync::{mpsc, oneshot};

use super::database::Database;
use super::post::Post;
use super::{Board, Company, QUEUE, tick_of};

/// Between tries to open a store that was failing.
const RETRY_TICKS: u64 = 5 * ELECTION_TICKS;

type Caller = oneshot::Sender<Result<Reply, Refusal>>;

pub(super) enum Event {
    Tick,
    Company(Company),
    Ask(Request, Caller),
    /// From this node. If it is still on the line, there is a way to send mail back with the reply.
    Mail(String, Vec<Envelope>, Option<oneshot::Sender<Vec<Envelope>>>),
    Unreachable(String),
    Stop,
}

enum State {
    Running(Box<Member<Database>>),
    /// Why not, and in how many ticks to try again.
    Down(String, Option<u64>),
}

pub(super) struct Actor {
    folder: PathBuf,
    host: String,
    timing: Timing,
    board: Arc<Board>,
    post: Post,
    company: Company,
    state: State,
    inputs: Vec<Input>,
    callers: HashMap<u64, Caller>,
    asked: u64,
}

impl Actor {
    pub(super) fn new(folder: PathBuf, host: String, timing: Timing, board: Arc<Board>, post: Post) -> Self {
        let (company, state) =
            (Company { cluster: None, others: [].into() }, State::Down(String::new(), None));
        Self {
            folder,
            host,
            timing,
            board,
            post,
            company,
            state,
            inputs: Vec::new(),
            callers: HashMap::new(),
            asked: 0,
        }
    }

    pub(super) fn run(
        mut self,
        company: Company,
        opened: oneshot::Sender<()>,
        mut inbox: mpsc::Receiver<Event>,
    ) {
        self.company = company;
        self.open();
        self.turn();
        let _ = opened.send(());
        let mut events = Vec::new();
        while inbox.blocking_recv_many(&mut events, QUEUE) > 0 {
            // However long the disk took, it counts as one tick: the others' silence meanwhile proves nothing.
            let mut has_ticked = false;
            for event in events.drain(..) {
                match event {
                    Event::Tick => has_ticked = true,
                    Event::Company(company) => self.follow(company),
                    Event::Ask(request, caller) => {
                        self.asked += 1;
                        self.callers.insert(self.asked, caller);
                        self.inputs.push(Input::Ask(self.asked, request));
                    }
                    Event::Mail(host, mail, line) => {
                        self.inputs
                            .extend(mail.into_iter().map(|it| Input::Mail(host.clone(), Box::new(it))));
                        self.post.hold(host, line);
                    }
                    Event::Unreachable(host) => self.inputs.push(Input::Unreachable(host)),
                    Event::Stop => return,
                }
            }
            if has_ticked {
                self.tick();
            }
            self.turn();
        }
    }

    fn tick(&mut self) {
        match &mut self.state {
            State::Running(_) => self.inputs.push(Input::Tick),
            State::Down(_, Some(0)) => self.open(),
            State::Down(_, retry) => *retry = retry.map(|ticks| ticks - 1),
        }
    }

    fn follow(&mut self, company: Company) {
        let has_moved = company.cluster != self.company.cluster;
        self.post.keep_only(&company.others);
        self.company = company;
        match has_moved {
            true => self.open(),
            false => self.inputs.push(Input::Roster(self.company.others.clone())),
        }
    }

    /// Each cluster has its own file, so a node that moves to another destroys nothing.
    fn path(&self) -> Option<PathBuf> {
        self.company.cluster.as_ref().map(|cluster| self.folder.join(format!("{cluster}.db")))
    }

    fn open(&mut self) {
        self.go_down("this node is in no cluster; found or join one".to_owned(), None);
        let (Some(cluster), Some(path)) = (&self.company.cluster, self.path()) else { return };
        let patience = self.timing.directory_wait.div_duration_f64(tick_of(&self.timing)).ceil() as u64;
        let settings = Settings {
            // So that the test of linearizability can show that it would notice. No release build has this.
            skips_barrier: cfg!(debug_assertions) && std::env::var_os("COVEY_SKIP_READ_BARRIER").is_some(),
            ..Settings::new(&cluster.to_string(), &self.host, rand::random(), patience)
        };
        match Database::open(&path).map_err(Fault::from).and_then(|store| Member::open(store, settings)) {
            Ok(member) => {
                *self.board.keys.lock() = [member.effects(), member.anchor()];
                self.inputs.push(Input::Roster(self.company.others.clone()));
                self.state = State::Running(Box::new(member));
            }
            Err(fault) => self.fail(&fault),
        }
    }

    fn turn(&mut self) {
        let inputs = std::mem::take(&mut self.inputs);
        let Self { state, board, post, callers, .. } = self;
        let outcome = match state {
            State::Down(..) => Ok(()),
            State::Running(member) => {
                member.turn(Time::now().millis().max(0).cast_unsigned(), inputs, &mut |outputs| {
                    let mut mail = Vec::new();
                    for output in outputs {
                        match output {
                            Output::Mail(host, envelope) => mail.push((host, *envelope)),
                            Output::Reply(number, reply) => {
                                if let Some(caller) = callers.remove(&number) {
                                    let _has_left = caller.send(*reply);
                                }
                            }
                            Output::Changed(identity, version) => {
                                drop(board.changes.send((identity, version)))
                            }
                        }
                    }
                    post.send(mail);
                })
            }
        };
        self.post.hang_up();
        match outcome {
            Ok(()) => {}
            Err(Halt::Fault(fault)) => self.fail(&fault),
            Err(Halt::StartOver(why)) => self.start_over(why),
        }
        self.show();
    }

    fn fail(&mut self, fault: &Fault) {
        let path = self.path().unwrap_or_default();
        let (remedy, retry) = match fault {
            Fault::Store(StoreError::Failing(_)) => ("it will try again; check the disk", Some(RETRY_TICKS)),
            Fault::Entry { .. } => ("upgrade Covey on this node", None),
            _ if self.company.others.is_empty() => ("it is the only copy, so restore it from a backup", None),
            _ => (
                "if another node has a sound copy, stop this one, move that file away and start it; then see \
                 `covey directory status`",
                None,
            ),
        };
        let why = format!("the directory has halted on this node, at {}: {fault}; {remedy}", path.display());
        tracing::error!("{why}");
        self.go_down(why, retry);
    }

    fn start_over(&mut self, why: &str) {
        let is_empty = matches!(&self.state, State::Running(member) if member.status().is_empty);
        self.go_down(why.to_owned(), None);
        match Database::retire(&self.path().unwrap_or_default(), !is_empty) {
            Ok(None) => tracing::debug!("this node begins the directory anew: {why}"),
            Ok(Some(kept)) => {
                tracing::warn!("this node's copy of the directory is now {}: {why}", kept.display())
            }
            Err(error) => return self.fail(&error.into()),
        }
        self.open();
    }

    /// Closes the member, if there is one.
    fn go_down(&mut self, why: String, retry: Option<u64>) {
        self.state = State::Down(why, retry);
        self.inputs.clear();
        self.callers.clear();
    }

    fn show(&mut self) {
        let (status, is_awake) = match &self.state {
            State::Running(member) => (member.status(), !member.is_resting()),
            State::Down(why, retry) => {
                // The cause names a path, which is for administrators.
                self.callers.drain().for_each(|(_, caller)| drop(caller.send(Err(Code::Unavailable.into()))));
                let is_empty = self.company.cluster.is_none();
                (Status { fault: Some(why.clone()), is_empty, ..Status::default() }, retry.is_some())
            }
        };
        self.board.is_awake.send_if_modified(|shown| std::mem::replace(shown, is_awake) != is_awake);
        self.board.status.send_if_modified(|shown| {
            shown.applied = status.applied;
            let has_changed = *shown != status;
            *shown = status;
            has_changed
        });
    }
}
