//! A host of the evaluator, with its rows and clocks, and the devices that send it commands.

use std::collections::HashMap;

use covey_directory::v1::translate;
use covey_directory::{
    Certificate, Change, Command, Context, Evaluated, Hash, Proof, Purpose, Role, RowSet, Sealed, Target,
    pack,
};
use serde_json::{Value, json};

use crate::audit::{self, Store};
use crate::names::Names;
use crate::rows::RelayKey;
use crate::seam::{Evaluator, NoAnswer};
use crate::v1;
use crate::verbs::Setting;
use crate::words::{Checked, START, Words, ensure};

pub(crate) const CLUSTER: &str = "here";

/// A command as it left its device.
#[derive(Clone)]
pub(crate) struct Sent {
    pub(crate) who: String,
    pub(crate) command: Command,
    pub(crate) bytes: Vec<u8>,
}

pub(crate) struct World<'a> {
    evaluator: &'a dyn Evaluator,
    pub(crate) names: Names,
    pub(crate) store: Store,
    /// The identity that commands and rows are about.
    pub(crate) identity: String,
    /// What the leader's clock shows, and the devices' too.
    pub(crate) clock: u64,
    pub(crate) committed: u64,
    /// The last sequence that each device has had answered in each session, by that session's key.
    sequences: HashMap<String, u64>,
}

impl<'a> World<'a> {
    /// No identity yet, and one member, whose keys are `effects` and `anchor`.
    pub(crate) fn new(evaluator: &'a dyn Evaluator) -> Self {
        let names = Names::default();
        let seat = |(name, role)| (format!("relay/{}", names.device(name)), pack(&RelayKey { role }));
        let store = [("effects", Role::Effects), ("anchor", Role::Anchor)].map(seat).into();
        let (identity, sequences) = ("home".into(), HashMap::new());
        Self { evaluator, names, store, identity, clock: START, committed: 0, sequences }
    }

    pub(crate) fn key(&self, row: &str) -> Checked<String> {
        self.names.key(&self.identity, row)
    }

    pub(crate) fn now(&self) -> u64 {
        self.clock.max(self.committed)
    }

    /// Signs what `who` asks for. It is the next of its session unless the words say otherwise.
    pub(crate) fn compose(&self, who: &str, words: &mut Words<'_>) -> Checked<Sent> {
        let setting = Setting { names: &self.names, identity: &self.identity, now: self.now() };
        let change = setting.change(words.next()?, words)?;
        let now = self.clock.wrapping_add(words.number_or("skew", 0)?);
        let cluster = words.option("cluster").unwrap_or(CLUSTER);
        let mut command = Command::new(cluster, self.names.identity(&self.identity), now, change);
        if words.flag("v1") {
            return Ok(Sent { who: who.into(), bytes: self.translate(who, &command, words)?, command });
        } else if !["effects", "anchor", "phrase"].contains(&who) {
            let session = words.option("session").unwrap_or("main");
            let last = self.sequences.get(&self.key(&format!("session:{who}/{session}"))?);
            let sequence = words.number_or("sequence", last.map_or(1, |last| last + 1))?;
            let ack = words.number_or("ack", sequence.saturating_sub(1))?;
            command = Command { session: session.into(), sequence, ack, ..command };
        }
        let mut bytes = command.sign(&self.names.signer(who));
        if let Some(how) = words.option("tamper") {
            bytes = self.tamper(&bytes, how)?;
        }
        Ok(Sent { who: who.into(), command, bytes })
    }

    /// What a relay would log for the v1 request. For one that it would refuse, that is nothing.
    fn translate(&self, who: &str, command: &Command, words: &mut Words<'_>) -> Checked<Vec<u8>> {
        let (method, uri, body) = v1::request(&command.change, words).ok_or("v1 has no such verb")?;
        let (root, signer, body) =
            (self.names.signer(&self.identity), self.names.signer(who), body.to_string());
        let certificate = Certificate::issue(&root, Purpose::Device, signer.key());
        let target = Target { method, uri: &uri, body: Hash::of(body.as_bytes()) };
        let proof = Proof::sign(&signer, root.key(), certificate, command.now, target);
        let Ok(steps) = translate(&command.cluster, proof, method, &uri, body.as_bytes()) else {
            return Ok(Vec::new());
        };
        let mut tree: Value = serde_json::from_slice(&steps.concat()).map_err(|cause| cause.to_string())?;
        match (words.option("forge"), &mut tree["v1"]) {
            (None, _) => {}
            (Some("uri"), logged) => logged["uri"] = json!("/v1/dir/cells/other/archive"),
            (Some("body"), logged) => logged["step"]["whole"] = json!(Sealed(b"{}".to_vec())),
            (Some("time"), logged) => logged["proof"]["time"] = json!((command.now + 1).to_string()),
            (Some(_), logged) => logged["proof"]["certificate"]["signature"] = json!(signer.sign(b"")),
        }
        Ok(tree.to_string().into())
    }

