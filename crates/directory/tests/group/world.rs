//! Members on simulated disks, clocks and wires. One seed decides everything.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use covey_directory::member::{
    ELECTION_TICKS, Halt, Input, Liveness, Member, Output, Reply, Request, Settings,
};
use covey_directory::wire::CellView;
use covey_directory::{
    Answer, Batch, Change, Code, Command, Fault, Hash, Query, Refusal, Signed, Status, Store, StoreError,
    Target, View, pack, unpack, witness,
};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::contest::{self, Contender};

pub(crate) const CLUSTER: &str = "simulated";
/// The milliseconds of one step. Members tick at every fifth.
const STEP: u64 = 10;
pub(crate) const SECOND: u64 = 1000 / STEP;
pub(crate) type Pairs = BTreeMap<String, Vec<u8>>;

#[derive(Default)]
pub(crate) struct Platter {
    pub(crate) pairs: Pairs,
    pub(crate) commits: Vec<Batch>,
    /// The power fails at the next commit: before it is durable, or after.
    pub(crate) fails: Option<bool>,
}

#[derive(Clone, Default)]
pub(crate) struct Disk(pub Rc<RefCell<Platter>>);

impl Store for Disk {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        Store::get(&self.0.borrow().pairs, key)
    }

    fn range(&self, after: &str, before: &str, limit: usize) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        Store::range(&self.0.borrow().pairs, after, before, limit)
    }

    fn commit(&mut self, batch: &Batch) -> Result<(), StoreError> {
        let platter = &mut *self.0.borrow_mut();
        if platter.fails != Some(false) {
            platter.pairs.commit(batch)?;
            platter.commits.push(batch.clone());
        }
        platter.fails.take().map_or(Ok(()), |_| Err(StoreError::Failing("the power failed".into())))
    }
}

#[derive(Default)]
pub(crate) struct Machine {
    pub(crate) disk: Disk,
    pub(crate) member: Option<Member<Disk>>,
    /// How far its clock is ahead.
    pub(crate) offset: i64,
    pub(crate) halted: Option<Fault>,
    /// How often it has given up a copy that held something.
    pub(crate) started_over: u32,
    inbox: Vec<Input>,
}

pub(crate) struct World {
    pub(crate) random: StdRng,
    pub(crate) step: u64,
    pub(crate) machines: BTreeMap<String, Machine>,
    /// The wires that carry nothing, from the first machine to the second.
    pub(crate) cuts: BTreeSet<(String, String)>,
    /// How likely mail is to be lost, and as likely to be repeated or very late.
    pub(crate) loss: f64,
    pub(crate) skips_barrier: bool,
    pub(crate) posted: u64,
    pub(crate) replies: BTreeMap<u64, Result<Reply, Refusal>>,
    /// By the step at which it arrives.
    mail: BTreeMap<(u64, u64), (String, String, Vec<u8>)>,
    tickets: u64,
}

impl World {
    pub(crate) fn new(seed: u64, hosts: &[&str]) -> Self {
        let mut world = Self {
            random: StdRng::seed_from_u64(seed),
            step: 0,
            machines: hosts.iter().map(|&host| (host.to_owned(), Machine::default())).collect(),
            cuts: BTreeSet::new(),
            loss: 0.0,
            skips_barrier: false,
            posted: 0,
            replies: BTreeMap::new(),
            mail: BTreeMap::new(),
            tickets: 0,
        };
        hosts.iter().for_each(|host| world.start(host));
        world
    }

    /// Settled, with the contenders enrolled and their cell made.
    pub(crate) fn with_cell(seed: u64, hosts: &[&str], contenders: &mut [Contender]) -> Self {
        let mut world = Self::new(seed, hosts);
        world.settle();
        let member = world.machines[hosts[0]].member.as_ref().unwrap();
        let found =
            Change::Found { genesis: contest::genesis(contenders), account: "ann".into(), predecessor: None };
        let receipt = Change::RecordUpload { device: contenders[0].id(), saved: contest::saved() };
        for (key, change) in [(member.anchor(), found), (member.effects(), receipt)] {
            let bytes = Command::new(CLUSTER, contest::identity(), world.now(), change).sign(&key);
            assert!(matches!(
                world.call(hosts[0], command(bytes)),
                Ok(Reply::Answer(Answer { code: Code::Ok, .. }))
            ));
        }
        assert_eq!(world.change(hosts[0], &mut contenders[0], contest::create()), Ok(Code::Ok));
        world.settle();
        world
    }

