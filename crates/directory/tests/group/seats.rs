//! Founding, voters that follow the cluster, rest, and recovery.

use covey_directory::member::{Reply, Request};
use covey_directory::{Change, Code, Holder};

use crate::contest::{CELL, Contender};
use crate::world::{SECOND, World};

pub(crate) fn with_cell(hosts: &[&str]) -> (World, Contender) {
    let mut devices = [Contender::new(0)];
    let world = World::with_cell(1, hosts, &mut devices);
    let [ann] = devices;
    (world, ann)
}

pub(crate) fn retake(world: &mut World, host: &str, ann: &mut Contender, fence: u64) -> Result<Code, Code> {
    let expected = Holder { device: ann.id(), fence };
    world.change(host, ann, Change::Acquire { cell: CELL.into(), expected, force: false })
}

fn followers(world: &World) -> Vec<String> {
    world.hosts().into_iter().filter(|host| Some(host) != world.leader().as_ref()).collect()
}

#[test]
fn rule_78_seats_follow_the_cluster_as_it_grows_and_shrinks() {
    let (mut world, mut ann) = with_cell(&["m"]);
    for (host, voters) in [("b", &["m"][..]), ("c", &["b", "c", "m"]), ("d", &["b", "c", "m"])] {
        let began = world.step;
        world.start(host);
        world.settle();
        assert_eq!(world.voters(host), voters);
        assert!(world.step < began + 3 * SECOND);
    }
    for fence in 1..=3 {
        let (leader, stays) = (world.leader().unwrap(), followers(&world).remove(0));
        assert_eq!(world.call(&leader, Request::Vacate(leader.clone())), Ok(Reply::Done));
        world.remove(&leader);
        world.settle();
        assert_eq!(retake(&mut world, &stays, &mut ann, fence), Ok(Code::Ok));
    }
}

#[test]
fn the_only_voter_cannot_vacate_while_its_heir_is_off() {
    let (mut world, _) = with_cell(&["a", "b"]);
    world.kill("b");
    world.pass(2 * SECOND);
    let refusal = world.call("a", Request::Vacate("a".into())).unwrap_err();
    assert!(refusal.message.contains("no other machine"), "{refusal}");
    assert_eq!(world.voters("a"), ["a"]);
}

#[test]
fn a_voter_that_stays_away_is_swapped_for_a_learner() {
    let (mut world, _) = with_cell(&["a", "b", "c", "d"]);
    let away = world.voters("a").into_iter().find(|host| Some(host) != world.leader().as_ref()).unwrap();
    world.kill(&away);
    world.pass(15 * SECOND);
    assert!(world.voters("a").contains(&away));
    world.announce(&[&away]);
    world.until("the swap", |world| world.voters("a").len() == 3 && !world.voters("a").contains(&away));
}

#[test]
fn a_voter_that_lost_its_store_is_no_help_to_a_majority_and_returns_as_a_new_learner() {
    let (mut world, mut ann) = with_cell(&["a", "b", "c"]);
    let (leader, others) = (world.leader().unwrap(), followers(&world));
    world.kill(&others[0]);
    assert_eq!(retake(&mut world, &leader, &mut ann, 1), Ok(Code::Ok));
    world.kill(&leader);
    world.wipe(&others[1]);
    world.start(&others[0]);
    assert_eq!(world.cell(&others[0], &ann), Err(Code::Unavailable), "the two have never heard of fence 2");
    world.start(&leader);
    world.settle();
    assert_eq!(world.cell(&others[1], &ann).unwrap().cell.lease.fence, 2);
}

#[test]
fn a_store_that_went_back_in_time_is_given_up() {
    let (mut world, mut ann) = with_cell(&["a", "b", "c"]);
    let (leader, restored) = (world.leader().unwrap(), followers(&world).remove(0));
    let backup = world.machines[&restored].disk.0.borrow().pairs.clone();
    assert_eq!(retake(&mut world, &leader, &mut ann, 1), Ok(Code::Ok));
    world.settle();
    world.machine(&restored).disk.0.borrow_mut().pairs = backup;
    world.start(&restored);
    world.settle();
    assert_eq!(world.machines[&restored].started_over, 1);
    assert_eq!(world.rows(&restored), world.rows(&leader));
}

