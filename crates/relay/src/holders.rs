//! Where frames are kept: on two nodes or, with a witness, on one node and in its bucket.
//!
//! The bucket only ever gets a frame that a node has too. The drive then copies it to a second node when it can.

mod homing;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use covey_directory::{Code, FrameName, Hash, IdentityId, Refusal};
use covey_drive::{Download, DriveError, ErrorKind, FrameError, Frames};
use covey_model::{Digest, DrivePath};
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

pub(crate) use self::homing::Goal;
use crate::host::unavailable;
use crate::witness::Witness;

/// The frames from the bucket that are kept in memory. Each is fetched whole, and read an object at a time.
const AT_HAND: usize = 2;
/// The frames of one receipt that are seen to at once.
const AT_ONCE: usize = 4;

#[derive(Clone)]
pub(crate) struct Holders {
    frames: Frames,
    witness: Witness,
    at_hand: Arc<Mutex<VecDeque<(FrameName, Bytes, Hash)>>>,
    /// Whether the drive has had every name in the bucket since a line last opened, or a node came or went.
    is_home: Arc<AtomicBool>,
}

impl Holders {
    pub(crate) fn new(frames: Frames, witness: Witness) -> Self {
        Self { frames, witness, at_hand: Arc::default(), is_home: Arc::default() }
    }

    pub(crate) async fn put(&self, name: &FrameName, bytes: Bytes, sha256: Hash) -> Result<(), Refusal> {
        let (path, digest) = (path_of(name)?, Digest(sha256.0));
        if !self.has_bucket() {
            return self.frames.put(&path, bytes, digest).await.map_err(refuse_frame);
        }
        if self.frames.has_two_takers() {
            self.vet_for_two(name, sha256).await?;
            let put = self.frames.put(&path, bytes.clone(), digest).await;
            if matches!(put, Ok(()) | Err(FrameError::Taken)) {
                return put.map_err(refuse_frame);
            }
        }
        self.vet(name, sha256).await.map_err(short_of_holders)?;
        self.frames.put_once(&path, bytes.clone(), digest).await.map_err(refuse_frame)?;
        let stored = self.witness.put(name, bytes, sha256).await;
        self.or_on_two_nodes(stored, &[path]).await
    }

    pub(crate) async fn require(&self, names: &[FrameName]) -> Result<(), Refusal> {
        let paths = paths_of(names)?;
        if !self.has_bucket() {
            return self.frames.require_held(&paths).await.map_err(refuse_frame);
        }
        let holders = self.frames.holders(&paths).await.map_err(refuse_frame)?;
        let short = names.iter().zip(holders).filter(|&(_, holders)| holders < 2);
        let seconded: Vec<_> = short.map(|(name, holders)| self.second(name, holders)).collect();
        let seconded = stream::iter(seconded).buffer_unordered(AT_ONCE).try_collect().await;
        self.or_on_two_nodes(seconded, &paths).await
    }

    pub(crate) async fn get(&self, name: &FrameName, range: Range<u64>) -> Result<Download, Refusal> {
        let path = path_of(name)?;
        if !self.has_bucket() {
            return self.frames.read(&path, range).await.map_err(refuse_frame);
        }
        let whole = |frame: Bytes| stream::iter([Ok(cut(&frame, &range))]).boxed();
        // The drive would wait for news of the frame from a node that is down.
        if !self.frames.has_two_takers()
            && matches!(self.frames.digest(&path).await, Ok(None))
            && let Ok((frame, _)) = self.fetch(name).await
        {
            return Ok(whole(frame));
        }
        let error = match self.frames.read(&path, range.clone()).await {
            Ok(download) => return Ok(self.clone().with_fallback(download, name.clone(), range)),
            Err(error) => error,
        };
        match (self.fetch(name).await, error) {
            (Ok((frame, _)), _) => Ok(whole(frame)),
            // With a node and the bucket both out of reach, nobody can say that there is no such frame.
            (Err(cause), FrameError::Missing) if !self.frames.has_two_takers() => Err(cause),
            (Err(_), error) => Err(refuse_frame(error)),
        }
    }

