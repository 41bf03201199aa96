//! Who may read, and what a read gives.

use std::collections::BTreeMap;

use super::*;
use crate::evaluate::sift;
use crate::records::RelayKey;
use crate::{
    Batch, Certificate, Change, Command, Context, Enrollee, Genesis, Hash, Proof, Purpose, Rid, Saved,
    Sealed, Signed, Signer, Target, dependencies, evaluate, pack,
};

const TARGET: Target<'_> = Target { method: "GET", uri: "/v1/dir/list", body: Hash([0; 32]) };
const ROOT: u8 = 0;
const ANCHOR: u8 = 1;
const EFFECTS: u8 = 2;
const PHRASE: u8 = 3;
const ALICE: u8 = 4;
const BOB: u8 = 5;
const STRANGER: u8 = 6;

fn key(who: u8) -> Signer {
    Signer::from_seed(&[who; 32])
}

fn certificate(who: u8, purpose: Purpose) -> Certificate {
    Certificate::issue(&key(ROOT), purpose, key(who).key())
}

fn proof(who: u8) -> Proof {
    Proof::sign(&key(who), key(ROOT).key(), certificate(who, Purpose::Device), 0, TARGET)
}

/// Alice and Bob, and a cell with a hint.
struct Home(BTreeMap<String, Vec<u8>>, u64);

impl Home {
    fn new() -> Self {
        let seat = |(who, role)| (RelayKey::shared_key(key(who).key().device()), pack(&RelayKey { role }));
        let mut home = Self([(ANCHOR, Role::Anchor), (EFFECTS, Role::Effects)].map(seat).into(), 0);
        let (empty, cell) = (Sealed::default, || "notes".to_owned());
        let enrollee = |who| Enrollee {
            certificate: certificate(who, Purpose::Device),
            name: empty(),
            platform: String::new(),
        };
        let (recovery, devices) = (certificate(PHRASE, Purpose::Recovery), [ALICE, BOB].map(enrollee).into());
        let genesis = Genesis { root: key(ROOT).key(), recovery, devices };
        home.run(ANCHOR, Change::Found { genesis, account: "admin".into(), predecessor: None });
        let (head, rid) = (Hash([1; 32]), Rid([2; 32]));
        let saved = Saved { head, rid, frames: vec![rid], size: 0, class: String::new() };
        home.run(EFFECTS, Change::RecordUpload { device: key(ALICE).key().device(), saved: saved.clone() });
        home.run(
            ALICE,
            Change::Create {
                cell: cell(),
                parent: None,
                shelf: cell(),
                title: empty(),
                keys: empty(),
                saved,
            },
        );
        home
    }

    fn run(&mut self, who: u8, change: Change) {
        let command = Command::new("here", key(ROOT).key().identity(), 0, change).after("main", self.1);
        let signed = Signed::parse(command.sign(&key(who))).unwrap();
        let rows =
            dependencies(&signed).into_iter().map(|key| (key.clone(), self.0.get(&key).cloned())).collect();
        let done = evaluate(Context { cluster: "here", committed: 0, ingress: 0 }, &signed, &rows).unwrap();
        assert_eq!(done.answer.code, Code::Ok);
        self.1 += u64::from(done.answer.recorded);
        self.0.commit(&Batch { cleared: Vec::new(), writes: done.writes }).unwrap();
    }

    fn read(&self, who: u8, what: &Query, now: u64) -> Result<View, Code> {
        sift(query(Rows(&self.0), &proof(who).verify(TARGET).unwrap(), what, now)).unwrap()
    }
}

#[test]
fn rule_18_every_read_checks_its_reader_against_the_rows_that_it_answers_from() {
    let mut home = Home::new();
    let (listing, cell) = (Query::Listing { after: String::new() }, Query::Cell("notes".into()));
    let all = [Query::Caller, listing, cell, Query::Session("main".into()), Query::Presence, Query::Rotation];
    assert!(all.iter().all(|what| home.read(BOB, what, 0).is_ok()));
    home.run(ALICE, Change::Revoke { device: key(BOB).key().device() });
    home.run(ALICE, Change::Freeze {});
    home.run(ALICE, Change::Retire { successor: None, grace: 0, grants: BTreeMap::new() });
    for what in &all {
        assert!(home.read(ALICE, what, 0).is_ok());
        assert_eq!(home.read(ALICE, what, crate::limits::GRACE[1]), Err(Code::Gone));
        assert_eq!(home.read(BOB, what, 0), Err(Code::Revoked));
        // Each has the root key's certificate, and no enrollment as a person's device.
        for who in [STRANGER, PHRASE, EFFECTS, ANCHOR] {
            assert_eq!(home.read(who, what, 0), Err(Code::Unauthorized));
        }
    }
}

#[test]
fn rule_42_a_hint_comes_with_its_cell_and_not_with_a_listing() {
    let home = Home::new();
    let cell = home.read(BOB, &Query::Cell("notes".into()), 0);
    assert!(matches!(cell, Ok(View::Cell(view)) if view.cell.frames == [Rid([2; 32])]));
    let listing = home.read(BOB, &Query::Listing { after: String::new() }, 0);
    assert!(matches!(listing, Ok(View::Listing(page)) if page.cells[0].frames.is_empty()));
}

#[test]
fn rule_77_a_reader_exists_only_by_a_proof_of_its_very_request() {
    let good = proof(ALICE);
    assert_eq!(good.verify(TARGET).map(|sender| sender.device()), Some(key(ALICE).key().device()));
    for other in [
        Target { method: "POST", ..TARGET },
        Target { uri: "/v1/dir/list?after=a", ..TARGET },
        Target { body: Hash([1; 32]), ..TARGET },
    ] {
        assert_eq!(good.verify(other), None);
    }
    for forged in [
        Proof { time: 1, ..good },
        Proof { root: key(STRANGER).key(), ..good },
        Proof { certificate: certificate(BOB, Purpose::Device), ..good },
        Proof { certificate: certificate(ALICE, Purpose::Recovery), ..good },
    ] {
        assert_eq!(forged.verify(TARGET), None);
    }
}
