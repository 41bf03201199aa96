//! Running the hooks. The log is their queue: it is read as places to run become free, and the mark moves
//! past an event only when its runs have ended. So each hook runs at least once for each event.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use covey_index::{Freshness, Logged};
use covey_model::{Event, Principal, Time};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::audience::as_seen_by;
use crate::events::Shared;
use crate::hooks::{Hook, Mark};
use crate::{EventError, EventView};

const RUNS_AT_ONCE: usize = 4;

/// The longest chain of hooks that set each other off.
const MAX_CHAIN: usize = 8;

/// After a crash, the runs of this long are repeated.
const SAVE_DELAY: Duration = Duration::from_secs(1);

/// How many files that hooks wrote are remembered until their copies are made.
const REMEMBERED_FILES: usize = 4096;

struct Run {
    hook: Hook,
    logged: Logged,
}

struct Runner {
    shared: Arc<Shared>,
    /// How far the log has been read.
    read: Mark,
    /// Where the log has a gap it may be a new index's, which brings old events again.
    not_before: Time,
    waiting: VecDeque<(Mark, Run)>,
    /// The mark before each run, by the run's number.
    running: BTreeMap<u64, Mark>,
    started: u64,
    tasks: JoinSet<u64>,
    /// File ids, and the hooks that led to their bytes.
    written: VecDeque<(Option<String>, Vec<String>)>,
}

pub(crate) async fn run_hooks(shared: Arc<Shared>) {
    let (mut commits, mut freshness) = (shared.drive.index().watch(), shared.drive.sync().freshness());
    let done = shared.hooks.current.lock().done;
    let read = Mark { place: done.place.min(commits.borrow().head.logged), ..done };
    let (not_before, waiting, running, started, tasks, written) = Default::default();
    let mut runner =
        Runner { shared: shared.clone(), read, not_before, waiting, running, started, tasks, written };
    let mut save_due = None;
    loop {
        let first = shared.hooks.current.lock().hooks.iter().map(|hook| hook.after).min();
        runner.read.place = runner.read.place.max(first.unwrap_or(0));
        let is_current = *freshness.borrow_and_update() == Freshness::Current;
        let (may_read, after) =
            (first.is_some() && is_current && runner.waiting.is_empty(), runner.read.place);
        tokio::select! {
            true = async { commits.wait_for(|it| it.head.logged > after).await.is_ok() }, if may_read => {
                if let Err(error) = runner.read_page().await {
                    tracing::warn!(%error, "cannot read the events for the hooks");
                    tokio::time::sleep(shared.drive.timing().heartbeat).await;
                }
            }
            Some(Ok(number)) = runner.tasks.join_next() => drop(runner.running.remove(&number)),
            () = tokio::time::sleep_until(save_due.unwrap_or_else(Instant::now)), if save_due.is_some() => {
                save_due = None;
                if let Err(error) = shared.hooks.save().await {
                    tracing::warn!(%error, "cannot note how far the hooks have come");
                }
                continue;
            }
            Ok(()) = freshness.changed() => continue,
            () = shared.hooks_changed.notified() => continue,
        }
        runner.start_runs();
        save_due.get_or_insert_with(|| Instant::now() + SAVE_DELAY);
    }
}

impl Runner {
    async fn read_page(&mut self) -> Result<(), EventError> {
        let after = self.read.place;
        let page = self.shared.drive.index().read(move |view| view.events_after(after)).await?;
        if page.missed && after > 0 {
            tracing::warn!("the hooks have missed events, which the log no longer holds");
            self.shared
                .hooks
                .current
                .lock()
                .hooks
                .iter_mut()
                .for_each(|hook| hook.last_miss = Some(Time::now()));
            self.not_before = self.read.time;
        }
        let hooks = self.shared.hooks.current.lock().hooks.clone();
        for mut logged in page.events {
            self.trace(&mut logged.event);
            let before = Mark { place: logged.place - 1, time: self.read.time };
            self.read.time = logged.event.time;
            let is_due = |hook: &&Hook| logged.place > hook.after && logged.event.time >= self.not_before;
            let runs = hooks.iter().filter(is_due).filter_map(|hook| self.shared.run_for(hook, &logged));
            self.waiting.extend(runs.map(|run| (before, run)));
        }
        self.read.place = page.end;
        Ok(())
    }

    /// Nobody in particular makes a copy, but a hook that wrote the file has led to it.
    fn trace(&mut self, event: &mut Event) {
        let known = self.written.iter().position(|(file, _)| *file == event.subject);
        if event.kind.starts_with("replica.") {
            event.hooks = known.map(|at| self.written[at].1.clone()).unwrap_or_default();
        } else if event.kind == Event::CREATED {
            known.and_then(|at| self.written.remove(at));
            if !event.hooks.is_empty() {
                self.written.push_front((event.subject.clone(), event.hooks.clone()));
                self.written.truncate(REMEMBERED_FILES);
            }
        }
    }

    fn start_runs(&mut self) {
        while self.running.len() < RUNS_AT_ONCE
            && let Some((before, run)) = self.waiting.pop_front()
        {
            self.started += 1;
            let (shared, number) = (self.shared.clone(), self.started);
            self.running.insert(number, before);
            self.tasks.spawn(async move {
                shared.carry_out(run).await;
                number
            });
        }
        let open = self.running.values().next().or(self.waiting.front().map(|(before, _)| before));
        self.shared.hooks.current.lock().done = *open.unwrap_or(&self.read);
    }
}

impl Shared {
    /// The run that an event calls for, unless the hook led to it or its owner may not know of it.
    fn run_for(&self, hook: &Hook, logged: &Logged) -> Option<Run> {
        if logged.event.hooks.contains(&hook.id) || logged.event.hooks.len() >= MAX_CHAIN {
            return None;
        }
        let (who, permissions) =
            (self.identity.principal(&hook.account)?, self.drive.index().committed().permissions);
        let event = as_seen_by(&who, &permissions, logged.event.clone())?;
        let logged = Logged { id: logged.id.clone(), place: logged.place, event };
        hook.types.matches(&logged.event.kind).then(|| Run { hook: hook.clone(), logged })
    }

    async fn carry_out(&self, Run { hook, logged: Logged { id, event, .. } }: Run) {
        let is_wanted = self.hooks.current.lock().hooks.iter().any(|it| it.id == hook.id);
        let owner = self.identity.principal(&hook.account).filter(|_| is_wanted);
        let (Some(owner), Ok(script)) = (owner, hook.script.parse()) else { return };
        let hooks = event.hooks.iter().chain([&hook.id]).cloned().collect();
        let who = Principal { delegated: hook.delegated, hooks, ..owner };
        let event = serde_json::to_string(&EventView::new(id, event)).unwrap_or_default();
        let error = self.scripts.run_hook(&who, &script, event).await.err();
        if let Some(hook) = self.hooks.current.lock().hooks.iter_mut().find(|it| it.id == hook.id) {
            (hook.last_run, hook.runs) = (Some(Time::now()), hook.runs + 1);
            hook.last_error = error.map(|error| error.to_string().chars().take(1000).collect());
        }
    }
}
