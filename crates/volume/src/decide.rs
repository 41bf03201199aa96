//! The rules that keep a volume in step with the index, as pure functions.
//!
//! Three things are known about a path: what the index wants there, what the ledger says was there when
//! last checked, and what is on the disk now. Where disk and ledger disagree, someone else has been at
//! the file, and nothing is done to it until it has been hashed and [`judge`]d.

use covey_model::{Body, Content, Digest, DrivePath, Time};
use serde::{Deserialize, Serialize};

/// What a file looks like from outside. While this stays the same, nobody has edited it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    /// Its length.
    pub size: u64,
    /// Its date.
    pub modified: Time,
}

/// A file at one moment. The extra fields are too fickle to store, but tell whether it is still the
/// very file that was hashed a moment ago.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Seen {
    /// Its size and date.
    pub stat: Stat,
    /// Its number on its file system.
    pub inode: u64,
    /// When anything about it last changed.
    pub changed: Time,
}

/// What is at a path on the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Found {
    /// Nothing.
    Nothing,
    /// A plain file.
    File(Seen),
    /// A folder, with its date.
    Folder(Time),
    /// A symbolic link.
    Symlink,
    /// A device, pipe or socket.
    Special,
}

/// The ledger's line on one file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Line {
    pub(crate) body: Body,
    pub(crate) stat: Stat,
    /// The date that the file was last given, which a coarse file system rounds in `stat`.
    pub(crate) dated: Time,
    /// The digest that the file has instead of the body's, if it has rotted.
    pub(crate) damage: Option<Digest>,
}

/// Stands for the digest of a damaged file that could not be read, or was not hashed again.
pub(crate) const UNKNOWN_DAMAGE: Digest = Digest([0; 32]);

impl Line {
    pub(crate) fn new(body: Body, stat: Stat) -> Self {
        Self { body, stat, dated: stat.modified, damage: None }
    }
}

/// What the index shows at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    Nothing,
    Folder,
    File {
        body: Body,
        modified: Time,
        /// Whether this volume is one of those that should have it.
        held: bool,
    },
}

/// The next thing to do at a path. Steps are taken until one ends the visit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Done,
    /// Hash the file and [`judge`] it.
    Examine,
    /// The file is gone. That is damage to repair, and never a delete.
    Forget(Line),
    /// Move the file to the volume's history.
    Park(Line),
    /// The file has the wanted bytes under another body; count it as the wanted one if the other is
    /// of no more use, and otherwise park it.
    Relabel(Line, Body),
    /// Put a good copy in place of a rotten one, if one has arrived.
    Mend(Line),
    SetDate(Line, Time),
    /// The file is as it should be, but the index does not know that it is here.
    Claim(Body),
    /// Bring the body here from wherever on the volume it is.
    Place(Body, Time),
    MakeFolder,
    /// Remove the folder if it is empty.
    RemoveFolder,
    /// Something that is not Covey's to move is in the way.
    Blocked,
}

pub(crate) fn next_step(wanted: Wanted, ledger: Option<Line>, disk: Found) -> Step {
    match (ledger, disk) {
        (Some(line), Found::File(seen)) if line.stat == seen.stat => step_for_known_file(wanted, line),
        (_, Found::File(_)) => Step::Examine,
        (Some(line), _) => Step::Forget(line),
        (None, disk) => match (wanted, disk) {
            (Wanted::Folder, Found::Folder(_)) => Step::Done,
            (Wanted::Folder, Found::Nothing) => Step::MakeFolder,
            (Wanted::File { body, modified, held: true }, Found::Nothing) => Step::Place(body, modified),
            (_, Found::Folder(_)) => Step::RemoveFolder,
            (Wanted::Folder | Wanted::File { held: true, .. }, _) => Step::Blocked,
            (Wanted::Nothing | Wanted::File { held: false, .. }, _) => Step::Done,
        },
    }
}

