//! A crash at each step of each command, and then the command again.

use std::collections::BTreeSet;
use std::fs;

use super::*;
use crate::crash;

/// Crashes `command` at its first step, then in a new world at its second, and so on. `check` runs after each.
#[track_caller]
pub(super) fn at_each_step<T>(
    steps: &[&str],
    prepare: impl Fn(&World),
    command: impl Fn(&World) -> T,
    check: impl Fn(&World, &str),
) {
    let mut passed = BTreeSet::new();
    for nth in 0.. {
        let world = World::new();
        prepare(&world);
        let Err(step) = crash::at_step(nth, || command(&world)) else { break };
        check(&world, step);
        passed.insert(step);
    }
    assert!(steps.iter().all(|step| passed.contains(step)), "only {passed:?} were reached");
}

/// `b` holds a head that differs from the folder `a` in every way.
fn move_on(world: &World) {
    world.take("b").unwrap();
    fs::remove_dir_all(world.path("b/notes")).unwrap();
    world.write("b/one.txt", "rewritten");
    world.write("b/new/three.txt", "third");
    world.save("b").unwrap();
}

#[test]
fn a_save_that_crashed_is_finished_by_the_next() {
    let edit = |world: &World| world.write("a/one.txt", "edited");
    at_each_step(
        &["uploaded", "got the receipt", "published"],
        edit,
        |world| world.save("a"),
        |world, step| {
            world.write("a/three.txt", "after the crash");
            world.save("a").expect(step);
            assert_eq!((world.newest(&thesis()), world.children()), (world.files("a"), vec![]), "{step}");
        },
    );
}

#[test]
fn a_create_that_crashed_can_be_run_again() {
    let name: Name = "other".parse().unwrap();
    let create = |world: &World| world.device("a").create(&name, &world.path("other"));
    at_each_step(
        &["created"],
        |world| world.write("other/file", "text"),
        create,
        |world, step| {
            create(world).expect(step);
            assert_eq!(world.newest(&name), world.files("other"));
        },
    );
}

#[test]
fn a_take_that_crashed_loses_nothing_publishes_nothing_and_is_finished_by_the_next() {
    let prepare = |world: &World| {
        move_on(world);
        world.write("a/notes/two.txt", "unsaved");
        world.write("b/late.txt", "saved after the staging");
        let mut late = Some(world.clone());
        world.meddle(move |request, deliver| {
            let is_claim = matches!(change(request), Some(Change::Acquire { force: true, .. }));
            // The steps of that save are not this test's.
            let save = |world: World| std::thread::spawn(move || world.save("b").unwrap()).join().unwrap();
            late.take_if(|_| is_claim).map(save);
            Some(deliver(request))
        });
    };
    let steps = ["created", "staged", "claimed", "reconciled", "journalled", "install an entry", "installed"];
    at_each_step(
        &steps,
        prepare,
        |world| world.take("a"),
        |world, step| {
            let head = world.newest(&thesis());
            let refusal = world.save("a").expect_err(step);
            assert!(
                matches!(refusal, Error::Displaced { .. } | Error::HalfInstalled { .. }),
                "{step}: {refusal}"
            );
            assert_eq!(world.newest(&thesis()), head, "{step}");

            world.take("a").expect(step);
            assert_eq!(world.files("a"), world.files("b"), "{step}");
            assert!(!world.save("a").expect(step).changed, "{step}");
            let [child] = &world.children()[..] else { panic!("{step}: {:?}", world.children()) };
            assert_eq!(world.newest(child)["notes/two.txt"], "unsaved", "{step}");
        },
    );
}

#[test]
fn work_that_was_done_in_a_half_installed_folder_is_kept() {
    at_each_step(
        &["install an entry"],
        move_on,
        |world| world.take("a"),
        |world, step| {
            world.write("a/one.txt", "after the crash");
            let children = world.take("a").expect(step).children;
            assert_eq!(world.files("a"), world.files("b"), "{step}");
            assert_eq!(world.newest(&children[0])["one.txt"], "after the crash", "{step}");
        },
    );
}

