//! The v1 routes that change things.

use serde_json::{Value, json};

use super::*;
use crate::limits::{FRAME_HINTS, PAGE_BYTES, V1_BODY_BYTES};
use crate::v1::translate;
use crate::wire::{Listing, RotationState, RotationView};
use crate::{Decision, Signed};

const PUBLISH: &str = "POST /v1/dir/cells/thesis/publish";

impl Home {
    fn v1(&self, device: &Device, line: &str, body: &Value) -> Result<Value, Code> {
        self.host().skip(1);
        self.send(self.signed(device, line, body.to_string()))
    }

    fn head(&self, device: &Device) -> Hash {
        self.ask::<CellView>(device, "GET /v1/dir/cells/thesis").unwrap().cell.head
    }

    fn pages(&self) -> usize {
        self.host().state().rows.keys().filter(|key| key.starts_with("page/")).count()
    }

    fn commit(&self, command: &[u8]) -> Code {
        at_once(self.host().submit(Signed::parse(command.to_vec()).unwrap())).unwrap().code
    }
}

fn steps(request: &Request<Bytes>) -> Vec<Vec<u8>> {
    let proof = Proof::from_headers(request.headers()).unwrap();
    translate(MemoryHost::CLUSTER, proof, request.method().as_str(), request.uri().path(), request.body())
        .unwrap()
}

/// A publish of head 2 with as many hints as make it `bytes` long.
fn long_publish(bytes: usize) -> String {
    let frames = vec![Rid([9; 32]); bytes / 67 - 4];
    let body =
        json!({"fence": 1, "old_head": saved(1, &[]).head, "head": saved(2, &[]).head, "frames": frames});
    let text = body.to_string();
    text.clone() + &" ".repeat(bytes - text.len())
}

#[test]
fn rule_39_v2_takes_nothing_that_is_marked_as_v1() {
    let (home, first) = Home::new();
    home.with_cell(&first);
    let marked = steps(&home.signed(&first, "POST /v1/dir/cells/thesis/acquire", "")).remove(0);
    assert_eq!(home.verdict(request("POST /v2/cluster/api", marked.clone())), Code::Unauthorized);
    for marker in [Change::AcquireFree { cell: "thesis".into() }, Change::StagePage {}] {
        assert_eq!(home.commit(home.command(&first, marker.clone()).body()), Code::Unauthorized);
        assert_eq!(home.change(&first, marker), Code::Unauthorized);
    }
    assert_eq!(home.commit(&marked), Code::Ok);
}

#[test]
fn rule_40_a_v1_request_reaches_the_log_only_through_its_route() {
    let (home, first) = Home::new();
    home.with_cell(&first);
    let v1 = home.signed(&first, "POST /v1/dir/cells/thesis/archive", "{}");
    assert!(Signed::parse(v1.body().to_vec()).is_err());
    let mut elsewhere = v1.clone();
    *elsewhere.uri_mut() = "/v2/cluster/api".parse().unwrap();
    assert_eq!(home.verdict(elsewhere), Code::BadRequest);
    home.host().remove_account("ann");
    assert_eq!(home.verdict(v1), Code::Unauthorized);
}

