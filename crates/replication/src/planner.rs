//! The leader's loop: follow the feed, plan, hand out batches, and try again what failed.
//!
//! The feed is read from its start only when something changes that concerns every file: a policy, or
//! which volumes can be used. Otherwise a file is looked at when it or one of its copies changes.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use covey_drive::{KnownVolume, Needed, SharedDrive};
use covey_index::{CopyState, Fate, Freshness, IndexError, Past, Policies, Slot, View};
use covey_membership::{AdminState, Roster};
use covey_model::{Body, CHUNK_BYTES, DrivePath, NodeId, VolumeId};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::plan::{self, Standing};
use crate::wire::{self, Task};
use crate::worker::Worker;

const FEED_PAGE: u32 = 256;

/// The feed rests while this many files are being copied or wait for it.
const MAX_BUSY: usize = 2048;

/// Failures remembered one by one. Beyond that, the whole feed is read again later.
const MAX_RETRIES: usize = 10_000;

const FIRST_RETRY: Duration = Duration::from_millis(250);

/// Requests to one node at once, so that a large file does not hold up the small ones.
const REQUESTS_PER_NODE: usize = 4;

pub(crate) async fn whenever_leading(drive: SharedDrive, worker: Arc<Worker>) {
    let (mut leader, mut freshness) = (drive.leadership().watch(), drive.sync().freshness());
    loop {
        let leading = leader.borrow_and_update().as_ref() == Some(drive.membership().id());
        let current = *freshness.borrow_and_update() == Freshness::Current;
        tokio::select! {
            () = Planner::new(drive.clone(), worker.clone()).run(), if leading && current => return,
            changed = leader.changed() => if changed.is_err() { return },
            changed = freshness.changed() => if changed.is_err() { return },
        }
    }
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Task>,
    requests: usize,
    /// Tasks waiting or in a request.
    unfinished: usize,
}

struct Retry {
    /// None while the file is being tried again.
    due: Option<Instant>,
    pause: Duration,
    failed: Vec<VolumeId>,
}

/// What concerns every file.
#[derive(Default, PartialEq)]
struct Conditions {
    standings: Vec<(VolumeId, Standing)>,
    policies: Arc<Policies>,
}

struct Planner {
    drive: SharedDrive,
    worker: Arc<Worker>,
    conditions: Conditions,
    volumes: Vec<plan::Volume>,
    away_since: HashMap<VolumeId, Instant>,
    cursor: i64,
    reread_at: Option<Instant>,
    /// For each body being copied, how many of its tasks have not ended.
    busy: HashMap<Body, usize>,
    /// Bodies whose tasks have all ended, to be looked at once more.
    ended: Vec<Body>,
    retries: HashMap<Body, Retry>,
    queues: BTreeMap<NodeId, Queue>,
    requests: JoinSet<(NodeId, Vec<Task>, Vec<Option<String>>)>,
}

impl Planner {
    fn new(drive: SharedDrive, worker: Arc<Worker>) -> Self {
        let (conditions, volumes, away_since, busy, ended, retries, queues, requests) = Default::default();
        Self {
            drive,
            worker,
            conditions,
            volumes,
            away_since,
            cursor: 0,
            reread_at: None,
            busy,
            ended,
            retries,
            queues,
            requests,
        }
    }

