//! What v1 has in place of a session: a memory of recent requests, and a slot in which a long body is staged.

use serde::{Deserialize, Serialize};

use super::txn::Txn;
use super::{Fault, Stop, require};
use crate::limits::{PAGE_BYTES, V1_BODY_BYTES, V1_REMEMBERED};
use crate::records::Row;
use crate::v1::{Original, Step, to_change};
use crate::{Answer, Change, Code, Hash, Sealed, Signed};

const PAGES: u32 = (V1_BODY_BYTES / PAGE_BYTES) as u32;

/// A device's latest requests. Whoever saw one can send it again, and that must change nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Recent {
    /// Requests that were signed until then may have been forgotten.
    pub(crate) floor: u64,
    /// By the time of signing.
    answered: Vec<(u64, Hash, Answer)>,
}

/// An identity's one slot: the hash of the body that is being staged, and how many pages of it are there.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Staging {
    pub(crate) body: Hash,
    pub(crate) pages: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Page(Sealed);

pub(super) fn dependencies(signed: &Signed, original: &Original) -> Vec<String> {
    let id = signed.command.identity;
    let pages = match original.step {
        Step::Whole(_) => return vec![Recent::key(id, signed.actor)],
        Step::Page { number, .. } => number..=number,
        Step::Last(_) => 0..=PAGES - 1,
    };
    pages
        .map(|number| Page::key(id, number))
        .chain([Recent::key(id, signed.actor), Staging::key(id, "")])
        .collect()
}

impl Recent {
    /// A memory that holds nothing from until `floor`.
    pub(crate) fn from_floor(floor: u64) -> Self {
        Self { floor, answered: Vec::new() }
    }

    /// When the latest request was signed.
    pub(crate) fn latest(&self) -> u64 {
        self.answered.last().map_or(self.floor, |(time, ..)| *time)
    }
}

/// The answer that the request has had already.
pub(super) fn recall(txn: &Txn<'_>, signed: &Signed) -> Result<Option<Answer>, Stop> {
    let Recent { floor, answered } = txn.get(txn.actor)?.unwrap_or_default();
    let known = answered.into_iter().find(|(_, digest, _)| *digest == signed.digest);
    require(known.is_some() || signed.command.now > floor, Code::Conflict)?;
    Ok(known.map(|(.., answer)| answer))
}

/// A refusal is remembered too, or its request could be sent again once it would pass.
pub(super) fn remember(txn: &mut Txn<'_>, signed: &Signed, answer: &Answer) -> Result<(), Fault> {
    let (mut recent, time): (Recent, _) = (txn.get(txn.actor)?.unwrap_or_default(), signed.command.now);
    if recent.answered.len() >= V1_REMEMBERED {
        recent.floor = recent.floor.max(recent.answered.remove(0).0);
    }
    let place = recent.answered.partition_point(|(other, ..)| *other <= time);
    recent.answered.insert(place, (time, signed.digest, answer.clone()));
    txn.put_free(txn.actor, &recent)
}

/// Keeps a page, or takes them all out again and checks that they are the request.
pub(super) fn stage(txn: &mut Txn<'_>, original: &Original, change: &Change) -> Result<(), Stop> {
    let staged = |txn: &Txn<'_>| {
        let slot = txn.get::<Staging>("")?.filter(|slot| slot.body == original.body);
        Ok::<_, Fault>(slot.map_or(0, |slot| slot.pages))
    };
    match &original.step {
        Step::Whole(_) => {}
        Step::Page { number, bytes } => {
            require(*number < PAGES && bytes.0.len() <= PAGE_BYTES, Code::BadRequest)?;
            let pages = staged(txn)?;
            require(*number <= pages, Code::Conflict)?;
            txn.put_free(number, &Page(bytes.clone()))?;
            txn.put_free("", &Staging { body: original.body, pages: pages.max(number + 1) })?;
        }
        Step::Last(_) => {
            let mut body = Vec::new();
            for number in 0..staged(txn)? {
                body.extend(txn.get::<Page>(number)?.into_iter().flat_map(|page| page.0.0));
            }
            require(Hash::of(&body) == original.body, Code::Conflict)?;
            require(
                to_change(&original.method, &original.uri, &body).as_ref() == Ok(change),
                Code::Unauthorized,
            )?;
            (0..PAGES).try_for_each(|number| txn.delete_free::<Page>(number))?;
            txn.delete_free::<Staging>("")?;
        }
    }
    Ok(())
}
