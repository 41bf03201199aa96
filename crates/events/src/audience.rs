//! Who may hear of what.

use covey_index::{Level, Permissions};
use covey_model::{DrivePath, Event, Principal};

/// What `who` may know of `event`. A file that is renamed into or out of their sight appears or vanishes.
pub(crate) fn as_seen_by(who: &Principal, permissions: &Permissions, event: Event) -> Option<Event> {
    let may_read = |path: &DrivePath| permissions.level(who, path) >= Level::Read;
    match (event.path.as_ref().map(may_read), event.from.as_ref().map(may_read)) {
        _ if who.admin => Some(event),
        (Some(true), Some(false)) => Some(Event { kind: Event::CREATED.to_owned(), from: None, ..event }),
        (Some(false), Some(true)) => {
            Some(Event { kind: Event::REMOVED.to_owned(), path: event.from.clone(), from: None, ..event })
        }
        (Some(readable), _) => readable.then_some(event),
        // A volume's name is a folder on its machine, which is for administrators.
        (None, _) if event.kind.starts_with("node.") => event.data.is_none().then_some(event),
        (None, _) => (event.account.as_deref() == Some(&*who.id)).then_some(event),
    }
}

#[cfg(test)]
mod tests {
    use covey_index::Subject;
    use covey_model::{NodeId, Time};

    use super::*;

    #[test]
    fn a_rename_shows_only_its_readable_ends() {
        let open = ("/open".parse().unwrap(), [(Subject::Everyone, Level::Read)].into());
        let (permissions, ann) = (Permissions([open].into()), Principal::named("ann"));
        let seen = |from: &str, to: &str| {
            let event = Event::new(Event::RENAMED, NodeId::random(), Time::default());
            let event = Event { from: from.parse().ok(), path: to.parse().ok(), ..event };
            as_seen_by(&ann, &permissions, event)
                .map(|it| format!("{} {:?} {:?}", it.kind, it.path.unwrap(), it.from))
        };
        assert_eq!(seen("/open/a", "/open/b").unwrap(), r#"file.renamed "/open/b" Some("/open/a")"#);
        assert_eq!(seen("/shut/a", "/open/b").unwrap(), r#"file.created "/open/b" None"#);
        assert_eq!(seen("/open/a", "/shut/b").unwrap(), r#"file.removed "/open/a" None"#);
        assert_eq!(seen("/shut/a", "/shut/b"), None);
    }
}
