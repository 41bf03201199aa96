//! What a relay gets to see, and what it or another device cannot get a reader to accept.

use super::*;
use crate::snapshot::packer::Packer;

#[test]
fn frames_show_no_name_content_or_exact_size() {
    let lengths = [1, 700, 3000].map(|size| {
        let bench = Bench::new();
        // Compression would leave this as it is.
        let content = noise(6, size);
        write(bench.a.join("tax-returns/letter-to-the-bank"), &content);
        bench.save(None);
        let frames = bench.store.frames.lock();
        for secret in [b"tax-returns", &b"to-the-bank"[..], b"kitchen", &[0; 16], &noise(6, 16)] {
            assert!(!frames.values().any(|frame| frame.windows(secret.len()).any(|found| found == secret)));
        }
        frames.values().map(Bytes::len).collect::<std::collections::BTreeSet<_>>()
    });
    assert!(lengths.iter().all(|found| *found == lengths[0]), "{lengths:?}");
}

#[test]
fn two_workspaces_cut_and_name_the_same_file_differently() {
    let [first, second] = [(); 2].map(|()| {
        let bench = Bench::new();
        write(bench.a.join("file"), noise(7, 2 << 20));
        bench.look(&bench.a).entries()[0].chunks().to_vec()
    });
    assert!(first.iter().map(|chunk| chunk.size).ne(second.iter().map(|chunk| chunk.size)));
    assert!(first.iter().all(|chunk| second.iter().all(|other| other.id != chunk.id)));
}

#[test]
fn old_keys_do_not_open_a_new_epoch() {
    let mut bench = Bench::new();
    let old = bench.keys.clone();
    bench.keys = old.clone().with_new_epoch().unwrap();
    assert!(Head::read(&old, &bench.store, bench.save(None).pointer).is_err());
}

#[test]
fn a_damaged_cut_or_exchanged_frame_is_an_error_and_installs_nothing() {
    let bench = Bench::new();
    write(bench.a.join("file"), noise(3, 300_000));
    let saved = bench.save(None);
    let ours = bench.store.frames.lock().clone();
    // The same again, under the same keys.
    bench.save(None);
    let all = bench.store.frames.lock().clone();
    for (frame, bytes) in ours {
        let mut flipped = bytes.to_vec();
        flipped[100] ^= 1;
        let exchanged = all.values().filter(|other| other.len() < 2000 && **other != bytes).cloned();
        for damaged in
            [flipped.into(), bytes.slice(..bytes.len() / 2), Bytes::new()].into_iter().chain(exchanged)
        {
            bench.store.frames.lock().insert(frame, damaged);
            assert!(
                matches!(bench.load_with(&saved, || {}), Err(Error::DamagedFrame(named)) if named == frame)
            );
            assert!(is_vacant(&bench.b).unwrap());
            unstage(&bench.b).unwrap();
        }
        bench.store.frames.lock().insert(frame, bytes);
    }
    bench.load(&saved);
    bench.assert_alike();
}

/// Stores `entries` unchecked, as a faulty device with the keys could, and stages them.
fn stage_forged(bench: &Bench, entries: &[Entry]) -> Result<Staged, Error> {
    let packer = Packer::new(&bench.keys)?;
    let (packer, (root, _)) = packer.uploading(&bench.store, |packer| manifest::write(packer, entries))?;
    packer.finish(&bench.store)?;
    let pointer = Head::new(label(None), root, entries).write(&bench.keys, &bench.store)?;
    bench.stage(pointer).map(|(staged, _)| staged)
}

#[test]
fn a_manifest_cannot_lead_out_of_its_folder() {
    let bench = Bench::new();
    for bad in [
        &["../", "../x"][..],
        &["a/", "a/.."],
        &["/x"],
        &["a/", "a//b"],
        &[""],
        &["."],
        &["a\0b"],
        &["a@", "a/b"],
        &["a", "a/b"],
        &["a/b"],
        &["a/", "a@"],
        &["a", "a"],
        &["b", "a"],
        &[".covey-stage@"],
        &["a/", "a/.Covey-Aside/"],
    ] {
        assert!(matches!(stage_forged(&bench, &entries(bad)), Err(Error::Damaged(_))), "{bad:?}");
    }
    assert!(describe(&bench.b).is_empty());
    stage_forged(&bench, &entries(&["a/", "a/b/", "a/b/c", "a/d@", "a.txt", "b"])).unwrap();
}

#[test]
fn a_manifest_cannot_ask_for_special_modes_or_other_bytes_than_it_names() {
    let bench = Bench::new();
    write(bench.a.join("file"), "content");
    let entry = bench.save(None).entries()[0].clone();
    let chunk = entry.chunks()[0];
    let with = |modified, chunks: &[Reference]| Entry {
        kind: Kind::File { modified, chunks: chunks.to_vec() },
        ..entry.clone()
    };
    for bad in [
        Entry { mode: 0o4755, ..entry.clone() },
        Entry { kind: Kind::Link(Vec::new()), ..entry.clone() },
        with((0, u32::MAX), &[chunk]),
        with((0, 0), &[Reference { size: u32::MAX, ..chunk }]),
        with((0, 0), &[Reference { length: u32::MAX, offset: u32::MAX, ..chunk }]),
        with((0, 0), &[Reference { length: 0, ..chunk }]),
        with((0, 0), &[Reference { epoch: 9, ..chunk }]),
        with((0, 0), &[Reference { id: Id::random(), ..chunk }]),
        with((0, 0), &[chunk, Reference { size: 8, ..chunk }]),
    ] {
        let staged = stage_forged(&bench, std::slice::from_ref(&bad));
        assert!(matches!(staged, Err(Error::Damaged(_) | Error::DamagedFrame(_))), "{bad:?}");
    }
}

#[test]
fn a_name_that_this_disk_cannot_hold_is_refused_before_anything_is_installed() {
    let bench = Bench::new();
    let deep: Vec<String> = (1..=40).map(|depth| format!("{}/", "d".repeat(101)).repeat(depth)).collect();
    for names in [vec!["n".repeat(300)], deep] {
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        assert!(matches!(stage_forged(&bench, &entries(&names)), Err(Error::UnfitName { .. })));
        assert!(is_vacant(&bench.b).unwrap());
    }
}
