//! HTTP requests to the witness: adoption, release and its bucket.

use std::sync::atomic::Ordering;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use covey_acn::NodeUrl;
use covey_directory::limits::FRAME_BYTES;
use covey_directory::witness::{ADOPT, Adoption, Errand, FORMAT, Keys, Pass};
use covey_directory::{Code, FrameName, Hash, Refusal};
use http::header::{AUTHORIZATION, HOST};
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Body;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::line::{SILENT, unreadable};
use super::{Line, Witness};
use crate::host::unavailable;

const MESSAGE_CHARS: usize = 300;
/// The slowest line on which a frame still gets through, as for a device.
const SLOWEST_BYTES_A_SECOND: u64 = 16 << 10;

impl Witness {
    pub(crate) async fn put(&self, name: &FrameName, frame: Bytes, sha256: Hash) -> Result<(), Refusal> {
        self.run(&Errand::Put(name.clone(), sha256), frame).await.map(drop)
    }

    pub(crate) async fn get(&self, name: &FrameName) -> Result<Bytes, Refusal> {
        self.run(&Errand::Get(name.clone()), Bytes::new()).await
    }

    /// The SHA-256 that a frame was stored with, if the bucket has it.
    pub(crate) async fn find(&self, name: &FrameName) -> Result<Option<Hash>, Refusal> {
        let found = self.run(&Errand::Find(name.clone()), Bytes::new()).await?;
        serde_json::from_slice(&found).map_err(|_| out_of_reach(unreadable()))
    }

    /// The next few frames whose names begin with `prefix`.
    pub(crate) async fn list(&self, prefix: &str, after: &str) -> Result<Vec<FrameName>, Refusal> {
        let errand = Errand::List { prefix: prefix.to_owned(), after: after.to_owned() };
        let page = serde_json::from_slice::<Keys>(&self.run(&errand, Bytes::new()).await?);
        page.ok().and_then(|page| page.names()).ok_or_else(|| out_of_reach(unreadable()))
    }

    pub(super) async fn release(&self) -> Result<(), Refusal> {
        self.run(&Errand::Release, Bytes::new()).await.map(drop)
    }

    pub(super) async fn adopt(&self, url: &NodeUrl, password: &str) -> Result<(), Refusal> {
        let (cluster, roster) = self.roster();
        let body = serde_json::to_vec(&Adoption { format: FORMAT, cluster, roster }).map_err(unavailable)?;
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("admin:{password}")));
        let target = (Method::POST, ADOPT.to_owned());
        match self.call(url, target, (AUTHORIZATION.as_str(), login), body.into()).await? {
            // Any web server might answer 200.
            Ok(body) if body.trim_ascii() == b"{}" => Ok(()),
            Ok(_) => Err(out_of_reach(unreadable())),
            // Which is not to say that the administrator's own login has failed.
            Err(refusal) if refusal.err == Code::Unauthorized => Err(Refusal::new(
                Code::BadRequest,
                "the witness refuses this password; give the COVEY_ADMIN_PASSWORD that it was deployed with",
            )),
            Err(refusal) => Err(Refusal::new(refusal.err, format_args!("the witness refuses: {refusal}"))),
        }
    }

    /// A witness that has just woken knows no line from before, so a refusal is worth one try on the next.
    async fn run(&self, errand: &Errand, body: Bytes) -> Result<Bytes, Refusal> {
        let mut spent = None;
        loop {
            let line = self.line_after(spent.as_ref()).await?;
            let number = self.0.errands.fetch_add(1, Ordering::Relaxed);
            let (key, signature) = self.sign(&errand.text(line.challenge, number));
            let pass = (Pass::HEADER, Pass { key, number, signature }.value());
            match self.call(&line.url, errand.target(), pass, body.clone()).await? {
                Ok(body) => return Ok(body),
                Err(refusal) if refusal.err == Code::Unauthorized && spent.is_none() => spent = Some(line),
                Err(refusal) if matches!(refusal.err, Code::NotFound | Code::Exists) => return Err(refusal),
                Err(refusal) => return Err(unavailable(format_args!("the witness refuses: {refusal}"))),
            }
        }
    }

    /// The open line. If that is `spent`, or there is none, waits a moment for the next.
    async fn line_after(&self, spent: Option<&Line>) -> Result<Line, Refusal> {
        let is_new = |line: &Result<Line, String>| line.as_ref().is_ok_and(|line| Some(line) != spent);
        let mut lines = self.0.line.subscribe();
        if !is_new(&lines.borrow()) {
            self.0.redial.notify_one();
            let _has_come = timeout(2 * self.0.timing.election, lines.wait_for(is_new)).await.is_ok();
        }
        lines.borrow().clone().map_err(out_of_reach)
    }

    /// One request on a connection of its own. The inner result is the witness's verdict.
    async fn call(
        &self,
        url: &NodeUrl,
        (method, target): (Method, String),
        (name, value): (&str, String),
        body: Bytes,
    ) -> Result<Result<Bytes, Refusal>, Refusal> {
        let request = Request::builder().method(method).uri(format!("{}{target}", url.path()));
        let request = request.header(HOST, url.authority()).header(name, value).body(Full::new(body));
        let (request, stream) = (request.map_err(out_of_reach)?, self.dial(url).await.map_err(out_of_reach)?);
        match exchange(stream, request, self.0.timing.request_timeout).await.map_err(out_of_reach)? {
            (StatusCode::OK, body) => Ok(Ok(body)),
            (_, body) => {
                Ok(Err(tamed(serde_json::from_slice(&body).map_err(|_| out_of_reach(unreadable()))?)))
            }
        }
    }
}

