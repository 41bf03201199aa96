//! Link requests and the outbox.

use super::super::links::VISITS_A_MINUTE;
use super::*;
use crate::limits::{BATCH, DECISION_LIFE, LINK_LIFE};
use crate::{Decision, Mailbox, Outcome, Survey, Undelivered, View};

impl Home {
    fn outbox(&self) -> usize {
        let View::Outbox(page) = at_once(self.host().survey(Survey::Outbox { after: None })).unwrap() else {
            panic!()
        };
        page.len()
    }

    fn outcome(&self, new: &Device) -> Option<Outcome> {
        let item = Undelivered { identity: new.identity(), code: new.applicant().code() };
        let View::Join { join, .. } = at_once(self.host().survey(Survey::Join(item))).unwrap() else {
            panic!()
        };
        join.outcome
    }

    /// Commits an approval, as a member does that stops before its duties.
    fn approve_only(&self, by: &Device, new: &Device) {
        let command = self.command(by, new.approval());
        let Reply::Json(status, body) = self.reply(command.clone(), command.into_body(), "127.0.0.1") else {
            panic!()
        };
        assert_eq!(outcome::<Answer>(status, &body).unwrap().code, Code::Ok);
        by.sequence.set(by.sequence.get() + 1);
        assert!(std::mem::take(&mut self.host().state().has_duties), "a decision wakes the duties");
    }

    fn restart_mailbox(&self) {
        self.host().state().mailbox = Mailbox::default();
    }

    /// A request that is bound and admitted.
    fn admitted(&self, by: &Device, key: u8) -> Device {
        let new = Device::new(1, key);
        self.apply(&new);
        self.bind(by, &new).unwrap();
        new
    }
}

fn grant_of(new: &Device) -> Option<Decision> {
    Some(Decision::Approved { root: new.root.key(), certificate: new.certificate(), grant: Sealed(vec![7]) })
}

#[test]
fn rule_30_a_waiting_request_is_decided_only_once_it_is_committed_and_only_once() {
    let ((home, first), new) = (Home::new(), Device::new(1, 3));
    let asked = home.apply(&new);
    assert_eq!(
        (home.change(&first, new.approval()), home.poll(&new)),
        (Code::RequestGone, Ok(asked.clone()))
    );
    let typed = format!("{}-%20{}", &asked.code[..4], asked.code[4..].to_lowercase());
    let bound: LinkView = home.ask(&first, &format!("POST /v2/joins/{typed}")).unwrap();
    assert_eq!(bound, LinkView { bound: true, ..asked });
    assert_eq!(home.change(&first, Change::Deny { code: bound.code }), Code::Ok);
    assert_eq!(home.change(&first, new.approval()), Code::AlreadyDecided);
    assert_eq!(home.poll(&new).unwrap().decision, Some(Decision::Denied {}));
    home.host().skip(DECISION_LIFE);
    assert_eq!(home.poll(&new), Err(Code::Gone));
}

#[test]
fn rule_43_binding_comes_before_the_log_and_shuts_out_other_identities() {
    let (home, first) = Home::new();
    let stranger = home.found(Device::new(8, 9));
    assert_eq!(home.bind(&first, &Device::new(1, 3)), Err(Code::Gone));
    let (new, rows) = (home.admitted(&first, 3), home.host().state().rows.clone());
    assert_eq!(home.bind(&stranger, &new), Err(Code::AlreadyDecided));
    assert_eq!(home.host().state().rows, rows);
    assert_eq!(home.change(&stranger, Device::new(8, 3).approval()), Code::RequestGone);
}

#[test]
fn rule_44_a_failed_admission_stays_reserved_until_the_request_expires() {
    let ((home, first), new) = (Home::new(), Device::new(1, 3));
    let stranger = home.found(Device::new(8, 9));
    home.apply(&new);
    home.host().state().majority_for = Some(1);
    assert_eq!(home.bind(&first, &new), Err(Code::Unavailable));
    home.host().set_majority(true);
    home.host().skip(LINK_LIFE - 1);
    assert_eq!(home.bind(&stranger, &new), Err(Code::AlreadyDecided));
    home.host().skip(1);
    assert!(!home.apply(&new).bound);
    assert!(home.bind(&stranger, &new).is_ok());
}

