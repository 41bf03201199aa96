//! Snapshots, for a member that is new or lags behind the log. The leader sends the first page and the
//! member fetches the rest one by one, so a slow link is never flooded and a broken transfer resumes.

use std::collections::BTreeMap;

use raft::eraftpb::{Message, MessageType, Snapshot};
use raft::{SnapshotStatus, Storage};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::disk::Disk;
use super::log::Position;
use super::message::{Body, MAX_NUMBER};
use super::seating::Seating;
use super::{ELECTION_TICKS, Member, Output};
use crate::records::Row;
use crate::store::decode;
use crate::{Fault, Hash, Identity, Store, StoreError, pack, unpack};

/// A transfer that has stood still for this long is offered again.
const STALL_TICKS: u64 = 2 * ELECTION_TICKS;
const MAX_BYTES: u64 = 1 << 30;

/// All that the entries up to `at` have come to.
#[derive(Serialize, Deserialize)]
struct State {
    at: Position,
    time: u64,
    seating: Seating,
    rows: Vec<(String, ByteBuf)>,
}

impl State {
    fn to_snapshot(&self, data: Vec<u8>) -> Snapshot {
        let mut snapshot = Snapshot { data: data.into(), ..Snapshot::default() };
        let metadata = snapshot.mut_metadata();
        (metadata.index, metadata.term) = (self.at.index, self.at.term);
        metadata.set_conf_state(self.seating.conf_state());
        snapshot
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Page {
    /// The leader's.
    term: u64,
    snapshot: Hash,
    length: u64,
    offset: u64,
    bytes: ByteBuf,
}

#[derive(Default)]
pub(super) struct Transfers {
    /// The hash of the snapshot that the log has on offer, and when it was last wanted.
    offered: Option<(Hash, u64)>,
    /// When each member last fetched a page.
    fetching: BTreeMap<u64, u64>,
    arriving: Option<(Hash, Vec<u8>)>,
}

impl<S: Store> Member<S> {
    /// Makes the snapshot that Raft has asked for. It asks again at the next heartbeat.
    pub(super) fn prepare_snapshot(&mut self) -> Result<(), Fault> {
        let (index, log) = (self.disk.progress.applied, self.node.store());
        let (true, Ok(term)) = (log.wants_snapshot.take(), log.term(index)) else { return Ok(()) };
        let (time, seating) = (self.disk.progress.time, self.disk.seating.clone());
        let state = State { at: Position { term, index }, time, seating, rows: self.disk.all_rows()? };
        let data = pack(&state);
        self.transfers.offered = Some((Hash::of(&data), self.ticks));
        self.node.mut_store().offered = Some(state.to_snapshot(data));
        Ok(())
    }

    pub(super) fn withdraw_snapshot(&mut self) {
        (self.transfers.offered, self.node.mut_store().offered) = (None, None);
    }

    pub(super) fn offer(&mut self, message: &Message) {
        self.transfers.fetching.insert(message.to, self.ticks);
        if let Some((snapshot, _)) = self.transfers.offered {
            self.give_page(message.to, snapshot, 0);
        }
    }

    pub(super) fn give_page(&mut self, to: u64, snapshot: Hash, offset: u64) {
        let is_offered = self.leads() && self.transfers.offered.is_some_and(|(hash, _)| hash == snapshot);
        let Some(offered) = self.node.store().offered.as_ref().filter(|_| is_offered) else { return };
        let Some(rest) = usize::try_from(offset).ok().and_then(|offset| offered.data.get(offset..)) else {
            return;
        };
        let bytes = ByteBuf::from(&rest[..rest.len().min(self.settings.page_bytes)]);
        let page =
            Page { term: self.node.raft.term, snapshot, length: offered.data.len() as u64, offset, bytes };
        self.transfers.offered = Some((snapshot, self.ticks));
        self.transfers.fetching.insert(to, self.ticks);
        self.wake();
        self.send(to, Body::Page(page));
    }

    pub(super) fn take_page(&mut self, from: u64, page: Page) {
        let Page { term, snapshot, length, offset, bytes } = page;
        if !(self.node.raft.term.max(1)..MAX_NUMBER).contains(&term) || length > MAX_BYTES {
            return;
        }
        self.wake();
        let mut data = self
            .transfers
            .arriving
            .take()
            .filter(|(hash, _)| *hash == snapshot)
            .unwrap_or((snapshot, Vec::new()))
            .1;
        let is_next = offset == data.len() as u64;
        if is_next {
            data.extend_from_slice(&bytes);
        }
        if (data.len() as u64) < length {
            if is_next || offset == 0 {
                self.send(from, Body::Fetch { snapshot, offset: data.len() as u64 });
            }
            self.transfers.arriving = Some((snapshot, data));
        } else if let Some(state) =
            unpack(&data).ok().filter(|state| Self::is_sound(state, term) && Hash::of(&data) == snapshot)
        {
            let (msg_type, to) = (MessageType::MsgSnapshot, self.disk.own.id);
            let mut message = Message { msg_type, from, to, term, ..Message::default() };
            message.set_snapshot(state.to_snapshot(data));
            // Raft answers for itself, also where it has no use for the snapshot.
            let _ = self.node.step(message);
        }
    }

    fn is_sound(state: &State, leader_term: u64) -> bool {
        (1..MAX_NUMBER).contains(&state.at.index)
            && (1..=leader_term).contains(&state.at.term)
            && state.seating.is_sound()
            && state.rows.iter().all(|(key, _)| Disk::<S>::is_row(key))
    }

    /// Replaces the rows and the log. The caller commits.
    pub(super) fn install(&mut self, snapshot: &Snapshot) -> Result<(), Fault> {
        let state: State = unpack(&snapshot.data).map_err(|cause| StoreError::Corrupt(cause.to_string()))?;
        let identities = Identity::shared_key("");
        self.disk.clear_rows();
        for (key, value) in state.rows {
            if key.starts_with(&identities) {
                let Identity { root, version, .. } = decode(&key, &value)?;
                self.outputs.push(Output::Changed(root.identity(), version));
                self.disk.has_identities = true;
            }
            self.disk.put(key, Some(value.into_vec()));
        }
        self.disk.progress.time = state.time;
        self.forget_predecessors(&state.seating);
        self.disk.set_seating(state.seating);
        self.disk.restart_log(state.at);
        self.node.mut_store().restart_at(state.at);
        self.withdraw_snapshot();
        Ok(())
    }

    pub(super) fn tend_transfers(&mut self) {
        let now = self.ticks;
        for (member, _) in self.transfers.fetching.extract_if(.., |_, at| *at + STALL_TICKS < now) {
            // Raft ignores this where the member has what it needed.
            self.node.report_snapshot(member, SnapshotStatus::Failure);
        }
        if self.transfers.offered.is_some_and(|(_, at)| at + 3 * STALL_TICKS < now) {
            self.withdraw_snapshot();
        }
    }
}
