//! What a pass has done and found, and how that enters the ledger and the index.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use covey_index::{CopyState, IndexError, Replace, Slot, Txn, Version, View};
use covey_model::{Body, Content, DrivePath, Time, VolumeId};

use crate::decide::{Evidence, Line, Stat, Verdict, judge};
use crate::ledger::{Chore, Ledger};
use crate::moves::{self, Origin};

/// The most by which a file system rounds a date.
const DATE_GRAIN: Duration = Duration::from_secs(2);

/// A file that was hashed and is not what the ledger says.
#[derive(Debug)]
pub(crate) struct Finding {
    pub(crate) path: DrivePath,
    pub(crate) stat: Stat,
    pub(crate) content: Content,
    pub(crate) origin: Option<Origin>,
    /// Whether the body that the ledger has here is in the volume's history.
    pub(crate) was_parked: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Notes {
    pub(crate) lines: BTreeMap<DrivePath, Option<Line>>,
    pub(crate) chores: BTreeMap<DrivePath, Option<Chore>>,
    pub(crate) copies: BTreeMap<Body, CopyState>,
    /// Folders that have left the disk by a rename.
    pub(crate) renamed_folders: BTreeSet<DrivePath>,
    pub(crate) purged: Vec<Body>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) folders: Vec<(DrivePath, Time)>,
}

/// What came of committing notes.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Tally {
    /// New files and edits.
    pub(crate) adopted: u64,
    /// Files recognised as copies.
    pub(crate) attached: u64,
    /// Copies found gone or rotten.
    pub(crate) stale: u64,
    pub(crate) new_chores: bool,
}

impl Notes {
    pub(crate) fn is_empty(&self) -> bool {
        self.lines.is_empty()
            && self.chores.is_empty()
            && self.copies.is_empty()
            && self.findings.is_empty()
            && self.folders.is_empty()
            && self.renamed_folders.is_empty()
    }

    /// Findings are judged here rather than in the pass, against the index as it is at the commit.
    pub(crate) fn commit(
        self,
        txn: &mut Txn<'_>,
        ledger: Ledger,
        volume: VolumeId,
    ) -> Result<Tally, IndexError> {
        let mut tally = Tally { new_chores: self.chores.values().any(Option::is_some), ..Tally::default() };
        let (mut copies, mut renamed_folders) = (self.copies, self.renamed_folders);
        self.lines.iter().try_for_each(|(path, line)| ledger.set_line(txn, path, *line))?;
        self.chores.iter().try_for_each(|(path, chore)| ledger.set_chore(txn, path, chore.as_ref()))?;
        for (path, modified) in self.folders {
            let slot = txn.slot(&path)?;
            if slot.is_blank() {
                let folder = Version::new(txn.new_id(), None, modified);
                txn.put(slot, &folder, Replace::Nothing)?;
            }
        }
        for finding in self.findings {
            let path = finding.path.clone();
            renamed_folders.extend(finding.origin.as_ref().and_then(|origin| origin.folder.clone()));
            let line = finding.record(txn, ledger, volume, &mut tally)?;
            ledger.set_line(txn, &path, Some(line))?;
            let state = copies.entry(line.body).or_insert(CopyState::Gone);
            if *state != CopyState::Held {
                *state = if line.damage.is_some() { CopyState::Damaged } else { CopyState::Held };
            }
            txn.resolve(&path)?;
            // Another path that shows this body may have had nothing to copy it from until now.
            for other in txn.paths_of(&line.body)? {
                if ledger.line(**txn, &other)?.is_none() && ledger.chore(**txn, &other)?.is_none() {
                    ledger.set_chore(txn, &other, Some(&Chore::Revisit))?;
                    tally.new_chores = true;
                }
            }
            let in_step = txn
                .slot(&path)?
                .file()
                .is_some_and(|it| (it.body, it.modified) == (Some(line.body), line.dated));
            // A rotten file may have a sound twin here to be mended from, and then no row changes.
            if !in_step || line.damage.is_some() {
                ledger.set_chore(txn, &path, Some(&Chore::Revisit))?;
                tally.new_chores = true;
            }
        }
        renamed_folders.iter().try_for_each(|folder| moves::remove_if_bare(txn, folder))?;
        for (body, state) in copies {
            let was = txn.copy_state(&body, volume)?;
            if [was, state].contains(&CopyState::Damaged) {
                ledger.set_damaged(txn, &body, state == CopyState::Damaged)?;
            }
            tally.stale += u64::from(was == CopyState::Held && state != was && !self.purged.contains(&body));
            // Only the end of its leaving may make a leaving copy one that vouches again.
            if (was, state) != (CopyState::Leaving, CopyState::Held) {
                txn.set_copy(&body, volume, state)?;
            }
        }
        Ok(tally)
    }
}

impl Finding {
    /// Whether the file has this version's bytes and date.
    fn is_alike(&self, version: &Version) -> bool {
        version.content() == Some(self.content) && version.modified.distance(self.stat.modified) <= DATE_GRAIN
    }

