//! An identity's move between two relays.

use super::*;
use crate::moving::Item;
use crate::wire::{Export, FrameList, Listing};
use crate::{Cell, Tally, pack, unpack};

fn empty(cluster: &str) -> Home {
    let home = Home(Gateway::new(MemoryHost::named(cluster, || 1_800_000_000_000)));
    home.host().add_account("ann", "secret");
    home
}

/// The device with the sequence that it has on `home`.
fn on(home: &Home, key: u8) -> Device {
    let device = Device::new(1, key);
    let view = home.ask::<crate::wire::SessionView>(&device, "GET /v2/sessions/session");
    device.sequence.set(view.map_or(0, |view| view.sequence));
    device
}

impl Home {
    fn arrive(&self, device: &Device, moves: u32) -> Code {
        let mut request = self.signed(device, "POST /v2/arrivals", format!(r#"{{"moves":{moves}}}"#));
        request.headers_mut().insert("authorization", BASIC.parse().unwrap());
        self.verdict(request)
    }

    fn move_out(&self, to: &Home) -> Vec<Export> {
        let (device, to) = (on(self, 2), to.host().cluster().unwrap());
        assert_eq!(self.change(&device, Change::MoveOut { to, address: Sealed::default() }), Code::Ok);
        let read =
            |after: &str| self.ask::<Export>(&device, &format!("GET /v2/export?after={after}")).unwrap();
        std::iter::successors(Some(read("")), |last| last.next.as_deref().map(read)).collect()
    }

    fn import(&self, exports: &[Export]) -> Tally {
        exports.iter().fold(Tally::NOTHING, |after, Export { parcel, .. }| {
            assert_eq!(self.change(&on(self, 2), Change::Import { after, parcel: parcel.clone() }), Code::Ok);
            after.and(parcel)
        })
    }

    fn move_in(&self, sent: Tally, exports: &[Export]) -> Code {
        self.change(&on(self, 2), Change::MoveIn { sent, essentials: exports[0].essentials })
    }

    fn listing(&self) -> Result<Listing, Code> {
        self.ask(&Device::new(1, 2), "GET /v1/dir/list")
    }
}

#[test]
fn rule_24_an_identity_arrives_whole_and_shows_nothing_before() {
    let ((old, first), new) = (Home::new(), empty("new"));
    let (second, thief) = (old.pair(&first, Device::new(1, 3)), old.pair(&first, Device::new(1, 4)));
    assert_eq!(old.change(&first, thief.revocation()), Code::Ok);
    old.with_cell(&first);
    let body = serde_json::json!({"head": Hash::of(b""), "frames": vec![Rid([5; 32]); 100]}).to_string();
    let creates: Vec<_> =
        (0..40).map(|it| old.signed(&second, &format!("POST /v1/dir/cells/c{it}"), body.clone())).collect();
    for create in &creates[..30] {
        old.send::<serde_json::Value>(create.clone()).unwrap();
    }
    assert_eq!(old.refusal(&first, "GET /v2/export"), Some(Code::RotationStep));
    assert_eq!(new.verdict(new.signed(&first, "POST /v2/arrivals", r#"{"moves":1}"#)), Code::Unauthorized);
    let alias = Device::new(1, 5);
    assert_eq!(new.arrive(&alias, 1), Code::Ok);
    assert_eq!((old.arrive(&first, 1), new.arrive(&first, 1)), (Code::Exists, Code::Ok));
    assert_eq!(old.ask::<FrameList>(&first, "GET /v2/frames").unwrap().frames[0].rid, Rid([1; 32]));
    new.put(&first, 1, b"frame").unwrap();

    let exports = old.move_out(&new);
    assert!(exports.len() > 3);
    let part = new.import(&exports[..2]);
    let astray = Change::Import { after: part.and(&exports[2].parcel), parcel: exports[3].parcel.clone() };
    assert_eq!(new.change(&on(&new, 2), astray), Code::Conflict);
    let all = new.import(&exports);
    assert_eq!((new.listing(), new.put(&second, 2, b"early")), (Err(Code::Rotated), Err(Code::Rotated)));
    assert_eq!(new.change(&on(&new, 3), Change::Seen {}), Code::Rotated);
    assert_eq!((new.move_in(part, &exports), new.move_in(all, &exports)), (Code::Conflict, Code::Ok));

    let (was, is) = (old.listing().unwrap(), new.listing().unwrap());
    assert_eq!((is.cells, is.devices), (was.cells, was.devices));
    assert_eq!(new.ask::<CellView>(&second, "GET /v1/dir/cells/c7").unwrap().cell.frames.len(), 100);
    assert_eq!(new.change(&on(&new, 2), Change::Heartbeat { cell: "thesis".into(), fence: 1 }), Code::Ok);
    assert_eq!(new.refusal(&alias, "GET /v1/dir/list"), Some(Code::Unauthorized));
    assert_eq!(new.change(&alias, Change::Seen {}), Code::Unauthorized);
    assert_eq!(new.refusal(&thief, "GET /v1/dir/list"), Some(Code::Revoked));
    assert_eq!(new.verdict(creates[35].clone()), Code::Conflict, "a v1 request from before the move");
    assert_eq!(old.put(&first, 2, b"late"), Err(Code::Rotated));
}

#[test]
fn an_identity_can_move_back_and_no_earlier_move_can_be_repeated() {
    let ((a, first), b) = (Home::new(), empty("b"));
    a.with_cell(&first);
    assert_eq!(b.arrive(&first, 1), Code::Ok);
    let out = a.move_out(&b);
    assert_eq!(b.move_in(b.import(&out), &out), Code::Ok);
    let archive = Change::Archive { cell: "thesis".into(), archived: true };
    assert_eq!(b.change(&on(&b, 2), archive), Code::Ok);

    assert_eq!((a.arrive(&first, 1), a.arrive(&first, 2)), (Code::Exists, Code::Ok));
    let back = b.move_out(&a);
    assert_eq!(a.move_in(a.import(&back), &back), Code::Ok);
    assert!(a.listing().unwrap().cells[0].archived);
    assert_eq!(a.change(&on(&a, 2), Change::Seen {}), Code::Ok);
    assert_eq!((b.arrive(&first, 1), b.arrive(&first, 2)), (Code::Exists, Code::Exists));
}

#[test]
fn a_parcel_that_breaks_a_limit_is_refused() {
    let ((old, first), new) = (Home::new(), empty("new"));
    old.with_cell(&first);
    new.arrive(&first, 1);
    let items: Vec<Item> = unpack(&old.move_out(&new)[0].parcel.0).unwrap();
    let (Item::Cell(cell), Item::Device(device, _)) = (&items[0], &items[1]) else { panic!("{items:?}") };
    let other_key = crate::Device { key: Some(first.root.key()), ..device.clone() };
    for bytes in [
        b"nonsense".to_vec(),
        pack(&vec![&items[0]; 33]),
        pack(&[Item::Cell(Cell { id: "../x".into(), ..cell.clone() })]),
        pack(&[Item::Cell(Cell { keys: Sealed(vec![0; 5000]), ..cell.clone() })]),
        pack(&[Item::Device(other_key, 0)]),
    ] {
        let import = Change::Import { after: Tally::NOTHING, parcel: Sealed(bytes) };
        assert_eq!(new.change(&on(&new, 2), import), Code::BadRequest);
    }
}
