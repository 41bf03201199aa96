//! What is applied, when it is durable, and when it may be told.

use covey_directory::member::{Envelope, Reply, Request};
use covey_directory::{Change, Code, Fault, Holder, Query, Store, StoreError, Survey, View, unpack};
use rand::RngExt;

use crate::contest::{CELL, Contender, identity};
use crate::world::{CLUSTER, SECOND, World, command};

const ABC: &[&str] = &["a", "b", "c"];

const YEAR: i64 = 365 * 86_400_000;

fn survey() -> Request {
    Request::Survey(Survey::Identity(identity()))
}

fn three(seed: u64) -> (World, [Contender; 3], String) {
    let mut devices = [0, 1, 2].map(Contender::new);
    let world = World::with_cell(seed, ABC, &mut devices);
    let leader = world.leader().unwrap();
    (world, devices, leader)
}

fn other_than(host: &str) -> &'static str {
    ABC.iter().find(|other| **other != host).unwrap()
}

fn acquire(from: &Contender, fence: u64) -> Change {
    Change::Acquire { cell: CELL.into(), expected: Holder { device: from.id(), fence }, force: true }
}

/// Asks for all in one turn of the leader's.
fn together(world: &mut World, leader: &str, changes: &[(&Contender, Change)]) -> Vec<Code> {
    let ask = |(device, change): &(&Contender, _)| {
        world.ask(leader, command(device.sign(CLUSTER, world.now(), change)))
    };
    let tickets: Vec<_> = changes.iter().map(ask).collect();
    world.until("all answers", |world| tickets.iter().all(|ticket| world.replies.contains_key(ticket)));
    let code = |ticket| match &world.replies[ticket] {
        Ok(Reply::Answer(answer)) => answer.code,
        other => panic!("{other:?}"),
    };
    tickets.iter().map(code).collect()
}

#[test]
fn rule_14_entries_in_a_batch_see_the_earlier_ones() {
    let (mut world, [ann, bob, cy], leader) = three(1);
    let before = world.machines[&leader].disk.0.borrow().commits.len();
    let chain = [(&bob, acquire(&ann, 1)), (&cy, acquire(&bob, 2)), (&ann, acquire(&cy, 3))];
    assert_eq!(together(&mut world, &leader, &chain), [Code::Ok; 3]);
    world.settle();
    let commits = &world.machines[&leader].disk.0.borrow().commits[before..];
    assert_eq!(commits.len(), 2, "one for the three entries, and one for what they came to");
}

#[test]
fn rule_15_rows_answers_and_progress_reach_the_store_together() {
    let (mut world, [ann, bob, _], leader) = three(2);
    together(&mut world, &leader, &[(&bob, acquire(&ann, 1))]);
    world.settle();
    for machine in world.machines.values() {
        let commits = &machine.disk.0.borrow().commits;
        let last =
            commits.iter().rfind(|batch| batch.writes.keys().any(|key| key.starts_with("cell/"))).unwrap();
        for part in ["session/", "identity/", "!progress"] {
            assert!(
                last.writes.keys().any(|key| key.starts_with(part)),
                "{part} was written apart from the cell"
            );
        }
        let mut seatings = commits.iter().skip(1).filter(|batch| batch.writes.contains_key("!seating"));
        assert!(
            seatings.all(|it| it.writes.contains_key("!progress")
                && it.writes.keys().any(|key| key.starts_with("relay/")))
        );
    }
}

#[test]
fn an_answer_outlasts_a_power_cut_of_all_members_right_after_it() {
    for hosts in [&ABC[..1], ABC] {
        let [mut ann, bob] = [0, 1].map(Contender::new);
        let mut devices = [ann, bob.clone()];
        let mut world = World::with_cell(3, hosts, &mut devices);
        [ann, _] = devices;
        let retry = || command(bob.sign(CLUSTER, 1_800_000_010_000, &acquire(&ann, 1)));
        let first = world.call("a", retry()).unwrap();
        hosts.iter().for_each(|host| world.start(host));
        assert_eq!(world.cell("a", &ann).unwrap().cell.lease.fence, 2);
        assert_eq!(world.call("a", retry()), Ok(first));
    }
}