#[test]
fn a_first_take_that_crashed_is_finished_by_the_next() {
    at_each_step(
        &["staged", "install an entry"],
        |_| {},
        |world| world.take("b"),
        |world, step| {
            assert!(
                matches!(world.save("b"), Err(Error::NotHere(_) | Error::HalfInstalled { .. })),
                "{step}"
            );
            world.take("b").expect(step);
            assert_eq!((world.files("b"), world.children()), (world.files("a"), vec![]), "{step}");
        },
    );
}

#[test]
fn a_restore_that_crashed_is_finished_by_the_next_and_never_publishes_an_empty_folder() {
    let restore = |world: &World| world.device("a").restore(&thesis(), None);
    let whole = World::new().files("a");
    let emptied: fn(&World) = |world| {
        fs::remove_file(world.path("a/one.txt"))
            .and_then(|()| fs::remove_dir_all(world.path("a/notes")))
            .unwrap();
    };
    let spoilt: fn(&World) =
        |world| ["a/one.txt", "a/notes/two.txt"].iter().for_each(|it| world.write(it, "spoilt"));
    for damage in [emptied, spoilt] {
        at_each_step(
            &["staged", "journalled", "install an entry", "installed"],
            damage,
            restore,
            |world, step| {
                let newest = world.newest(&thesis());
                assert_eq!(newest.len(), whole.len(), "{step}");
                assert!(!["fetch chunks", "staged"].contains(&step) || newest == whole, "{step}");
                if step == "install an entry" {
                    assert!(matches!(world.save("a"), Err(Error::HalfRestored { .. })));
                }
                restore(world).expect(step);
                assert_eq!([&world.files("a"), &world.newest(&thesis())], [&whole; 2], "{step}");
                assert_eq!(world.children(), [], "{step}");
            },
        );
    }
}

/// Spoils the folder `a`, and has a restore fail at a step.
fn cut_a_restore_short(world: &World, at: &'static str) {
    world.write("a/one.txt", "spoilt");
    let hook = move |step| if step == at { Err(crate::snapshot::Error::TooLarge) } else { Ok(()) };
    crash::with_hook(hook, || world.device("a").restore(&thesis(), None)).unwrap_err();
}

#[test]
fn work_that_was_done_in_a_half_restored_folder_is_kept() {
    let prepare = |world: &World| {
        cut_a_restore_short(world, "journalled");
        world.write("a/one.txt", "after the crash");
    };
    let restore = |world: &World| world.device("a").restore(&thesis(), None);
    at_each_step(&["created", "journalled"], prepare, restore, |world, step| {
        restore(world).expect(step);
        assert_eq!(world.newest(&thesis())["one.txt"], "first", "{step}");
        let [child] = &world.children()[..] else { panic!("{step}: {:?}", world.children()) };
        assert_eq!(world.newest(child)["one.txt"], "after the crash", "{step}");
    });
}

#[test]
fn saving_new_work_gives_up_a_restore_that_crashed() {
    let world = World::new();
    cut_a_restore_short(&world, "published");
    world.write("a/one.txt", "carried on");
    world.save("a").unwrap();
    world.device("a").restore(&thesis(), None).unwrap();
    assert_eq!(world.files("a")["one.txt"], "carried on");
}

#[test]
fn a_restore_that_crashed_leaves_one_whole_snapshot_or_the_other() {
    let prepare =
        |world: &World| ["a/one.txt", "a/notes/two.txt"].iter().for_each(|file| world.write(file, "new"));
    let restore = |world: &World| world.device("a").restore(&thesis(), None);
    at_each_step(&["install an entry", "published"], prepare, restore, |world, step| {
        assert_eq!(world.take("a").expect(step).children, [], "{step}");
        let texts = Vec::from_iter(world.files("a").into_values());
        assert!(texts == ["new", "new"] || texts == ["second", "first"], "{step}: {texts:?}");
        assert_eq!(world.newest(&thesis()), world.files("a"), "{step}");
    });
}
