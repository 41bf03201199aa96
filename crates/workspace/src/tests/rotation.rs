//! Replacing an identity.

use covey_directory::{Code, Saved, Sealed};

use super::crashes::at_each_step;
use super::*;
use crate::keys::Title;
use crate::snapshot::{ContentKeys, Frames, Head, Pointer, tests::Memory};
use crate::{Flaw, Plan};

const PLAN: Plan = Plan { alone: false, grace: Duration::from_secs(3600) };

pub(super) fn rotate(world: &World, device: &str) -> Result<Phrase, Error> {
    rotate_by(world, device, PLAN)
}

fn rotate_by(world: &World, device: &str, plan: Plan) -> Result<Phrase, Error> {
    let mut shown = String::new();
    world.open(device)?.rotate(plan, |phrase, _| {
        shown = phrase.to_string();
        Ok::<_, Error>(())
    })?;
    Ok(shown.parse()?)
}

#[test]
fn devices_follow_with_their_leases_and_the_old_keys_open_nothing_new() {
    let world = World::new();
    world.take("b").unwrap();
    world.write("a/one.txt", "displaced");
    let child = displaced(world.save("a")).unwrap();
    world.device("a").archive(&child, true).unwrap();
    let thief = world.pair("c");
    let stolen = thief.state.keys.content_keys(&thief.directory.listing().unwrap().cells[0]).unwrap();
    world.take("c").and_then(|_| world.take("b")).unwrap();
    world.pair("d");
    world.take("d").and_then(|_| world.take("b")).unwrap();
    world.device("a").directory.revoke(thief.id()).unwrap();

    let phrase = rotate(&world, "a").unwrap();
    assert_ne!(world.device("b").identity(), thief.identity());
    assert!(world.open("c").err().unwrap().is(Code::Revoked));
    // The lease is kept for its holder, from a device whose folder is as new.
    assert!(matches!(world.save("d"), Err(Error::Displaced { holder, .. }) if holder == "b"));
    world.write("b/one.txt", "after the rotation");
    world.save("b").unwrap();

    let e = world.newcomer("e").unwrap().recover(&phrase).unwrap();
    world.take("e").unwrap();
    assert_eq!(world.files("e"), world.files("b"));
    assert_eq!((world.children(), &world.newest(&child)["one.txt"][..]), (vec![child], "displaced"));
    assert_eq!(Vec::from_iter(e.workspaces().unwrap().0.iter().map(|it| it.archived)), [false, true]);

    let cell = e.directory.cell(&e.state.keys.cell(&thesis())).unwrap().unwrap().cell;
    let (copy, pointer) = (Memory::default(), Pointer { head: cell.head, frame: cell.rid });
    copy.put(cell.rid, e.directory.frame(&cell.shelf, cell.rid, 0..1 << 16).unwrap()).unwrap();
    assert!(Head::read(&e.state.keys.content_keys(&cell).unwrap(), &copy, pointer).is_ok());
    assert!(Head::read(&stolen, &copy, pointer).is_err());
}

#[test]
fn a_device_follows_two_rotations_at_once() {
    let world = World::new();
    rotate(&world, "b").and_then(|_| rotate(&world, "b")).unwrap();
    world.write("a/one.txt", "edited");
    assert!(world.save("a").unwrap().changed);
}

#[test]
fn a_device_that_is_left_behind_can_only_read_and_then_pair_again() {
    let world = World::new();
    world.take("b").unwrap();
    rotate_by(&world, "a", Plan { alone: true, ..PLAN }).unwrap();
    assert!(matches!(world.save("b"), Err(Error::LeftBehind { .. })));
    world.device("b").export(&thesis(), None, &world.path("copy")).unwrap();
    let late = world.newcomer("c").unwrap().recover(&world.phrase.parse().unwrap()).unwrap();
    assert!(matches!(late.require_active(), Err(Error::LeftBehind { .. })));
    assert_eq!(world.pair("b").identity(), world.device("a").identity());
    assert_eq!(world.take("b").unwrap().children, []);
}

#[test]
fn a_rotation_that_is_not_confirmed_changes_nothing() {
    let world = World::new();
    let (mut a, mut shown) = (world.device("a"), String::new());
    let before = a.identity();
    let refuse = |phrase: &Phrase, _: &_| {
        assert!(matches!(world.save("a"), Err(Error::Frozen { by }) if by == "a"));
        assert!(matches!(rotate(&world, "b"), Err(Error::Frozen { .. })));
        shown = phrase.to_string();
        Err(Error::PairingDenied)
    };
    assert!(matches!(a.rotate(PLAN, refuse), Err(Error::PairingDenied)));
    assert_eq!(world.device("a").identity(), before);
    world.save("a").unwrap();
    let astray = world.newcomer("c").unwrap().recover(&shown.parse().unwrap()).err().unwrap();
    assert!(matches!(astray, Error::UnknownPhrase), "{astray}");
    assert!(rotate_by(&world, "a", Plan { grace: Duration::ZERO, ..PLAN }).err().unwrap().is(Code::BadGrace));
}

