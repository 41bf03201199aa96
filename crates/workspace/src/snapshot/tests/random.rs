//! Random folders and edits, from a fixed seed.

use std::os::unix::fs::symlink;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::crash;

#[derive(Debug, Clone)]
enum Edit {
    Folder,
    Link,
    Write(u8, usize),
    Insert(usize),
    Mode(u32),
    Date(i64),
    Remove,
    Move(String),
}

/// Few names, so that two folders disagree about what each is. `a.` sorts between `a` and `a/a` as bytes.
const NAME: &str = "(a|b|a\\.)(/[ab]){0,2}";

fn edits() -> impl Strategy<Value = Vec<(String, Edit)>> {
    let edit = prop_oneof![
        1 => Just(Edit::Folder),
        1 => Just(Edit::Link),
        3 => (0..3_u8, prop_oneof![0..3_usize, 0..400_000_usize]).prop_map(|(seed, size)| Edit::Write(seed, size)),
        1 => any::<usize>().prop_map(Edit::Insert),
        1 => (0o700..=0o777_u32).prop_map(Edit::Mode),
        1 => (0..1_i64 << 31).prop_map(Edit::Date),
        1 => Just(Edit::Remove),
        1 => NAME.prop_map(Edit::Move),
    ];
    prop::collection::vec((NAME, edit), 0..10)
}

fn apply(top: &Path, edits: &[(String, Edit)]) {
    let reach = |name: &str| {
        let path = top.join(name);
        let is_linked = Path::new(name).ancestors().skip(1).any(|above| top.join(above).is_symlink());
        (!is_linked && fs::create_dir_all(path.parent()?).is_ok()).then_some(path)
    };
    for (name, edit) in edits {
        let Some(path) = reach(name) else { continue };
        let _does_not_apply = match edit {
            Edit::Remove => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
            Edit::Move(to) => reach(to).map_or(Ok(()), |to| fs::rename(path, to)),
            _ if path.is_symlink() => continue,
            Edit::Folder => fs::create_dir(path),
            Edit::Link => symlink("b", path),
            Edit::Write(seed, size) => fs::write(path, noise(*seed, *size)),
            Edit::Insert(at) => fs::read(&path).and_then(|mut bytes| {
                bytes.insert(at % (bytes.len() + 1), 0);
                fs::write(path, bytes)
            }),
            Edit::Mode(mode) => fs::set_permissions(path, Permissions::from_mode(*mode)),
            Edit::Date(seconds) => disk::set_modified(&path, (*seconds, 1)).map_err(io::Error::other),
        };
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(7),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_folder_becomes_any_other_through_a_crash(from in edits(), to in edits(), nth in 0..20_usize) {
        let bench = Bench::new();
        apply(&bench.a, &to);
        apply(&bench.b, &from);
        let (saved, before) = (bench.save(None), bench.look(&bench.b));
        let _crashed = crash::at_step(nth, || bench.load(&saved));
        prop_assert!(!bench.look(&bench.b).departs_from_both(before.entries(), saved.entries()));
        bench.load(&saved);
        bench.assert_alike();
        prop_assert!(!bench.look(&bench.b).departs_from(saved.entries()));
    }

    #[test]
    fn two_devices_take_turns_and_every_snapshot_can_be_restored(turns in prop::collection::vec(edits(), 1..5)) {
        let mut bench = Bench::new();
        let mut saves = vec![(bench.save(None), describe(&bench.a))];
        for edits in &turns {
            apply(&bench.a, edits);
            let base = Snapshot::read(&bench.keys, &bench.store, saves[saves.len() - 1].0.pointer).unwrap();
            let saved = bench.save(Some(&base));
            bench.load(&saved);
            bench.assert_alike();
            saves.push((saved, describe(&bench.a)));
            std::mem::swap(&mut bench.a, &mut bench.b);
        }
        for (saved, description) in &saves {
            bench.load(saved);
            prop_assert_eq!(&describe(&bench.b), description);
        }
    }
}
