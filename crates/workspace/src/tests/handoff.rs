//! Saving and taking, when nothing crashes.

use std::fs;

use covey_directory::{Change, limits};

use super::*;

#[test]
fn a_workspace_goes_there_and_back_and_a_live_lease_takes_force() {
    let world = World::new();
    let (a, b) = (world.device("a"), world.device("b"));
    let take = |device: &Device, folder| device.take(&thesis(), Some(&world.path(folder)), false);
    assert!(matches!(take(&b, "b"), Err(Error::Held { holder, .. }) if holder == "a"));
    assert!(!world.path("b").exists());

    world.write("a/one.txt", "saved by the release");
    assert!(a.release(&thesis(), Saving::default()).unwrap().changed);
    take(&b, "b").unwrap();
    assert_eq!(world.files("b"), world.files("a"));

    fs::remove_dir_all(world.path("b/notes")).unwrap();
    world.save("b").unwrap();
    assert!(matches!(take(&a, "a"), Err(Error::Held { .. })));
    world.host().skip(limits::LEASE);
    assert_eq!(a.take(&thesis(), None, false).unwrap().children, []);
    assert_eq!(world.files("a"), world.files("b"));
    assert!(a.workspaces().unwrap().0[0].held_here);
}

#[test]
fn a_save_without_a_change_only_renews_the_lease() {
    let world = World::new();
    let a = world.device("a");
    for lose_lease in
        [&|| world.host().skip(limits::LEASE), &|| drop(a.release(&thesis(), Saving::default()))]
            as [&dyn Fn(); 2]
    {
        lose_lease();
        assert_eq!(a.workspaces().unwrap().0[0].holder, None);
        let report = world.save("a").unwrap();
        assert_eq!((report.changed, report.uploaded), (false, 0));
        assert!(a.workspaces().unwrap().0[0].held_here);
    }
}

#[test]
fn a_displaced_writer_keeps_its_work_in_one_child_and_can_come_back() {
    let world = World::new();
    world.take("b").unwrap();
    assert_eq!(displaced(world.save("a")), None);
    // Not even once the other's lease has run out: that device may have unsaved work too.
    world.host().skip(limits::LEASE);
    world.write("a/one.txt", "unsaved");
    let child = displaced(world.save("a")).unwrap();
    assert!(child.as_str().starts_with("thesis-a-20"));
    world.write("a/three.txt", "more");
    assert_eq!(displaced(world.save("a")).as_ref(), Some(&child));

    world.write("a/four.txt", "and more");
    let work = world.files("a");
    assert_eq!(world.take("a").unwrap().children, std::slice::from_ref(&child));
    assert_eq!(world.files("a"), world.files("b"));
    assert_eq!((world.children(), world.newest(&child)), (vec![child.clone()], work.clone()));

    // The same folder can be switched to the child, and needs no force for it.
    world.device("a").take(&child, Some(&world.path("a")), false).unwrap();
    assert_eq!(world.files("a"), work);
    assert!(matches!(world.save("a"), Err(Error::NotHere(_))));
}

#[test]
fn a_child_that_was_put_to_use_is_left_alone() {
    let world = World::new();
    world.take("b").unwrap();
    world.write("a/one.txt", "unsaved");
    let first = displaced(world.save("a")).unwrap();
    world.device("b").take(&first, Some(&world.path("elsewhere")), false).unwrap();
    world.write("a/one.txt", "later");
    let second = displaced(world.save("a")).unwrap();
    assert_eq!(second.as_str(), format!("{first}-2"));
    assert_eq!([first, second].map(|child| world.newest(&child)["one.txt"].clone()), ["unsaved", "later"]);
}

#[test]
fn a_writer_that_is_displaced_during_its_upload_loses_nothing() {
    let world = World::new();
    world.write("a/one.txt", "on its way");
    world.before(|change| matches!(change, Change::Publish { .. }), |world| drop(world.take("b").unwrap()));
    let child = displaced(world.save("a")).unwrap();
    assert_eq!(world.newest(&child)["one.txt"], "on its way");
    assert_eq!(world.newest(&thesis())["one.txt"], "first");
}

#[test]
fn what_was_saved_between_staging_and_the_claim_is_installed() {
    let world = World::new();
    world.write("a/one.txt", "at the last moment");
    world.before(|change| matches!(change, Change::Acquire { .. }), |world| drop(world.save("a").unwrap()));
    world.take("b").unwrap();
    assert_eq!(world.files("b"), world.files("a"));
}