    async fn run(mut self) {
        let (mut commits, mut rosters) = (self.drive.index().watch(), self.drive.membership().watch());
        loop {
            let (roster, end) = (rosters.borrow_and_update().clone(), commits.borrow_and_update().head.seq);
            self.take_stock(&roster);
            if let Err(error) = self.plan(end).await {
                tracing::warn!(%error, "cannot plan copies");
                self.cursor = 0;
                tokio::time::sleep(self.drive.timing().plan).await;
            }
            self.dispatch();
            let (more, due) = (self.cursor < end && self.busy.len() < MAX_BUSY, self.next_due());
            tokio::select! {
                biased;
                Some(ended) = self.requests.join_next() => {
                    ended.into_iter().for_each(|(node, tasks, failures)| self.note_ended(&node, &tasks, failures));
                }
                () = std::future::ready(()), if more => {}
                changed = commits.changed() => if changed.is_err() { return },
                changed = rosters.changed() => if changed.is_err() { return },
                () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
        }
    }

    /// Reads the volumes off the roster, and starts the feed over if conditions have changed.
    fn take_stock(&mut self, roster: &Roster) {
        let (now, grace) = (Instant::now(), self.drive.timing().offline_grace);
        self.away_since
            .retain(|id, _| KnownVolume::find(roster, *id).is_some_and(|known| !known.is_present()));
        let describe = |known: KnownVolume<'_>| {
            let (id, node) = (known.record.id, known.member.id.clone());
            let closed = known.record.read_only || known.member.admin_state != AdminState::Normal;
            let standing = match known.is_present() {
                true if closed => Standing::Readable,
                true => Standing::Writable,
                false if *self.away_since.entry(id).or_insert(now) + grace > now => Standing::Away,
                false => Standing::Lost,
            };
            let queued = self.queues.get(&node).map_or(0, |queue| queue.unfinished);
            plan::Volume { id, node, standing, free: known.free(), queued }
        };
        self.volumes = KnownVolume::all(roster).map(describe).collect();
        let conditions = Conditions {
            standings: self.volumes.iter().map(|volume| (volume.id, volume.standing)).collect(),
            policies: self.drive.index().committed().policies,
        };
        if self.conditions != conditions || self.reread_at.is_some_and(|at| at <= now) && self.is_at_rest() {
            (self.conditions, self.cursor, self.reread_at) = (conditions, 0, None);
            self.retries.clear();
        }
    }

    fn is_at_rest(&self) -> bool {
        self.cursor >= self.drive.index().committed().head.seq
    }

    fn next_due(&self) -> Option<Instant> {
        let (now, grace) = (Instant::now(), self.drive.timing().offline_grace);
        let lost = self.away_since.values().map(|since| *since + grace).filter(|at| *at > now);
        self.retries
            .values()
            .filter_map(|retry| retry.due)
            .chain(lost)
            .chain(self.reread_at.filter(|_| self.is_at_rest()))
            .min()
    }

