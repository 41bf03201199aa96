//! Versions come and go only because somebody meant them to.

use std::time::Duration;

use covey_index::{Dot, Index, Positions};
use covey_model::{Body, Digest, DrivePath, Time};

use super::{Breach, Deed, End, Key, Oracle, Promise, Record, Watch, ensure};
use crate::disk::Listed;
use crate::housekeeping::Wanted;
use crate::node::{Node, read};
use crate::world::Trace;

/// A version that has come into one node's index.
struct Arrival {
    key: Key,
    body: Body,
    conflict_copy: bool,
}

/// Why a version that nobody has seen before is there.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    User,
    Conflict,
    Hand,
    /// A file that the ledger had lost track of was taken for somebody's work.
    Amnesia,
}

fn covers(positions: &Positions, change: Dot) -> bool {
    positions.get(&change.writer).is_some_and(|counter| *counter >= change.counter)
}

/// Reads on in the index's feed, and returns the files' versions that have come and gone.
fn read_changes(watch: &mut Watch, index: &Index) -> (Vec<Arrival>, Vec<(Key, Body)>) {
    let (mut came, mut went) = (Vec::new(), Vec::new());
    for (seq, slot) in read(index, |view| view.changed_since(watch.seq, 1000)) {
        watch.seq = seq;
        let stays = |dot: Dot| slot.siblings().iter().any(|sibling| sibling.dot == dot);
        went.extend(watch.live.extract_if(.., |(path, dot), _| path == slot.path() && !stays(*dot)));
        for sibling in slot.siblings() {
            let key = (slot.path().clone(), sibling.dot);
            if let Some(body) = sibling.version.body
                && watch.live.insert(key.clone(), body).is_none()
            {
                came.push(Arrival { key, body, conflict_copy: sibling.version.conflict });
            }
        }
    }
    (came, went)
}

impl Oracle {
    pub(crate) fn user_did(&mut self, at: usize, deeds: Vec<Deed>) {
        self.nodes[at].deeds = deeds;
    }

    pub(crate) fn placed_by_hand(&mut self, at: usize, path: &str, digest: Digest, modified: Time) {
        self.nodes[at].touched.push(modified);
        // Old bytes may rightly be taken for a leftover of the version that had them, and rot for rot.
        if !self.rotten.contains_key(&digest)
            && self.records.values().all(|record| record.body.content.sha256 != digest)
        {
            self.unadopted.insert(digest);
        }
        self.nodes[at].placed.push((path.to_owned(), digest));
    }

    /// A file that is merely touched on a disk keeps that date there, and the drive keeps its own.
    pub(crate) fn was_touched(&self, at: usize, file: &Listed) -> bool {
        self.nodes[at].touched.contains(&file.modified)
    }

    pub(crate) fn taken_by_hand(&mut self, at: usize, file: &Listed) {
        self.unadopted.remove(&file.digest);
        self.harmed.insert(file.digest, self.now);
        let former = std::iter::successors(Some(file.digest), |digest| self.rotten.get(digest).copied());
        self.nodes[at].taken.extend(former.map(|digest| (file.path.clone(), digest)));
    }

    pub(crate) fn expired(&mut self, path: &DrivePath, body: Body, age: Duration) {
        let records = self.records.iter_mut().filter(|(key, record)| key.0 == *path && record.body == body);
        let ends: Vec<_> = records.filter_map(|(_, record)| record.end.as_mut()).collect();
        let early = !ends.is_empty() && ends.iter().all(|end| end.at + age > self.now);
        ends.into_iter().for_each(|end| end.kept = false);
        if early {
            self.report(Breach::new(Promise::Undoable, format!("a version of {path} expired early")));
        }
    }

    /// What no other node had heard of is lost with a database, through no fault of Covey's.
    pub(crate) fn restored(&mut self, at: usize, nodes: &[Node]) {
        let positions: Vec<_> = nodes.iter().map(Node::positions).collect();
        let known = |change| positions.iter().any(|it| covers(it, change));
        for record in self.records.values_mut() {
            record.forgotten |= !known(record.made) || record.end.as_ref().is_some_and(|end| !known(end.by));
        }
        let watch = &mut self.nodes[at];
        (watch.seq, watch.live, watch.gone) = Default::default();
        nodes[at].process.iter().for_each(|process| drop(read_changes(watch, &process.index)));
        let plain = watch.files.iter().filter(|file| file.is_plain());
        // A date that a forgotten change gave a file cannot be told from one that was given by hand.
        watch.touched.extend(plain.clone().map(|file| file.modified));
        watch.inherited.extend(plain.map(|file| (file.path.clone(), file.digest)));
        (watch.interrupted, watch.restored, self.last_restore) = (true, true, Some(self.now));
    }

