//! Frames in the host's bucket. Each is written once, and counts as stored when the bucket shows it.

use std::ops::Range;

use bytes::Bytes;
use covey_directory::{Code, Hash, Refusal};
use serde::de::DeserializeOwned;

use crate::events::{Errand, Object};
use crate::world::{SECOND, World, unavailable};

const PATIENCE: u64 = 60 * SECOND;

/// Bytes that the host sends straight from the bucket.
pub(crate) struct Part {
    pub(crate) key: String,
    pub(crate) range: Range<u64>,
}

async fn ask<T: DeserializeOwned>(world: &World, errand: Errand, blob: Bytes) -> Result<T, Refusal> {
    let failed =
        |cause| unavailable(format_args!("the hosted member's bucket has failed: {cause}; try again"));
    Ok(world.send_for(errand, blob, PATIENCE).await.map_err(failed)?.0)
}

pub(crate) async fn put(world: &World, key: String, bytes: Bytes, sha256: Hash) -> Result<(), Refusal> {
    if Hash::of(&bytes) != sha256 {
        let message = "the frame does not have the hash that was signed; send it again";
        return Err(Refusal::new(Code::BadRequest, message));
    }
    ask::<()>(world, Errand::Put { key: key.clone(), sha256: sha256.to_string() }, bytes).await?;
    match hash(world, key).await? {
        Some(stored) if stored == sha256 => Ok(()),
        Some(_) => Err(Refusal::new(Code::Exists, "other bytes are stored under this frame's name")),
        None => Err(unavailable("the hosted member's bucket has not kept the frame; send it again")),
    }
}

/// The SHA-256 that an object was stored with. One that was put there without any matches no frame.
pub(crate) async fn hash(world: &World, key: String) -> Result<Option<Hash>, Refusal> {
    let [found]: [Option<Object>; 1] = ask(world, Errand::Find { keys: vec![key] }, Bytes::new()).await?;
    Ok(found.map(|object| object.sha256.unwrap_or(Hash([0; 32]))))
}

/// Refuses unless all are there.
pub(crate) async fn find(world: &World, keys: Vec<String>) -> Result<Vec<Object>, Refusal> {
    let count = keys.len();
    let found: Vec<Option<Object>> = ask(world, Errand::Find { keys }, Bytes::new()).await?;
    let found: Vec<_> = found.into_iter().flatten().collect();
    if found.len() == count { Ok(found) } else { Err(Refusal::new(Code::NotFound, "there is no such frame")) }
}

/// A range, cut to the object's end.
pub(crate) async fn part(world: &World, key: String, range: Range<u64>) -> Result<Part, Refusal> {
    let size = find(world, vec![key.clone()]).await?.first().map_or(0, |object| object.size);
    Ok(Part { key, range: range.start.min(size)..range.end.min(size) })
}

pub(crate) async fn list(world: &World, prefix: String, after: String) -> Result<Vec<String>, Refusal> {
    ask(world, Errand::List { prefix, after }, Bytes::new()).await
}
