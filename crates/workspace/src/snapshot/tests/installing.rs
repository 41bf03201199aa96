//! Staging and installing, in a folder that is in use and on a machine that crashes.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;

use super::*;
use crate::crash;

#[test]
fn what_changed_since_the_scan_is_never_overwritten_or_removed() {
    let bench = Bench::new();
    let (a, b) = (&bench.a, &bench.b);
    ["edited", "deleted", "same", "sub/file"].iter().for_each(|name| write(a.join(name), "one"));
    bench.load(&bench.save(None));
    ["edited", "new", "sub/file"].iter().for_each(|name| write(a.join(name), "two"));
    fs::remove_file(a.join("deleted")).unwrap();
    let outside = b.with_file_name("outside");
    let aside = bench.load_with(&bench.save(None), || {
        ["edited", "deleted", "same", "new"].iter().for_each(|name| write(b.join(name), "own"));
        fs::rename(b.join("sub"), &outside).unwrap();
        symlink(&outside, b.join("sub")).unwrap();
    });
    let aside = aside.unwrap().unwrap();
    for path in [aside.join("edited"), aside.join("new"), b.join("deleted"), b.join("same")] {
        assert_eq!(text(path), "own");
    }
    assert_eq!([text(b.join("edited")), text(b.join("sub/file"))], ["two", "two"]);
    assert_eq!(text(outside.join("file")), "one");
}

#[test]
fn an_ignored_file_in_the_way_is_set_aside_and_reported_through_any_crash() {
    for nth in 0.. {
        let bench = Bench::new();
        write(bench.a.join("build"), "now a file");
        write(bench.b.join(IGNORE_FILE), "*.o");
        write(bench.b.join("build/main.o"), "in no snapshot");
        let saved = bench.save(None);
        let outcome = crash::at_step(nth, || bench.load_with(&saved, || {}).unwrap());
        // Once the ignore file is gone, a scan sees the file, which the caller then has to save.
        let is_seen =
            bench.look(&bench.b).entries().iter().any(|entry| entry.place.path().ends_with("main.o"));
        if is_seen {
            let from = entries(&["build/"]);
            assert!(bench.look(&bench.b).departs_from_both(&from, saved.entries()));
            continue;
        }
        let aside = bench.load_with(&saved, || {}).unwrap().unwrap();
        assert_eq!(
            [text(aside.join("build/main.o")), text(bench.b.join("build"))],
            ["in no snapshot", "now a file"]
        );
        if outcome.is_ok() {
            break;
        }
    }
}

#[test]
fn what_is_set_aside_never_replaces_what_was_set_aside_before() {
    let bench = Bench::new();
    write(bench.a.join("file"), "saved");
    let saved = bench.save(None);
    let asides = ["first", "second"].map(|content| {
        let aside = bench.load_with(&saved, || write(bench.b.join("file"), content)).unwrap().unwrap();
        fs::remove_file(bench.b.join("file")).unwrap();
        aside.join("file")
    });
    assert_eq!(asides.map(text), ["first", "second"]);
}

fn make(path: PathBuf, kind: &str, content: &str) {
    match kind {
        "nothing" => {}
        "file" => write(path, content),
        "link" => symlink(content, path).unwrap(),
        "script" => {
            write(&path, "old");
            chmod(path, 0o755);
        }
        _ => {
            write(path.join("inside"), content);
            chmod(path.join("inside"), 0o444);
            chmod(path, if kind == "locked" { 0o500 } else { 0o750 });
        }
    }
}

#[test]
fn each_kind_becomes_each_other_through_a_crash_at_any_step() {
    if has_run_unprivileged() {
        return;
    }
    let kinds = ["nothing", "file", "link", "folder", "locked"];
    let pairs = kinds.into_iter().flat_map(|from| kinds.map(|to| (from, to))).chain([("file", "script")]);
    let mut steps = BTreeSet::new();
    for (from, to) in pairs {
        let bench = Bench::new();
        let paths = [&bench.b, &bench.a].map(|top| top.join("thing"));
        make(paths[0].clone(), from, "old");
        make(paths[1].clone(), to, "new");
        steps.extend(crash_at_each_step(&bench));
        paths.iter().filter(|path| path.is_dir()).for_each(|path| chmod(path, 0o700));
    }
    assert!(
        steps.is_superset(&["fetch chunks", "remove an entry", "close a folder", "remove the stage"].into())
    );
}