#[test]
fn force_takes_only_from_the_holder_that_was_seen() {
    let world = World::new();
    world.pair("c");
    world.before(|change| matches!(change, Change::Acquire { .. }), |world| drop(world.take("c").unwrap()));
    assert!(matches!(world.take("b"), Err(Error::Held { holder, .. }) if holder == "c"));
    assert_eq!(fs::read_dir(world.path("b")).unwrap().count(), 0);
}

#[test]
fn a_take_that_fails_after_the_claim_gives_the_lease_up() {
    let world = World::new();
    let hook = |step| if step == "journalled" { Err(crate::snapshot::Error::TooLarge) } else { Ok(()) };
    crate::crash::with_hook(hook, || world.take("b")).unwrap_err();
    assert_eq!(world.device("a").workspaces().unwrap().0[0].holder, None);
}

#[test]
fn the_holder_can_move_its_workspace_without_losing_unsaved_work() {
    let world = World::new();
    world.write("a/one.txt", "unsaved");
    let a = world.device("a");
    assert_eq!(a.take(&thesis(), Some(&world.path("new")), false).unwrap().children, []);
    assert_eq!(world.files("new"), world.files("a"));

    fs::rename(world.path("new"), world.path("moved")).unwrap();
    assert!(matches!(world.save("a"), Err(Error::Snapshot(crate::snapshot::Error::NoFolder(_)))));
    a.take(&thesis(), Some(&world.path("moved")), false).unwrap();
    assert_eq!(world.save("a").unwrap().folder, world.path("moved"));
}

#[test]
fn folders_that_are_something_elses_are_refused() {
    let world = World::new();
    let (a, other) = (world.device("a"), "other".parse().unwrap());
    world.write("b/one.txt", "not the thesis");
    world.write("b/notes/two.txt", "second");
    assert!(matches!(world.take("b"), Err(Error::Occupied(_))));
    assert!(matches!(a.export(&thesis(), None, &world.path("b")), Err(Error::Occupied(_))));
    assert_eq!(world.files("b")["one.txt"], "not the thesis");
    assert!(a.workspaces().unwrap().0[0].held_here);

    assert!(matches!(a.create(&thesis(), &world.path("b")), Err(Error::NameTaken(_))));
    assert!(matches!(a.create(&other, &world.path("a")), Err(Error::Bound { .. })));
    assert!(matches!(a.create(&other, &world.path("a/notes")), Err(Error::Overlap { .. })));
    assert!(matches!(a.create(&other, &world.path("")), Err(Error::HoldsState { .. })));
    a.archive(&thesis(), true).unwrap();
    a.create(&other, &world.path("a/notes")).unwrap();
    assert!(matches!(world.save("a"), Err(Error::NotHere(_))));
}

#[test]
fn an_empty_folder_is_not_taken_for_a_deletion() {
    let world = World::new();
    let files = world.files("a");
    let empty =
        || fs::remove_dir_all(world.path("a")).and_then(|()| fs::create_dir(world.path("a"))).unwrap();
    empty();
    assert!(matches!(world.save("a"), Err(Error::Emptied(_))));
    world.take("a").unwrap();
    assert_eq!(world.files("a"), files);
    empty();
    let saving = Saving { allow_empty: true, ..Saving::default() };
    assert_eq!(world.device("a").save(&thesis(), saving).unwrap().files, 0);
}

#[test]
fn a_restore_adds_to_the_history_and_keeps_unsaved_work_in_it() {
    let world = World::new();
    let (a, files, first) = (world.device("a"), world.files("a"), world.save("a").unwrap().head);
    world.write("a/one.txt", "saved");
    a.save(&thesis(), Saving { message: "Chapter 2", ..Saving::default() }).unwrap();
    world.write("a/three.txt", "unsaved");
    a.restore(&thesis(), Some(&format!(" {first:.8}\r\n").to_uppercase())).unwrap();
    assert_eq!((world.files("a"), world.newest(&thesis())), (files.clone(), files));

    let mut log = Vec::new();
    let keep = |it| {
        log.push(it);
        Ok::<_, Error>(())
    };
    a.log(&thesis(), 10, keep).unwrap();
    let messages = Vec::from_iter(log.iter().map(|it| it.message.as_str()));
    assert_eq!(messages, [&format!("Restored {first:.12}"), "Before a restore", "Chapter 2", ""]);
    a.export(&thesis(), Some(&log[1].head.to_string()), &world.path("copy")).unwrap();
    assert_eq!(world.files("copy")["three.txt"], "unsaved");
    assert!(matches!(a.restore(&thesis(), Some("")), Err(Error::NoSnapshot { .. })));
}