/// Each way may take `patience`, and what its bytes need on the slowest line.
async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
    patience: Duration,
) -> Result<(StatusCode, Bytes), Box<dyn std::error::Error + Send + Sync>> {
    let limit = |bytes: Option<u64>| {
        let bytes = bytes.unwrap_or(u64::MAX).min(FRAME_BYTES as u64);
        patience + Duration::from_secs(bytes / SLOWEST_BYTES_A_SECOND)
    };
    let (mut sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
    let _driver = AbortOnDropHandle::new(tokio::spawn(driver));
    let sent = timeout(limit(request.size_hint().exact()), sender.send_request(request));
    let (head, body) = sent.await.map_err(|_| SILENT)??.into_parts();
    let received = timeout(limit(body.size_hint().exact()), Limited::new(body, FRAME_BYTES).collect());
    Ok((head.status, received.await.map_err(|_| SILENT)??.to_bytes()))
}

/// Its words end up in logs and on terminals.
pub(super) fn tamed(refusal: Refusal) -> Refusal {
    let message = refusal.message.chars().filter(|letter| !letter.is_control()).take(MESSAGE_CHARS);
    Refusal::new(refusal.err, message.collect::<String>())
}

fn out_of_reach(cause: impl std::fmt::Display) -> Refusal {
    unavailable(format_args!("the witness cannot be reached: {cause}"))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
    use tokio::time::sleep;

    use super::*;

    const PIECE: usize = 32 << 10;

    const PAUSE: Duration = Duration::from_millis(2);

    #[tokio::test]
    async fn a_frame_may_take_longer_than_the_patience_each_way() {
        let (near, mut far) = duplex(PIECE);
        let _witness = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut piece = vec![0; PIECE];
            for _ in 0..32 {
                sleep(PAUSE).await;
                far.read_exact(&mut piece).await.unwrap();
            }
            far.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 1048576\r\n\r\n").await.unwrap();
            for _ in 0..32 {
                sleep(PAUSE).await;
                far.write_all(&piece).await.unwrap();
            }
            std::future::pending::<()>().await;
        }));
        let request = Request::put("/").body(Full::new(vec![0; 32 * PIECE].into())).unwrap();
        assert_eq!(exchange(near, request, PAUSE).await.unwrap().1.len(), 32 * PIECE);
    }

    #[tokio::test]
    async fn a_silent_witness_is_given_up() {
        let (near, _far) = duplex(PIECE);
        assert_eq!(exchange(near, Request::default(), PAUSE).await.unwrap_err().to_string(), SILENT);
    }
}
