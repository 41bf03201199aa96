//! Where frames are kept, and fetching objects out of them.

use std::ops::Range;
use std::thread::{self, ScopedJoinHandle};

use bytes::Bytes;
use covey_directory::Rid;
use parking_lot::Mutex;

use super::object::Codec;
use super::{ContentKeys, Error, Reference, StoreError};

/// Reads start and end on a multiple of this, so that they do not show where objects do.
pub(super) const BLOCK: u64 = 64 << 10;

/// Fetching this much in vain costs less than another request.
const BRIDGED_GAP: u64 = 4 * BLOCK;

const FETCHERS: usize = 4;

/// Where a workspace's frames are kept. Nothing that it returns is trusted.
pub trait Frames: Sync {
    /// Stores a frame durably.
    fn put(&self, frame: Rid, bytes: Bytes) -> Result<(), StoreError>;

    /// The bytes of a frame in `range`, which may reach beyond its end.
    fn get(&self, frame: Rid, range: Range<u64>) -> Result<Bytes, StoreError>;
}

/// Gives each object's checked plaintext to `each`, in no order and from several threads.
pub(super) fn fetch(
    keys: &ContentKeys,
    store: &dyn Frames,
    mut wanted: Vec<Reference>,
    each: impl Fn(&Reference, Vec<u8>) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    if !wanted.iter().all(Reference::is_sane) {
        return Err(Error::Damaged("a snapshot's list of objects"));
    }
    wanted.sort_unstable_by_key(|object| (object.frame, object.offset));
    wanted.dedup();
    let is_near =
        |a: &Reference, b: &Reference| a.frame == b.frame && u64::from(b.offset) <= a.end() + BRIDGED_GAP;
    let runs: Vec<_> = wanted.chunk_by(is_near).rev().collect();
    let (helpers, runs) = (1..runs.len().min(FETCHERS), Mutex::new(runs));
    let work = || {
        let mut codec = Codec::new(keys)?;
        std::iter::from_fn(|| runs.lock().pop())
            .try_for_each(|run| fetch_run(&mut codec, store, run, &each))
            .inspect_err(|_| runs.lock().clear())
    };
    thread::scope(|scope| {
        let helpers: Vec<_> = helpers.map(|_| scope.spawn(work)).collect();
        work()?;
        helpers.into_iter().try_for_each(join)
    })
}

/// `run` is some objects of one frame, in their order.
fn fetch_run(
    codec: &mut Codec,
    store: &dyn Frames,
    run: &[Reference],
    each: impl Fn(&Reference, Vec<u8>) -> Result<(), Error>,
) -> Result<(), Error> {
    let (frame, start) = (run[0].frame, u64::from(run[0].offset) / BLOCK * BLOCK);
    let end = run.iter().map(Reference::end).fold(start + 1, u64::max).next_multiple_of(BLOCK);
    let bytes = store.get(frame, start..end).map_err(Error::Store)?;
    run.iter().try_for_each(|object| {
        let sealed = bytes.get((u64::from(object.offset) - start) as usize..(object.end() - start) as usize);
        each(object, sealed.and_then(|sealed| codec.open(object, sealed)).ok_or(Error::DamagedFrame(frame))?)
    })
}

pub(super) fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