fn step_for_known_file(wanted: Wanted, line: Line) -> Step {
    match wanted {
        Wanted::File { body, modified, held } if body == line.body => match line.damage {
            Some(_) => Step::Mend(line),
            None if line.dated != modified => Step::SetDate(line, modified),
            None if !held => Step::Claim(body),
            None => Step::Done,
        },
        Wanted::File { body, .. } if body.content == line.body.content && line.damage.is_none() => {
            Step::Relabel(line, body)
        }
        _ => Step::Park(line),
    }
}

/// What is known about a file that has just been hashed.
#[derive(Debug, Clone)]
pub(crate) struct Evidence {
    pub(crate) stat: Stat,
    pub(crate) content: Content,
    pub(crate) ledger: Option<Line>,
    /// The bodies of the path's live versions.
    pub(crate) live: Vec<Body>,
    /// A former version of the path with this content.
    pub(crate) past: Option<Body>,
    /// Whether the file also has that version's date, and the ledger's version has left the path before.
    /// The line may then be from that earlier stay.
    pub(crate) may_be_outdated: bool,
    /// Another file of this volume with these bytes and this date, if the file looks as the ledger says.
    pub(crate) look_alike: Option<Body>,
    /// A live file with this content that has vanished from elsewhere on the volume.
    pub(crate) vanished: Option<(DrivePath, Body)>,
    /// Whether nobody edits a file at its path, so that any other bytes there are damage.
    pub(crate) is_write_once: bool,
}

/// What a hashed file is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// What the ledger says, at most touched.
    Unchanged(Line),
    /// A copy of a version that the index knows.
    Copy(Body),
    /// Other bytes under the old size and date: the disk's doing, not a person's.
    Rot(Line),
    /// A new version, which replaces the ledger's and no other.
    Edit(Line),
    /// The file that was at another path. It replaces the ledger's version, if there is one.
    Rename(DrivePath, Body),
    /// A new version that replaces nothing.
    New,
}

