//! Frames and receipts.

use super::*;
use crate::limits::{FRAME_BYTES, FRAME_HINTS};

fn get(home: &Home, device: &Device, rid: u8, query: &str) -> Result<Bytes, u16> {
    let response =
        home.0.call(home.signed(device, &format!("GET /v2/frames/shelf/{}{query}", Rid([rid; 32])), ""));
    if response.status() == 200 { Ok(response.into_body()) } else { Err(response.status().as_u16()) }
}

#[test]
fn a_frame_is_written_once_and_read_only_by_its_own_identity() {
    let (home, first) = Home::new();
    assert_eq!(
        [b"abcdef", b"abcdef", b"ABCDEF"].map(|it| home.put(&first, 1, it)),
        [Ok(()), Ok(()), Err(Code::Exists)]
    );
    for (query, bytes) in [("", "abcdef"), ("?from=1&to=3", "bc"), ("?from=4&to=99", "ef"), ("?from=99", "")]
    {
        assert_eq!(get(&home, &first, 1, query).unwrap(), bytes);
    }
    let stranger = home.found(Device::new(8, 9));
    assert_eq!(get(&home, &stranger, 1, ""), Err(404));
    assert_eq!(home.receipt(&stranger, &saved(1, &[])), Code::NotFound);
    assert_eq!(home.put(&stranger, 1, b"theirs"), Ok(()));
    assert_eq!(get(&home, &first, 1, "").unwrap(), "abcdef");

    let with_body =
        |body: Vec<u8>| home.verdict(home.frame_upload(&first, 2, b"signed").map(|_| body.into()));
    assert_eq!([b"other".to_vec(), vec![0; FRAME_BYTES + 1]].map(with_body), [Code::BadRequest, Code::Size]);
    assert_eq!(home.put(&first, 2, b""), Err(Code::BadRequest));
    assert_eq!(home.host().frames().len(), 2);
}

#[test]
fn no_frame_is_read_from_a_stranger_a_revoked_device_or_a_frozen_identity() {
    let (home, first) = Home::new();
    home.with_cell(&first);
    let second = home.pair(&first, Device::new(1, 3));
    assert_eq!([second.revocation(), Change::Freeze {}].map(|it| home.change(&first, it)), [Code::Ok; 2]);
    for (device, code) in
        [(&Device::new(1, 4), Code::Unauthorized), (&second, Code::Revoked), (&first, Code::Rotated)]
    {
        let Reply::Json(status, body) = home.reply(home.frame_upload(device, 2, b"x"), Unread, "127.0.0.1")
        else {
            panic!()
        };
        assert_eq!(outcome::<()>(status, &body), Err(code));
        assert_eq!(home.receipt(device, &saved(1, &[])), code);
    }
    assert_eq!(get(&home, &first, 1, "").unwrap(), "frame");
}

#[test]
fn rule_34_a_receipt_follows_the_storage_of_every_frame_that_it_names() {
    let (home, first) = Home::new();
    let snapshot = saved(1, &[2, 3]);
    for rid in [2, 1, 3] {
        assert_eq!(home.receipt(&first, &snapshot), Code::NotFound);
        assert_eq!(home.change(&first, create("thesis", snapshot.clone())), Code::BadRequest);
        home.put(&first, rid, b"frame").unwrap();
    }
    assert_eq!(home.receipt(&first, &snapshot), Code::Ok);
    assert_eq!(home.change(&first, create("thesis", snapshot)), Code::Ok);
}

#[test]
fn rule_35_an_empty_hint_does_not_excuse_a_missing_head() {
    let (home, first) = Home::new();
    home.put(&first, 2, b"frame").unwrap();
    assert_eq!(home.receipt(&first, &saved(1, &[])), Code::NotFound);
}

#[test]
fn rule_36_a_receipt_is_for_the_device_that_signed_the_request_and_for_its_hint() {
    let (home, first) = Home::new();
    let second = home.pair(&first, Device::new(1, 3));
    [1, 2].into_iter().for_each(|rid| home.put(&first, rid, b"frame").unwrap());
    assert_eq!(home.receipt(&first, &saved(1, &[2])), Code::Ok);
    assert_eq!(home.change(&second, create("thesis", saved(1, &[2]))), Code::BadRequest);
    assert_eq!(home.change(&first, create("thesis", saved(1, &[]))), Code::BadRequest);
    assert_eq!(home.change(&first, create("thesis", saved(1, &[2]))), Code::Ok);
}

#[test]
fn rule_42_the_route_takes_no_hint_or_up_to_512() {
    let (home, first) = Home::new();
    home.put(&first, 1, b"frame").unwrap();
    let verdicts =
        [0, FRAME_HINTS, FRAME_HINTS + 1].map(|hints| home.receipt(&first, &saved(1, &vec![1; hints])));
    assert_eq!(verdicts, [Code::Ok, Code::Ok, Code::BadRequest]);
}