#[test]
fn a_save_that_the_directory_has_forgotten_is_kept_like_unsaved_work() {
    let world = World::new();
    let a = world.device("a");
    let cell = || a.directory.cell(&a.state.keys.cell(&thesis())).unwrap().unwrap().cell;
    let old = cell();
    world.write("a/one.txt", "acknowledged");
    world.save("a").unwrap();
    let saved = covey_directory::Saved {
        head: old.head,
        rid: old.rid,
        frames: old.frames,
        size: 0,
        class: old.class,
    };
    a.directory.receipt(&old.shelf, &saved).unwrap();
    a.directory.publish(&old.id, 1, cell().head, saved, old.title).unwrap();

    let children = world.take("a").unwrap().children;
    assert_eq!(world.files("a")["one.txt"], "first");
    assert_eq!(world.newest(&children[0])["one.txt"], "acknowledged");
}

#[test]
fn a_disk_that_comes_back_does_not_undo_what_was_saved_without_it() {
    let world = World::new();
    let swap = |away: &str, back: &str| {
        fs::rename(world.path("a"), world.path(away)).unwrap();
        fs::rename(world.path(back), world.path("a")).unwrap();
    };
    world.take("b").unwrap();
    world.write("b/one.txt", "newer");
    world.save("b").unwrap();
    world.write("a/three.txt", "unsaved");
    fs::create_dir(world.path("mount point")).unwrap();
    swap("disk", "mount point");
    world.take("a").unwrap();

    swap("mount point", "disk");
    let on_disk = world.files("a");
    assert!(matches!(world.save("a"), Err(Error::Replaced { .. })));
    let children = world.take("a").unwrap().children;
    assert_eq!([world.files("a"), world.newest(&thesis())], [world.files("b"), world.files("b")]);
    assert_eq!(world.newest(&children[0]), on_disk);

    // Nor does what was put below it, when it goes away again.
    world.write("a/one.txt", "newest");
    world.save("a").unwrap();
    swap("disk", "mount point");
    assert!(matches!(world.save("a"), Err(Error::Replaced { .. })));
    assert_eq!(world.device("a").restore(&thesis(), None).unwrap().children.len(), 1);
    assert_eq!(world.newest(&thesis())["one.txt"], "newest");
}

#[test]
fn a_folder_that_was_replaced_is_saved_if_it_is_an_exact_copy_or_its_owner_says_so() {
    let world = World::new();
    let replace = |former: &str| {
        world.device("a").export(&thesis(), None, &world.path("copy")).unwrap();
        fs::rename(world.path("a"), world.path(former)).unwrap();
        fs::rename(world.path("copy"), world.path("a")).unwrap();
    };
    replace("first");
    assert!(!world.save("a").unwrap().changed);
    world.write("a/one.txt", "edited");
    assert!(world.save("a").unwrap().changed);

    replace("second");
    world.write("a/one.txt", "cloned anew");
    assert!(matches!(world.save("a"), Err(Error::Replaced { .. })));
    world.device("a").save(&thesis(), Saving { allow_replaced: true, ..Saving::default() }).unwrap();
    assert_eq!((world.newest(&thesis()), world.children()), (world.files("a"), vec![]));
}

#[test]
fn a_displaced_writer_cannot_restore_and_keeps_its_work() {
    let world = World::new();
    world.write("a/one.txt", "unsaved");
    world.before(|change| matches!(change, Change::Publish { .. }), |world| drop(world.take("b").unwrap()));
    // First in the middle of the restore, and then before it.
    for _ in 0..2 {
        let child = displaced(world.device("a").restore(&thesis(), None)).unwrap();
        assert_eq!(world.newest(&child), world.files("a"));
        assert_eq!(world.files("a")["one.txt"], "unsaved");
    }
}

#[test]
fn a_child_whose_release_was_lost_is_not_reused_for_other_work() {
    let world = World::new();
    world.meddle(|request, deliver| {
        (!matches!(change(request), Some(Change::Release { .. }))).then(|| deliver(request))
    });
    let texts = ["one rescue", "another"];
    let children = texts.map(|text| {
        world.take("b").unwrap();
        world.write("a/one.txt", text);
        world.take("a").unwrap().children.remove(0)
    });
    assert_eq!(children.map(|child| world.newest(&child)["one.txt"].clone()), texts);
}
