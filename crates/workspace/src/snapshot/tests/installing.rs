//! Staging and installing, in a folder that is in use and on a machine that crashes.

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

/// Gives `b` one version of a folder and `a` the next, in which each kind has become each other kind.
fn two_versions(bench: &Bench) {
    let kinds = ["file", "link", "folder", "locked", "nothing"];
    for (from, to) in kinds.iter().flat_map(|from| kinds.map(|to| (*from, to))) {
        for (top, kind, version) in [(&bench.b, from, "old"), (&bench.a, to, "new")] {
            let path = top.join(format!("{from}-{to}"));
            match kind {
                "file" => write(path, version),
                "link" => symlink(version, path).unwrap(),
                "nothing" => {}
                _ => {
                    write(path.join("inside"), version);
                    chmod(path.join("inside"), 0o444);
                    chmod(path, if kind == "locked" { 0o500 } else { 0o750 });
                }
            }
        }
    }
    write(bench.b.join("script"), "the same");
    write(bench.a.join("script"), "the same");
    chmod(bench.a.join("script"), 0o755);
}

#[test]
fn a_crash_at_any_step_is_mended_by_doing_it_again_and_after_staging_needs_no_network() {
    if has_run_unprivileged() {
        return;
    }
    let bench = Bench::new();
    two_versions(&bench);
    let (old, before) = bench.save_from(&bench.b, &Tree::default(), None).unwrap();
    let (new, mut steps) = (bench.save(None), std::collections::BTreeSet::new());
    for nth in 0.. {
        let outcome = crash::at_step(nth, || {
            let staged = stage(&bench.b, &before, new.clone(), &bench.keys, &bench.store).unwrap();
            steps.insert("staged");
            install(&staged, &before, &bench.keys).unwrap()
        });
        let present = bench.look(&bench.b);
        assert!(!present.departs_from_both(old.entries(), new.entries()), "{outcome:?}");
        bench.moved();
        let staged = stage(&bench.b, &present, new.clone(), &bench.keys, &bench.store).unwrap();
        if steps.contains("staged") {
            assert_eq!(bench.moved(), 0, "{outcome:?}");
        } else {
            assert_eq!(present.entries().len(), old.entries().len());
            assert!(!present.departs_from(old.entries()));
        }
        for _twice in 0..2 {
            assert_eq!(install(&staged, &present, &bench.keys).unwrap(), None);
            bench.assert_alike();
        }
        let Err(step) = outcome else { break };
        steps.insert(step);
        bench.load(&old);
    }
    assert!(
        steps.is_superset(&["fetch chunks", "remove an entry", "close a folder", "remove the stage"].into())
    );
    for top in [&bench.a, &bench.b] {
        describe(top)
            .keys()
            .filter(|name| top.join(name).is_dir())
            .for_each(|name| chmod(top.join(name), 0o700));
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

#[test]
fn what_is_carried_to_another_disk_keeps_its_mode_and_date() {
    let bench = Bench::new();
    write(bench.a.join("file"), "content");
    chmod(bench.a.join("file"), 0o440);
    symlink("file", bench.a.join("link")).unwrap();
    let (staged, _) = bench.stage(bench.save(None).pointer).unwrap();
    let other = TempDir::new().unwrap();
    for entry in staged.snapshot.entries() {
        let path = other.path().join(entry.place.path());
        fs::rename(install::carry(entry, &stage::waiting_room(&bench.b, &entry.place), &path).unwrap(), path)
            .unwrap();
    }
    assert_eq!(describe(other.path()), describe(&bench.a));
}
