//! A script's verbs, as changes. README.md lists them.

use covey_directory::limits::LINK_LIFE;
use covey_directory::{
    Applicant, Certificate, Change, Decision, Enrollee, Genesis, Hash, Hold, Holder, LinkRequest, Outcome,
    Predecessor, Purpose, Saved, Sealed,
};

use crate::names::Names;
use crate::words::{Checked, Words, number};

/// What a verb's words leave unsaid.
pub(crate) struct Setting<'a> {
    pub(crate) names: &'a Names,
    pub(crate) identity: &'a str,
    pub(crate) now: u64,
}

impl Setting<'_> {
    pub(crate) fn change(&self, verb: &str, words: &mut Words<'_>) -> Checked<Change> {
        let names = self.names;
        Ok(match verb {
            "create" => {
                let cell = words.next()?.to_owned();
                Change::Create {
                    parent: words.option("parent").map(str::to_owned),
                    shelf: words.option("shelf").unwrap_or("shelf").to_owned(),
                    title: names.sealed(words.option("title").unwrap_or("untitled")),
                    keys: names.sealed(words.option("keys").unwrap_or("keys")),
                    saved: self.saved(words)?,
                    cell,
                }
            }
            "acquire" => {
                let (cell, (device, fence)) = (words.next()?.into(), at_fence(words.next()?)?);
                let expected = Holder { device: names.device(device), fence };
                Change::Acquire { cell, expected, force: words.flag("force") }
            }
            "heartbeat" => Change::Heartbeat { cell: words.next()?.into(), fence: words.number()? },
            "publish" => Change::Publish {
                cell: words.next()?.into(),
                fence: words.number()?,
                old_head: names.head(words.next()?),
                saved: self.saved(words)?,
                title: words.option("title").map(|title| names.sealed(title)).unwrap_or_default(),
            },
            "release" => Change::Release {
                cell: words.next()?.into(),
                fence: words.number()?,
                quiet: words.flag("quiet"),
            },
            "archive" | "unarchive" => {
                Change::Archive { cell: words.next()?.into(), archived: verb == "archive" }
            }
            "upsert" => Change::UpsertDevice {
                device: names.device(words.next()?),
                name: names.sealed(words.option("name").unwrap_or("unnamed")),
                platform: words.option("platform").unwrap_or("linux").into(),
                caps: (0..words.number_or("caps", 0)?).map(|place| format!("cap{place}")).collect(),
            },
            "revoke" => Change::Revoke { device: names.device(words.next()?) },
            "vault" => {
                let rid = |name| (name != "none").then(|| names.rid(name));
                Change::SetVault { old: rid(words.next()?), new: rid(words.next()?) }
            }
            "freeze" => Change::Freeze {},
            "thaw" => Change::Thaw { successor: words.option("successor").map(|it| names.identity(it)) },
            "retire" => {
                let (grace, grant) = (words.number_or("grace", 0)?, self.grant(words));
                let successor = words.option("successor").map(|it| names.identity(it));
                let grants = words.rest().into_iter().map(|name| (names.device(name), grant.clone()));
                Change::Retire { successor, grace, grants: grants.collect() }
            }
            "approve" => {
                let name = words.next()?;
                let certificate = self.certificate(words.option("key").unwrap_or(name), words);
                Change::Approve { code: names.applicant(name).code(), certificate, grant: self.grant(words) }
            }
            "deny" => Change::Deny { code: names.applicant(words.next()?).code() },
            "move" => Change::MoveOut { to: words.next()?.into(), address: names.sealed("address") },
            "seen" => Change::Seen {},
            "close" => Change::CloseSession {},
            "recover" => Change::Recover { device: self.enrollee(words.next()?, words) },
            _ => self.run_change(verb, words)?.map_or_else(|| self.relay_change(verb, words), Ok)?,
        })
    }

    fn relay_change(&self, verb: &str, words: &mut Words<'_>) -> Checked<Change> {
        let names = self.names;
        Ok(match verb {
            "upload" => {
                let (device, saved) = (names.device(words.next()?), self.saved(words)?);
                match words.option("cell") {
                    Some(cell) => Change::RecordRunUpload { worker: device, cell: cell.into(), saved },
                    None => Change::RecordUpload { device, saved },
                }
            }
            "admit" => {
                let platform = words.option("platform").unwrap_or("linux").into();
                let applicant = Applicant { platform, ..names.applicant(words.next()?) };
                let expires = words.number_or("expires", self.now + LINK_LIFE)?;
                Change::AdmitJoin { request: LinkRequest { applicant, expires } }
            }
            "complete" => {
                let name = words.next()?;
                let decision = self.decision(name, words)?;
                let outcome = if words.flag("gone") { Outcome::Gone } else { Outcome::Delivered };
                Change::CompleteJoin { code: names.applicant(name).code(), decision, outcome }
            }
            "renew" => {
                let (device, evidence) =
                    (names.device(words.next()?), words.number_or("evidence", self.now)?);
                let hold = |word| at_fence(word).map(|(cell, fence)| Hold { cell: cell.into(), fence });
                let holds = words.rest().into_iter().map(hold).collect::<Checked<_>>()?;
                Change::RenewHolds { device, evidence, holds }
            }
            "found" => self.found(words)?,
            "ceiling" => Change::RaiseCeiling { bytes: words.number()? },
            "purge" => {
                let (account, owner) = (account(words), words.option("rows_of").unwrap_or(self.identity));
                let rows = words.rest().into_iter().map(|row| names.key(owner, row));
                Change::Purge { account, rows: rows.collect::<Checked<_>>()? }
            }
            _ => return Err(format!("`{verb}` is no verb")),
        })
    }

    fn found(&self, words: &mut Words<'_>) -> Checked<Change> {
        let names = self.names;
        let root = names.signer(words.option("root").unwrap_or(self.identity));
        let phrase = names.signer(words.option("recovery").unwrap_or("phrase")).key();
        let voucher = words.option("recovery_by").map_or_else(|| root.clone(), |name| names.signer(name));
        let recovery = Certificate::issue(&voucher, Purpose::Recovery, phrase);
        let devices = words.rest().into_iter().map(|name| self.enrollee(name, words)).collect();
        let predecessor =
            match words.option("after").map(|it| it.split_once(':').ok_or("after=IDENTITY:DEVICE")) {
                Some(parts) => {
                    let (identity, device) = parts?;
                    Some(Predecessor { identity: names.identity(identity), device: names.device(device) })
                }
                None => None,
            };
        let genesis = Genesis { root: root.key(), recovery, devices };
        Ok(Change::Found { genesis, account: account(words), predecessor })
    }

    fn saved(&self, words: &mut Words<'_>) -> Checked<Saved> {
        let (names, head) = (self.names, words.next()?);
        let frames = words.option("frames").unwrap_or("0");
        let frames = match number(frames) {
            Ok(count) => (1..=count).map(|place| names.rid(&format!("f{place}"))).collect(),
            Err(_) => frames.split(',').map(|name| names.rid(name)).collect(),
        };
        Ok(Saved {
            head: names.head(head),
            rid: names.rid(words.option("rid").unwrap_or(&format!("r{head}"))),
            frames,
            size: words.number_or("size", 0)?,
            class: words.option("class").unwrap_or("folder").into(),
        })
    }

    pub(crate) fn certificate(&self, name: &str, words: &mut Words<'_>) -> Certificate {
        let root = self.names.signer(words.option("by").unwrap_or(self.identity));
        let purpose = if words.flag("as_recovery") { Purpose::Recovery } else { Purpose::Device };
        Certificate::issue(&root, purpose, self.names.signer(name).key())
    }

    fn enrollee(&self, name: &str, words: &mut Words<'_>) -> Enrollee {
        let certificate = self.certificate(name, words);
        Enrollee { certificate, name: self.names.sealed(name), platform: "linux".into() }
    }

    pub(crate) fn grant(&self, words: &mut Words<'_>) -> Sealed {
        self.names.sealed(words.option("grant").unwrap_or("grant"))
    }

    fn decision(&self, name: &str, words: &mut Words<'_>) -> Checked<Hash> {
        let root = self.names.signer(self.identity).key();
        let decision = match words.next()? {
            "approved" => Decision::Approved {
                root,
                certificate: self.certificate(name, words),
                grant: self.grant(words),
            },
            "denied" => Decision::Denied {},
            other => return Err(format!("`{other}` is no decision")),
        };
        Ok(decision.hash())
    }
}

fn account(words: &mut Words<'_>) -> String {
    words.option("account").unwrap_or("admin").to_owned()
}

/// `NAME:FENCE`.
pub(crate) fn at_fence(word: &str) -> Checked<(&str, u64)> {
    let (name, fence) = word.split_once(':').ok_or(format!("`{word}` is not NAME:FENCE"))?;
    Ok((name, number(fence)?))
}
