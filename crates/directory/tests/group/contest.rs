//! Devices that contend for one lease, and a check that what they were told is linearizable. The simulation
//! and the test with real nodes share it.

use covey_directory::{
    Answer, Certificate, Change, Code, Command, DeviceId, Enrollee, Genesis, Hash, Holder, IdentityId, Lease,
    Proof, Purpose, Rid, Saved, Sealed, Signer, Target,
};
use todc_utils::{Action, History, Specification, WGLChecker};

pub(crate) const CELL: &str = "contested";

fn root() -> Signer {
    Signer::from_seed(&[200; 32])
}

pub(crate) fn identity() -> IdentityId {
    root().key().identity()
}

pub(crate) fn genesis(devices: &[Contender]) -> Genesis {
    let enrollee = |it: &Contender| Enrollee {
        certificate: it.certificate,
        name: Sealed::default(),
        platform: "test".into(),
    };
    let recovery = Certificate::issue(&root(), Purpose::Recovery, Signer::from_seed(&[201; 32]).key());
    Genesis { root: root().key(), recovery, devices: devices.iter().map(enrollee).collect() }
}

pub(crate) fn saved() -> Saved {
    Saved { head: Hash([1; 32]), rid: Rid([2; 32]), frames: Vec::new(), size: 0, class: String::new() }
}

pub(crate) fn create() -> Change {
    let (title, keys) = (Sealed::default(), Sealed::default());
    Change::Create { cell: CELL.into(), parent: None, shelf: CELL.into(), title, keys, saved: saved() }
}

/// What the contenders can see of the lease.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Seen {
    pub(crate) device: DeviceId,
    pub(crate) fence: u64,
    pub(crate) is_released: bool,
}

impl From<Lease> for Seen {
    fn from(lease: Lease) -> Self {
        Self { device: lease.device, fence: lease.fence, is_released: lease.expires == 0 }
    }
}

/// An operation that has had its answer.
#[derive(Debug, Clone)]
pub(crate) enum Done {
    Read(Seen),
    Changed(DeviceId, Box<Change>, Code, Seen),
}

#[derive(Clone)]
pub(crate) struct Contender {
    signer: Signer,
    certificate: Certificate,
    sequence: u64,
    knows: Seen,
}

impl Contender {
    /// The one with the number 0 creates the cell.
    pub(crate) fn new(number: u8) -> Self {
        let signer = Signer::from_seed(&[number; 32]);
        let certificate = Certificate::issue(&root(), Purpose::Device, signer.key());
        Self { signer, certificate, sequence: 0, knows: Contest::init() }
    }

    pub(crate) fn id(&self) -> DeviceId {
        self.signer.key().device()
    }

    /// What to do next, given any number. None is to read.
    pub(crate) fn choose(&self, dice: u32) -> Option<Change> {
        let (cell, Seen { device, fence, .. }) = (CELL.to_owned(), self.knows);
        match dice % 8 {
            0..=2 => Some(Change::Acquire { cell, expected: Holder { device, fence }, force: true }),
            3 => Some(Change::Heartbeat { cell, fence }),
            4 => Some(Change::Release { cell, fence, quiet: false }),
            _ => None,
        }
    }

    /// The next command of its session. Until that is [answered](Self::answered), this is a retry.
    pub(crate) fn sign(&self, cluster: &str, now: u64, change: &Change) -> Vec<u8> {
        Command::new(cluster, identity(), now, change.clone()).after("s", self.sequence).sign(&self.signer)
    }

    pub(crate) fn prove(&self, now: u64, target: Target<'_>) -> Proof {
        Proof::sign(&self.signer, root().key(), self.certificate, now, target)
    }

    pub(crate) fn answered(&mut self, change: Change, answer: &Answer) -> Done {
        let cell =
            answer.cell.filter(|_| answer.recorded).unwrap_or_else(|| panic!("{change:?} got {answer:?}"));
        self.sequence += 1;
        self.knows = Seen { device: cell.device, fence: cell.fence, is_released: cell.expires == 0 };
        Done::Changed(self.id(), Box::new(change), answer.code, self.knows)
    }

    pub(crate) fn read(&mut self, lease: Lease) -> Done {
        self.knows = lease.into();
        Done::Read(self.knows)
    }
}

/// The lease as one machine without faults would keep it.
struct Contest;

impl Specification for Contest {
    type State = Seen;
    type Operation = Done;

    fn init() -> Seen {
        Seen { device: Signer::from_seed(&[0; 32]).key().device(), fence: 1, is_released: false }
    }

    fn apply(done: &Done, &now: &Seen) -> (bool, Seen) {
        let (device, change, code, seen) = match done {
            Done::Read(seen) => return (*seen == now, now),
            Done::Changed(device, change, code, seen) => (*device, &**change, *code, *seen),
        };
        let holds = |fence| (device, fence) == (now.device, now.fence);
        let expected = match *change {
            Change::Acquire { expected, .. }
                if (expected.device, expected.fence) == (now.device, now.fence) =>
            {
                (Code::Ok, Seen { device, fence: now.fence + 1, is_released: false })
            }
            Change::Acquire { .. } => (Code::LeaseHeld, now),
            Change::Heartbeat { fence, .. } if holds(fence) && !now.is_released => (Code::Ok, now),
            Change::Release { fence, .. } if holds(fence) => (Code::Ok, Seen { is_released: true, ..now }),
            _ => (Code::FenceStale, now),
        };
        (expected == (code, seen), expected.1)
    }
}

/// When an operation began and ended, on one clock that never shows the same time twice.
pub(crate) type Timed = (u64, u64, Done);

/// Wing, Gong and Lowe's check.
pub(crate) fn is_linearizable(history: &[Timed]) -> bool {
    let both = |(process, (began, ended, done)): (usize, &Timed)| {
        [(*began, process, Action::Call(done.clone())), (*ended, process, Action::Response(done.clone()))]
    };
    let mut actions: Vec<_> = history.iter().enumerate().flat_map(both).collect();
    actions.sort_by_key(|(time, ..)| *time);
    let actions = actions.into_iter().map(|(_, process, action)| (process, action)).collect();
    WGLChecker::<Contest>::is_linearizable(History::from_actions(actions))
}
