//! Dropping surplus copies, and vouching for those that stay.
//!
//! The asker's word counts for little here. This node marks its copy as leaving, then has the other
//! holders read theirs through, and drops it only if those that passed meet both the asker's need and
//! the policy that this node knows.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use covey_drive::DriveError;
use covey_model::{Body, NodeId, VolumeId};
use futures_util::future::join_all;

use super::{Lease, STOPPING, Worker};
use crate::plan::{Cluster, may_drop};
use crate::subject;
use crate::wire::{self, Outcome, Task, Work};

type Vouched = HashSet<(Body, VolumeId)>;

impl Worker {
    pub(super) async fn trim(self: &Arc<Self>, tasks: Vec<Task>, lease: &Lease) -> Vec<Outcome> {
        let mark = |task: &Task| {
            let (volume, body) = (self.drive.volume(task.volume), task.body);
            async move {
                let volume = volume?;
                Ok::<_, DriveError>(volume.begin_leaving(body).await?.then_some(volume))
            }
        };
        let marks = join_all(tasks.iter().map(mark)).await;
        let marked = tasks.iter().zip(&marks).filter(|(_, mark)| matches!(mark, Ok(Some(_))));
        let marked: Vec<_> = marked.map(|(task, _)| task).collect();
        let vouched = &tokio::select! {
            vouched = self.gather_vouchers(marked) => vouched,
            () = lease.lapsed() => Vouched::new(),
        };
        let cluster = &self.survey.cluster();
        let ends = tasks.iter().zip(marks).map(|(task, mark)| async move {
            let volume =
                mark.map_err(|it| it.to_string())?.ok_or("the copy is not sound, or is leaving already")?;
            let verdict = self.judge(task, cluster, vouched).await;
            volume.end_leaving(task.body, verdict.is_ok()).await.map_err(|it| it.to_string())?;
            verdict
        });
        join_all(ends).await
    }

    async fn gather_vouchers(self: &Arc<Self>, tasks: Vec<&Task>) -> Vouched {
        let cluster = self.survey.cluster();
        let mut questions: BTreeMap<NodeId, Vec<Task>> = BTreeMap::new();
        for task in tasks {
            let others: Vec<_> = cluster.among(&task.others).filter(|it| it.is_present()).collect();
            // Nobody reads a file through for a drop that cannot succeed.
            if cluster.volume(task.volume).is_some_and(|own| may_drop(task.need, own, &others)) {
                others
                    .iter()
                    .for_each(|it| questions.entry(it.node.clone()).or_default().push(task.on(it.id)));
            }
        }
        let answers = questions.into_iter().map(|(node, tasks)| async move {
            let mut vouched = Vec::new();
            // A voucher that later takes its volume away must know that these copies no longer count.
            let (own, marks) = (self.drive.membership().id(), self.drive.index().committed().own);
            if node != *own && self.drive.sync().delivered(&node, marks).await.is_err() {
                return vouched;
            }
            for batch in tasks.chunks(wire::BATCH_TASKS) {
                let outcomes = self.ask(&node, Work::Vouch, batch.to_vec(), || ()).await;
                let passed = batch.iter().zip(outcomes).filter(|(_, outcome)| outcome.is_ok());
                vouched.extend(passed.map(|(task, _)| (task.body, task.volume)));
            }
            vouched
        });
        join_all(answers).await.into_iter().flatten().collect()
    }

    async fn judge(&self, task: &Task, cluster: &Cluster, vouched: &Vouched) -> Outcome {
        let (asked, body) = (task.need, task.body);
        let need = subject::read(&self.drive, move |reading| reading.raise(asked, &body)).await;
        let need = need.map_err(|error| error.to_string())?;
        self.check_staying()?;
        let vouchers: Vec<_> =
            cluster.among(&task.others).filter(|it| vouched.contains(&(body, it.id))).collect();
        if cluster.volume(task.volume).is_some_and(|own| may_drop(need, own, &vouchers)) {
            Ok(())
        } else {
            Err(format!("the copy stays, as the {} that passed a fresh check are too few", vouchers.len()))
        }
    }

    pub(super) async fn vouch(&self, tasks: Vec<Task>) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        for task in tasks {
            outcomes.push(self.check(task.volume, task.body).await);
        }
        outcomes
    }

    async fn check(&self, volume: VolumeId, body: Body) -> Outcome {
        let volume = self.drive.volume(volume).map_err(|error| error.to_string())?;
        self.check_staying()?;
        let turn = self.checks.clone().acquire_owned().await.map_err(|_| STOPPING)?;
        let check = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            volume.vouch(body)
        });
        let stays = check.await.map_err(|_| STOPPING)?.map_err(|error| error.to_string())?;
        if stays { self.check_staying() } else { Err("the copy is not held, or is leaving".to_owned()) }
    }

    fn check_staying(&self) -> Outcome {
        if self.drive.is_departing() {
            Err("the node or a volume of it is being taken out".to_owned())
        } else {
            Ok(())
        }
    }
}
