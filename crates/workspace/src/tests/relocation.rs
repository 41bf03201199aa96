//! Moving an identity from one relay to another.

use covey_directory::Code;

use super::*;
use crate::{Load, crash};

impl World {
    /// The same devices, at another relay.
    fn elsewhere(&self, cluster: &str) -> Self {
        Self { relay: Relay::new(cluster), ..self.clone() }
    }

    fn move_to(&self, device: &str, new: &Self) -> Result<Option<Load>, Error> {
        self.open(device)?.move_to(new.relay.clone(), "new.example", |_| Ok(()))
    }

    fn takes_changes(&self) -> bool {
        self.open("b").is_ok_and(|device| device.directory().seen().is_ok())
    }
}

#[test]
fn rule_24_a_move_resumes_after_a_crash_at_any_step_and_never_has_two_writers() {
    let mut steps = Vec::new();
    for nth in 0.. {
        let old = World::new();
        old.write("a/one.txt", "edited");
        old.save("a").unwrap();
        let new = old.elsewhere("new");
        let crashed = crash::at_step(nth, || old.move_to("a", &new).unwrap());
        assert!(!(old.takes_changes() && new.takes_changes()), "{crashed:?}");
        old.move_to(["a", "b"][nth % 2], &new).unwrap();

        assert!(matches!(old.save("a"), Err(Error::MovedOut { server }) if server == "new.example"));
        assert_eq!(new.host().frames(), old.host().frames());
        new.write("a/three.txt", "third");
        new.save("a").unwrap();
        new.take("b").unwrap();
        assert_eq!(new.files("b"), new.files("a"));
        let Err(step) = crashed else { break };
        steps.push(step);
    }
    steps.dedup();
    assert_eq!(steps, ["awaited", "copied a frame", "moved out", "imported a parcel", "moved in"]);
}

#[test]
fn what_is_saved_while_frames_are_copied_moves_too_and_the_phrase_works_there() {
    let old = World::new();
    let new = old.elsewhere("new");
    old.before(
        |change| matches!(change, Change::MoveOut { .. }),
        |world| {
            world.write("a/late.txt", "just in time");
            world.save("a").unwrap();
        },
    );
    let load = old.move_to("b", &new).unwrap().unwrap();
    assert_eq!((load.workspaces, load.devices, load.frames), (1, 2, new.host().frames().len()));
    new.newcomer("c").unwrap().recover(&new.phrase.parse().unwrap()).unwrap();
    new.take("c").unwrap();
    assert_eq!(new.files("c")["late.txt"], "just in time");
    assert!(new.move_to("a", &new).unwrap().is_none());
}

#[test]
fn a_frame_that_the_old_relay_has_lost_is_reported_and_holds_up_no_move() {
    let old = World::new();
    let (new, lost) =
        (old.elsewhere("new"), old.device("a").directory().frames().unwrap()[0].rid.to_string());
    old.meddle(move |request, deliver| {
        let body = covey_directory::Refusal::from(Code::NotFound).to_json().into();
        Some(if request.uri.contains(&format!("/{lost}")) {
            Reply { status: Code::NotFound.status(), body }
        } else {
            deliver(request)
        })
    });
    assert_eq!(old.move_to("a", &new).unwrap().unwrap().missing_frames, 1);
    assert!(new.takes_changes());
}

#[test]
fn a_move_that_is_declined_freezes_nothing_and_one_that_has_begun_cannot_be_turned_aside() {
    let old = World::new();
    let (new, third) = (old.elsewhere("new"), old.elsewhere("third"));
    let declined =
        old.device("a").move_to(third.relay.clone(), "third", |_| Err(Error::from(Code::Conflict)));
    assert!(declined.is_err() && old.takes_changes() && !third.takes_changes());

    new.meddle(|request, deliver| change(request).is_none().then(|| deliver(request)));
    assert!(matches!(old.move_to("a", &new), Err(Error::MoveInterrupted(_))));
    assert!(matches!(old.move_to("b", &third), Err(Error::MovedOut { .. })));
    assert!(matches!(old.device("b").forwarded(new.relay.clone()), Err(Error::MoveUnfinished)));
    assert_eq!(old.newest(&thesis()), old.files("a"), "the old relay can still be read");

    new.stop_meddling();
    old.move_to("b", &new).unwrap();
    assert!(old.device("a").forwarded(new.relay.clone()).unwrap().forwarding().is_none());
    new.move_to("a", &old).unwrap();
    assert!(old.takes_changes() && !new.takes_changes());
}
