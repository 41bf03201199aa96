//! Whether every file has its copies, as any node can tell from its own index.
//!
//! The files that are not as they should be are remembered, so that the next count reads only what has
//! changed. Where they are too many for that, a count walks the whole index, and a long walk's bad news
//! is repeated for a while. Good news is never stale.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use covey_drive::SharedDrive;
use covey_index::IndexError;
use covey_model::DrivePath;

use crate::plan::{Cluster, Duty, File, Presence, Shortfall, plan};
use crate::subject::{self, PAGE};
use crate::survey::Conditions;
use crate::worker::Worker;

const MAX_REMEMBERED: usize = 4096;
const EXAMPLES: usize = 3;

/// How the live files stand.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Safety {
    /// Files with fewer sound copies within reach than their policy asks for, or on fewer sites.
    pub short_files: u64,
    /// Those files by reason, the gravest first.
    pub shortages: Vec<Shortage>,
    /// Those of them whose every copy is damaged or gone.
    pub no_sound_copy: u64,
    /// Copies that have failed a check.
    pub damaged_copies: u64,
    /// Copies that are damaged, or on a volume that is away past its grace.
    pub stale_copies: u64,
    /// Files with a copy to spare.
    pub over_replicated: u64,
    /// Files with a copy on a volume that is being evacuated or drained.
    pub evacuating: u64,
    /// The names of the members that must be reached before this node can purge its expired history.
    pub purge_waits_for: Vec<String>,
}

/// The files that are short of copies for one reason.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shortage {
    /// The reason.
    pub reason: Shortfall,
    /// How many they are.
    pub files: u64,
    /// A few of them.
    pub examples: Vec<DrivePath>,
}

impl Safety {
    /// Counts a file, and says whether there was anything to count.
    fn count(&mut self, path: &DrivePath, file: &File, cluster: &Cluster) -> bool {
        let plan = plan(file, cluster);
        let damaged = cluster.among(&file.damaged).count() as u64;
        let lost = cluster.among(&file.sound).filter(|it| it.presence == Presence::Lost).count() as u64;
        let evacuating = cluster.among(&file.sound).any(|it| it.duty == Duty::Emptying);
        self.damaged_copies += damaged;
        self.stale_copies += damaged + lost;
        self.evacuating += u64::from(evacuating);
        self.over_replicated += u64::from(plan.drop.is_some() && !evacuating);
        plan.shortfall.iter().for_each(|reason| self.count_short(path, *reason));
        plan.shortfall.is_some() || plan.drop.is_some() || damaged + lost > 0 || evacuating
    }

    fn count_short(&mut self, path: &DrivePath, reason: Shortfall) {
        self.short_files += 1;
        self.no_sound_copy += u64::from(reason == Shortfall::NoSoundCopy);
        let place = self.shortages.binary_search_by_key(&reason, |it| it.reason).unwrap_or_else(|place| {
            self.shortages.insert(place, Shortage { reason, files: 0, examples: Vec::new() });
            place
        });
        let shortage = &mut self.shortages[place];
        shortage.files += 1;
        if shortage.examples.len() < EXAMPLES && !shortage.examples.contains(&path.reported()) {
            shortage.examples.push(path.reported());
        }
    }
}

/// Until when the result of a walk that has just ended may be repeated though the index has changed.
/// Polling then keeps a node walking a tenth of the time at most.
pub(crate) fn good_until(began: Instant) -> Instant {
    const NOTICEABLE: Duration = Duration::from_millis(100);
    Instant::now() + began.elapsed().saturating_sub(NOTICEABLE) * 10
}

/// The count as of one place in the feed.
#[derive(Default)]
pub(crate) struct Audit {
    conditions: Conditions,
    seq: i64,
    remembered: BTreeMap<DrivePath, File>,
    /// The count of those that did not fit, and until when it may be repeated.
    beyond: Option<(Safety, Instant)>,
}

impl Audit {
    pub(crate) async fn safety(&mut self, worker: &Worker) -> Result<Safety, IndexError> {
        let cluster = worker.survey.cluster();
        let conditions = worker.survey.conditions(&cluster);
        let changed = self.seq != worker.drive.index().committed().head.seq;
        let outdated = |(beyond, until): &(Safety, Instant)| {
            changed && (beyond.short_files == 0 || *until <= Instant::now())
        };
        // Taken out meanwhile, so that a caller who goes away leaves no half count behind.
        let mut audit = std::mem::take(self);
        if audit.conditions != conditions || audit.beyond.as_ref().is_some_and(outdated) {
            audit = Self { conditions, ..Self::default() };
        }
        if audit.beyond.is_none() {
            audit.catch_up(&worker.drive, &cluster).await?;
        }
        *self = audit;
        let mut safety = self.beyond.as_ref().map(|(beyond, _)| beyond.clone()).unwrap_or_default();
        for (path, file) in &self.remembered {
            safety.count(path, file, &cluster);
        }
        Ok(safety)
    }

    async fn catch_up(&mut self, drive: &SharedDrive, cluster: &Cluster) -> Result<(), IndexError> {
        let (began, mut beyond, mut overflowed) = (Instant::now(), Safety::default(), false);
        let mut more = self.seq != drive.index().committed().head.seq;
        while more {
            let from = self.seq;
            let page = subject::read(drive, move |reading| {
                let slots = reading.view.changed_since(from, PAGE)?.into_iter();
                slots.map(|(seq, slot)| Ok((seq, reading.live(&slot)?, slot))).collect::<Result<Vec<_>, _>>()
            });
            let page = page.await?;
            more = page.len() == PAGE as usize;
            for (seq, subject, slot) in page {
                let path = slot.path();
                self.seq = seq;
                self.remembered.remove(path);
                let Some(file) = subject.map(|it| it.file) else { continue };
                if self.remembered.len() >= MAX_REMEMBERED {
                    overflowed |= beyond.count(path, &file, cluster);
                } else if Safety::default().count(path, &file, cluster) {
                    self.remembered.insert(path.clone(), file);
                }
            }
        }
        self.beyond = overflowed.then(|| (beyond, good_until(began)));
        Ok(())
    }
}