#[test]
fn a_rotation_that_another_device_aborts_is_not_completed() {
    let world = World::new();
    let outcome = world.device("a").rotate(PLAN, |_, _| world.device("b").abort_rotation());
    assert!(matches!(outcome, Err(Error::RotationAborted)));
    world.save("a").unwrap();
    world.before(
        |it| matches!(it, Change::Create { .. }),
        |world| world.device("b").abort_rotation().unwrap(),
    );
    let outcome = rotate(&world, "a").err();
    assert!(matches!(outcome, Some(Error::RotationAborted)), "{outcome:?}");
    world.save("a").unwrap();
}

#[test]
fn a_rotation_that_crashed_is_done_by_the_next_with_what_was_saved_in_between() {
    let steps = ["frozen", "founded", "copied a cell", "shown the phrase", "retired"];
    for is_aborted in [false, true] {
        at_each_step(
            &steps,
            |_| {},
            |world| rotate(world, "a"),
            |world, step| {
                if is_aborted {
                    world.device("b").abort_rotation().expect(step);
                    world.write("a/one.txt", "in between");
                    world.save("a").expect(step);
                }
                let phrase = rotate(world, "a").expect(step);
                let c = world.newcomer("c").unwrap().recover(&phrase).expect(step);
                assert_eq!(c.identity(), world.device("b").identity(), "{step}");
                assert_eq!(world.newest(&thesis()), world.files("a"), "{step}");
            },
        );
    }
}

#[test]
fn cells_that_a_thief_planted_neither_stop_a_rotation_nor_spoil_a_workspace() {
    let world = World::new();
    let thief = world.pair("c");
    let (keys, real) = (&thief.state.keys, thief.directory.listing().unwrap().cells.remove(0));
    let saved =
        Saved { head: real.head, rid: real.rid, frames: Vec::new(), size: 0, class: real.class.clone() };
    let plant = |id: &str, shelf: &str, title, content_keys| {
        thief.directory.receipt(&real.shelf, &saved).unwrap();
        thief.directory.create(id, None, shelf, title, content_keys, saved.clone()).unwrap();
    };
    let plant_named = |name: &str, shelf: &str, content_keys| {
        let title = Title { name: name.parse().unwrap(), ..keys.title(&real).unwrap() };
        plant(&keys.cell(&title.name), shelf, keys.seal_title(&title).unwrap(), content_keys);
    };
    let seal = |shelf: &str, content_keys| keys.seal_content_keys(shelf, &content_keys).unwrap();
    let worn = (1..100).fold(ContentKeys::generate(), |keys, _| keys.with_new_epoch().unwrap());
    // It is listed before the workspace whose shelf it claims.
    let first =
        (0..).map(|n| format!("first-{n}")).find(|it| keys.cell(&it.parse().unwrap()) < real.id).unwrap();
    plant("garbage", &real.shelf, Sealed(vec![1; 40]), real.keys.clone());
    plant(
        "twin",
        &real.shelf,
        keys.seal_title_for("twin", &keys.title(&real).unwrap()).unwrap(),
        real.keys.clone(),
    );
    plant_named("keyless", &real.shelf, Sealed(vec![1; 40]));
    plant_named("worn", &real.shelf, seal(&real.shelf, worn));
    plant_named("hollow", "elsewhere", seal("elsewhere", ContentKeys::generate()));
    plant_named(&first, &real.shelf, seal(&real.shelf, ContentKeys::generate()));
    world.device("a").directory.revoke(thief.id()).unwrap();

    let mut shown = BTreeMap::new();
    let rotated = world.device("a").rotate(PLAN, |_, rotated| {
        let called = |it: &crate::Stranded| it.name.as_ref().map_or_else(|| it.id.clone(), Name::to_string);
        shown.extend(rotated.stranded.iter().map(|it| (called(it), it.reason)));
        Ok::<_, Error>(())
    });
    assert_eq!(rotated.unwrap().workspaces, 2);
    let flaws = [
        ("garbage", Flaw::Title),
        ("twin", Flaw::Title),
        ("keyless", Flaw::Keys),
        ("worn", Flaw::Epochs),
        ("hollow", Flaw::Snapshot),
    ];
    assert_eq!(shown, flaws.map(|(name, flaw)| (name.to_owned(), flaw)).into());
    assert_eq!(world.newest(&thesis()), world.files("a"));
}