    pub(crate) fn now(&self) -> u64 {
        1_800_000_000_000 + self.step * STEP
    }

    pub(crate) fn hosts(&self) -> Vec<String> {
        self.machines.keys().cloned().collect()
    }

    pub(crate) fn machine(&mut self, host: &str) -> &mut Machine {
        self.machines.get_mut(host).unwrap()
    }

    pub(crate) fn status(&self, host: &str) -> Status {
        self.machines[host].member.as_ref().map(Member::status).unwrap_or_default()
    }

    pub(crate) fn leader(&self) -> Option<String> {
        self.hosts()
            .into_iter()
            .filter(|host| self.status(host).is_leader)
            .max_by_key(|host| self.status(host).term)
    }

    pub(crate) fn voters(&self, host: &str) -> Vec<String> {
        let voters = self.status(host).seats.into_iter().filter(|seat| seat.votes);
        voters.map(|seat| seat.host).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// What the store has, but for the member's own keys.
    pub(crate) fn rows(&self, host: &str) -> Pairs {
        let mut rows = self.machines[host].disk.0.borrow().pairs.clone();
        rows.retain(|key, _| !key.starts_with('!'));
        rows
    }

    pub(crate) fn start(&mut self, host: &str) {
        let usual = Settings::new(CLUSTER, host, self.random.random(), 3 * ELECTION_TICKS);
        let settings =
            Settings { log_bytes: 8 << 10, page_bytes: 2 << 10, skips_barrier: self.skips_barrier, ..usual };
        let machine = self.machines.entry(host.to_owned()).or_default();
        machine.disk.0.borrow_mut().fails = None;
        machine.inbox.clear();
        (machine.member, machine.halted) = match Member::open(machine.disk.clone(), settings) {
            Ok(member) => (Some(member), None),
            Err(fault) => (None, Some(fault)),
        };
        self.announce(&[]);
    }

    pub(crate) fn kill(&mut self, host: &str) {
        self.machine(host).member = None;
    }

    pub(crate) fn wipe(&mut self, host: &str) {
        self.machine(host).disk = Disk::default();
        self.start(host);
    }

    pub(crate) fn remove(&mut self, host: &str) {
        self.machines.remove(host);
        self.announce(&[]);
    }

    /// Tells everyone who is in the cluster, and who has been away for long.
    pub(crate) fn announce(&mut self, offline: &[&str]) {
        let hosts = self.hosts();
        let liveness =
            |host: &String| if offline.contains(&&**host) { Liveness::Offline } else { Liveness::Online };
        for (own, machine) in &mut self.machines {
            let others = hosts.iter().filter(|host| *host != own).map(|host| (host.clone(), liveness(host)));
            machine.inbox.push(Input::Roster(others.collect()));
        }
    }

    pub(crate) fn isolate(&mut self, host: &str) {
        for other in self.hosts() {
            self.cuts.extend([(host.to_owned(), other.clone()), (other, host.to_owned())]);
        }
    }

    pub(crate) fn ask(&mut self, host: &str, request: Request) -> u64 {
        self.tickets += 1;
        let ticket = self.tickets;
        self.machine(host).inbox.push(Input::Ask(ticket, request));
        ticket
    }

    pub(crate) fn call(&mut self, host: &str, request: Request) -> Result<Reply, Refusal> {
        let ticket = self.ask(host, request);
        self.until("a reply", |world| world.replies.contains_key(&ticket));
        self.replies.remove(&ticket).unwrap()
    }

    pub(crate) fn change(
        &mut self,
        host: &str,
        device: &mut Contender,
        change: Change,
    ) -> Result<Code, Code> {
        match self
            .call(host, command(device.sign(CLUSTER, self.now(), &change)))
            .map_err(|refusal| refusal.err)?
        {
            Reply::Answer(answer) => {
                device.answered(change, &answer);
                Ok(answer.code)
            }
            other => panic!("a command got {other:?}"),
        }
    }

    pub(crate) fn query(&self, device: &Contender, query: Query) -> Request {
        let target = Target { method: "GET", uri: "/", body: Hash::of(b"") };
        Request::Query(device.prove(self.now(), target).verify(target).unwrap(), query)
    }

    pub(crate) fn cell(&mut self, host: &str, device: &Contender) -> Result<CellView, Code> {
        match self
            .call(host, self.query(device, Query::Cell(contest::CELL.into())))
            .map_err(|refusal| refusal.err)?
        {
            Reply::View(View::Cell(view)) => Ok(*view),
            other => panic!("a read got {other:?}"),
        }
    }

    #[track_caller]
    pub(crate) fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        let limit = self.step + 120 * SECOND;
        while !holds(self) {
            let all = || self.hosts().into_iter().map(|host| (self.status(&host), host)).collect::<Vec<_>>();
            assert!(self.step < limit, "waited in vain for {what}: {:?}", all());
            self.advance();
        }
    }

