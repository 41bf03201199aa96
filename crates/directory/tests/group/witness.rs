//! A witness's seat. The storm has one in half of its seeds.

use covey_directory::Code;
use covey_directory::member::{Reply, Request};
use covey_directory::witness::HOST;

use crate::seats::{retake, with_cell};
use crate::world::{SECOND, World};

#[test]
fn rule_78_a_witness_votes_only_as_the_third_of_three_and_gives_way_to_a_node() {
    let (mut world, _) = with_cell(&["a", HOST]);
    assert_eq!(world.voters("a"), ["a"]);
    for (host, voters) in [("b", [HOST, "a", "b"]), ("c", ["a", "b", "c"])] {
        world.start(host);
        world.settle();
        assert_eq!(world.voters(host), voters);
    }
    world.kill("c");
    world.announce(&["c"]);
    world.until("the witness to stand in", |world| world.voters("a") == [HOST, "a", "b"]);
    world.start("c");
    world.settle();
    assert_eq!(world.voters("a"), ["a", "b", "c"]);
}

#[test]
fn two_nodes_and_a_witness_go_on_without_any_one_and_a_node_ends_up_leading() {
    let (mut world, mut ann) = with_cell(&["a", "b", HOST]);
    for (fence, victim) in (1..).zip(["a", "b", HOST].repeat(4)) {
        let survivor = if victim == "a" { "b" } else { "a" };
        world.kill(victim);
        assert_eq!(retake(&mut world, survivor, &mut ann, fence), Ok(Code::Ok));
        world.until("a node to lead", |world| world.leader().as_deref() == Some(survivor));
        world.start(victim);
        world.settle();
    }
}

#[test]
fn a_witness_with_the_newest_log_leads_until_a_node_has_caught_up() {
    let (mut world, mut ann) = with_cell(&["a", "b", HOST]);
    world.kill("b");
    assert_eq!(retake(&mut world, "a", &mut ann, 1), Ok(Code::Ok));
    world.kill("a");
    world.start("b");
    world.until("the witness to be elected", |world| world.leader().as_deref() == Some(HOST));
    world.until("it to hand over", |world| world.leader().as_deref() == Some("b"));
    assert_eq!(world.cell("b", &ann).unwrap().cell.lease.fence, 2);

    world.announce(&["a"]);
    world.pass(15 * SECOND);
    let posted = world.posted;
    world.pass(60 * SECOND);
    assert_eq!((world.posted, world.voters("b").len()), (posted, 3));
}

#[test]
fn a_witness_is_never_left_as_the_only_voter_and_leaves_without_its_vote() {
    let (mut world, mut ann) = with_cell(&["a", "b", HOST]);
    world.kill("b");
    world.pass(2 * SECOND);
    assert_eq!(world.call("a", Request::Vacate("a".into())).unwrap_err().err, Code::Unavailable);
    assert_eq!(retake(&mut world, "a", &mut ann, 1), Ok(Code::Ok));

    world.pass(61 * SECOND);
    assert_eq!(world.call("a", Request::Vacate(HOST.into())), Ok(Reply::Done));
    world.remove(HOST);
    assert_eq!(retake(&mut world, "a", &mut ann, 2), Ok(Code::Ok));
    assert_eq!(world.voters("a"), ["a"]);
}

#[test]
fn a_witness_founds_nothing_but_can_be_recovered_from() {
    let mut alone = World::new(1, &[HOST]);
    alone.pass(20 * SECOND);
    assert_eq!(alone.leader(), None);

    let (mut world, ann) = with_cell(&["a", "b", HOST]);
    world.pass(12 * SECOND);
    world.remove("a");
    world.wipe("b");
    world.pass(20 * SECOND);
    assert_eq!(world.leader(), None, "no new directory is founded beside the witness's copy");
    let refusal = world.call("b", Request::Recover).unwrap_err();
    assert!(refusal.message.contains("the witness has the newest copy"), "{refusal}");
    world.settle();
    assert_eq!((world.voters("b"), world.cell("b", &ann).unwrap().cell.lease.fence), (vec!["b".into()], 1));
}