    /// The first page waits until the nodes have what only the bucket had.
    pub(crate) async fn list(
        &self,
        store: IdentityId,
        after: Option<&FrameName>,
    ) -> Result<Vec<FrameName>, Refusal> {
        if after.is_none() && self.has_bucket() {
            self.bring_home(&format!("{store}/"), Goal::Proved(1)).await?;
        }
        let (folder, mut after) = (path_of(&store)?, after.map(path_of).transpose()?);
        loop {
            let mut page = self.frames.walk(&folder, after.as_ref()).await.map_err(refuse_frame)?;
            let names: Vec<_> =
                page.iter().filter_map(|path| FrameName::parse(&path.as_str()[1..])).collect();
            after = page.pop();
            if after.is_none() || !names.is_empty() {
                return Ok(names);
            }
        }
    }

    fn has_bucket(&self) -> bool {
        self.frames.witness().is_some()
    }

    /// Refuses a name that the drive does not know, if the bucket has other bytes under it. They would be hidden.
    async fn vet(&self, name: &FrameName, sha256: Hash) -> Result<(), Refusal> {
        let is_known = self.frames.digest(&path_of(name)?).await.map_err(refuse_frame)?.is_some();
        if !is_known && self.witness.find(name).await?.is_some_and(|stored| stored != sha256) {
            return Err(refuse_frame(FrameError::Taken));
        }
        Ok(())
    }

    /// The same, but that nodes which are in step do without the witness: one of them has each of its frames.
    async fn vet_for_two(&self, name: &FrameName, sha256: Hash) -> Result<(), Refusal> {
        let is_home = self.is_home.load(Ordering::Relaxed);
        let is_in_step = async || is_home || self.frames.catch_up().await;
        if (is_home && self.frames.has_every_volume()) || (!self.witness.is_reached() && is_in_step().await) {
            return Ok(());
        }
        match self.vet(name, sha256).await {
            Err(cause) if cause.err == Code::Unavailable && is_in_step().await => Ok(()),
            Err(cause) if cause.err == Code::Unavailable => Err(unavailable(format_args!(
                "while a node with a volume is away, a save needs the witness, but {cause}"
            ))),
            verdict => verdict,
        }
    }

    /// Whether the bucket has the drive's frame of this name. Fails if it has another.
    async fn is_in_bucket(&self, name: &FrameName) -> Result<bool, Refusal> {
        let Some(stored) = self.witness.find(name).await? else { return Ok(false) };
        if self.frames.digest(&path_of(name)?).await.map_err(refuse_frame)? != Some(Digest(stored.0)) {
            let message = format_args!("the witness and the nodes have different bytes as the frame {name}");
            return Err(Refusal::new(Code::Exists, message));
        }
        Ok(true)
    }

    /// Has a frame that is short of two nodes on one, and in the bucket.
    async fn second(&self, name: &FrameName, holders: usize) -> Result<(), Refusal> {
        if holders == 0 {
            self.restore(name).await
        } else if self.is_in_bucket(name).await? {
            Ok(())
        } else {
            let download = self.frames.read(&path_of(name)?, 0..u64::MAX).await.map_err(refuse_frame)?;
            let chunks: Vec<_> =
                download.try_collect().await.map_err(|it| refuse_frame(FrameError::Drive(it)))?;
            let (frame, sha256) = hashed(chunks.concat().into()).await?;
            self.witness.put(name, frame, sha256).await
        }
    }

    /// What the bucket could not do is not needed if a second node has the frames after all.
    async fn or_on_two_nodes(&self, stored: Result<(), Refusal>, paths: &[DrivePath]) -> Result<(), Refusal> {
        let Err(cause) = stored else { return Ok(()) };
        self.frames.require_held_by(paths, 2).await.map_err(|error| match error {
            FrameError::Missing if cause.err == Code::Unavailable && self.frames.has_two_takers() => {
                refuse_frame(error)
            }
            _ => short_of_holders(cause),
        })
    }

    async fn restore(&self, name: &FrameName) -> Result<(), Refusal> {
        let (frame, sha256) = self.fetch(name).await?;
        self.frames.put_once(&path_of(name)?, frame, Digest(sha256.0)).await.map_err(refuse_frame)
    }

