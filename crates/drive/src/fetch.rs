//! Copying bodies onto this node's volumes, in the background.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use covey_index::CopyState;
use covey_model::{Body, CHUNK_BYTES, ChunkHash, NodeId, VolumeId, Vpath};
use covey_volume::Volume;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use crate::download::Chunks;
use crate::namespace::blocking;
use crate::placement::Target;
use crate::remote::Remote;
use crate::sink::Window;
use crate::{DriveError, Needed, SharedDrive, wire};

/// Files of one batch that are staged at once. A small file is mostly waiting for syncs.
const STAGED_AT_ONCE: usize = 8;

/// A file of one chunk, checked.
type Whole = (Bytes, ChunkHash);

/// The volume to copy to; none if it has the body already.
type Destination = Result<Option<Arc<Volume>>, DriveError>;

impl SharedDrive {
    /// Copies each body onto the given volume of this node, and returns once the index says that it is
    /// there. The small ones travel together, and a large one that is cut short resumes where it stopped.
    /// One body must not be on its way to one volume twice.
    pub async fn copy_here(&self, files: Vec<(Needed, VolumeId)>) -> Vec<Result<(), DriveError>> {
        let destinations = join_all(files.iter().map(|(file, volume)| self.destination(file, *volume))).await;
        let wanted = files.iter().zip(&destinations).filter(|(_, it)| matches!(it, Ok(Some(_))));
        let mut fetched = self.fetch_small(wanted.map(|((file, _), _)| file).collect()).await;
        let mut stagings = Vec::new();
        for ((file, _), destination) in files.into_iter().zip(destinations) {
            let whole = fetched.remove(&file.body);
            stagings.push(async move {
                let Some(volume) = destination? else { return Ok(None) };
                self.stage(&file, volume.clone(), whole).await?;
                Ok::<_, DriveError>(Some((file, volume)))
            });
        }
        let staged: Vec<_> = stream::iter(stagings).buffered(STAGED_AT_ONCE).boxed().collect().await;
        // All at once, so that they share the volume's syncs and the index's commit.
        let accepted = staged.into_iter().map(|staged| async move {
            if let Some((file, volume)) = staged? {
                volume.accept(file.path, file.body).await?;
            }
            // A peer that is handing over must not count on a copy that this node's own hand-over has missed.
            self.0.check_open()
        });
        join_all(accepted).await
    }

    async fn destination(&self, file: &Needed, id: VolumeId) -> Destination {
        self.0.check_open()?;
        let (volume, body) = (self.0.volume(id)?, file.body);
        let state = self.0.index.read(move |view| view.copy_state(&body, id)).await?;
        if matches!(state, CopyState::Held | CopyState::Leaving) {
            return Ok(None);
        }
        // The volume may be a mirror that has the file already, and then no byte needs to cross.
        if file.live && volume.may_have(file.path.clone(), body).await? {
            return Err(DriveError::BeingChecked(Vpath::cluster(file.path.clone())));
        }
        Ok(Some(volume))
    }

    /// Asks each file's best holder for it, one request a node. What does not come is read alone later,
    /// from whichever copy answers.
    async fn fetch_small(&self, files: Vec<&Needed>) -> HashMap<Body, Whole> {
        let mut requests: BTreeMap<NodeId, (Remote, Vec<wire::Read>)> = BTreeMap::new();
        for file in files.into_iter().filter(|it| (1..=CHUNK_BYTES as u64).contains(&it.body.content.size)) {
            if let Some((Target::Remote(remote), body)) = self.0.read_targets(&file.copies).into_iter().next()
            {
                let (volume, likely_path) = (remote.volume, file.path.clone());
                let read = wire::Read { volume, likely_path, body, chunk: 0, background: true };
                requests.entry(remote.node.clone()).or_insert((remote, Vec::new())).1.push(read);
            }
        }
        let answers = join_all(requests.values().map(|(remote, reads)| remote.read_many(reads))).await;
        answers.into_iter().flatten().flatten().collect()
    }

    async fn stage(
        &self,
        file: &Needed,
        volume: Arc<Volume>,
        whole: Option<Whole>,
    ) -> Result<(), DriveError> {
        let Needed { ref path, body, modified, ref copies, .. } = *file;
        let empty = || (body.content.size == 0).then(|| (Bytes::new(), ChunkHash::of(&[])));
        if let Some((chunk, hash)) = whole.or_else(empty) {
            return blocking(move || {
                let (stage, _) = volume.stage_copy(&body)?;
                stage.write(0, &chunk, hash).inspect_err(|_| stage.discard())?;
                stage.finish(&body, modified)
            })
            .await;
        }
        let (stage, sound) = blocking(move || volume.stage_copy(&body)).await?;
        let (stage, mut window) = (Arc::new(stage), Window::default());
        let (at, numbers) = (Vpath::cluster(path.clone()), sound..body.content.chunk_count());
        let mut chunks = Chunks::new(self.0.clone(), at, path.clone(), body, numbers, copies).in_background();
        while let Some((number, chunk, hash)) = chunks.next().await? {
            window.write(&stage, number, chunk, hash).await?;
        }
        window.drain().await?;
        blocking(move || stage.finish(&body, modified)).await
    }
}
