//! Proofs, reads and commands.

use serde_json::json;

use super::*;
use crate::limits::{COMMAND_BYTES, GRACE, SKEW};
use crate::wire::{AskRunReceipt, Caller, Info, Listing};
use crate::{Identity, ROUTES, Survey, View};

type Variation = fn(&Request<Bytes>) -> Request<Bytes>;

fn v1_body(path: &str) -> serde_json::Value {
    let (head, certificate) = (Hash::of(b""), Device::new(1, 9).certificate());
    match path.rsplit('/').next().unwrap() {
        "thesis" => json!({"head": head}),
        "publish" => json!({"head": head, "old_head": head, "fence": 1}),
        "heartbeat" | "release" => json!({"fence": 1}),
        "approve" => json!({"certificate": certificate, "grant": ""}),
        "rotation" => json!({"step": "thaw"}),
        _ => json!({}),
    }
}

/// A request for each route that takes a proof. For whoever may, each is fine or about something absent.
fn proven_requests() -> Vec<Request<Bytes>> {
    // An arrival takes a password, and then any key that the root key has certified.
    let open = ["/v2/cluster/info", "/v2/cluster/api", "/v1/link/", "/v2/arrivals"];
    let to_request = |(method, path): &(&str, &str)| {
        let path = path.replace("devices/{id}", &format!("devices/dev_{}", "0".repeat(32)));
        let path = path.replace("{id}", "thesis").replace("{code}", "ABCD1234").replace("{shelf}", "shelf");
        let body = match (*method, path.as_str()) {
            ("PUT", "/v2/frames/shelf/{rid}") => b"frame".to_vec(),
            ("POST", _) if path.starts_with("/v1/") => v1_body(&path).to_string().into(),
            (_, "/v2/identities") => Device::new(8, 9).genesis(),
            (_, "/v2/receipts") => {
                canonical::text(&AskReceipt { shelf: "shelf".into(), saved: saved(1, &[]) })
            }
            (_, "/v2/worker/receipts") => {
                canonical::text(&AskRunReceipt { cell: "thesis".into(), saved: saved(1, &[]) })
            }
            _ => Vec::new(),
        };
        let path = path.replace("{rid}", &format!("{}?sha256={}", Rid([1; 32]), Hash::of(b"frame")));
        request(&format!("{method} {path}"), body)
    };
    ROUTES.iter().filter(|(_, path)| !open.iter().any(|it| path.starts_with(it))).map(to_request).collect()
}

fn all_are_refused(home: &Home, prepare: impl Fn(Request<Bytes>) -> Request<Bytes>, code: Code) {
    for request in proven_requests() {
        let line = format!("{} {}", request.method(), request.uri());
        assert_eq!(home.send::<serde_json::Value>(prepare(request)), Err(code), "{line}");
    }
}

#[test]
fn rule_77_no_call_without_proof_passes_even_in_process() {
    let (home, first) = Home::new();
    home.with_cell(&first);
    let (now, before) = (home.host().now(), home.host().state().turns);
    all_are_refused(&home, |request| request, Code::Unauthorized);
    let with_proof_of = |other: Variation, mut request: Request<Bytes>| {
        *request.headers_mut() = first.sign(other(&request), now).headers().clone();
        request
    };
    let changes: [Variation; 3] = [
        |it| request(&format!("DELETE {}", it.uri()), it.body().clone()),
        |it| request(&format!("{} {}x", it.method(), it.uri()), it.body().clone()),
        |it| request(&format!("{} {}", it.method(), it.uri()), "another body"),
    ];
    for other in changes {
        all_are_refused(&home, |request| with_proof_of(other, request), Code::Unauthorized);
    }
    for (header, value) in
        [("x-covey-time", (now + 1).to_string()), ("x-covey-root", first.key.key().to_string())]
    {
        let altered = |request| {
            let mut request = first.sign(request, now);
            request.headers_mut().insert(header, value.parse().unwrap());
            request
        };
        all_are_refused(&home, altered, Code::Unauthorized);
    }
    assert_eq!(home.host().state().turns, before, "none of those reached the member");
    all_are_refused(&home, |request| first.sign(request, now - SKEW - 1), Code::Skew);
    assert_eq!(home.send::<Info>(request("GET /v2/cluster/info", "")).unwrap().cluster, MemoryHost::CLUSTER);
}

#[test]
fn rule_4_a_certificate_opens_no_route_without_an_enrollment_or_after_a_revocation() {
    let (home, first) = Home::new();
    let (now, second) = (home.host().now(), Device::new(1, 3));
    home.with_cell(&first);
    all_are_refused(&home, |request| second.sign(request, now), Code::Unauthorized);
    let second = home.pair(&first, second);
    assert_eq!(home.ask::<Listing>(&second, "GET /v1/dir/list").unwrap().cells.len(), 1);
    assert_eq!(home.change(&first, second.revocation()), Code::Ok);
    all_are_refused(&home, |request| second.sign(request, now), Code::Revoked);
    assert_eq!(home.change(&second, Change::Seen {}), Code::Revoked);
}

#[test]
fn rule_18_no_route_answers_from_what_the_member_last_knew() {
    let (home, first) = Home::new();
    home.with_cell(&first);
    let now = home.host().now();
    home.host().set_majority(false);
    all_are_refused(&home, |request| first.sign(request, now), Code::Unavailable);
    assert_eq!(home.change(&first, Change::Seen {}), Code::Unavailable);
}

#[test]
fn the_devices_of_a_removed_account_are_refused() {
    let (home, first) = Home::new();
    home.with_cell(&first);
    let now = home.host().now();
    home.host().remove_account("ann");
    all_are_refused(&home, |request| first.sign(request, now), Code::Unauthorized);
    assert_eq!(home.change(&first, Change::Seen {}), Code::Unauthorized);
}

