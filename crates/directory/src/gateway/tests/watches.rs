//! Watches and presence.

use super::*;
use crate::Watch;
use crate::limits::{EVIDENCE, LEASE, RENEWAL, SKEW};
use crate::wire::Presence;

impl Home {
    pub(super) fn watch(&self, device: &Device, holds: &str) -> Watch {
        match self.reply(
            self.signed(device, &format!("GET /v1/dir/watch?holds={holds}"), ""),
            Unread,
            "127.0.0.1",
        ) {
            Reply::Watch(watch) => watch,
            other => panic!("{other:?}"),
        }
    }

    pub(super) fn pong(&self, watch: &mut Watch, age: u64) -> Result<(), Code> {
        at_once(self.0.renew(watch, self.host().now() - age)).map_err(|refusal| refusal.err)
    }
}

#[test]
fn rule_31_a_socket_extends_a_lease_only_by_a_committed_renewal_from_a_fresh_pong() {
    let (home, first) = Home::new();
    home.with_cell(&first);
    let (expiry, mut watch) = (home.expiry(&first), home.watch(&first, "thesis:1,other:1"));
    home.host().skip(2 * SKEW);
    at_once(home.0.refresh(&mut watch)).unwrap();
    assert_eq!(home.pong(&mut watch, EVIDENCE + 1), Err(Code::BadRequest));
    home.host().state().majority_for = Some(1);
    assert_eq!(home.pong(&mut watch, 0), Err(Code::Unavailable));
    home.host().set_majority(true);
    assert_eq!(home.expiry(&first), expiry);

    let notice = watch.notice();
    assert_eq!(home.pong(&mut watch, 1000), Ok(()));
    assert_eq!((home.expiry(&first), watch.notice()), (home.host().now() - 1000 + LEASE, notice));
    assert_eq!(
        home.change(&first, Change::Release { cell: "thesis".into(), fence: 1, quiet: false }),
        Code::Ok
    );
    assert_eq!((home.pong(&mut watch, 0), home.expiry(&first)), (Ok(()), 0));
}

#[test]
fn a_watch_keeps_its_device_present_outlasts_a_freeze_and_ends_with_a_revocation() {
    let (home, first) = Home::new();
    let second = home.pair(&first, Device::new(1, 3));
    let is_online = || {
        let presence: Presence = home.ask(&first, "GET /v1/dir/presence").unwrap();
        presence.devices.iter().any(|it| it.device == second.key.key().device() && it.online)
    };
    let mut watch = home.watch(&second, "");
    assert!(!is_online());
    home.pong(&mut watch, 0).unwrap();
    assert!(is_online());
    home.host().skip(2 * RENEWAL);
    assert!(!is_online());

    let version = watch.notice().version;
    assert_eq!(home.change(&first, Change::Freeze {}), Code::Ok);
    assert_eq!((home.pong(&mut watch, 0), watch.notice().version), (Ok(()), version + 1));
    assert_eq!(
        [Change::Thaw { successor: None }, second.revocation()].map(|it| home.change(&first, it)),
        [Code::Ok; 2]
    );
    assert_eq!(at_once(home.0.refresh(&mut watch)).unwrap_err().err, Code::Revoked);
    assert_eq!((home.pong(&mut watch, 0), watch.notice().version), (Err(Code::Revoked), version + 1));
}
