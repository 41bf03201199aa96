//! Three real members, and devices that contend for one lease over HTTP while members die and lines break.

#[path = "../../../directory/tests/group/contest.rs"]
mod contest;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use covey_directory::wire::{AskReceipt, CellView, Info};
use covey_directory::{Answer, Change, Code, Hash, Refusal, Target};
use covey_model::Time;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use self::contest::{CELL, Contender, Timed, is_linearizable};
use crate::harness::{Node, Relay, Request, Response, until, until_some};

/// After this a device turns to another node.
const IMPATIENCE: Duration = Duration::from_secs(1);
const TURNS: usize = 8;

fn now() -> u64 {
    Time::now().millis().cast_unsigned()
}

fn signed(device: &Contender, port: u16, method: &str, uri: &str, body: &[u8]) -> Request {
    let headers = device.prove(now(), Target { method, uri, body: Hash::of(body) }).to_headers();
    let request = Request::new(port, method, uri).body(body);
    headers
        .iter()
        .fold(request, |request, (name, value)| request.header(name.as_str(), value.to_str().unwrap()))
}

/// None where the directory gave no verdict.
fn verdict<T: serde::de::DeserializeOwned>(response: std::io::Result<Response>) -> Option<T> {
    let response = response.ok()?;
    if response.status != 200 {
        assert_eq!(
            serde_json::from_slice::<Refusal>(&response.body).map(|it| it.err).ok(),
            Some(Code::Unavailable),
            "{}",
            response.text()
        );
    }
    (response.status == 200).then(|| response.json())
}

/// What the devices share.
struct Floor {
    cluster: String,
    ports: [AtomicU16; 3],
    clock: AtomicU64,
    history: Mutex<Vec<Timed>>,
}

impl Floor {
    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, SeqCst)
    }

    fn finished(&self) -> usize {
        self.history.lock().unwrap().len()
    }

    fn read(&self, device: &mut Contender, node: usize) -> bool {
        let request =
            signed(device, self.ports[node].load(SeqCst), "GET", &format!("/v1/dir/cells/{CELL}"), b"");
        let began = self.tick();
        let Some(CellView { cell, .. }) = verdict(request.try_within(IMPATIENCE)) else { return false };
        self.history.lock().unwrap().push((began, self.tick(), device.read(cell.lease)));
        true
    }

    /// Sends the command until it has an answer. Now and then an answer is lost on its way.
    fn commit(&self, device: &Contender, change: &Change, random: &mut StdRng) -> Answer {
        until_some("a node answers the command", || {
            let port = self.ports[random.random_range(0..3)].load(SeqCst);
            let request =
                Request::new(port, "POST", "/v2/cluster/api").body(device.sign(&self.cluster, now(), change));
            let answer = verdict(request.try_within(IMPATIENCE));
            answer.filter(|_| random.random_bool(0.8))
        })
    }

    fn change(&self, device: &mut Contender, change: Change, random: &mut StdRng) -> Code {
        let began = self.tick();
        let answer = self.commit(device, &change, random);
        self.history.lock().unwrap().push((began, self.tick(), device.answered(change, &answer)));
        answer.code
    }

    fn contend(&self, device: &mut Contender, seed: u64) {
        let mut random = StdRng::seed_from_u64(seed);
        for _ in 0..TURNS {
            match device.choose(random.random()) {
                Some(change) => drop(self.change(device, change, &mut random)),
                None => drop(self.read(device, random.random_range(0..3))),
            }
        }
    }
}

struct Trio {
    nodes: Vec<Node>,
    /// The only ways from one node to another. Devices go straight to the nodes.
    lines: [Relay; 3],
}

impl Trio {
    fn start(skips_barrier: bool) -> Self {
        let mut trio = Self { nodes: Vec::new(), lines: [(); 3].map(|()| Relay::new()) };
        for (name, line) in ["a", "b", "c"].into_iter().zip(&trio.lines) {
            let mut node = Node::new(name)
                .arg(format!("--url={}", line.url("https")))
                .arg("--timing=directory_wait=30s");
            node.env.extend(skips_barrier.then(|| ("COVEY_SKIP_READ_BARRIER", "1".to_owned())));
            node.args.extend(trio.nodes.first().map(|founder| format!("--join={}", founder.token())));
            node.start();
            line.connect(node.port());
            trio.nodes.push(node);
        }
        trio
    }

