//! Packing new chunks into padded frames.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use bytes::Bytes;
use covey_directory::Rid;

use super::chunks::{Cutter, Sizes};
use super::frames::join;
use super::object::{Codec, MAX_FRAME_BYTES};
use super::{ContentKeys, Error, Frames, Id, Reference};

const MIN_FRAME_BYTES: usize = 4 << 10;

/// Cuts bytes into chunks. While [`Self::uploading`], it stores those that are new; at other times its
/// references can be compared, but lead nowhere.
pub(super) struct Packer<'a> {
    cutter: Cutter,
    sink: Sink<'a>,
}

struct Sink<'a> {
    codec: Codec<'a>,
    /// What is in the store, or on its way there.
    stored: HashMap<Id, Reference>,
    outlet: Option<SyncSender<(Rid, Bytes)>>,
    frame: Rid,
    filled: Vec<u8>,
    added: Vec<Rid>,
}

impl<'a> Packer<'a> {
    pub(super) fn new(keys: &'a ContentKeys) -> Result<Self, Error> {
        let sink = Sink {
            codec: Codec::new(keys)?,
            stored: HashMap::new(),
            outlet: None,
            frame: Rid(rand::random()),
            filled: Vec::new(),
            added: Vec::new(),
        };
        Ok(Self { cutter: Cutter::new(keys.chunking_seed()), sink })
    }

    /// Takes it that the store has these.
    pub(super) fn rely_on<'o>(&mut self, objects: impl Iterator<Item = &'o Reference>) {
        self.sink.stored.extend(objects.map(|object| (object.id, *object)));
    }

    /// Runs `work`, while another thread uploads each frame that it fills. A failure ends the packer,
    /// since it would go on to refer to frames that never arrived.
    pub(super) fn uploading<T>(
        self,
        store: &dyn Frames,
        work: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<(Self, T), Error> {
        thread::scope(|scope| {
            // Owned here, so that unwinding drops the outlet before the scope waits for the uploader.
            let mut packer = self;
            let (outlet, frames) = sync_channel(0);
            let uploader =
                scope.spawn(|| frames.into_iter().try_for_each(|(frame, bytes)| store.put(frame, bytes)));
            packer.sink.outlet = Some(outlet);
            let result = work(&mut packer);
            packer.sink.outlet = None;
            join(uploader).map_err(Error::Store)?;
            Ok((packer, result?))
        })
    }

    /// The outer error is the source's.
    pub(super) fn add(
        &mut self,
        source: impl Read,
        sizes: Sizes,
    ) -> io::Result<Result<Vec<Reference>, Error>> {
        self.cutter.cut(source, sizes, |chunk| self.sink.add(chunk))
    }

    /// What [`Self::add`] would give for the same chunks, unless it needs their bytes for that.
    pub(super) fn recall(&self, chunks: &[Reference]) -> Option<Vec<Reference>> {
        match self.sink.outlet {
            Some(_) => chunks.iter().map(|chunk| self.sink.stored.get(&chunk.id).copied()).collect(),
            None => Some(chunks.to_vec()),
        }
    }

    /// Uploads the frame that is not yet full, and names all that were added.
    pub(super) fn finish(mut self, store: &dyn Frames) -> Result<Vec<Rid>, Error> {
        if !self.sink.filled.is_empty() {
            let (frame, bytes) = self.sink.close_frame();
            store.put(frame, bytes).map_err(Error::Store)?;
        }
        Ok(self.sink.added)
    }
}

impl Sink<'_> {
    fn add(&mut self, chunk: &[u8]) -> Result<Reference, Error> {
        let (id, size, epoch) = (self.codec.id(chunk), chunk.len() as u32, self.codec.epoch());
        if let Some(stored) = self.stored.get(&id) {
            return Ok(*stored);
        }
        let Some(outlet) = self.outlet.clone() else {
            return Ok(Reference { frame: Rid([0; 32]), offset: 0, length: 0, id, size, epoch });
        };
        let sealed = self.codec.seal(chunk)?;
        if self.filled.len() + sealed.len() > MAX_FRAME_BYTES {
            // The uploader leaves only with an error of its own, which is the one that is reported.
            outlet.send(self.close_frame()).map_err(|_| Error::Encode("a frame"))?;
        }
        let (offset, length) = (self.filled.len() as u32, sealed.len() as u32);
        let reference = Reference { frame: self.frame, offset, length, id, size, epoch };
        self.filled.extend_from_slice(&sealed);
        self.stored.insert(id, reference);
        Ok(reference)
    }

    fn close_frame(&mut self) -> (Rid, Bytes) {
        let mut bytes = std::mem::take(&mut self.filled);
        let used = bytes.len();
        bytes.resize(padded(used), 0);
        rand::fill(&mut bytes[used..]);
        self.added.push(self.frame);
        (std::mem::replace(&mut self.frame, Rid(rand::random())), bytes.into())
    }
}

/// One of eight lengths between each power of two and the next, in steps of at least 4 KiB.
fn padded(length: usize) -> usize {
    length.next_multiple_of((length.next_power_of_two() / 16).max(MIN_FRAME_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_leaves_few_lengths_and_stays_within_a_frame() {
        let lengths: std::collections::BTreeSet<_> = (1..=MAX_FRAME_BYTES).step_by(97).map(padded).collect();
        assert!(lengths.len() <= 64, "{lengths:?}");
        assert_eq!((lengths.first(), lengths.last()), (Some(&MIN_FRAME_BYTES), Some(&MAX_FRAME_BYTES)));
    }
}
