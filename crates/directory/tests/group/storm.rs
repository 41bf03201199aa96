//! Contenders under crashes, power cuts, lost disks, partitions, lossy wires and changes of membership.

use covey_directory::member::{Reply, Request};
use covey_directory::{Change, Code, Query, View, witness};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::contest::{self, Contender, Timed, is_linearizable};
use crate::world::{CLUSTER, SECOND, World, command};

const STORM: u64 = 40 * SECOND;

struct Client {
    device: Contender,
    /// What it is doing, and since when.
    doing: Option<(Option<Change>, u64)>,
    /// The ticket that it waits for, and until which step.
    waits: (u64, u64),
}

struct Storm {
    world: World,
    clients: Vec<Client>,
    history: Vec<Timed>,
    clock: u64,
    hired: u32,
}

impl Storm {
    fn any_host(&mut self) -> String {
        self.world.hosts().choose(&mut self.world.random).unwrap().clone()
    }

    /// A change is sent until it has an answer. A read is given up.
    fn tend(&mut self, place: usize, may_begin: bool) {
        let host = self.any_host();
        let Self { world, clients, history, clock, .. } = self;
        let Client { device, doing, waits } = &mut clients[place];
        *clock += 1;
        // Some replies never reach their client.
        let reply = world
            .replies
            .remove(&waits.0)
            .filter(|_| doing.is_some() && !world.random.random_bool(world.loss));
        match (doing.take(), reply) {
            (Some((Some(change), began)), Some(Ok(Reply::Answer(answer)))) => {
                history.push((began, *clock, device.answered(change, &answer)));
                waits.1 = world.step + world.random.random_range(0..SECOND / 2);
            }
            (Some((None, began)), Some(Ok(Reply::View(View::Cell(view))))) => {
                history.push((began, *clock, device.read(view.cell.lease)));
                waits.1 = world.step;
            }
            (_, Some(Ok(other))) => panic!("a client got {other:?}"),
            (_, Some(Err(refusal))) if refusal.err != Code::Unavailable && !world.skips_barrier => {
                panic!("{refusal}")
            }
            (unfinished, _) if world.step < waits.1 => *doing = unfinished,
            (unfinished, _) => {
                let fresh = may_begin.then(|| (device.choose(world.random.random()), *clock));
                *doing = unfinished.filter(|(change, _)| change.is_some()).or(fresh);
                let request = match doing {
                    Some((Some(change), _)) => command(device.sign(CLUSTER, world.now(), change)),
                    Some((None, _)) => world.query(device, Query::Cell(contest::CELL.into())),
                    None => return,
                };
                *waits = (world.ask(&host, request), world.step + SECOND);
            }
        }
    }

    fn mend(&mut self) {
        self.world.cuts.clear();
        for host in self.world.hosts() {
            self.world.machine(&host).disk.0.borrow_mut().fails = None;
            if self.world.machine(&host).member.is_none() {
                assert_eq!(self.world.machine(&host).halted, None);
                self.world.start(&host);
            }
        }
        self.world.announce(&[]);
    }

    fn strike(&mut self) {
        let (any, other) = (self.any_host(), self.any_host());
        let world = &mut self.world;
        let victim = world.leader().filter(|_| world.random.random()).unwrap_or(any);
        match world.random.random_range(0..16) {
            0..=1 => world.kill(&victim),
            2..=3 => world.machine(&victim).disk.0.borrow_mut().fails = Some(world.random.random()),
            4..=5 => world.isolate(&victim),
            6 => drop(world.cuts.insert((victim, other))),
            7 => world.announce(&[&victim]),
            8 => world.machine(&victim).offset = world.random.random_range(-30_000..30_000),
            9 if world.machines.len() < 5 => {
                self.hired += 1;
                world.start(&format!("new{}", self.hired));
            }
            10 if world.machines.len() > 2 => self.lose(&victim, true),
            11 if world.machines.len() > 2 => self.lose(&victim, false),
            // It says that it will leave, and then stays.
            12 => drop(world.ask(&other, Request::Vacate(victim))),
            _ => self.mend(),
        }
    }

    /// A disk or a machine is lost for good only from a group that can bear it.
    fn lose(&mut self, victim: &str, returns: bool) {
        let world = &mut self.world;
        let is_sound = |host: &String| {
            let status = world.status(host);
            world.voters(host).len() == 3
                && world.voters(host) == world.voters(victim)
                && status.seats.len() == world.machines.len()
                && status.seats.iter().all(|seat| !seat.is_lost && world.machines.contains_key(&seat.host))
        };
        if self.hired < 1000 && world.hosts().iter().all(is_sound) {
            // Once: a member cannot tell how far the group has got over the first loss.
            self.hired += 1000;
            if returns { world.wipe(victim) } else { world.remove(victim) }
        }
    }
}

fn history(seed: u64, skips_barrier: bool) -> Vec<Timed> {
    let mut devices: Vec<_> = (0..4).map(Contender::new).collect();
    let third = if seed % 4 < 2 { "c" } else { witness::HOST };
    let mut world = World::with_cell(seed, &["a", "b", third], &mut devices);
    (world.loss, world.skips_barrier) = ([0.0, 0.02, 0.1][seed as usize % 3], skips_barrier);
    world.hosts().iter().for_each(|host| world.start(host));
    let clients = devices.into_iter().map(|device| Client { device, doing: None, waits: (0, 0) }).collect();
    let mut storm = Storm { world, clients, history: Vec::new(), clock: 0, hired: 0 };

    let calm = storm.world.step + STORM;
    while storm.world.step <= calm || storm.clients.iter().any(|client| client.doing.is_some()) {
        assert!(storm.world.step < calm + 60 * SECOND, "a change got no answer after the storm");
        let rages = storm.world.step < calm;
        if rages && storm.world.random.random_bool(1.0 / SECOND as f64) {
            storm.strike();
        } else if storm.world.step == calm {
            storm.world.loss = 0.0;
            storm.mend();
        }
        (0..storm.clients.len()).for_each(|place| storm.tend(place, rages));
        storm.world.advance();
    }

    let Storm { mut world, mut clients, mut history, clock, .. } = storm;
    world.settle();
    let hosts = world.hosts();
    let last = world.cell(&hosts[0], &clients[0].device).unwrap().cell.lease;
    history.push((clock + 1, clock + 2, clients[0].device.read(last)));
    world.settle();
    assert!(hosts.iter().all(|host| world.rows(host) == world.rows(&hosts[0])), "the members' rows differ");
    assert!(world.machines.values().all(|machine| machine.started_over == 0), "a sound member started over");
    history
}

/// `COVEY_SEEDS=100..2000` tries others.
fn seeds() -> std::ops::Range<u64> {
    let given = std::env::var("COVEY_SEEDS").unwrap_or_else(|_| "0..12".to_owned());
    let (first, end) = given.split_once("..").expect("COVEY_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn histories_in_a_storm_are_linearizable_and_the_members_end_alike() {
    let mut operations = 0;
    for seed in seeds() {
        println!("seed {seed}");
        let history = history(seed, false);
        assert!(is_linearizable(&history), "seed {seed}: {history:#?}");
        operations += history.len();
    }
    assert!(operations > 100 * seeds().count(), "only {operations} operations got through");
}

#[test]
fn the_check_catches_a_skipped_read_barrier() {
    assert!(!is_linearizable(&history(0, true)));
}

#[test]
fn a_seed_repeats_exactly() {
    assert_eq!(format!("{:?}", history(1, false)), format!("{:?}", history(1, false)));
}