#[test]
fn rule_16_time_never_goes_back_under_a_leader_with_a_slower_clock() {
    let (mut world, [ann, ..], leader) = three(4);
    world.machine(&leader).offset = 120_000;
    let late = world.cell(&leader, &ann).unwrap();
    assert!(!late.cell.lease.is_live(late.now));
    world.kill(&leader);
    assert_eq!(world.cell(other_than(&leader), &ann).unwrap().now, late.now);
}

#[test]
fn rule_16_the_saved_answer_of_a_retry_does_not_turn_time_back() {
    let (mut world, [ann, bob, _], leader) = three(11);
    let bytes = bob.sign(CLUSTER, world.now(), &acquire(&ann, 1));
    let first = world.call(&leader, command(bytes.clone()));
    world.pass(100 * SECOND);
    let late = world.cell(&leader, &ann).unwrap().now;
    assert_eq!(world.call(&leader, command(bytes)), first);
    world.machine(&leader).offset = -60_000;
    assert!(world.cell(&leader, &ann).unwrap().now >= late);
}

#[test]
fn one_wild_clock_does_not_move_the_committed_time() {
    let (mut world, [ann, ..], leader) = three(5);
    // At rest, so that all it knows of the others' clocks is from before the jump.
    world.pass(20 * SECOND);
    world.machine(&leader).offset = YEAR;
    let Ok(Reply::View(View::Identities { now, .. })) = world.call(&leader, survey()) else { panic!() };
    assert!(now <= world.now());
    assert_eq!(world.cell(&leader, &ann), Err(Code::Skew));
    let raise = Change::RaiseCeiling { bytes: 9 << 20 };
    let anchor = world.machines[&leader].member.as_ref().unwrap().anchor();
    let raise = covey_directory::Command::new(CLUSTER, identity(), 0, raise).sign(&anchor);
    let Ok(Reply::Answer(answer)) = world.call(&leader, command(raise)) else { panic!() };
    assert!(answer.code == Code::Ok && answer.now <= world.now());
}

#[test]
fn a_lone_member_does_not_second_its_own_clock() {
    let mut world = World::with_cell(12, &ABC[..1], &mut [Contender::new(0)]);
    world.machine("a").offset = YEAR;
    let Ok(Reply::View(View::Identities { now, .. })) = world.call("a", survey()) else { panic!() };
    assert!(now <= world.now());
}

#[test]
fn rule_50_a_members_own_reads_see_time_pass() {
    let (mut world, _, leader) = three(13);
    world.pass(100 * SECOND);
    let asked = world.now();
    let Ok(Reply::View(View::Identities { now, .. })) = world.call(&leader, survey()) else { panic!() };
    assert!(now >= asked);
}

#[test]
fn time_runs_on_from_a_wrong_time_that_was_committed() {
    let (mut world, _, leader) = three(14);
    let time = |world: &mut World, offset| {
        ABC.iter().for_each(|host| world.machine(host).offset = offset);
        world.call(&leader, survey()).unwrap();
        let Ok(Reply::View(View::Identities { now, .. })) = world.call(&leader, survey()) else { panic!() };
        now
    };
    let wrong = time(&mut world, YEAR);
    assert!(wrong > world.now() + YEAR as u64 / 2);
    time(&mut world, 0);
    world.pass(100 * SECOND);
    assert!((100_000..110_000).contains(&(time(&mut world, 0) - wrong)));
}

#[test]
fn rule_17_nothing_comes_between_what_a_command_reads_and_what_it_writes() {
    let (mut world, [ann, bob, cy], leader) = three(6);
    let mut codes = together(&mut world, &leader, &[(&bob, acquire(&ann, 1)), (&cy, acquire(&ann, 1))]);
    codes.retain(|&code| code != Code::Ok);
    assert_eq!(codes, [Code::LeaseHeld]);
}