    /// A frame from the bucket, checked against the drive's digest, or else the one that it was stored with.
    async fn fetch(&self, name: &FrameName) -> Result<(Bytes, Hash), Refusal> {
        let known = self.frames.digest(&path_of(name)?).await.map_err(refuse_frame)?;
        let is_sound = |sha256: &Hash| known.is_none_or(|known| known.0 == sha256.0);
        if let Some((_, frame, sha256)) =
            self.at_hand.lock().iter().find(|it| it.0 == *name && is_sound(&it.2))
        {
            return Ok((frame.clone(), *sha256));
        }
        let (frame, sha256) = hashed(self.witness.get(name).await?).await?;
        if !is_sound(&sha256) || (known.is_none() && self.witness.find(name).await? != Some(sha256)) {
            tracing::warn!(%name, "the witness's copy of a frame is damaged");
            return Err(unavailable(
                "the witness's copy of a frame is damaged; bring back a node that has it",
            ));
        }
        let mut at_hand = self.at_hand.lock();
        at_hand.push_front((name.clone(), frame.clone(), sha256));
        at_hand.truncate(AT_HAND);
        Ok((frame, sha256))
    }

    /// Goes on from the bucket if the nodes fail part of the way.
    fn with_fallback(self, download: Download, name: FrameName, range: Range<u64>) -> Download {
        let next = async |state: Option<(Self, Download, FrameName, Range<u64>)>| {
            let (this, mut download, name, rest) = state?;
            Some(match download.next().await? {
                Ok(chunk) => {
                    let rest = rest.start + chunk.len() as u64..rest.end;
                    (Ok(chunk), Some((this, download, name, rest)))
                }
                Err(error) => (this.fetch(&name).await.map(|it| cut(&it.0, &rest)).or(Err(error)), None),
            })
        };
        stream::unfold(Some((self, download, name, range)), next).boxed()
    }
}

fn short_of_holders(cause: Refusal) -> Refusal {
    if cause.err != Code::Unavailable {
        return cause;
    }
    unavailable(format_args!(
        "a workspace's data must be stored on two nodes, or on one and the witness, but {cause}"
    ))
}

fn cut(frame: &Bytes, range: &Range<u64>) -> Bytes {
    let end = range.end.min(frame.len() as u64);
    frame.slice(range.start.min(end) as usize..end as usize)
}

async fn hashed(frame: Bytes) -> Result<(Bytes, Hash), Refusal> {
    tokio::task::spawn_blocking(move || (frame.clone(), Hash::of(&frame))).await.map_err(unavailable)
}

fn paths_of(names: &[FrameName]) -> Result<Vec<DrivePath>, Refusal> {
    names.iter().map(path_of).collect()
}

fn path_of(name: &impl ToString) -> Result<DrivePath, Refusal> {
    name.to_string().parse().map_err(|cause| Refusal::new(Code::BadRequest, cause))
}

/// In a device's terms, to which the drive's paths and policies mean nothing.
fn refuse_frame(error: FrameError) -> Refusal {
    match error {
        FrameError::Missing => Refusal::new(Code::NotFound, "the cluster has no such frame"),
        FrameError::Taken => Refusal::new(Code::Exists, "other bytes are stored under this frame's name"),
        FrameError::TooFewHolders { needed, reached } => unavailable(format_args!(
            "a workspace's data must be stored on {needed} node(s) and only {reached} could take it; \
             bring back a node that has a volume, or remove one that is lost for good"
        )),
        FrameError::Drive(DriveError::WrongChecksum { .. }) => {
            Refusal::new(Code::BadRequest, "the frame does not have the hash that was signed; send it again")
        }
        FrameError::Drive(DriveError::NoCopy { .. }) => unavailable(
            "no node that has this part of the workspace can be reached; `covey status` says which are down",
        ),
        FrameError::Drive(error @ DriveError::NoVolume) => Refusal::new(Code::Capacity, error),
        FrameError::Drive(error) if error.kind() == ErrorKind::Full => {
            Refusal::new(Code::Capacity, "the cluster's volumes are full; free some room, or add a volume")
        }
        FrameError::Drive(error) => unavailable(error),
    }
}