    pub(crate) fn pass(&mut self, steps: u64) {
        (0..steps).for_each(|_| self.advance());
    }

    /// Until every machine has one seat, the right ones vote, a node leads, and all have applied the same.
    #[track_caller]
    pub(crate) fn settle(&mut self) {
        self.until("the group to settle", |world| {
            let (Some(leader), hosts) = (world.leader(), world.hosts()) else { return false };
            let status = Status { is_leader: false, ..world.status(&leader) };
            let agrees = |host: &String| Status { is_leader: false, ..world.status(host) } == status;
            status.seats.len() == hosts.len()
                && status.seats.iter().all(|seat| !seat.is_lost && hosts.contains(&seat.host))
                && world.voters(&leader).len() == if hosts.len() < 3 { 1 } else { 3 }
                && leader != witness::HOST
                && world.voters(&leader).iter().any(|it| it == witness::HOST)
                    == (hosts.len() == 3 && world.machines.contains_key(witness::HOST))
                && hosts.iter().all(agrees)
        });
        // For the last of it to reach the disks.
        self.pass(SECOND / 2);
    }

    pub(crate) fn advance(&mut self) {
        self.step += 1;
        while let Some(due) = self.mail.first_entry().filter(|first| first.key().0 <= self.step) {
            let (from, to, bytes) = due.remove();
            let is_cut = self.cuts.contains(&(from.clone(), to.clone()));
            match self.machines.get_mut(&to).filter(|machine| machine.member.is_some() && !is_cut) {
                Some(machine) => machine.inbox.push(Input::Mail(from, unpack(&bytes).unwrap())),
                None => self
                    .machines
                    .get_mut(&from)
                    .into_iter()
                    .for_each(|it| it.inbox.push(Input::Unreachable(to.clone()))),
            }
        }
        for (place, host) in (0..).zip(self.hosts()) {
            self.turn(&host, (self.step + place).is_multiple_of(5));
        }
    }

    fn turn(&mut self, host: &str, ticks: bool) {
        let (now, machine, mut outputs) = (self.now(), self.machine(host), Vec::new());
        let mut inputs = std::mem::take(&mut machine.inbox);
        inputs.extend(ticks.then_some(Input::Tick));
        let Some(member) = machine.member.as_mut().filter(|_| !inputs.is_empty()) else { return };
        match member.turn(now.saturating_add_signed(machine.offset), inputs, &mut |some| outputs.extend(some))
        {
            Ok(()) => {}
            Err(Halt::Fault(Fault::Store(StoreError::Failing(_)))) => machine.member = None,
            Err(Halt::Fault(fault)) => (machine.member, machine.halted) = (None, Some(fault)),
            Err(Halt::StartOver(_)) => {
                machine.started_over += u32::from(!member.status().is_empty);
                self.wipe(host);
            }
        }
        for output in outputs {
            match output {
                Output::Mail(to, envelope) => self.post(host, &to, &pack(&envelope)),
                Output::Reply(ticket, reply) => assert!(self.replies.insert(ticket, *reply).is_none()),
                Output::Changed(..) => {}
            }
        }
    }

    pub(crate) fn post(&mut self, from: &str, to: &str, bytes: &[u8]) {
        let copies =
            1 + u8::from(self.random.random_bool(self.loss)) - u8::from(self.random.random_bool(self.loss));
        for _ in 0..copies {
            let longest = if self.random.random_bool(self.loss) { 3 * SECOND } else { 2 };
            self.posted += 1;
            let key = (self.step + self.random.random_range(1..=longest), self.posted);
            self.mail.insert(key, (from.to_owned(), to.to_owned(), bytes.to_vec()));
        }
    }

    /// The mail that is on its way: from, to, and its bytes.
    pub(crate) fn in_flight(&self) -> Vec<(String, String, Vec<u8>)> {
        self.mail.values().cloned().collect()
    }
}

pub(crate) fn command(bytes: Vec<u8>) -> Request {
    Request::Command(Arc::new(Signed::parse(bytes).unwrap()))
}