#[test]
fn rule_69_a_request_is_authenticated_and_then_bound_exactly() {
    let (home, first) = Home::new();
    home.with_cell(&first);
    let unsigned = home.reply(request("POST /v1/dir/cells/thesis/archive", ""), Unread, "127.0.0.1");
    assert!(matches!(unsigned, Reply::Json(status, _) if status == 401));
    let signed = home.signed(&first, "POST /v1/dir/cells/thesis/release", r#"{"fence":1}"#);
    let (mut other_body, mut other_path) = (signed.clone(), signed.clone());
    *other_body.body_mut() = r#"{"fence":1,"quiet":true}"#.into();
    *other_path.uri_mut() = "/v1/dir/cells/thesis/heartbeat".parse().unwrap();
    assert_eq!([other_body, other_path].map(|it| home.verdict(it)), [Code::Unauthorized; 2]);
    assert_eq!(home.send::<Value>(signed).unwrap()["cell"]["expires"], 0);
}

#[test]
fn rule_70_only_the_closed_shapes_translate() {
    let (home, first) = Home::new();
    home.with_cell(&first);
    for (line, body, code) in [
        ("POST /v1/dir/cells/thesis/heartbeat", json!({"fence": 1, "v1": true}), Code::BadRequest),
        ("POST /v1/dir/cells/thesis/heartbeat", json!({"fence": "1"}), Code::BadRequest),
        ("POST /v1/dir/cells/thesis/heartbeat?x=1", json!({"fence": 1}), Code::BadRequest),
        ("POST /v1/dir/cells/thesis/heartbeat/more", json!({"fence": 1}), Code::NotFound),
        ("PUT /v1/dir/cells/thesis/heartbeat", json!({"fence": 1}), Code::NotFound),
        ("POST /v1/dir/cells/thesis/delete", json!({}), Code::NotFound),
        ("POST /v1/dir/cells/a.b", json!({"head": Hash::of(b"")}), Code::BadRequest),
        ("POST /v1/identity/rotation", json!({"step": "purge"}), Code::BadRequest),
    ] {
        assert_eq!(home.v1(&first, line, &body), Err(code), "{line} {body}");
    }
    assert_eq!(
        home.v1(&first, "POST /v1/dir/cells/thesis/heartbeat", &json!({"fence": 1})).unwrap()["cell"]["fence"],
        1
    );
}

#[test]
fn rule_75_a_device_pairs_through_v1_and_is_checked_in_each_read() {
    let (home, first) = Home::new();
    let second = Device::new(1, 3);
    let line = format!("POST /v1/dir/requests/{}/approve", second.applicant().code());
    let approval = json!({"certificate": second.certificate(), "grant": Sealed(vec![7])});
    assert_eq!(home.v1(&first, &line, &approval), Err(Code::RequestGone));
    home.apply(&second);
    home.v1(&first, &line, &approval).unwrap();
    assert!(matches!(home.poll(&second).unwrap().decision, Some(Decision::Approved { .. })));
    assert_eq!(home.ask::<Listing>(&second, "GET /v1/dir/list").unwrap().devices.len(), 2);
    home.v1(&first, &format!("POST /v1/dir/devices/{}/revoke", second.key.key().device()), &json!({}))
        .unwrap();
    assert_eq!(home.refusal(&second, "GET /v1/dir/list"), Some(Code::Revoked));
}

#[test]
fn rule_76_a_rotation_is_written_once_and_then_read_behind_a_new_barrier() {
    let (home, first) = Home::new();
    let version = home.ask::<Listing>(&first, "GET /v1/dir/list").unwrap().version;
    let turns = home.host().state().turns;
    let view: RotationView =
        home.send(home.signed(&first, "POST /v1/identity/rotation", r#"{"step":"freeze"}"#)).unwrap();
    assert_eq!((view.state, home.host().state().turns), (RotationState::Frozen, turns + 2));
    home.host().skip(5);
    let listing: Listing = home.ask(&first, "GET /v1/dir/list").unwrap();
    assert_eq!((listing.version, listing.now), (version + 1, home.host().now()));
}

#[test]
fn rule_79_a_long_body_is_staged_and_only_its_last_step_changes_anything() {
    let (home, first) = Home::new();
    let second = home.pair(&first, Device::new(1, 3));
    home.with_cell(&first);
    assert_eq!(home.verdict(home.signed(&first, PUBLISH, long_publish(V1_BODY_BYTES + 1))), Code::Size);
    let publish = home.signed(&first, PUBLISH, long_publish(V1_BODY_BYTES));
    home.send::<Value>(publish.clone()).unwrap();
    let cell = home.ask::<CellView>(&first, "GET /v1/dir/cells/thesis").unwrap().cell;
    assert_eq!((cell.head, cell.frames.len(), home.pages()), (saved(2, &[]).head, FRAME_HINTS, 0));
    let rows = home.host().state().rows.clone();
    home.send::<Value>(publish).unwrap();
    assert!(home.host().state().rows == rows, "a replay has changed a row");

    // The last step is checked anew: against the pages, and against the device's standing by then.
    let long = format!(r#"{{"archived":true}}{}"#, " ".repeat(PAGE_BYTES));
    let mut pages = steps(&home.signed(&first, "POST /v1/dir/cells/thesis/archive", long));
    let last = pages.pop().unwrap();
    assert_eq!(home.commit(&last), Code::Conflict);
    assert!(pages.iter().all(|page| home.commit(page) == Code::Ok));
    let swapped = String::from_utf8_lossy(&last).replace(r#""archived":true"#, r#""archived":false"#);
    assert_eq!(home.commit(swapped.as_bytes()), Code::Unauthorized);
    assert_eq!(home.change(&second, first.revocation()), Code::Ok);
    assert_eq!(home.commit(&last), Code::Revoked);
}

#[test]
fn rule_80_staging_that_is_cut_short_shows_nothing_and_resumes() {
    let (home, first) = Home::new();
    home.with_cell(&first);
    let (body, listing) =
        (long_publish(10 * PAGE_BYTES), || home.ask::<Listing>(&first, "GET /v1/dir/list").unwrap());
    let other = steps(&home.signed(&first, PUBLISH, long_publish(3 * PAGE_BYTES)));
    assert_eq!(
        [&other[1], &other[0], &other[1]].map(|it| home.commit(it)),
        [Code::Conflict, Code::Ok, Code::Ok]
    );
    let before = listing();
    home.host().state().majority_for = Some(7);
    assert_eq!(home.verdict(home.signed(&first, PUBLISH, body.clone())), Code::Unavailable);
    home.host().set_majority(true);
    assert_eq!((home.pages(), listing()), (6, before));
    assert_eq!(home.commit(&other[2]), Code::Conflict, "the slot has been taken over");

    home.host().skip(1000);
    let turns = home.host().state().turns;
    home.send::<Value>(home.signed(&first, PUBLISH, body)).unwrap();
    assert_eq!(home.host().state().turns - turns, 1 + 4 + 1, "a read, the other pages and the last step");
    assert_eq!((home.head(&first), home.pages()), (saved(2, &[]).head, 0));
}
