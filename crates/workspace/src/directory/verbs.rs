//! One method for each [`Change`] that a person's device or a worker may ask for.

use std::collections::BTreeMap;

use covey_directory::{
    Answer, Certificate, Change, DeviceId, Essentials, Grants, Hash, Holder, IdentityId, Order, Report, Rid,
    RunRef, Saved, Sealed, Tally, WorkerCertificate,
};

use super::Directory;
use crate::Error;

macro_rules! verbs {
    ($($method:ident => $verb:ident($($field:ident: $type:ty),*);)*) => {
        impl Directory {$(
            #[doc = concat!("Asks for [`Change::", stringify!($verb), "`].")]
            pub fn $method(&self, $($field: $type),*) -> Result<Answer, Error> {
                self.submit(Change::$verb { $($field: $field.into()),* })
            }
        )*}
    };
}

verbs! {
    create => Create(cell: &str, parent: Option<String>, shelf: &str, title: Sealed, keys: Sealed, saved: Saved);
    acquire => Acquire(cell: &str, expected: Holder, force: bool);
    heartbeat => Heartbeat(cell: &str, fence: u64);
    publish => Publish(cell: &str, fence: u64, old_head: Hash, saved: Saved, title: Sealed);
    release => Release(cell: &str, fence: u64, quiet: bool);
    archive => Archive(cell: &str, archived: bool);
    upsert_device => UpsertDevice(device: DeviceId, name: Sealed, platform: &str, caps: Vec<String>);
    revoke => Revoke(device: DeviceId);
    set_vault => SetVault(old: Option<Rid>, new: Option<Rid>);
    freeze => Freeze();
    thaw => Thaw(successor: Option<IdentityId>);
    retire => Retire(successor: Option<IdentityId>, grace: u64, grants: BTreeMap<DeviceId, Sealed>);
    approve => Approve(code: &str, certificate: Certificate, grant: Sealed);
    deny => Deny(code: &str);
    move_out => MoveOut(to: &str, address: Sealed);
    import => Import(after: Tally, parcel: Sealed);
    move_in => MoveIn(sent: Tally, essentials: Essentials);
    seen => Seen();
    close_session => CloseSession();
    enroll_worker => EnrollWorker(code: &str, certificate: Box<WorkerCertificate>, name: Sealed, grants: Grants);
    assign => Assign(order: Order);
    reassign => Reassign(from: DeviceId, order: Order);
    cancel => Cancel(run: RunRef);
    register => Register(incarnation: u64, nonce: Hash, caps: Vec<String>);
    beat => Beat(incarnation: u64);
    drain => Drain(incarnation: u64, draining: bool);
    claim => Claim(run: RunRef);
    finish => Finish(run: RunRef, fence: u64, report: Report);
}