#[test]
fn rule_48_replay_goes_through_the_outbox_in_pages_and_may_start_over() {
    let (home, first) = Home::new();
    let mut waiting = Vec::new();
    for key in 10..10 + BATCH as u8 + 6 {
        let new = Device::new(1, key);
        home.host().post_link(new.applicant(), &key.to_string()).unwrap();
        home.bind(&first, &new).unwrap();
        home.approve_only(&first, &new);
        waiting.push(new);
    }
    assert_eq!(home.outbox(), BATCH);
    home.host().state().majority_for = Some(8);
    assert_eq!(at_once(home.0.do_duties()).unwrap_err().err, Code::Unavailable);
    home.host().set_majority(true);
    assert_eq!((home.outbox(), at_once(home.0.do_duties()), home.outbox()), (BATCH, Ok(None), 0));
    waiting.iter().for_each(|new| assert_eq!(home.poll(new).unwrap().decision, grant_of(new)));
}

#[test]
fn rule_49_delivery_follows_a_read_of_its_own_and_comes_before_completion() {
    let (home, first) = Home::new();
    let new = home.admitted(&first, 3);
    home.approve_only(&first, &new);
    // The member fails after the page, after the join's own read, or not at all.
    for (turns, delivered, outcome) in
        [(1, false, None), (2, true, None), (9, true, Some(Outcome::Delivered))]
    {
        home.host().state().majority_for = Some(turns);
        assert_eq!(at_once(home.0.do_duties()).is_ok(), outcome.is_some());
        home.host().set_majority(true);
        assert_eq!((home.apply(&new).decision.is_some(), home.outcome(&new)), (delivered, outcome));
    }
}

#[test]
fn rule_50_a_crash_repeats_the_same_grant_and_expiry_records_gone() {
    let (home, first) = Home::new();
    let (patient, absent) = (home.admitted(&first, 3), home.admitted(&first, 4));
    home.restart_mailbox();
    assert_eq!([&patient, &absent].map(|new| home.change(&first, new.approval())), [Code::Ok; 2]);
    assert_eq!((home.poll(&patient), home.outbox()), (Err(Code::Gone), 2));

    home.apply(&patient);
    home.poll(&patient).unwrap();
    assert_eq!(home.poll(&patient).unwrap().decision, grant_of(&patient));
    assert_eq!(at_once(home.0.do_duties()), Ok(Some(LINK_LIFE)));
    home.host().skip(LINK_LIFE);
    assert_eq!(at_once(home.0.do_duties()), Ok(None));
    assert_eq!(
        [&patient, &absent].map(|new| home.outcome(new)),
        [Some(Outcome::Delivered), Some(Outcome::Gone)]
    );
}

#[test]
fn rule_51_replay_runs_when_it_is_woken_and_asks_for_no_timer() {
    let (home, first) = Home::new();
    let new = home.admitted(&first, 3);
    home.approve_only(&first, &new);
    home.with_cell(&first);
    assert_eq!(home.outbox(), 1, "other requests wake nothing");
    home.poll(&new).unwrap();
    assert_eq!((home.outbox(), at_once(home.0.do_duties())), (0, Ok(None)));
}

#[test]
fn rule_52_a_grant_that_is_delivered_after_a_revocation_opens_no_route() {
    let (home, first) = Home::new();
    let new = home.admitted(&first, 3);
    home.approve_only(&first, &new);
    assert_eq!(home.change(&first, new.revocation()), Code::Ok);
    at_once(home.0.do_duties()).unwrap();
    assert_eq!(home.poll(&new).unwrap().decision, grant_of(&new));
    assert_eq!(home.refusal(&new, "GET /v1/dir/list"), Some(Code::Revoked));
}

#[test]
fn unsigned_requests_are_limited_for_each_address() {
    let (home, _) = Home::new();
    let look =
        |address: &str| match home.reply(request("GET /v1/link/requests/ABCD1234", ""), Unread, address) {
            Reply::Json(status, _) => status.as_u16(),
            other => panic!("{other:?}"),
        };
    assert!((0..VISITS_A_MINUTE).all(|host| look(&format!("2001:db8::{host}")) == 404));
    assert_eq!(["2001:db8::ffff", "2001:db8:1::1", "192.0.2.1"].map(look), [429, 404, 404]);
    home.host().skip(60_000);
    assert_eq!(look("2001:db8::1"), 404);
}