    /// Plans the next page of the feed, and the files that are due another look.
    async fn plan(&mut self, end: i64) -> Result<(), IndexError> {
        let (now, mut again) = (Instant::now(), std::mem::take(&mut self.ended));
        again.extend(
            self.retries
                .iter_mut()
                .filter_map(|(body, retry)| retry.due.take_if(|at| *at <= now).map(|_| *body)),
        );
        let from = (self.cursor < end && self.busy.len() < MAX_BUSY).then_some(self.cursor);
        if from.is_none() && again.is_empty() {
            return Ok(());
        }
        let (drive, bodies) = (self.drive.clone(), again.clone());
        let read = move |view: View<'_>| {
            let changed = from.map_or(Ok(Vec::new()), |seq| view.changed_since(seq, FEED_PAGE))?;
            let (reached, mut slots) = (changed.last().map(|(seq, _)| *seq), changed);
            for body in &bodies {
                for path in view.paths_of(body)? {
                    slots.push((0, view.slot(&path)?));
                }
            }
            let files = slots.iter().filter_map(|(_, slot)| gather(&drive, view, slot).transpose());
            Ok::<_, IndexError>((files.collect::<Result<Vec<_>, _>>()?, reached))
        };
        let (files, reached) = self.drive.index().read(read).await?;
        if from.is_some() {
            self.cursor = reached.unwrap_or(end);
        }
        files.into_iter().for_each(|(needed, file)| self.assign(&needed, file));
        for body in again.iter().filter(|body| !self.busy.contains_key(body)) {
            self.retries.remove(body);
        }
        Ok(())
    }

    fn assign(&mut self, needed: &Needed, mut file: plan::File) {
        let retry = self.retries.get(&needed.body);
        if self.busy.contains_key(&needed.body) || retry.is_some_and(|retry| retry.due.is_some()) {
            return;
        }
        file.failed = retry.map(|retry| retry.failed.clone()).unwrap_or_default();
        let targets: Vec<_> =
            plan::targets(&file, &self.volumes).iter().map(|it| (it.id, it.node.clone())).collect();
        for (target, node) in targets {
            self.volumes
                .iter_mut()
                .filter(|volume| volume.node == node)
                .for_each(|volume| volume.queued += 1);
            *self.busy.entry(needed.body).or_default() += 1;
            let queue = self.queues.entry(node).or_default();
            queue.unfinished += 1;
            queue.waiting.push_back(Task::new(needed, target));
        }
    }

    /// Sends small files in batches, and each large one alone.
    fn dispatch(&mut self) {
        for (node, queue) in &mut self.queues {
            while queue.requests < REQUESTS_PER_NODE && !queue.waiting.is_empty() {
                let small =
                    queue.waiting.iter().take_while(|task| task.body.content.size <= CHUNK_BYTES as u64);
                let tasks: Vec<_> = queue.waiting.drain(..small.take(wire::BATCH).count().max(1)).collect();
                let (drive, worker, node) = (self.drive.clone(), self.worker.clone(), node.clone());
                queue.requests += 1;
                self.requests.spawn(async move {
                    let (drive, worker, to) = (&drive, &worker, &node);
                    let ask = |tasks: Vec<Task>| async move {
                        if to == drive.membership().id() {
                            Ok(worker.work(tasks).await)
                        } else {
                            wire::ask(drive, to, &tasks).await
                        }
                    };
                    let failures = wire::until_ended(&tasks, ask).await;
                    (node, tasks, failures)
                });
            }
        }
    }

    fn note_ended(&mut self, node: &NodeId, tasks: &[Task], failures: Vec<Option<String>>) {
        if let Some(queue) = self.queues.get_mut(node) {
            queue.requests -= 1;
            queue.unfinished -= tasks.len();
        }
        for (task, failure) in tasks.iter().zip(failures) {
            failure.iter().for_each(|reason| self.note_failure(task, reason));
            let left = self.busy.remove(&task.body).unwrap_or(1) - 1;
            if left > 0 {
                self.busy.insert(task.body, left);
            } else if failure.is_none()
                && self.retries.get(&task.body).is_none_or(|retry| retry.due.is_none())
            {
                self.ended.push(task.body);
            }
        }
    }

    fn note_failure(&mut self, task: &Task, reason: &str) {
        let (now, longest) = (Instant::now(), self.drive.timing().plan);
        if self.retries.len() >= MAX_RETRIES && !self.retries.contains_key(&task.body) {
            self.reread_at.get_or_insert(now + longest);
            return;
        }
        let retry = self.retries.entry(task.body).or_insert(Retry {
            due: None,
            pause: FIRST_RETRY / 2,
            failed: Vec::new(),
        });
        if retry.pause < longest && retry.pause * 2 >= longest {
            tracing::warn!(path = ?task.path, reason, "a copy keeps failing");
        }
        retry.pause = (retry.pause * 2).min(longest);
        retry.due = Some(now + retry.pause);
        // Once every volume has failed they are all tried again, the latest failure last.
        if retry.failed.contains(&task.target) {
            retry.failed.clear();
        }
        retry.failed.push(task.target);
    }
}

/// What the plan needs to know of the file at `slot`, if a file is there.
fn gather(
    drive: &SharedDrive,
    view: View<'_>,
    slot: &Slot,
) -> Result<Option<(Needed, plan::File)>, IndexError> {
    let Some(needed) = slot.file().map_or(Ok(None), |file| Needed::of(view, slot.path(), file, true))? else {
        return Ok(None);
    };
    let damaged = needed.copies.iter().filter(|copy| copy.state == CopyState::Damaged);
    let mut file = plan::File {
        size: needed.body.content.size,
        wanted: drive.policy_for(slot.path()).copies,
        sound: needed.holders().collect(),
        damaged: damaged.map(|copy| copy.volume).collect(),
        ..plan::File::default()
    };
    if file.sound.len() < file.wanted.into() {
        file.familiar = previous_holders(view, slot.path())?;
    }
    if file.sound.is_empty() {
        file.stand_ins =
            view.copies_of_content(needed.body.content)?.iter().map(|copy| copy.volume).collect();
    }
    Ok(Some((needed, file)))
}

fn previous_holders(view: View<'_>, path: &DrivePath) -> Result<Vec<VolumeId>, IndexError> {
    let mut latest: Option<Past> = None;
    view.find_past(path, |past| {
        if past.fate == Fate::Replaced && latest.as_ref().is_none_or(|it| it.ended < past.ended) {
            latest = Some(past.clone());
        }
        false
    })?;
    let copies =
        latest.and_then(|past| past.version.body).map_or(Ok(Vec::new()), |body| view.copies(&body))?;
    Ok(copies.iter().map(|copy| copy.volume).collect())
}