#[test]
fn rule_18_and_19_a_leader_that_is_cut_off_answers_nothing_from_its_own_state() {
    let (mut world, [ann, mut bob, _], leader) = three(7);
    world.isolate(&leader);
    let queries =
        [Query::Listing { after: String::new() }, Query::Cell(CELL.into()), Query::Caller, Query::Rotation];
    let mut requests: Vec<_> = queries.into_iter().map(|query| world.query(&ann, query)).collect();
    requests.push(survey());
    requests.push(command(ann.sign(
        CLUSTER,
        world.now(),
        &Change::Heartbeat { cell: CELL.into(), fence: 1 },
    )));
    let tickets: Vec<_> = requests.into_iter().map(|request| world.ask(&leader, request)).collect();
    world.advance();
    assert!(world.status(&leader).is_leader, "it took the requests as the leader");

    assert_eq!(world.change(other_than(&leader), &mut bob, acquire(&ann, 1)), Ok(Code::Ok));
    world.pass(4 * SECOND);
    for ticket in tickets {
        let refusal = world.replies[&ticket].clone().unwrap_err();
        assert!(refusal.err == Code::Unavailable && refusal.message.contains("no majority"), "{refusal}");
    }
    world.cuts.clear();
    assert_eq!(world.cell(&leader, &ann).unwrap().cell.lease.device, bob.id());
}

#[test]
fn a_key_without_authority_is_refused_and_costs_no_write() {
    let (mut world, [ann, ..], leader) = three(8);
    let (mut stranger, before) = (Contender::new(9), world.status(&leader).applied);
    for host in ABC {
        assert_eq!(world.change(host, &mut stranger, acquire(&ann, 1)), Err(Code::Unauthorized));
        assert_eq!(world.cell(host, &stranger), Err(Code::Unauthorized));
    }
    assert_eq!(world.status(&leader).applied, before);
}

#[test]
fn rule_11_a_member_with_a_corrupt_row_halts_and_the_others_go_on() {
    let (mut world, [ann, mut bob, _], leader) = three(9);
    let (rotten, key) = (other_than(&leader), format!("cell/{}/{CELL}", identity()));
    world.machine(rotten).disk.0.borrow_mut().pairs.get_mut(&key).unwrap().truncate(9);
    let before = world.rows(rotten);
    assert_eq!(world.change(&leader, &mut bob, acquire(&ann, 1)), Ok(Code::Ok));
    world.until("the halt", |world| world.machines[rotten].halted.is_some());
    assert!(matches!(world.machines[rotten].halted, Some(Fault::Store(StoreError::Corrupt(_)))));
    assert_eq!(world.rows(rotten), before);
    assert_eq!(world.cell(&leader, &ann).unwrap().cell.lease.fence, 2);

    let gap = world.machines[&leader].disk.scan("!log/", "", 1).unwrap().remove(0).0;
    world.machine(&leader).disk.0.borrow_mut().pairs.remove(&gap);
    world.start(&leader);
    assert!(matches!(world.machines[&leader].halted, Some(Fault::Store(StoreError::Corrupt(_)))));
}

#[test]
fn the_log_stays_short_and_a_member_that_fell_behind_it_gets_a_snapshot() {
    let (mut world, [mut ann, ..], leader) = three(10);
    let sleeper = other_than(&leader);
    world.kill(sleeper);
    for _ in 0..100 {
        assert_eq!(
            world.change(&leader, &mut ann, Change::Heartbeat { cell: CELL.into(), fence: 1 }),
            Ok(Code::Ok)
        );
    }
    assert!(world.machines[&leader].disk.scan("!log/", "", 100).unwrap().len() < 30);
    world.loss = 0.2;
    world.start(sleeper);
    world.settle();
    world.loss = 0.0;
    world.settle();
    assert_eq!(world.rows(sleeper), world.rows(&leader));
}

#[test]
fn garbled_mail_never_panics_a_member() {
    for seed in 0..8 {
        let (mut world, [ann, ..], leader) = three(seed);
        world.wipe(other_than(&leader));
        for _ in 0..3 * SECOND {
            world.ask(&leader, world.query(&ann, Query::Caller));
            for (from, to, mut bytes) in world.in_flight() {
                let place = world.random.random_range(0..bytes.len());
                bytes[place] = world.random.random();
                if world.random.random_bool(0.2) && unpack::<Envelope>(&bytes).is_ok() {
                    world.post(&from, &to, &bytes);
                }
            }
            world.advance();
        }
        assert!(world.replies.values().any(Result::is_ok));
    }
}