#[test]
fn rule_12_oversized_and_malformed_input_is_refused_before_it_is_proposed() {
    let (home, first) = Home::new();
    let before = home.host().state().turns;
    let big = Change::Deny { code: "x".repeat(COMMAND_BYTES) };
    assert_eq!(home.change(&first, big), Code::Size);
    assert_eq!(home.verdict(request("POST /v2/cluster/api", "{}")), Code::BadRequest);
    assert_eq!(home.verdict(request("POST /v1/link/requests", vec![b' '; 2000])), Code::Size);
    assert_eq!(
        home.verdict(home.signed(&first, "POST /v2/receipts", vec![b' '; COMMAND_BYTES + 1])),
        Code::Size
    );
    let frame = format!("/v2/frames/shelf/{}", Rid([1; 32]));
    for line in [
        "GET /v1/dir/cells/a%2Fb",
        "GET /v1/dir/list?after=../x",
        "GET /v1/dir/watch?holds=thesis",
        &format!("GET /v1/dir/watch?holds={}", "a:1,".repeat(65)),
        "GET /v1/link/requests/ABC",
        "GET /v2/frames/shelf/00",
        &format!("GET {}", frame.replace("shelf", "..")),
        &format!("GET {frame}?from=2&to=1"),
        &format!("GET {frame}?from=-1"),
        &format!("PUT {frame}"),
    ] {
        assert_eq!(home.refusal(&first, line), Some(Code::BadRequest), "{line}");
    }
    assert_eq!(home.refusal(&first, &format!("DELETE {frame}")), Some(Code::NotFound));
    assert_eq!(home.host().state().turns, before);
}

#[test]
fn rule_32_what_a_members_keys_have_signed_cannot_come_in_from_outside() {
    let (home, first) = Home::new();
    let upload = Change::RecordUpload { device: first.key.key().device(), saved: saved(1, &[]) };
    let raise = Change::RaiseCeiling { bytes: 9 << 20 };
    for (change, key) in [(upload, home.host().effects()), (raise, home.host().anchor())] {
        let command = Command::new(MemoryHost::CLUSTER, first.identity(), home.host().now(), change);
        assert_eq!(home.verdict(request("POST /v2/cluster/api", command.sign(&key))), Code::Unauthorized);
    }
    assert_eq!(at_once(home.0.raise_ceiling(first.identity(), 9 << 20)).unwrap().code, Code::Ok);
}

#[test]
fn a_command_costs_the_member_one_turn() {
    let (home, first) = Home::new();
    assert_eq!(home.change(&first, Change::Seen {}), Code::Ok);
    let before = home.host().state().turns;
    assert_eq!(home.change(&first, Change::Seen {}), Code::Ok);
    assert_eq!(home.host().state().turns, before + 1);
}

#[test]
fn rule_47_an_identity_begins_with_a_password_or_with_the_device_that_froze_its_predecessor() {
    let (home, first) = Home::new();
    let (second, successor) = (home.pair(&first, Device::new(1, 3)), Device::new(8, 9));
    let mut wrong = request("POST /v2/identities", "");
    wrong.headers_mut().insert("authorization", "Basic YW5uOm5v".parse().unwrap());
    assert!(matches!(home.reply(wrong, Unread, "127.0.0.1"), Reply::Json(status, _) if status == 401));

    let succeed = |by| home.verdict(home.signed(by, "POST /v2/identities", successor.genesis()));
    assert_eq!(succeed(&first), Code::RotationStep);
    assert_eq!(home.change(&first, Change::Freeze {}), Code::Ok);
    assert_eq!((succeed(&second), succeed(&first)), (Code::Rotated, Code::Ok));
    let caller: Caller = home.ask(&successor, "GET /v2/me").unwrap();
    assert_eq!((caller.account.as_str(), caller.store), ("ann", first.identity()));
}

#[test]
fn a_retired_identity_is_purged_after_its_grace_and_its_frames_stay_with_its_successor() {
    let (home, first) = Home::new();
    home.with_cell(&first);
    // More rows than one purge takes.
    for number in 2..80 {
        assert_eq!(home.receipt(&first, &Saved { head: Hash::of(&[number]), ..saved(1, &[]) }), Code::Ok);
    }
    let successor = Device::new(8, 9);
    assert_eq!(home.change(&first, Change::Freeze {}), Code::Ok);
    assert_eq!(home.verdict(home.signed(&first, "POST /v2/identities", successor.genesis())), Code::Ok);
    assert_eq!(
        home.change(
            &first,
            Change::Retire { successor: Some(successor.identity()), grace: GRACE[0], grants: [].into() }
        ),
        Code::Ok
    );
    home.host().skip(GRACE[0] - 1);
    assert_eq!(at_once(home.0.do_duties()), Ok(Some(1)));
    assert_eq!(home.refusal(&first, "GET /v1/dir/cells/thesis"), None);

    home.host().skip(1);
    assert_eq!(at_once(home.0.do_duties()), Ok(None));
    let survey = |survey| at_once(home.host().survey(survey)).unwrap();
    assert_eq!(survey(Survey::Keys(first.identity())), View::Keys(Vec::new()));
    let View::Identities { identities, .. } = survey(Survey::Identity(first.identity())) else { panic!() };
    assert!(matches!(identities[..], [Identity { purged: true, .. }]));
    assert_eq!(home.refusal(&first, "GET /v1/dir/list"), Some(Code::Gone));
    let frame = home.signed(&successor, &format!("GET /v2/frames/shelf/{}", Rid([1; 32])), "");
    assert_eq!(home.0.call(frame).body(), "frame");
}