    /// The same command, signed at the present time.
    pub(crate) fn sign_again(&self, sent: &Sent) -> Sent {
        let command = Command { now: self.clock, ..sent.command.clone() };
        Sent { who: sent.who.clone(), bytes: command.sign(&self.names.signer(&sent.who)), command }
    }

    /// Evaluates and commits. The row at `unread` is kept from the evaluator.
    pub(crate) fn submit(
        &mut self,
        sent: &Sent,
        unread: Option<&str>,
    ) -> Checked<Result<Evaluated, NoAnswer>> {
        let mut rows: RowSet = match self.evaluator.dependencies(&sent.bytes) {
            Ok(keys) => keys.into_iter().map(|key| (key.clone(), self.store.get(&key).cloned())).collect(),
            Err(why) => return Ok(Err(why)),
        };
        if let Some(key) = unread {
            rows.remove(key).ok_or("the unread row was not declared")?;
        }
        let context = Context { cluster: CLUSTER, committed: self.committed, ingress: self.clock };
        let outcome = self.evaluator.evaluate(context, &sent.bytes, &rows);
        if let Ok(evaluated) = &outcome {
            audit::step(&rows, evaluated, matches!(sent.command.change, Change::Purge { .. }))?;
            audit::confined(&self.store, &sent.command, self.names.device(&sent.who), &evaluated.writes)?;
            ensure(evaluated.now == self.now(), || format!("the committed time became {}", evaluated.now))?;
            self.commit(sent, evaluated);
        }
        Ok(outcome)
    }

    /// Whether the evaluator says the same of a command when it is given every row, declared or not.
    pub(crate) fn needs_only_declared_rows(&self, sent: &Sent) -> bool {
        let Ok(keys) = self.evaluator.dependencies(&sent.bytes) else { return true };
        let declared: RowSet =
            keys.into_iter().map(|key| (key.clone(), self.store.get(&key).cloned())).collect();
        let mut all = declared.clone();
        all.extend(self.store.iter().map(|(key, value)| (key.clone(), Some(value.clone()))));
        let context = Context { cluster: CLUSTER, committed: self.committed, ingress: self.clock };
        let evaluate = |rows| self.evaluator.evaluate(context, &sent.bytes, rows);
        evaluate(&declared) == evaluate(&all)
    }

    fn commit(&mut self, sent: &Sent, evaluated: &Evaluated) {
        self.committed = evaluated.now;
        for (key, value) in &evaluated.writes {
            match value {
                Some(value) => self.store.insert(key.clone(), value.clone()),
                None => self.store.remove(key),
            };
        }
        if evaluated.answer.recorded {
            let Command { identity, session, sequence, .. } = &sent.command;
            let key = format!("session/{identity}/{}/{session}", self.names.device(&sent.who));
            self.sequences.insert(key, *sequence);
        }
    }

    /// Changes signed bytes on their way.
    fn tamper(&self, bytes: &[u8], how: &str) -> Checked<Vec<u8>> {
        let text = String::from_utf8_lossy(bytes);
        let mut tree: Value = serde_json::from_slice(bytes).map_err(|cause| cause.to_string())?;
        match how {
            "signature" => tree[how] = json!(self.names.signer("forger").sign(bytes)),
            "digest" => tree[how] = json!(self.names.head("forged")),
            "actor" => tree[how] = json!(self.names.signer("alice").key()),
            "identity" => tree[how] = json!(self.names.identity("home")),
            "cluster" => tree[how] = json!(CLUSTER),
            "session" => tree[how] = json!("forged"),
            "change" => tree[how] = json!(Change::Freeze {}),
            "now" | "ack" | "sequence" | "schema" => tree[how] = json!("77"),
            "unsigned" => drop(tree.as_object_mut().and_then(|fields| fields.remove("signature"))),
            "extra_field" => tree["v1"] = json!(true),
            "bare_number" => tree["sequence"] = json!(1),
            "leading_zero" => return Ok(text.replacen("\"now\":\"", "\"now\":\"0", 1).into()),
            "spaces" => return Ok(text.replacen(',', ", ", 1).into()),
            "duplicate_field" => return Ok(text.replacen('{', "{\"ack\":\"0\",", 1).into()),
            "order" => {
                let (first, rest) = text[1..text.len() - 1].split_once(',').ok_or("too few fields")?;
                return Ok(format!("{{{rest},{first}}}").into());
            }
            "cut" => return Ok(bytes[..bytes.len() / 2].into()),
            _ => return Err(format!("`{how}` is no way to tamper")),
        }
        tree.sort_all_objects();
        Ok(tree.to_string().into())
    }
}