#[test]
fn a_machine_that_says_it_will_leave_and_stays_gets_its_vote_back() {
    let (mut world, _) = with_cell(&["a", "b", "c"]);
    let stayer = followers(&world).remove(0);
    assert_eq!(world.call("a", Request::Vacate(stayer.clone())), Ok(Reply::Done));
    assert!(!world.voters(&world.leader().unwrap()).contains(&stayer));
    world.settle();
}

#[test]
fn an_idle_group_sends_and_writes_nothing_and_wakes_even_without_its_leader() {
    let (mut world, mut ann) = with_cell(&["a", "b", "c", "d"]);
    let activity = |world: &World| {
        (world.posted, world.machines.values().map(|it| it.disk.0.borrow().commits.len()).sum::<usize>())
    };
    let leader = world.leader().unwrap();
    for (fence, host) in (1..).zip(followers(&world)) {
        world.pass(12 * SECOND);
        let before = activity(&world);
        world.pass(60 * SECOND);
        assert_eq!(activity(&world), before);
        assert_eq!(retake(&mut world, &host, &mut ann, fence), Ok(Code::Ok));
        assert_eq!(world.leader().as_ref(), Some(&leader));
    }
    world.pass(12 * SECOND);
    let learner = world.hosts().into_iter().find(|host| !world.voters("a").contains(host)).unwrap();
    world.kill(&leader);
    let began = world.step;
    assert_eq!(retake(&mut world, &learner, &mut ann, 4), Ok(Code::Ok));
    assert!(world.step < began + 3 * SECOND);
}

#[test]
fn recovery_keeps_what_the_survivor_has_and_the_old_voters_give_way() {
    let (mut world, mut ann) = with_cell(&["a", "b", "c"]);
    let (leader, others) = (world.leader().unwrap(), followers(&world));
    assert_eq!(world.call(&others[0], Request::Recover).unwrap_err().err, Code::Conflict);
    world.kill(&others[1]);
    // The survivor has this entry, but is never told that it was committed.
    assert_eq!(retake(&mut world, &leader, &mut ann, 1), Ok(Code::Ok));
    world.kill(&leader);
    assert_eq!(world.cell(&others[0], &ann), Err(Code::Unavailable));

    assert_eq!(world.call(&others[0], Request::Recover), Ok(Reply::Done));
    assert_eq!(retake(&mut world, &others[0], &mut ann, 2), Ok(Code::Ok));
    world.start(&leader);
    world.start(&others[1]);
    world.until("both to give way", |world| {
        world.machines.values().filter(|it| it.started_over > 0).count() == 2
    });
    world.settle();
    assert_eq!(world.cell(&leader, &ann).unwrap().cell.lease.fence, 3);
}

#[test]
fn recovery_is_refused_where_another_machine_has_a_newer_copy() {
    let (mut world, _) = with_cell(&["a", "b"]);
    world.wipe("a");
    world.pass(20 * SECOND);
    assert_eq!(world.leader(), None, "no new directory is founded beside a copy of the old one");
    let refusal = world.call("a", Request::Recover).unwrap_err();
    assert!(refusal.message.contains("node b has a newer copy"), "{refusal}");
    assert_eq!(world.call("b", Request::Recover), Ok(Reply::Done));
    world.settle();
    assert!(!world.status("a").is_empty);
}

#[test]
fn an_empty_directory_whose_voters_were_removed_begins_anew() {
    let mut world = World::new(1, &["a", "b"]);
    world.settle();
    world.remove("a");
    world.start("c");
    world.settle();
    assert_eq!(world.voters("c"), ["b"]);
}
