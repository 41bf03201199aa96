//! What a worker can reach, and what its owner sees of it.

use super::*;
use crate::limits::{BATCH, GRACE, LEASE};
use crate::wire::{AskRunReceipt, Enrollment, Listing, RunPage, RunView, WorkerPage};
use crate::{
    Decision, Ending, Grants, Holder, Order, Report, RunRef, RunStatus, Survey, View, WorkerCertificate,
};

const LOAN: u64 = 24 * 3_600_000;

/// An owner with the cell `thesis`, which is lent to a worker that is available.
struct Lab {
    home: Home,
    owner: Device,
    worker: Device,
}

fn grants() -> Grants {
    [("thesis".to_owned(), Sealed(vec![7]))].into()
}

fn register(incarnation: u64) -> Change {
    Change::Register { incarnation, nonce: Hash::of(b"nonce"), caps: Vec::new() }
}

impl Home {
    fn enroll(&self, owner: &Device, key: u8) -> Device {
        let (worker, now) = (Device { purpose: Purpose::Worker, ..Device::new(1, key) }, self.host().now());
        let code = self.apply(&worker).code;
        self.bind(owner, &worker).unwrap();
        let (key, grants) = (worker.key.key(), grants());
        let certificate = Box::new(WorkerCertificate::issue(
            &owner.root,
            MemoryHost::CLUSTER,
            key,
            now..now + LOAN,
            &grants,
        ));
        let enroll = Change::EnrollWorker { code, certificate, name: Sealed::default(), grants };
        assert_eq!(self.change(owner, enroll), Code::Ok);
        for change in [register(1), Change::Beat { incarnation: 1 }] {
            assert_eq!(self.change(&worker, change), Code::Ok);
        }
        worker
    }
}

impl Lab {
    fn new() -> Self {
        let (home, owner) = Home::new();
        home.with_cell(&owner);
        let worker = home.enroll(&owner, 3);
        Self { home, owner, worker }
    }

    /// Makes a child, and assigns a run of the same name.
    fn assign(&self, id: &str, worker: &Device) -> Order {
        let Self { home, owner, .. } = self;
        assert_eq!(home.receipt(owner, &saved(1, &[])), Code::Ok);
        let mut child = create(id, saved(1, &[]));
        if let Change::Create { parent, .. } = &mut child {
            *parent = Some("thesis".into());
        }
        let target = worker.key.key().device();
        let order = Order {
            run: RunRef { id: id.into(), revision: 1, cell: id.into(), target, incarnation: 1 },
            parent: "thesis".into(),
            expected: Holder { device: owner.key.key().device(), fence: 1 },
            expires: home.host().now() + LOAN,
            payload: Sealed(vec![1]),
        };
        for change in [child, Change::Assign { order: order.clone() }] {
            assert_eq!(home.change(owner, change), Code::Ok);
        }
        order
    }

    fn claimed(&self, id: &str) -> Order {
        let order = self.assign(id, &self.worker);
        assert_eq!(self.home.change(&self.worker, Change::Claim { run: order.run.clone() }), Code::Ok);
        order
    }

    fn run(&self, reader: &Device, id: &str) -> Result<RunView, Code> {
        self.home.ask(reader, &format!("GET /v2/runs/{id}"))
    }

    fn run_ids(&self, reader: &Device) -> Vec<String> {
        let (mut ids, mut next) = (Vec::new(), Some(String::new()));
        while let Some(after) = next {
            let page: RunPage = self.home.ask(reader, &format!("GET /v2/runs?after={after}")).unwrap();
            ids.extend(page.runs.into_iter().map(|run| run.order.run.id));
            next = page.next;
        }
        ids
    }

    fn receipt(&self, device: &Device, cell: &str, saved: Saved) -> Code {
        let ask = canonical::text(&AskRunReceipt { cell: cell.into(), saved });
        self.home.verdict(self.home.signed(device, "POST /v2/worker/receipts", ask))
    }
}

