//! A script's verbs about workers and runs, as changes. README.md lists them.

use covey_directory::{Change, Grants, Holder, Order, Report, RunRef, WorkerCertificate};

use crate::verbs::{Setting, at_fence};
use crate::words::{Checked, Words, number};
use crate::world::CLUSTER;

impl Setting<'_> {
    /// None if the verb is about something else.
    pub(crate) fn run_change(&self, verb: &str, words: &mut Words<'_>) -> Checked<Option<Change>> {
        Ok(Some(match verb {
            "enroll" => self.enrollment(words)?,
            "register" => Change::Register {
                incarnation: words.number()?,
                nonce: self.names.head(words.option("nonce").unwrap_or("nonce")),
                caps: (0..words.number_or("caps", 0)?).map(|place| format!("cap{place}")).collect(),
            },
            "beat" => Change::Beat { incarnation: words.number()? },
            "drain" | "undrain" => Change::Drain { incarnation: words.number()?, draining: verb == "drain" },
            "assign" => Change::Assign { order: self.order(words)? },
            "reassign" => Change::Reassign {
                from: self.names.device(words.option("from").ok_or("from= is missing")?),
                order: self.order(words)?,
            },
            "cancel" => Change::Cancel { run: self.run(words)? },
            "claim" => Change::Claim { run: self.run(words)? },
            "finish" => {
                Change::Finish { run: self.run(words)?, fence: words.number()?, report: self.report(words)? }
            }
            _ => return Ok(None),
        }))
    }

    fn enrollment(&self, words: &mut Words<'_>) -> Checked<Change> {
        let (names, worker, grant) = (self.names, words.next()?, self.grant(words));
        let mut grants: Grants = words.rest().into_iter().map(|cell| (cell.into(), grant.clone())).collect();
        let root = names.signer(words.option("by").unwrap_or(self.identity));
        let key = names.signer(words.option("key").unwrap_or(worker)).key();
        let validity = words.number_or("from", number("@0")?)?..words.number_or("until", number("@30d")?)?;
        let cluster = words.option("for").unwrap_or(CLUSTER);
        let mut certificate = Box::new(WorkerCertificate::issue(&root, cluster, key, validity, &grants));
        match words.option("forge") {
            Some("until") => certificate.loan.until += 1,
            Some("grant") => grants.values_mut().for_each(|grant| grant.0.push(0)),
            Some("badge") => certificate.badge = self.certificate(worker, words),
            Some(other) => return Err(format!("`{other}` cannot be forged")),
            None => {}
        }
        let name = names.sealed(words.option("name").unwrap_or("unnamed"));
        Ok(Change::EnrollWorker { code: names.applicant(worker).code(), certificate, name, grants })
    }

    fn run(&self, words: &mut Words<'_>) -> Checked<RunRef> {
        Ok(RunRef {
            id: words.next()?.into(),
            cell: words.next()?.into(),
            target: self.names.device(words.next()?),
            revision: words.number_or("revision", 1)?,
            incarnation: words.number_or("incarnation", 1)?,
        })
    }

    fn order(&self, words: &mut Words<'_>) -> Checked<Order> {
        let (run, parent, (device, fence)) =
            (self.run(words)?, words.next()?.into(), at_fence(words.next()?)?);
        Ok(Order {
            run,
            parent,
            expected: Holder { device: self.names.device(device), fence },
            expires: words.number_or("expires", self.now + number("1h")?)?,
            payload: self.names.sealed(words.option("payload").unwrap_or("payload")),
        })
    }

    fn report(&self, words: &mut Words<'_>) -> Checked<Report> {
        let ending = serde_json::from_value(words.option("ending").unwrap_or("ok").into());
        Ok(Report {
            head: self.names.head(words.next()?),
            ending: ending.map_err(|cause| cause.to_string())?,
            outcome: self.names.sealed(words.option("outcome").unwrap_or("outcome")),
        })
    }
}
