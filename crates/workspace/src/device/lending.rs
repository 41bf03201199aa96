//! The owner's side of workers: lending workspaces to one, and seeing what is lent.

use std::time::Duration;

use covey_directory::{DeviceId, Grants, Sealed, WorkerCertificate, limits, pack};
use covey_model::Time;
use serde::Serialize;

use super::{Device, Petition, time};
use crate::seal::seal_to;
use crate::{Error, Name};

/// A worker, as its owner sees it.
#[derive(Debug, Clone, Serialize)]
pub struct Borrower {
    /// What the directory calls it.
    pub id: DeviceId,
    /// What its owner called it.
    pub name: String,
    /// Whether it takes runs.
    pub state: Readiness,
    /// What it was lent.
    pub workspaces: Vec<Name>,
    /// When the loan ends.
    pub until: Time,
    /// When it last said that it is there.
    pub last_seen: Option<Time>,
}

/// Whether a worker takes runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Readiness {
    /// It does.
    Available,
    /// It is not serving, or is about to stop.
    Offline,
    /// Its loan is over.
    Expired,
    /// It was shut out.
    Revoked,
}

impl Device {
    /// Enrolls the worker that asked, and hands it the content keys of `workspaces` and no other key.
    pub fn lend(
        &self,
        petition: &Petition,
        name: &Name,
        workspaces: &[Name],
        span: Duration,
    ) -> Result<Borrower, Error> {
        let (keys, applicant) = (&self.state.keys, petition.of_worker()?);
        self.require_active()?;
        let grant = |name: &Name| {
            let (cell, content) = self.content_keys(name)?;
            Ok((cell, Sealed(seal_to(&applicant.exchange.0, &pack(&content))?)))
        };
        let grants: Grants = workspaces.iter().map(grant).collect::<Result<_, Error>>()?;
        if !(1..=limits::LENT_CELLS).contains(&grants.len()) {
            return Err(Error::BadLoan);
        }
        let (now, span) = (self.line.now(), u64::try_from(span.as_millis()).unwrap_or(u64::MAX));
        let validity = now.saturating_sub(limits::SKEW)..now.saturating_add(span);
        let certificate =
            WorkerCertificate::issue(&keys.root(), &self.state.cluster, applicant.key, validity, &grants);
        let (id, code, until) = (applicant.key.device(), applicant.code(), time(certificate.loan.until));
        self.directory.bind(&code)?;
        self.directory.enroll_worker(
            &code,
            Box::new(certificate),
            keys.seal_worker_name(id, name)?,
            grants,
        )?;
        let (name, workspaces) = (name.to_string(), workspaces.to_vec());
        Ok(Borrower { id, name, state: Readiness::Offline, workspaces, until, last_seen: None })
    }

    /// The workers of the identity, the oldest first.
    pub fn borrowers(&self) -> Result<Vec<Borrower>, Error> {
        let ((mut workers, now), (workspaces, _)) = (self.directory.workers()?, self.workspaces()?);
        workers.sort_by_key(|worker| worker.created);
        let describe = |worker: &covey_directory::Worker| {
            let loan = &worker.certificate.loan;
            let lent = workspaces.iter().filter(|workspace| loan.cells.contains(&workspace.id));
            Borrower {
                id: worker.id,
                name: self.state.keys.worker_name(worker),
                state: match () {
                    () if worker.revoked => Readiness::Revoked,
                    () if now >= loan.until => Readiness::Expired,
                    () if worker.is_available(now) => Readiness::Available,
                    () => Readiness::Offline,
                },
                workspaces: lent.map(|workspace| workspace.name.clone()).collect(),
                until: time(loan.until),
                last_seen: (worker.seen_at > 0).then(|| time(worker.seen_at)),
            }
        };
        Ok(workers.iter().map(describe).collect())
    }
}
