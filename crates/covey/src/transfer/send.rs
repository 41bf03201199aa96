//! One file, to the drive.
//!
//! The digest is computed first and sent ahead, so the node publishes nothing but those very bytes,
//! and an upload is only ever continued by the content that began it.

use std::fs::File;
use std::io::{Read, SeekFrom};
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use covey_api::wire::{self, Entry, ErrorCode};
use covey_model::{Digest, Time};
use futures_util::TryStreamExt;
use http::header::CONTENT_LENGTH;
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio_util::io::ReaderStream;

use super::FileError;
use super::batch::{Job, Outcome};
use super::local::{self, BLOCK_BYTES};
use crate::client::{Call, ClientError, Retry};
use crate::process::blocking;

/// A file up to this size is read once and sent in one request.
const SMALL_BYTES: u64 = 2 << 20;

/// A larger one goes in pieces of this size, which is below the body limit of common proxies.
const PIECE_BYTES: u64 = 32 << 20;

/// Enough for a piece on a slow line. What had arrived is kept in any case.
const REQUEST_LIMIT: Duration = Duration::from_secs(15 * 60);

/// What is known to be at a path on the drive.
pub(super) enum There {
    Unknown,
    Nothing,
    Entry(Box<Entry>),
}

struct Source {
    size: u64,
    modified: Time,
    sha256: Digest,
    /// The bytes, if they are few.
    small: Option<Bytes>,
}

pub(super) async fn send(job: Job, there: There) -> Result<Outcome, FileError> {
    let there = match there {
        There::Unknown => job.client.entry(&job.remote).await?,
        There::Nothing => None,
        There::Entry(entry) => Some(*entry),
    };
    if there.as_ref().is_some_and(|there| there.folder) {
        return Err(FileError::FolderInTheWay);
    }
    let path = job.local.clone();
    let trusted = there.as_ref().filter(|_| !job.checksum).map(|there| (there.size, there.modified));
    let source = blocking(move || read_unless(&path, trusted)).await?;
    let Some(source) =
        source.filter(|source| there.as_ref().is_none_or(|there| there.sha256 != Some(source.sha256)))
    else {
        job.meter.reach(there.map_or(0, |there| there.size));
        return Ok(Outcome::Equal);
    };
    let resumed = deliver(&job, &source).await?;
    job.meter.reach(source.size);
    Ok(Outcome::Copied { size: source.size, resumed })
}

/// Reads and hashes the file, unless it has the `trusted` size and date.
fn read_unless(path: &Path, trusted: Option<(u64, Time)>) -> Result<Option<Source>, FileError> {
    let file = File::open(path)?;
    let (size, modified) = local::size_and_date(&file.metadata()?)?;
    if trusted == Some((size, modified)) {
        return Ok(None);
    }
    let (sha256, read, small) = if size <= SMALL_BYTES {
        let mut bytes = Vec::with_capacity(size as usize + 1);
        (&file).take(size + 1).read_to_end(&mut bytes)?;
        (Digest::of(&bytes), bytes.len() as u64, Some(bytes.into()))
    } else {
        let (hasher, read) = local::hash(&file)?;
        (local::digest(hasher), read, None)
    };
    if read != size || local::size_and_date(&file.metadata()?)? != (size, modified) {
        return Err(FileError::Changed);
    }
    Ok(Some(Source { size, modified, sha256, small }))
}

/// Gives the number of bytes that an earlier run had delivered.
async fn deliver(job: &Job, source: &Source) -> Result<u64, FileError> {
    let (mut retry, mut resumed) = (Retry::default(), None);
    loop {
        let attempt = match &source.small {
            Some(bytes) => send_whole(job, source, bytes.clone()).await,
            None => send_pieces(job, source, &mut retry, &mut resumed).await,
        };
        let error = match attempt {
            Ok(entry) if entry.sha256 == Some(source.sha256) => return Ok(resumed.unwrap_or(0)),
            Ok(_) => return Err(FileError::Garbled),
            Err(FileError::Client(error)) if error.is(ErrorCode::Unavailable) => {
                return Err(FileError::Unwritable(error));
            }
            Err(FileError::Client(error)) => error,
            Err(other) => return Err(other),
        };
        if source.small.is_none() && has_changed(job, source).await? {
            return Err(FileError::Changed);
        }
        // The node forgets an upload when it restarts, and a killed run's last bytes may arrive late.
        let lost_step = [ErrorCode::WrongOffset, ErrorCode::NotFound].iter().any(|&code| error.is(code));
        if !((error.is_transient() || lost_step) && retry.pause().await) {
            return Err(error.into());
        }
    }
}

async fn has_changed(job: &Job, source: &Source) -> Result<bool, FileError> {
    Ok(local::size_and_date(&tokio::fs::metadata(&job.local).await?)? != (source.size, source.modified))
}

async fn send_whole(job: &Job, source: &Source, bytes: Bytes) -> Result<Entry, FileError> {
    let call = Call::put("/files/content").query(&wire::PutQuery {
        path: job.remote.to_string(),
        size: Some(source.size),
        modified: Some(source.modified),
        sha256: Some(source.sha256),
        parents: true,
    });
    let body = Full::new(bytes).map_err(|never| match never {}).boxed_unsync();
    Ok(job.client.stream(&call, body, REQUEST_LIMIT).await?.json().await?)
}

async fn send_pieces(
    job: &Job,
    source: &Source,
    retry: &mut Retry,
    resumed: &mut Option<u64>,
) -> Result<Entry, FileError> {
    let begin = wire::BeginUpload {
        path: job.remote.to_string(),
        size: source.size,
        modified: source.modified,
        sha256: Some(source.sha256),
        parents: true,
    };
    let mut upload: wire::Upload = job.client.ask(Call::post("/uploads").json(&begin)).await?;
    resumed.get_or_insert(upload.offset);
    while upload.offset < source.size {
        retry.reached(upload.offset);
        let next = send_piece(job, &upload, PIECE_BYTES.min(source.size - upload.offset)).await?;
        if next.offset <= upload.offset {
            return Err(ClientError::Nonsense("an upload does not advance").into());
        }
        upload = next;
    }
    Ok(job.client.ask(Call::post("/uploads").segment(&upload.id).segment("finish")).await?)
}

async fn send_piece(job: &Job, upload: &wire::Upload, length: u64) -> Result<wire::Upload, FileError> {
    let mut file = tokio::fs::File::open(&job.local).await?;
    file.seek(SeekFrom::Start(upload.offset)).await?;
    let (meter, mut reached) = (job.meter.clone(), upload.offset);
    let frames = ReaderStream::with_capacity(file.take(length), BLOCK_BYTES).map_ok(move |bytes| {
        reached += bytes.len() as u64;
        meter.reach(reached);
        Frame::data(bytes)
    });
    let call = Call::patch("/uploads")
        .segment(&upload.id)
        .query(&wire::AppendQuery { offset: upload.offset })
        .header(CONTENT_LENGTH, length);
    Ok(job.client.stream(&call, StreamBody::new(frames).boxed_unsync(), REQUEST_LIMIT).await?.json().await?)
}