/// Takes `a` into `b` once for each step at which that can crash, and gives the names of the steps.
fn crash_at_each_step(bench: &Bench) -> Vec<&'static str> {
    let (old, new) = (bench.save_from(&bench.b, &Tree::default(), None).unwrap().0, bench.save(None));
    let stage = |present: &Tree| stage(&bench.b, present, new.clone(), &bench.keys, &bench.store).unwrap();
    let mut steps = Vec::new();
    loop {
        let (before, mut was_staged) = (bench.look(&bench.b), false);
        let outcome = crash::at_step(steps.len(), || {
            let staged = stage(&before);
            was_staged = true;
            install(&staged, &before, &bench.keys).unwrap()
        });
        let present = bench.look(&bench.b);
        assert!(!present.departs_from_both(old.entries(), new.entries()), "{outcome:?}");
        assert!(was_staged || present.entries() == before.entries(), "staging changed the folder");
        bench.moved();
        let staged = stage(&present);
        assert!(!was_staged || bench.moved() == 0, "resuming after {outcome:?} needed the network");
        for _twice in 0..2 {
            assert_eq!(install(&staged, &present, &bench.keys).unwrap(), None);
            bench.assert_alike();
        }
        let Err(step) = outcome else { return steps };
        steps.push(step);
        bench.load(&old);
    }
}

#[test]
fn a_download_that_broke_off_goes_on_where_it_was_and_checks_what_it_finds() {
    let bench = Bench::new();
    write(bench.a.join("film"), noise(5, 15 << 20));
    let saved = bench.save(None);
    let present = bench.look(&bench.b);
    *bench.store.fuse.lock() = Some(3);
    assert!(matches!(
        stage(&bench.b, &present, saved.clone(), &bench.keys, &bench.store),
        Err(Error::Store(_))
    ));
    assert!(is_vacant(&bench.b).unwrap());
    let staged =
        fs::OpenOptions::new().write(true).open(stage::waiting_room(&bench.b, &saved.entries()[0].place));
    std::os::unix::fs::FileExt::write_all_at(&staged.unwrap(), b"rot", 100).unwrap();
    bench.moved();
    bench.load(&saved);
    assert!(bench.moved() < 5 << 20);
    bench.assert_alike();
}

#[test]
fn the_top_may_be_a_link_and_a_stage_that_is_given_up_leaves_nothing() {
    let mut bench = Bench::new();
    write(bench.a.join("file"), "content");
    for top in [&mut bench.a, &mut bench.b] {
        symlink(&top, top.with_extension("link")).unwrap();
        top.set_extension("link");
    }
    let saved = bench.save(None);
    bench.stage(saved.pointer).unwrap();
    unstage(&bench.b).unwrap();
    assert!(describe(&bench.b).is_empty());
    bench.load(&saved);
    bench.assert_alike();
}

/// It takes privileges to mount a disk in the folder, so the stage moves to another one instead.
#[cfg(target_os = "linux")]
#[test]
fn what_is_installed_on_another_disk_keeps_its_mode_and_date() {
    let (bench, other) = (Bench::new(), TempDir::new_in("/dev/shm").unwrap());
    write(bench.a.join("disk/file"), "content");
    chmod(bench.a.join("disk/file"), 0o440);
    symlink("file", bench.a.join("disk/link")).unwrap();
    let saved = bench.save(None);
    let aside = bench.load_with(&saved, || {
        let staged = stage::waiting_room(&bench.b, &saved.entries()[1].place);
        fs::copy(&staged, other.path().join(staged.file_name().unwrap())).unwrap();
        disk::set_attributes(&other.path().join(staged.file_name().unwrap()), &saved.entries()[1]).unwrap();
        unstage(&bench.b).unwrap();
        symlink(other.path(), bench.b.join(STAGE)).unwrap();
    });
    assert_eq!(aside.unwrap(), None);
    bench.assert_alike();
}