#[test]
fn rule_78_a_worker_is_enrolled_and_takes_a_run_to_its_end_through_the_routes() {
    let lab = Lab::new();
    let Lab { home, owner, worker } = &lab;
    let Some(Decision::Enrolled { root, certificate }) = home.poll(worker).unwrap().decision else {
        panic!()
    };
    let enrollment: Enrollment = home.ask(worker, "GET /v2/worker").unwrap();
    assert!(certificate.is_from(&root) && certificate.covers(&enrollment.grants));
    assert_eq!((certificate.badge, enrollment.grants), (worker.certificate(), grants()));

    let mut watch = home.watch(worker, "job:2");
    let before = watch.notice().version;
    let run = lab.claimed("job").run;
    home.host().skip(1000);
    home.pong(&mut watch, 0).unwrap();
    assert!(watch.notice().version > before);
    assert_eq!(lab.run(worker, "job").unwrap().cell.lease.expires, home.host().now() + LEASE);

    let result = saved(2, &[]);
    assert_eq!(lab.receipt(worker, "job", result.clone()), Code::NotFound);
    home.put(worker, 2, b"result").unwrap();
    assert_eq!(lab.receipt(worker, "job", result.clone()), Code::Ok);
    let report = Report { head: result.head, ending: Ending::Ok, outcome: Sealed(vec![9]) };
    let (old_head, title) = (saved(1, &[]).head, Sealed::default());
    let publish = Change::Publish { cell: "job".into(), fence: 2, old_head, saved: result.clone(), title };
    let finish = Change::Finish { run, fence: 2, report: report.clone() };
    assert_eq!([publish, finish].map(|it| home.change(worker, it)), [Code::Ok; 2]);
    let run = lab.run(owner, "job").unwrap().run;
    assert_eq!((run.status, run.report, run.rid), (RunStatus::Finished, Some(report), Some(result.rid)));

    assert_eq!(home.change(owner, worker.revocation()), Code::Ok);
    assert_eq!(home.pong(&mut watch, 0), Err(Code::Revoked));
}

#[test]
fn rule_6_a_worker_reaches_only_its_own_runs_their_cells_and_the_shelves_of_its_loan() {
    let lab = Lab::new();
    let Lab { home, owner, worker } = &lab;
    lab.claimed("job");
    lab.assign("other", &home.enroll(owner, 4));
    let frame = |shelf| format!("/v2/frames/{shelf}/{}?sha256={}", Rid([1; 32]), Hash::of(b""));
    for path in ["/v2/me", "/v2/cluster/doors", "/v2/sessions/a", "/v1/dir/cells/job", "/v2/runs/job"] {
        assert_eq!(home.refusal(worker, &format!("GET {path}")), None, "{path}");
    }
    assert_eq!(home.0.call(home.signed(worker, &format!("GET {}", frame("shelf")), "")).body(), "frame");
    for line in [
        "GET /v1/dir/list",
        "GET /v1/dir/presence",
        "GET /v1/identity/rotation",
        "GET /v1/dir/cells/thesis",
        "GET /v1/dir/cells/other",
        "GET /v1/dir/cells/absent",
        "GET /v2/runs/other",
        "GET /v2/runs/absent",
        "GET /v2/workers",
        &format!("GET {}", frame("private")),
        &format!("PUT {}", frame("private")),
        &format!("POST /v2/joins/{}", home.apply(&Device::new(1, 5)).code),
    ] {
        assert_eq!(home.refusal(worker, line), Some(Code::Unauthorized), "{line}");
    }
    let found = home.signed(worker, "POST /v2/identities", Device::new(8, 9).genesis());
    assert_eq!([home.verdict(found), home.receipt(worker, &saved(1, &[]))], [Code::Unauthorized; 2]);
    for (device, cell) in [(worker, "thesis"), (worker, "other"), (owner, "job")] {
        assert_eq!(lab.receipt(device, cell, saved(1, &[])), Code::Unauthorized, "{cell}");
    }
    assert_eq!(lab.run_ids(worker), ["job"]);
    assert_eq!(home.refusal(owner, "GET /v2/worker"), Some(Code::Unauthorized));
    assert_eq!(home.ask::<Listing>(owner, "GET /v1/dir/list").unwrap().devices.len(), 1);

    home.host().skip(LOAN);
    for line in ["GET /v2/worker", &format!("GET {}", frame("shelf"))] {
        assert_eq!(home.refusal(worker, line), Some(Code::Unauthorized), "{line}");
    }
}

#[test]
fn rule_60_workers_and_runs_are_read_behind_the_barrier() {
    let lab = Lab::new();
    lab.claimed("job");
    let reads = ["GET /v2/runs", "GET /v2/runs/job"];
    for (has_majority, refusal) in [(true, None), (false, Some(Code::Unavailable))] {
        lab.home.host().set_majority(has_majority);
        for (reader, own) in [(&lab.owner, "GET /v2/workers"), (&lab.worker, "GET /v2/worker")] {
            for line in reads.into_iter().chain([own]) {
                assert_eq!(lab.home.refusal(reader, line), refusal, "{line}");
            }
        }
    }
}

