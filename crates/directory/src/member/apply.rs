//! Applies committed entries to the overlay, one after another.

use raft::eraftpb::Entry;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::log::{is_seating, payload};
use super::seating::Seating;
use super::{Member, Output, Reply};
use crate::records::{RelayKey, Row};
use crate::store::decode;
use crate::{Answer, Context, Fault, Identity, RowSet, Signed, Store, dependencies, evaluate, pack, unpack};

/// The payload of an entry that is not empty and leaves the seating alone.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Logged {
    /// The leader's clock.
    Time(u64),
    /// The same, and a command.
    Command(u64, ByteBuf),
}

impl Logged {
    pub(super) fn is_command(entry: &Entry) -> bool {
        !is_seating(entry) && matches!(unpack(payload(entry)), Ok(Self::Command(..)))
    }
}

fn unusable(entry: &Entry, cause: impl ToString) -> Fault {
    Fault::Entry { index: entry.index, cause: cause.to_string() }
}

impl<S: Store> Member<S> {
    pub(super) fn apply(&mut self, entries: &[Entry]) -> Result<(), Fault> {
        for entry in entries {
            self.disk.progress.applied = entry.index;
            match is_seating(entry) {
                true => self.apply_seating(entry)?,
                false => self.apply_logged(entry)?,
            }
        }
        Ok(())
    }

    pub(super) fn apply_logged(&mut self, entry: &Entry) -> Result<(), Fault> {
        if let Some((origin, ingress, signed)) = self.serving.proposed(entry) {
            let answer = self.run(ingress, &signed)?;
            // The entry is durable on a majority, and after any crash it would come to the same answer.
            self.reply(origin, Ok(Reply::Answer(answer)));
        } else if !entry.data.is_empty() {
            match unpack(&entry.data).map_err(|cause| unusable(entry, cause))? {
                Logged::Time(time) => self.disk.progress.time = self.disk.progress.time.max(time),
                Logged::Command(ingress, bytes) => {
                    let signed = Signed::logged(bytes.into_vec()).map_err(|cause| unusable(entry, cause))?;
                    self.run(ingress, &signed)?;
                }
            }
        }
        Ok(())
    }

    fn run(&mut self, ingress: u64, signed: &Signed) -> Result<Answer, Fault> {
        let read = |key: String| self.disk.get(&key).map(|value| (key, value));
        let rows: RowSet = dependencies(signed).into_iter().map(read).collect::<Result<_, _>>()?;
        let context =
            Context { cluster: &self.settings.cluster, committed: self.disk.progress.time, ingress };
        let done = evaluate(context, signed, &rows)?;

        let (identity, version) = (signed.command.identity, done.answer.version);
        let key = Identity::key(identity, "");
        if done.writes.contains_key(&key) {
            let before = rows[&key].as_ref().map(|row| decode::<Identity>(&key, row)).transpose()?;
            if before.is_none_or(|before| before.version < version) {
                self.outputs.push(Output::Changed(identity, version));
            }
            self.disk.has_identities = true;
        }
        done.writes.into_iter().for_each(|(key, value)| self.disk.put(key, value));
        self.disk.progress.time = done.now;
        Ok(done.answer)
    }

    fn apply_seating(&mut self, entry: &Entry) -> Result<(), Fault> {
        let next: Seating = unpack(payload(entry)).map_err(|cause| unusable(entry, cause))?;
        let change = self.disk.seating.change_to(&next);
        self.node.apply_conf_change(&change).map_err(|cause| unusable(entry, cause))?;
        self.forget_predecessors(&next);
        self.reseat(next);
        if self.leads() && !self.node.raft.promotable() {
            let term = self.node.raft.term;
            self.node.raft.become_follower(term, raft::INVALID_ID);
        }
        // A snapshot from before would not have the newcomers in it.
        self.withdraw_snapshot();
        // Or after a crash it would count a majority that no longer is one.
        Ok(self.disk.commit()?)
    }

    /// Changes the seating, and with it which relay keys the evaluator honours.
    pub(super) fn reseat(&mut self, next: Seating) {
        let old: Vec<_> = self.disk.seating.keys().map(|(key, _)| (key, None)).collect();
        for (key, row) in
            old.into_iter().chain(next.keys().map(|(key, role)| (key, Some(pack(&RelayKey { role })))))
        {
            self.disk.put(RelayKey::shared_key(key.device()), row);
        }
        self.disk.set_seating(next);
    }
}