    pub(super) fn observe_index(
        &mut self,
        at: usize,
        index: &Index,
        trace: &mut Trace,
    ) -> Result<(), Breach> {
        let committed = index.committed();
        if committed.head.seq == self.nodes[at].seq && self.nodes[at].deeds.is_empty() {
            return Ok(());
        }
        let (came, went) = read_changes(&mut self.nodes[at], index);
        for (sign, path, body) in (came.iter().map(|it| ('+', &it.key.0, it.body)))
            .chain(went.iter().map(|(key, body)| ('-', &key.0, *body)))
        {
            trace.line(format_args!(
                "{:12}n{at} index {sign} {path} {:.4}-{:x}",
                "", body.content.sha256, body.born
            ));
        }
        let (deeds, mut origins) = (std::mem::take(&mut self.nodes[at].deeds), Vec::new());
        let mut unexplained = Ok(());
        for arrival in &came {
            let (key, body) = (&arrival.key, arrival.body);
            ensure!(!self.nodes[at].gone.contains(key), Promise::Undoable, "{} is back on n{at}", key.0);
            if !self.records.contains_key(key) {
                match self.origin(at, index, arrival, &deeds, &went) {
                    Ok(origin) => origins.push((origin, body)),
                    Err(breach) => unexplained = Err(breach),
                }
                self.unadopted.remove(&body.content.sha256);
                self.records
                    .insert(key.clone(), Record { body, made: committed.own, end: None, forgotten: false });
            }
        }
        for (key, body) in went {
            self.nodes[at].gone.insert(key.clone());
            let kept = self.reason_to_go(at, &key, body, &deeds, &origins);
            let Some(record) = self.records.get_mut(&key) else { continue };
            match (&mut record.end, kept) {
                // Of two ends, either may be the one that history records.
                (Some(end), kept) => end.kept &= kept != Some(false),
                (end, Some(kept)) => *end = Some(End { by: committed.own, at: self.now, kept }),
                (None, None) => return Err(self.vanished(at, &key.0, body)),
            }
        }
        unexplained?;
        deeds.iter().try_for_each(|deed| self.check_done(at, index, deed))
    }

    fn origin(
        &mut self,
        at: usize,
        index: &Index,
        arrival: &Arrival,
        deeds: &[Deed],
        went: &[(Key, Body)],
    ) -> Result<Origin, Breach> {
        let (path, body, digest) = (&arrival.key.0, arrival.body, arrival.body.content.sha256);
        let made =
            |deed: &Deed| matches!(deed, Deed::Made { path: to, body: it } if (to, *it) == (path, body));
        if deeds.iter().any(made) {
            return Ok(Origin::User);
        }
        // A rename, a new date or a conflict copy that is made without sight of a delete outlives it, as
        // an edit would. But it has to be made from a version that was still live on its own node.
        let moved = went.iter().any(|(_, it)| *it == body);
        let watch = &mut self.nodes[at];
        if moved && arrival.conflict_copy && path.name().contains("(conflict") {
            return Ok(Origin::Conflict);
        }
        if moved || self.records.values().all(|record| record.body != body) {
            if let Some(placed) = watch.placed.iter().position(|(_, it)| *it == digest) {
                watch.placed.remove(placed);
                return Ok(Origin::Hand);
            }
            // A file that the ledger lacks and that matches no version is new. So is one that rots in the
            // moment after a crash, and one whose version a restored database has not heard of again.
            let positions = read(index, |view| view.positions());
            let is_known = |place: &str| {
                let versions = self.records.iter().filter(|(key, _)| key.0.as_str() == place);
                let mut alike = versions.filter(|(_, it)| it.body.content.sha256 == digest).peekable();
                alike.peek().is_some() && alike.all(|(_, it)| covers(&positions, it.made))
            };
            if (watch.interrupted && self.rotten.contains_key(&digest))
                || watch.inherited.iter().any(|(place, it)| *it == digest && !is_known(place))
            {
                return Ok(Origin::Amnesia);
            }
        }
        ensure!(!self.rotten.contains_key(&digest), Promise::BadBytesStop, "n{at} published rot at {path}");
        Err(Breach::new(
            Promise::Undoable,
            format!("n{at} published {digest:.4} at {path}, which nobody wrote"),
        ))
    }

