//! A watch on real folders.

use std::sync::mpsc::{Receiver, channel};
use std::thread::JoinHandle;

use super::*;
use crate::{Happening, Stopper, Unwatched};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

struct Watching {
    happenings: Receiver<Happening>,
    stopper: Stopper,
    thread: JoinHandle<Result<(), Error>>,
}

impl Watching {
    fn start(world: &World) -> Self {
        let ((tell, happenings), stopper) = (channel(), Stopper::default());
        let (mut a, stop) = (world.device("a"), stopper.clone());
        let pass_on = move |happening| {
            tell.send(happening).unwrap();
            Ok(())
        };
        let watching =
            Self { happenings, stopper, thread: std::thread::spawn(move || a.watch(&[], &stop, pass_on)) };
        watching.until(|it| matches!(it, Happening::Watching(_)));
        watching
    }

    #[track_caller]
    fn until(&self, is_it: impl Fn(&Happening) -> bool) {
        while !is_it(&self.happenings.recv_timeout(PATIENCE).unwrap()) {}
    }
}

#[test]
fn a_watch_outlasts_an_outage_and_a_rotation_and_saves_before_it_stops() {
    let world = World::new();
    let watching = Watching::start(&world);
    world.host().set_majority(false);
    world.write("a/new/three.txt", "during the outage");
    watching.until(|it| matches!(it, Happening::Trouble(error) if error.is_outage()));
    world.host().set_majority(true);
    watching.until(|it| matches!(it, Happening::Saved(_)));

    rotation::rotate(&world, "b").unwrap();
    world.write("a/new/three.txt", "after the rotation");
    watching.until(|it| matches!(it, Happening::Saved(_)));
    assert_eq!(world.newest(&thesis()), world.files("a"));

    world.write("a/one.txt", "at the last moment");
    watching.stopper.stop();
    watching.thread.join().unwrap().unwrap();
    assert_eq!(world.newest(&thesis()), world.files("a"));
}

#[test]
fn a_watch_takes_on_what_the_device_comes_to_hold_and_lets_go_of_what_it_loses() {
    let world = World::new();
    let (watching, a, other) = (Watching::start(&world), world.device("a"), "other".parse().unwrap());
    world.write("other/file", "text");
    a.create(&other, &world.path("other")).unwrap();
    watching.until(|it| matches!(it, Happening::Watching(report) if report.name == other));
    a.release(&other, Saving::default()).unwrap();
    watching.until(|it| matches!(it, Happening::Released(name) if *name == other));

    world.take("b").unwrap();
    assert!(matches!(watching.thread.join().unwrap(), Err(Error::Displaced { child: None, .. })));
    assert!(matches!(world.device("a").watch(&[], &Stopper::default(), |_| Ok(())), Err(Error::NothingHeld)));
}

#[test]
fn a_watch_without_names_says_which_folders_it_leaves_out() {
    let world = World::new();
    let mut a = world.device("a");
    let [archived, held, released] = ["archived", "held", "released"].map(|name| {
        world.write(&format!("{name}/file"), "text");
        a.create(&name.parse().unwrap(), &world.path(name)).unwrap().name
    });
    a.archive(&archived, true).unwrap();
    a.release(&released, Saving::default()).unwrap();
    world.take("b").unwrap();
    let expected = [
        (released, world.path("released"), Unwatched::Released),
        (thesis(), world.path("a"), Unwatched::Taken("b".to_owned())),
    ];
    for holds_one in [true, false] {
        let (stopper, mut skipped) = (Stopper::default(), Vec::new());
        stopper.stop();
        let outcome = a.watch(&[], &stopper, |happening| {
            if let Happening::Skipped(name, folder, why) = happening {
                skipped.push((name, folder, why));
            }
            Ok::<_, Error>(())
        });
        assert_eq!((outcome.is_ok(), &skipped[..]), (holds_one, &expected[..]));
        a.archive(&held, true).unwrap();
    }
}
