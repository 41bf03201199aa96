//! The body of a reply.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use covey_drive::DriveError;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http_body::{Body, Frame, SizeHint};

/// Why a reply broke off. The server must then drop the connection, so that the client cannot take
/// what it got for the whole.
#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    /// The drive failed partway through a file or a listing.
    #[error(transparent)]
    Drive(#[from] DriveError),
    /// The drive gave more or fewer bytes than the reply had announced.
    #[error("the file's bytes do not add up to its length")]
    Length,
}

/// The body of a WebDAV reply. It is either complete or ends in an error.
pub struct DavBody(Source);

enum Source {
    Whole(Bytes),
    Pieces { pieces: BoxStream<'static, Result<Bytes, DriveError>>, remaining: Option<u64> },
}

impl DavBody {
    pub(crate) fn whole(bytes: impl Into<Bytes>) -> Self {
        Self(Source::Whole(bytes.into()))
    }

    /// Pieces that must come to exactly `length` bytes, where that is given.
    pub(crate) fn streamed(
        pieces: BoxStream<'static, Result<Bytes, DriveError>>,
        length: Option<u64>,
    ) -> Self {
        Self(Source::Pieces { pieces, remaining: length })
    }

    fn remaining(&self) -> Option<u64> {
        match &self.0 {
            Source::Whole(bytes) => Some(bytes.len() as u64),
            Source::Pieces { remaining, .. } => *remaining,
        }
    }

    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, BodyError>> {
        if self.is_end_stream() {
            return Poll::Ready(Ok(None));
        }
        let (pieces, remaining) = match &mut self.0 {
            Source::Whole(bytes) => return Poll::Ready(Ok(Some(std::mem::take(bytes)))),
            Source::Pieces { pieces, remaining } => (pieces, remaining),
        };
        let piece = ready!(pieces.poll_next_unpin(context)).transpose()?;
        if let Some(remaining) = remaining {
            let rest = piece.as_ref().and_then(|piece| remaining.checked_sub(piece.len() as u64));
            *remaining = rest.ok_or(BodyError::Length)?;
        }
        Poll::Ready(Ok(piece))
    }
}

impl Body for DavBody {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let piece = ready!(self.poll_piece(context));
        if let Err(error) = &piece {
            tracing::warn!(%error, "a WebDAV reply was cut short");
        }
        if !matches!(piece, Ok(Some(_))) {
            // A stream that has ended must not be polled again.
            self.0 = Source::Whole(Bytes::new());
        }
        Poll::Ready(piece.map(|piece| piece.map(Frame::data)).transpose())
    }

    fn is_end_stream(&self) -> bool {
        self.remaining() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.remaining().map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    async fn collect(length: Option<u64>) -> Result<Bytes, BodyError> {
        let pieces = futures_util::stream::iter(["ab", "cd"].map(|piece| Ok(Bytes::from(piece))));
        Ok(DavBody::streamed(pieces.boxed(), length).collect().await?.to_bytes())
    }

    #[tokio::test]
    async fn a_file_of_the_wrong_length_ends_in_an_error_and_is_never_padded() {
        assert_eq!(collect(Some(4)).await.unwrap(), "abcd");
        assert_eq!(collect(None).await.unwrap(), "abcd");
        assert!(matches!(collect(Some(5)).await, Err(BodyError::Length)));
        assert!(matches!(collect(Some(3)).await, Err(BodyError::Length)));
    }
}
