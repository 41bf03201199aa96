//! Sessions, which make a retry get the first answer in place of a second effect.

use super::txn::{Txn, cost};
use super::{Fault, Stop, require};
use crate::canonical::pack;
use crate::id::is_plain;
use crate::limits::{LIVE_SESSIONS, RETAINED_SESSIONS, SESSION_RESERVE_BYTES, WORD_BYTES, WORKER_SESSIONS};
use crate::records::{Authority, Row, Session};
use crate::{Answer, Change, Code, Hash, Identity, Role, Signed};

/// A command that is the next of its session.
pub(super) struct Turn {
    key: String,
    sequence: u64,
    digest: Hash,
    opens: bool,
    closes: bool,
}

impl Turn {
    /// The command's turn, or the answer that it has had already.
    pub(super) fn begin(
        txn: &Txn<'_>,
        identity: &Identity,
        signed: &Signed,
    ) -> Result<Result<Self, Answer>, Stop> {
        let (command, digest) = (&signed.command, signed.digest);
        require(is_plain(&command.session, WORD_BYTES), Code::BadRequest)?;
        let key = Session::key(txn.identity, format_args!("{}/{}", txn.actor, command.session));
        let last = match txn.get_at::<Session>(&key)? {
            None => 0,
            Some(Session { last: None, .. }) => return Err(Code::Conflict.into()),
            Some(Session { sequence, last: Some((known, answer)) }) if sequence == command.sequence => {
                require(known == digest, Code::Conflict)?;
                return Ok(Err(answer));
            }
            Some(Session { sequence, .. }) => sequence,
        };
        require(last.checked_add(1) == Some(command.sequence) && command.ack == last, Code::Conflict)?;
        let has_room = match txn.role {
            Role::Worker => {
                txn.get::<Authority>(txn.actor)?.is_some_and(|it| it.worker_sessions < WORKER_SESSIONS)
            }
            _ => identity.live_sessions < LIVE_SESSIONS && identity.retained_sessions < RETAINED_SESSIONS,
        };
        require(last > 0 || has_room, Code::Capacity)?;
        let closes = command.change == Change::CloseSession {};
        Ok(Ok(Self { key, sequence: command.sequence, digest, opens: last == 0, closes }))
    }

    /// Records the answer.
    pub(super) fn end(
        self,
        txn: &mut Txn<'_>,
        identity: &mut Identity,
        answer: &Answer,
    ) -> Result<(), Fault> {
        let Self { key, sequence, digest, opens, closes } = self;
        if let Some(before) = txn.get::<Authority>(txn.actor)? {
            let mut authority = before.clone();
            if txn.role == Role::Worker {
                authority.worker_sessions += u32::from(opens);
            } else {
                let more = i32::from(opens) - i32::from(closes);
                identity.retained_sessions += u32::from(opens);
                identity.live_sessions = identity.live_sessions.saturating_add_signed(more);
                authority.live_sessions = authority.live_sessions.saturating_add_signed(more);
            }
            if authority != before {
                txn.put_free(txn.actor, &authority)?;
            }
        }
        let value =
            within_reserve(&key, &Session { sequence, last: (!closes).then(|| (digest, answer.clone())) })?;
        txn.put_free_at(key, value)
    }
}

fn within_reserve(key: &str, session: &Session) -> Result<Vec<u8>, Fault> {
    let value = pack(session);
    if cost(key, &value) <= SESSION_RESERVE_BYTES {
        Ok(value)
    } else {
        Err(Fault::NoRoomForAnswer(key.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DeviceId, IdentityId, Rid, Standing};

    #[test]
    fn rule_13_the_longest_answer_fits_its_reserve_and_a_longer_one_fails_closed() {
        let (device, most) = (DeviceId([1; 16]), u64::MAX);
        let key = Session::key(IdentityId([1; 16]), format_args!("{device}/{}", "s".repeat(WORD_BYTES)));
        let cell =
            Some(Standing { head: Hash([1; 32]), rid: Rid([1; 32]), device, fence: most, expires: most });
        let code = Code::AlreadyDecided;
        let answer = Answer { code, now: most, version: most, recorded: true, cell, items: Vec::new() };
        let stored =
            |answer| within_reserve(&key, &Session { sequence: most, last: Some((Hash([1; 32]), answer)) });
        assert!(stored(answer.clone()).is_ok());
        assert_eq!(
            stored(Answer { items: vec![code; 64], ..answer }),
            Err(Fault::NoRoomForAnswer(key.clone()))
        );
    }
}
