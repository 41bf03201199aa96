//! The v1 API, for clients that keep no sequence. A relay has no personal key, so it cannot sign for them:
//! it logs the request itself, proof and all, and every member checks and translates that again.

mod shapes;

use serde::{Deserialize, Serialize};

pub(crate) use self::shapes::{Changed, is_change, to_change};
use crate::limits::{COMMAND_BYTES, PAGE_BYTES, V1_BODY_BYTES};
use crate::{
    Change, Code, Command, Hash, Malformed, Proof, Refusal, Sealed, Signed, Target, canonical, pack,
};

/// What the bytes of a v1 command begin with, and those of no other.
pub(crate) const MARK: &[u8] = br#"{"v1":"#;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Marked {
    V1(Original),
}

/// A request as its device signed it, and one step of it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Original {
    cluster: String,
    pub(crate) method: String,
    pub(crate) uri: String,
    /// The hash of the whole body.
    pub(crate) body: Hash,
    proof: Proof,
    pub(crate) step: Step,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    /// A body of one page at most.
    Whole(Sealed),
    /// A part of a longer one.
    Page { number: u32, bytes: Sealed },
    /// After all its pages. They cannot be read before the rows are declared, so it says what they come to.
    Last(Box<Change>),
}

/// The commands that carry out a request, in their order: its pages, if it needs any, and then the change.
pub fn translate(
    cluster: &str,
    proof: Proof,
    method: &str,
    uri: &str,
    body: &[u8],
) -> Result<Vec<Vec<u8>>, Refusal> {
    if body.len() > V1_BODY_BYTES {
        return Err(Refusal::too_large(V1_BODY_BYTES));
    }
    let hash = Hash::of(body);
    proof.verify(Target { method, uri, body: hash }).ok_or(Code::Unauthorized)?;
    let change = to_change(method, uri, body)?;
    let steps: Vec<_> = if body.len() <= PAGE_BYTES {
        vec![Step::Whole(Sealed(body.to_vec()))]
    } else {
        let page = |(number, bytes): (_, &[u8])| Step::Page { number, bytes: Sealed(bytes.to_vec()) };
        (0..).zip(body.chunks(PAGE_BYTES)).map(page).chain([Step::Last(Box::new(change))]).collect()
    };
    let encode = |step| {
        let (cluster, method, uri) = (cluster.to_owned(), method.to_owned(), uri.to_owned());
        let bytes = canonical::json(&Marked::V1(Original { cluster, method, uri, body: hash, proof, step }));
        let too_long = || Refusal::new(Code::BadRequest, "a field is far longer than its limit");
        Some(bytes).filter(|bytes| bytes.len() <= COMMAND_BYTES).ok_or_else(too_long)
    };
    steps.into_iter().map(encode).collect()
}

/// Reads what [`translate`] wrote.
pub(crate) fn parse(bytes: Vec<u8>) -> Result<Signed, Malformed> {
    let marked: Marked = serde_json::from_slice(&bytes)?;
    if canonical::json(&marked) != bytes {
        return Err(Malformed::Spelling);
    }
    let Marked::V1(original) = marked;
    let Original { cluster, method, uri, body, proof, step } = &original;
    let (change, is_that_body) = match step {
        Step::Whole(whole) => {
            (to_change(method, uri, &whole.0).map_err(|_| Malformed::Spelling)?, Hash::of(&whole.0) == *body)
        }
        Step::Page { .. } => (Change::StagePage {}, true),
        Step::Last(change) => ((**change).clone(), true),
    };
    Ok(Signed {
        command: Command::new(cluster, proof.root.identity(), proof.time, change),
        actor: proof.certificate.key.device(),
        digest: Hash::of(&pack(&(method, uri, proof.time, body))),
        is_authentic: is_that_body && proof.verify(Target { method, uri, body: *body }).is_some(),
        bytes,
        v1: Some(Box::new(original)),
    })
}