pub(crate) fn judge(evidence: Evidence) -> Verdict {
    let Evidence { stat, content, ledger, live, past, may_be_outdated, look_alike, vanished, is_write_once } =
        evidence;
    let live_with = |content| live.iter().copied().find(|body| body.content == content);
    match (ledger, live_with(content), past, vanished) {
        (Some(line), ..) if line.body.content == content => {
            Verdict::Unchanged(Line { stat, damage: None, ..line })
        }
        (_, Some(body), ..) => Verdict::Copy(body),
        (Some(line), ..) if is_write_once => {
            Verdict::Rot(Line { stat, damage: Some(content.sha256), ..line })
        }
        // Going back to old bytes is an edit only if the file was current. Otherwise the ledger is
        // behind the disk, after a crash or a restore, and an edit would revive what was deleted.
        (Some(line), _, Some(body), _)
            if line.stat == stat || may_be_outdated || !live.contains(&line.body) =>
        {
            Verdict::Copy(body)
        }
        // Rot does not turn one file into another, even of the same size and date.
        (_, _, _, Some((from, body))) => Verdict::Rename(from, body),
        (Some(line), ..) if line.stat == stat || line.damage == Some(content.sha256) => {
            // The keeper itself may have moved a look-alike here, on an outdated ledger, so it is no edit.
            let rot = Verdict::Rot(Line { stat, damage: Some(content.sha256), ..line });
            look_alike.filter(|_| line.damage.is_none()).map_or(rot, Verdict::Copy)
        }
        (Some(line), ..) => Verdict::Edit(line),
        (None, _, Some(body), None) => Verdict::Copy(body),
        (None, None, None, None) => Verdict::New,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body(text: &str) -> Body {
        Body { content: Content::of(text.as_bytes()), born: 1 }
    }

    fn stat(seconds: i64) -> Stat {
        Stat { size: 3, modified: Time::from_seconds(seconds) }
    }

    fn file(seconds: i64) -> Found {
        Found::File(Seen { stat: stat(seconds), inode: 1, changed: Time::default() })
    }

    #[test]
    fn a_file_that_differs_from_the_ledger_is_hashed_before_anything_else() {
        let line = Line::new(body("old"), stat(1));
        let newer = Wanted::File { body: body("new"), modified: Time::default(), held: true };
        for wanted in [Wanted::Nothing, Wanted::Folder, newer] {
            assert_eq!(next_step(wanted, Some(line), file(2)), Step::Examine);
            assert_eq!(next_step(wanted, None, file(1)), Step::Examine);
            assert_eq!(next_step(wanted, Some(line), file(1)), Step::Park(line));
            assert_eq!(next_step(wanted, Some(line), Found::Nothing), Step::Forget(line));
        }
        assert_eq!(next_step(newer, None, Found::Symlink), Step::Blocked);
    }

    #[test]
    fn new_bytes_are_an_edit_rot_or_a_leftover() {
        let line = Line::new(body("old"), stat(1));
        let hashed = |seconds, live: &[Body], past| Evidence {
            stat: stat(seconds),
            content: body("new").content,
            ledger: Some(line),
            live: live.to_vec(),
            past,
            may_be_outdated: false,
            look_alike: None,
            vanished: None,
            is_write_once: false,
        };
        let rotten = Line { damage: Some(body("new").content.sha256), ..line };
        assert_eq!(judge(hashed(2, &[line.body], None)), Verdict::Edit(line));
        assert_eq!(judge(hashed(2, &[], None)), Verdict::Edit(line), "an edit beats a delete");
        assert_eq!(judge(hashed(2, &[line.body], Some(body("new")))), Verdict::Edit(line), "a revert");
        assert_eq!(judge(hashed(2, &[], Some(body("new")))), Verdict::Copy(body("new")));
        let came_back = Evidence { may_be_outdated: true, ..hashed(2, &[line.body], Some(body("new"))) };
        assert_eq!(judge(came_back), Verdict::Copy(body("new")));
        let written_again = Body { born: 2, ..line.body };
        assert_eq!(judge(hashed(2, &[written_again], Some(body("new")))), Verdict::Copy(body("new")));
        assert_eq!(judge(hashed(1, &[line.body], None)), Verdict::Rot(rotten));
        let moved_over = Evidence { look_alike: Some(body("new")), ..hashed(1, &[line.body], None) };
        assert_eq!(judge(moved_over), Verdict::Copy(body("new")));
        let moved = (DrivePath::root(), body("new"));
        let replaced = Evidence { vanished: Some(moved.clone()), ..hashed(2, &[line.body], None) };
        assert_eq!(judge(replaced), Verdict::Rename(moved.0, moved.1));
        let frame = Evidence { is_write_once: true, ..hashed(2, &[line.body], None) };
        assert_eq!(judge(frame), Verdict::Rot(Line { stat: stat(2), ..rotten }));
        let touched = Evidence { ledger: Some(rotten), ..hashed(2, &[line.body], None) };
        assert_eq!(judge(touched), Verdict::Rot(Line { stat: stat(2), ..rotten }));
    }

    #[test]
    fn an_unknown_file_is_a_copy_a_rename_or_new() {
        let (it, from) = (body("abc"), DrivePath::root().join("from").unwrap());
        let hashed = |live: &[Body], past, vanished| {
            judge(Evidence {
                stat: stat(1),
                content: it.content,
                ledger: None,
                live: live.to_vec(),
                past,
                may_be_outdated: false,
                look_alike: None,
                vanished,
                is_write_once: false,
            })
        };
        assert_eq!(hashed(&[it], None, Some((from.clone(), it))), Verdict::Copy(it));
        assert_eq!(hashed(&[], Some(it), Some((from.clone(), it))), Verdict::Rename(from, it));
        assert_eq!(hashed(&[], Some(it), None), Verdict::Copy(it));
        assert_eq!(hashed(&[body("other")], None, None), Verdict::New);
    }
}