    /// What the index knows that bears on the file, and whether it is like a former version of its path.
    fn weigh(
        &self,
        view: View<'_>,
        (ledger, line): (Ledger, Option<Line>),
        volume: VolumeId,
        slot: &Slot,
    ) -> Result<(Evidence, bool), IndexError> {
        let Self { ref path, stat, content, .. } = *self;
        let alike = view.find_past(path, |it| self.is_alike(&it.version))?;
        let has_old_date = alike.is_some();
        let past = match alike {
            None => view.find_past(path, |it| it.version.content() == Some(content))?,
            alike => alike,
        };
        let mut vanished = None;
        // A rename keeps the date. With that of a former version instead, the file is a leftover.
        if let Some(origin) = &self.origin
            && view.slot(&origin.path)?.body() == Some(origin.body)
            && (!has_old_date || ledger.line(view, &origin.path)?.is_some_and(|line| line.stat == stat))
        {
            vanished = Some((origin.path.clone(), origin.body));
        }
        let may_be_outdated = match line.filter(|_| has_old_date) {
            Some(line) => view.find_past(path, |past| past.version.body == Some(line.body))?.is_some(),
            None => false,
        };
        let look_alike = match line {
            Some(line) if line.stat == stat => once_held(view, volume, content, |it| self.is_alike(it))?,
            _ => None,
        };
        let live = slot.siblings().iter().filter_map(|sibling| sibling.version.body).collect();
        let past = past.and_then(|past| past.version.body).or(view.departed(path, content)?);
        let is_write_once = path.is_in_frame_area();
        let evidence = Evidence {
            stat,
            content,
            ledger: line,
            live,
            past,
            may_be_outdated,
            look_alike,
            vanished,
            is_write_once,
        };
        Ok((evidence, has_old_date))
    }

    /// Publishes what the file means for the drive, and returns its new line.
    fn record(
        self,
        txn: &mut Txn<'_>,
        ledger: Ledger,
        volume: VolumeId,
        tally: &mut Tally,
    ) -> Result<Line, IndexError> {
        let (slot, line) = (txn.slot(&self.path)?, ledger.line(**txn, &self.path)?);
        let (evidence, has_old_date) = self.weigh(**txn, (ledger, line), volume, &slot)?;
        let has_known_date = has_old_date || slot.siblings().iter().any(|it| self.is_alike(&it.version));
        let Self { path, stat, content, origin, was_parked } = self;
        // After a crash or a restore the ledger may still list a file that the keeper had parked or dropped.
        // Whoever wrote here never saw that one, so in doubt both stay.
        let replaced = match line.filter(|line| !was_parked && evidence.live.contains(&line.body)) {
            Some(line) if txn.copy_state(&line.body, volume)? != CopyState::Leaving => {
                Some(line.body.content)
            }
            _ => None,
        };
        let body = match judge(evidence) {
            // The date of a version is no touch: the keeper gave it, before a crash, and may have to again.
            Verdict::Unchanged(line) if has_known_date => return Ok(Line { dated: stat.modified, ..line }),
            Verdict::Unchanged(line) => return Ok(line),
            Verdict::Rot(line) => {
                tracing::warn!(%path, "a copy has other bytes under its old size and date; it is damaged");
                return Ok(line);
            }
            Verdict::Copy(body) => {
                // A leftover goes to the trash, however long ago its version expired.
                if !slot.siblings().iter().any(|sibling| sibling.version.content() == Some(content)) {
                    txn.keep_again(&path, &body)?;
                }
                tally.attached += 1;
                body
            }
            Verdict::Rename(from, body) => {
                let replace = replaced.map_or(Replace::Nothing, Replace::Content);
                origin.map_or(Ok(()), |origin| origin.follow(txn, slot, replace))?;
                ledger.set_chore(txn, &from, None)?;
                ledger.set_line(txn, &from, None)?;
                tally.attached += 1;
                body
            }
            Verdict::Edit(_) => {
                tally.adopted += 1;
                publish(txn, slot, stat, content, replaced)?
            }
            Verdict::New => {
                tally.adopted += 1;
                publish(txn, slot, stat, content, None)?
            }
        };
        Ok(Line::new(body, stat))
    }
}

/// A body still in use that the volume has had, of a version at any path that `is_alike`. The bytes alone
/// say too little, as a file that rots to zeroes has those of any other that is all zeroes.
fn once_held(
    view: View<'_>,
    volume: VolumeId,
    content: Content,
    is_alike: impl Fn(&Version) -> bool,
) -> Result<Option<Body>, IndexError> {
    for body in view.ever_held(content, volume)? {
        let paths = view.paths_of(&body)?;
        if paths.is_empty() && !view.history_keeps(&body)? {
            continue;
        }
        for path in paths.into_iter().chain(view.former_paths_of(&body)?) {
            if view.slot(&path)?.file().is_some_and(&is_alike)
                || view.find_past(&path, |it| is_alike(&it.version))?.is_some()
            {
                return Ok(Some(body));
            }
        }
    }
    Ok(None)
}

fn publish(
    txn: &mut Txn<'_>,
    slot: Slot,
    stat: Stat,
    content: Content,
    was: Option<Content>,
) -> Result<Body, IndexError> {
    let body = Body { content, born: txn.tick() };
    let mut version = Version::new(txn.new_id(), Some(body), stat.modified);
    let mut versions = slot.siblings().iter().map(|sibling| &sibling.version);
    if let Some(old) = versions.find(|old| was.is_some() && old.content() == was) {
        version = Version { id: old.id, created: old.created, properties: old.properties.clone(), ..version };
    }
    txn.put(slot, &version, was.map_or(Replace::Nothing, Replace::Content))?;
    Ok(body)
}