    /// Waits until all three follow one of them, with three voters.
    fn leader(&self) -> usize {
        until_some("three voters follow one leader", || {
            let statuses =
                self.nodes.iter().map(|node| node.request("GET", "/api/v1/directory").send().json::<Value>());
            let leaders: Vec<_> =
                statuses.map(|it| (it["survives_loss"] == true).then(|| it["leader"].clone())).collect();
            self.nodes
                .iter()
                .position(|node| leaders.iter().all(|it| it.as_ref().is_some_and(|it| it == node.id())))
        })
    }

    fn signal(&self, node: usize, signal: Signal) {
        kill_process(Pid::from_raw(self.nodes[node].pid().cast_signed()).unwrap(), signal).unwrap();
    }

    fn set_up(&self, devices: &mut [Contender]) -> Floor {
        self.leader();
        let (node, ports) = (&self.nodes[0], std::array::from_fn(|place| self.nodes[place].port().into()));
        let Info { cluster, .. } = Request::new(node.port(), "GET", "/v2/cluster/info").send().json();
        let floor = Floor { cluster, ports, clock: 0.into(), history: Mutex::default() };
        node.request("POST", "/v2/identities")
            .body(serde_json::to_vec(&contest::genesis(devices)).unwrap())
            .send()
            .ok();

        let (saved, creator) = (contest::saved(), &mut devices[0]);
        let frame = format!("/v2/frames/{CELL}/{}?sha256={}", saved.rid, Hash::of(b"head"));
        let receipt = serde_json::to_vec(&AskReceipt { shelf: CELL.into(), saved }).unwrap();
        for (method, uri, body) in [("PUT", &*frame, &b"head"[..]), ("POST", "/v2/receipts", &receipt)] {
            until_some(uri, || verdict::<Value>(signed(creator, node.port(), method, uri, body).try_send()));
        }
        let answer = floor.commit(creator, &contest::create(), &mut StdRng::seed_from_u64(0));
        assert_eq!(answer.code, Code::Ok);
        creator.answered(contest::create(), &answer);
        floor
    }
}

#[derive(Debug, Clone, Copy)]
enum Fault {
    Kill,
    Freeze,
    Partition,
}

/// Each fault strikes the leader, or the node so many places after it, while the devices are at work.
fn history(skips_barrier: bool, faults: &[(Fault, usize)]) -> Vec<Timed> {
    let (mut trio, mut devices) = (Trio::start(skips_barrier), [0, 1, 2, 3].map(Contender::new));
    let (floor, mut random) = (trio.set_up(&mut devices), StdRng::seed_from_u64(1));
    for &(fault, after_leader) in faults {
        let (victim, before) = ((trio.leader() + after_leader) % 3, floor.finished());
        std::thread::scope(|scope| {
            for (device, seed) in devices.iter_mut().zip(random.random::<[u64; 4]>()) {
                let floor = &floor;
                scope.spawn(move || floor.contend(device, seed));
            }
            until("the devices are at work", || floor.finished() > before);
            match fault {
                Fault::Kill => trio.nodes[victim].kill(),
                Fault::Freeze => trio.signal(victim, Signal::STOP),
                Fault::Partition => {
                    trio.lines.iter().for_each(|line| line.bar(trio.nodes[victim].pid()));
                    trio.lines[victim].cut();
                }
            }
        });

        // The lease moves on where the victim cannot see it, and then the victim is asked.
        let [device, ..] = &mut devices;
        until("the lease moves", || floor.change(device, device.choose(0).unwrap(), &mut random) == Code::Ok);
        match fault {
            Fault::Kill => trio.nodes[victim].start(),
            Fault::Freeze => trio.signal(victim, Signal::CONT),
            Fault::Partition if skips_barrier => until("it tells what it has", || floor.read(device, victim)),
            Fault::Partition => {
                assert!(!floor.read(device, victim), "a member answered while it was cut off")
            }
        }
        floor.ports[victim].store(trio.nodes[victim].port(), SeqCst);
        floor.read(device, victim);
        trio.lines.iter().zip(&trio.nodes).for_each(|(line, node)| line.connect(node.port()));
        until("the victim answers again", || floor.read(device, victim));
    }
    floor.history.into_inner().unwrap()
}

#[test]
fn rule_20_histories_over_http_are_linearizable_under_kills_partitions_and_lost_replies() {
    use Fault::{Freeze, Kill, Partition};
    let history = history(false, &[(Kill, 0), (Partition, 0), (Freeze, 0), (Kill, 1), (Partition, 2)]);
    assert!(history.len() > 80, "only {} operations got through", history.len());
    assert!(is_linearizable(&history), "{history:#?}");
}

#[test]
#[cfg(debug_assertions)]
fn the_check_catches_members_that_skip_the_read_barrier() {
    assert!(!is_linearizable(&history(true, &[(Fault::Partition, 0)])));
}
