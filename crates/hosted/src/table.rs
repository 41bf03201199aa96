//! The host's one table. A host that cannot read or write it does not return, and the instance ends there, as
//! in a crash. Each value carries a checksum, so that a member never applies commands to a rotten row.

use covey_directory::{Batch, Hash, Store, StoreError};

use crate::Failure;
use crate::codec::{Reader, Writer};

/// Has the host carry out one request on its table, and gives the reply.
pub type Import = fn(&[u8]) -> Vec<u8>;

const GET: u32 = 1;
const RANGE: u32 = 2;
const COMMIT: u32 = 3;

const CHECKSUM_BYTES: usize = 8;

/// What the member's keys begin with, and the first key after them all.
pub(crate) const MEMBER: (&str, &str) = ("member/", "member0");

/// The keys that begin with one prefix.
#[derive(Clone, Copy)]
pub(crate) struct Table {
    import: Import,
    prefix: &'static str,
}

impl Table {
    pub(crate) fn whole(import: Import) -> Self {
        Self { import, prefix: "" }
    }

    pub(crate) fn of_member(self) -> Self {
        Self { prefix: MEMBER.0, ..self }
    }

    pub(crate) fn put(mut self, key: &str, value: Vec<u8>) -> Result<(), StoreError> {
        self.commit(&Batch { cleared: Vec::new(), writes: [(key.to_owned(), Some(value))].into() })
    }

    fn full(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    fn ask<T>(
        &self,
        request: Writer,
        read: impl FnOnce(&mut Reader) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        let mut reply = Reader::new((self.import)(&request.finish()));
        read(&mut reply).map_err(|cause| StoreError::Failing(cause.to_string()))
    }
}

impl Store for Table {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let key = self.full(key);
        let stored = self.ask(Writer::default().u32(GET).blob(key.clone()), Reader::optional)?;
        stored.map(|stored| verified(&key, stored)).transpose()
    }

    fn range(&self, after: &str, before: &str, limit: usize) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let request = Writer::default().u32(RANGE).blob(self.full(after)).blob(self.full(before));
        let request = request.u32(limit.try_into().unwrap_or(u32::MAX));
        let pairs: Vec<_> = self.ask(request, |reply| reply.list(|pair| Ok((pair.text()?, pair.blob()?))))?;
        let open = |(key, stored): (String, bytes::Bytes)| {
            let value = verified(&key, stored.into())?;
            Ok((key.strip_prefix(self.prefix).unwrap_or(&key).to_owned(), value))
        };
        pairs.into_iter().map(open).collect()
    }

    /// The batch is durable before anything that follows from it leaves the host, which is all that a member needs.
    fn commit(&mut self, batch: &Batch) -> Result<(), StoreError> {
        let request = Writer::default()
            .u32(COMMIT)
            .list(&batch.cleared, |to, (start, end)| to.blob(self.full(start)).blob(self.full(end)))
            .list(&batch.writes, |to, (key, value)| {
                let key = self.full(key);
                let stored = value.as_ref().map(|value| [&value[..], &checksum(&key, value)].concat());
                to.blob(key).optional(stored)
            });
        self.ask(request, |_| Ok(()))
    }
}

fn checksum(key: &str, value: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let hash = Hash::of(&[key.as_bytes(), &[0], value].concat());
    std::array::from_fn(|place| hash.0[place])
}

fn verified(key: &str, mut stored: Vec<u8>) -> Result<Vec<u8>, StoreError> {
    if stored.split_last_chunk().is_none_or(|(value, sum)| *sum != checksum(key, value)) {
        return Err(StoreError::Corrupt(format!("{key} fails its checksum")));
    }
    stored.truncate(stored.len() - CHECKSUM_BYTES);
    Ok(stored)
}
