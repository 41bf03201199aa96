//! Fetching the files that this node is asked to hold.
//!
//! A copy runs in a task of its own, and a request waits for it only so long. Asking again joins the
//! copy that is under way, so no request stays silent long enough for a proxy to cut it, and two
//! leaders asking for one file make one copy.

use std::collections::HashMap;
use std::sync::Arc;

use covey_acn::{Call, Refusal, Reply};
use covey_drive::SharedDrive;
use covey_index::{decode, encode};
use covey_model::{Body, CHUNK_BYTES, VolumeId};
use futures_util::future::join_all;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::wire::{self, Progress, Task};

/// Files fetched at once. A small file is mostly waiting for syncs; a large one holds several chunks.
const SMALL_AT_ONCE: usize = 16;
const LARGE_AT_ONCE: usize = 2;

/// Copies running or waiting for their turn.
const MAX_COPIES: usize = 1024;

struct Copying {
    progress: watch::Receiver<Progress>,
    _task: AbortOnDropHandle<()>,
}

pub(crate) struct Worker {
    drive: SharedDrive,
    copies: Mutex<HashMap<(Body, VolumeId), Copying>>,
    small: Semaphore,
    large: Semaphore,
}

impl Worker {
    /// Takes requests for as long as the worker lives.
    pub(crate) fn serve(drive: SharedDrive) -> Arc<Self> {
        let (small, large) = (Semaphore::new(SMALL_AT_ONCE), Semaphore::new(LARGE_AT_ONCE));
        let worker = Arc::new(Self { drive, copies: Mutex::default(), small, large });
        let weak = Arc::downgrade(&worker);
        worker.drive.membership().routes().add(wire::PULL, move |call: Call| {
            let worker = weak.upgrade();
            async move {
                call.require_format(wire::FORMAT)?;
                let worker = worker
                    .ok_or_else(|| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the node is stopping"))?;
                let tasks =
                    decode(&call.body).map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))?;
                let progress = worker.work(tasks).await;
                // Or the asker would find the files still short of copies, and plan them again.
                let told =
                    worker.drive.sync().delivered(&call.from, worker.drive.index().committed().own).await;
                told.map_err(|error| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error))?;
                Ok(Reply::bytes(encode(&progress).into()))
            }
        });
        worker
    }

    pub(crate) fn stop(&self) {
        self.small.close();
        self.large.close();
        self.copies.lock().clear();
    }

    /// Starts the copies that are not running yet, and waits a while for them all.
    pub(crate) async fn work(self: &Arc<Self>, tasks: Vec<Task>) -> Vec<Progress> {
        let deadline = Instant::now() + self.drive.timing().request_timeout / 4;
        let wait = |mut progress: watch::Receiver<Progress>| async move {
            match tokio::time::timeout_at(deadline, progress.wait_for(|it| *it != Progress::Running)).await {
                Ok(Ok(ended)) => ended.clone(),
                Ok(Err(_)) => {
                    Progress::Failed("the node is stopping or has too many copies to make".to_owned())
                }
                Err(_) => Progress::Running,
            }
        };
        join_all(tasks.into_iter().map(|task| wait(self.join_or_start(task)))).await
    }

    fn join_or_start(self: &Arc<Self>, task: Task) -> watch::Receiver<Progress> {
        let (key, mut copies) = ((task.body, task.target), self.copies.lock());
        if let Some(copying) = copies.get(&key) {
            return copying.progress.clone();
        }
        let (report, progress) = watch::channel(Progress::Running);
        if copies.len() < MAX_COPIES {
            let worker = self.clone();
            let task = tokio::spawn(async move {
                let turns =
                    if key.0.content.size > CHUNK_BYTES as u64 { &worker.large } else { &worker.small };
                if let Ok(_turn) = turns.acquire().await {
                    let outcome = worker.drive.copy_here(task.into_file(), key.1).await;
                    report.send_replace(
                        outcome.map_or_else(|it| Progress::Failed(it.to_string()), |()| Progress::Done),
                    );
                }
                worker.copies.lock().remove(&key);
            });
            copies.insert(key, Copying { progress: progress.clone(), _task: AbortOnDropHandle::new(task) });
        }
        progress
    }
}