#[test]
fn rule_61_a_read_says_whether_a_claimed_run_may_still_execute() {
    type Event = fn(&Lab, Order) -> Code;
    let events: [(&str, Event); 7] = [
        ("cancelled", |lab, order| lab.home.change(&lab.owner, Change::Cancel { run: order.run })),
        ("revoked", |lab, _| lab.home.change(&lab.owner, lab.worker.revocation())),
        ("frozen", |lab, _| lab.home.change(&lab.owner, Change::Freeze {})),
        ("restarted", |lab, _| lab.home.change(&lab.worker, register(2))),
        ("lapsed", |lab, _| {
            lab.home.host().skip(LEASE);
            Code::Ok
        }),
        ("displaced", |lab, order| {
            let expected = Holder { device: order.run.target, fence: 2 };
            lab.home.change(&lab.owner, Change::Acquire { cell: order.run.cell, expected, force: true })
        }),
        ("reassigned and claimed again", |lab, order| {
            let (from, run) = (order.run.target, RunRef { revision: 2, ..order.run.clone() });
            let order = Order { run: run.clone(), expected: Holder { device: from, fence: 2 }, ..order };
            assert_eq!(lab.home.change(&lab.owner, Change::Reassign { from, order }), Code::Ok);
            lab.home.change(&lab.worker, Change::Claim { run })
        }),
    ];
    for (name, event) in events {
        let lab = Lab::new();
        lab.assign("pending", &lab.worker);
        let order = lab.claimed("job");
        assert_eq!(["pending", "job"].map(|id| lab.run(&lab.worker, id).unwrap().may_execute), [false, true]);
        assert_eq!(event(&lab, order), Code::Ok, "{name}");
        assert!(!lab.run(&lab.owner, "job").unwrap().may_execute, "{name}");
        assert!(!lab.run(&lab.worker, "job").is_ok_and(|view| view.may_execute), "{name}");
    }
}

#[test]
fn runs_come_in_pages_with_the_newest_first_and_a_worker_sees_its_active_ones() {
    let lab = Lab::new();
    let ids: Vec<_> = (0..BATCH as u64 + 2).rev().map(|time| RunRef::new_id(time, 7)).collect();
    let orders: Vec<_> = ids.iter().map(|id| lab.assign(id, &lab.worker)).collect();
    assert_eq!(lab.home.change(&lab.owner, Change::Cancel { run: orders[0].run.clone() }), Code::Ok);
    assert_eq!(lab.run_ids(&lab.owner), ids);
    assert_eq!(lab.run_ids(&lab.worker), ids[1..]);
    let survey = Survey::Runs { identity: lab.owner.identity(), after: String::new() };
    let page = lab.home.ask(&lab.owner, "GET /v2/runs").unwrap();
    assert_eq!(at_once(lab.home.host().survey(survey)), Ok(View::Runs(page)));
}

#[test]
fn workers_come_in_pages() {
    let Lab { home, owner, .. } = Lab::new();
    for key in 10..10 + BATCH as u8 {
        home.enroll(&owner, key);
    }
    let first: WorkerPage = home.ask(&owner, "GET /v2/workers").unwrap();
    let rest: WorkerPage =
        home.ask(&owner, &format!("GET /v2/workers?after={}", first.next.unwrap())).unwrap();
    assert_eq!((first.workers.len(), rest.workers.len(), rest.next), (BATCH, 1, None));
    assert!(rest.workers[0].is_available(rest.now) && Some(rest.workers[0].id) > first.next);
    let survey = Survey::Workers { identity: owner.identity(), after: first.next };
    assert_eq!(at_once(home.host().survey(survey)), Ok(View::Workers(rest)));
    assert_eq!(home.refusal(&owner, "GET /v2/workers?after=x"), Some(Code::BadRequest));
}

#[test]
fn a_loan_ends_when_its_identity_retires_and_its_rows_are_purged_with_the_rest() {
    let lab = Lab::new();
    let Lab { home, owner, worker } = &lab;
    lab.claimed("job");
    let frame = format!("GET /v2/frames/shelf/{}", Rid([1; 32]));
    assert_eq!(home.change(owner, Change::Freeze {}), Code::Ok);
    assert_eq!(home.put(worker, 2, b"result"), Err(Code::Rotated));
    assert!(home.ask::<Enrollment>(worker, "GET /v2/worker").unwrap().rotated);
    let retire = Change::Retire { successor: None, grace: GRACE[0], grants: [].into() };
    assert_eq!((home.change(owner, retire), home.refusal(worker, &frame)), (Code::Ok, Some(Code::Rotated)));

    home.host().skip(GRACE[0]);
    at_once(home.0.do_duties()).unwrap();
    let id = owner.identity().to_string();
    let left: Vec<_> = home.host().state().rows.keys().filter(|key| key.contains(&id)).cloned().collect();
    assert_eq!(left, [format!("identity/{id}/")]);
}