    /// Whether something done on this node just now ended a version, and if so whether history must keep it.
    fn reason_to_go(
        &self,
        at: usize,
        (path, _): &Key,
        body: Body,
        deeds: &[Deed],
        origins: &[(Origin, Body)],
    ) -> Option<bool> {
        let worth_keeping = body.content.size > 0;
        for deed in deeds {
            if let Deed::Ended { path: from, seen, moved } = deed
                && (from, seen.content) == (path, body.content)
            {
                let replaced_by_itself =
                    deeds.iter().any(|it| matches!(it, Deed::Made { body: it, .. } if *it == body));
                return Some(!moved && !replaced_by_itself && worth_keeping);
            }
        }
        // A file that was swapped by hand for one of its size and date passes for it until it is read, and
        // so follows its renames. The swap then shows at the new path.
        let replaced = self.nodes[at].live.keys().any(|key| key.0 == *path);
        let was_at = |place: &str| {
            place == path.as_str()
                || (replaced
                    && self.records.iter().any(|(key, it)| key.0.as_str() == place && it.body == body))
        };
        let taken =
            self.nodes[at].taken.iter().any(|(place, it)| *it == body.content.sha256 && was_at(place));
        let explains = |(origin, new): &&(Origin, Body)| match origin {
            Origin::User => false,
            Origin::Conflict => *new == body,
            Origin::Hand => taken,
            Origin::Amnesia => true,
        };
        let lives_on = origins.iter().any(|(_, new)| new.content == body.content);
        origins.iter().find(explains).map(|_| !lives_on && worth_keeping)
    }

    fn vanished(&self, at: usize, path: &DrivePath, body: Body) -> Breach {
        let replaced = self.nodes[at].live.keys().any(|key| key.0 == *path);
        let promise = if replaced { Promise::NoEditLost } else { Promise::AbsenceIsNotIntent };
        Breach::new(
            promise,
            format!("n{at} removed {:.4} from {path}, which nobody asked for", body.content.sha256),
        )
    }

    fn check_done(&self, at: usize, index: &Index, deed: &Deed) -> Result<(), Breach> {
        match deed {
            Deed::Made { path, body } => {
                let shown = read(index, |view| view.slot(path)).body();
                ensure!(
                    shown == Some(*body),
                    Promise::NoEditLost,
                    "n{at} does not show what it put at {path}"
                );
            }
            Deed::Ended { path, seen, moved: false } => {
                let kept = self.nodes[at].live.values().any(|body| body == seen)
                    || read(index, |view| view.history_keeps(seen));
                ensure!(kept || seen.content.size == 0, Promise::Undoable, "history lacks what left {path}");
                let stays = self.nodes[at].live.iter().any(|(key, body)| key.0 == *path && body == seen);
                ensure!(!stays, Promise::Undoable, "n{at} still has what it removed from {path}");
            }
            Deed::Ended { .. } => {}
        }
        Ok(())
    }

    /// Checks the converged drive against the true story of every version.
    pub(crate) fn check_outcome(&self, drive: &[Wanted]) -> Result<(), Breach> {
        for ((path, _), record) in self.records.iter().filter(|(_, record)| !record.forgotten) {
            let digest = record.body.content.sha256;
            let mut equal = drive.iter().filter(|it| it.body.content == record.body.content);
            match &record.end {
                None => {
                    let shown = equal.any(|it| it.live && it.path == *path);
                    ensure!(shown, Promise::NoEditLost, "{digest:.4} is no longer at {path}");
                }
                Some(end) => {
                    let kept = !end.kept || equal.next().is_some();
                    ensure!(kept, Promise::Undoable, "history has lost {digest:.4} of {path}");
                }
            }
        }
        for key in self.nodes.iter().flat_map(|watch| watch.live.keys()) {
            let ended = self.records.get(key).is_some_and(|record| record.end.is_some() && !record.forgotten);
            ensure!(!ended, Promise::Undoable, "a version that was removed is still at {}", key.0);
        }
        match self.unadopted.first() {
            Some(digest) => Err(Breach::new(Promise::NoEditLost, format!("{digest:.4} was never taken in"))),
            None => Ok(()),
        }
    }
}
