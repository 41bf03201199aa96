//! Pairing, revoking and recovering.

use covey_directory::{Code, Key, LinkView};

use super::*;

#[test]
fn a_paired_device_is_known_by_its_name_and_a_denied_one_keeps_nothing() {
    let world = World::new();
    let (a, application) = (world.device("a"), world.newcomer("c").unwrap().apply().unwrap());
    let code = application.applicant().code().to_lowercase().replace('0', "o");
    let petition = a.petition(&format!(" {}-{}\r\n", &code[..4], &code[4..])).unwrap();
    assert_eq!(petition.applicant().check(), application.applicant().check());
    a.deny(&petition).unwrap();
    assert!(world.device("b").approve(&petition).unwrap_err().is(Code::AlreadyDecided));
    assert!(matches!(application.wait(), Err(Error::PairingDenied)));
    assert!(matches!(world.open("c"), Err(Error::NoIdentity(_))));

    let mut names = Vec::from_iter(a.fellows().unwrap().into_iter().map(|it| it.name));
    names.sort();
    assert_eq!(names, ["a", "b"]);
    assert!(matches!(a.petition("AAAAAAAA"), Err(Error::NoPetition(_))));
    assert!(matches!(a.petition("../list"), Err(Error::BadCode)));
    assert!(matches!(world.newcomer("b"), Err(Error::HasIdentity(_))));
}

#[test]
fn a_request_that_the_relay_forgot_is_made_again() {
    let world = World::new();
    let mut is_first = true;
    let a = world.device("a");
    world.meddle(move |request, deliver| {
        if request.uri != "/v1/link/requests" {
            return Some(deliver(request));
        }
        let applicant: covey_directory::Applicant = serde_json::from_slice(&request.body).unwrap();
        if std::mem::take(&mut is_first) {
            let other = covey_directory::Applicant { key: Key([7; 32]), ..applicant };
            return Some(deliver(&Request::post(&request.uri, &other)));
        }
        let reply = deliver(request);
        a.approve(&a.petition(&applicant.code()).unwrap()).unwrap();
        Some(reply)
    });
    let c = world.newcomer("c").unwrap().apply().unwrap().wait().unwrap();
    assert_eq!(c.identity(), world.device("a").identity());
}

#[test]
fn a_request_whose_keys_do_not_give_its_code_is_not_offered_for_approval() {
    let world = World::new();
    let (a, application) = (world.device("a"), world.newcomer("c").unwrap().apply().unwrap());
    world.meddle(|request, deliver| {
        let reply = deliver(request);
        let mut view: LinkView = serde_json::from_slice(&reply.body).unwrap();
        view.request.applicant.exchange = Key([7; 32]);
        Some(Reply { body: serde_json::to_vec(&view).unwrap().into(), ..reply })
    });
    assert!(matches!(a.petition(&application.applicant().code()), Err(Error::Forged(_))));
}

#[test]
fn a_revoked_device_is_shut_out_and_can_be_paired_again_with_its_work() {
    let world = World::new();
    world.take("b").unwrap();
    let b = world.device("b");
    let cell = b.directory.listing().unwrap().cells.remove(0);
    world.device("a").directory.revoke(b.id()).unwrap();
    world.write("b/one.txt", "unsaved");
    assert!(b.save(&thesis(), Saving::default()).unwrap_err().is(Code::Revoked));
    assert!(b.directory.frame(&cell.shelf, cell.rid, 0..100).unwrap_err().is(Code::Revoked));

    assert_ne!(world.pair("b").id(), b.id());
    let children = world.take("b").unwrap().children;
    assert_eq!(world.newest(&children[0])["one.txt"], "unsaved");
}

#[test]
fn the_phrase_alone_brings_everything_back_and_no_device_stores_it() {
    let world = World::new();
    assert!(matches!(world.newcomer("c").unwrap().recover(&Phrase::generate()), Err(Error::UnknownPhrase)));
    let phrase: Phrase = world.phrase.parse().unwrap();
    world.newcomer("c").unwrap().recover(&phrase).unwrap();
    world.take("c").unwrap();
    assert_eq!(world.files("c"), world.files("a"));

    for file in ["state-a/identity", "state-c/identity"].map(|file| world.path(file)) {
        let has = |secret: &[u8]| fs::read(&file).unwrap().windows(secret.len()).any(|part| part == secret);
        let entropy = bip39::Mnemonic::parse_normalized(&world.phrase).unwrap().to_entropy();
        assert!(has(&phrase.master().0) && !has(&phrase.recovery().0) && !has(&entropy));
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);
    }
}

#[test]
fn a_damaged_or_newer_state_is_named_and_never_replaced() {
    let world = World::new();
    fs::write(world.path("state-b/identity"), [1, 0xc1]).unwrap();
    assert!(matches!(world.newcomer("b"), Err(Error::StateDamaged(_))));
    fs::write(world.path("state-b/identity"), [2]).unwrap();
    assert!(matches!(world.open("b"), Err(Error::StateFormat { format: 2, .. })));
}
