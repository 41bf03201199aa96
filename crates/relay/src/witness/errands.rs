//! HTTP requests to the witness: adoption, release and its bucket.

use std::sync::atomic::Ordering;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use covey_acn::NodeUrl;
use covey_directory::limits::FRAME_BYTES;
use covey_directory::witness::{ADOPT, Adoption, Errand, FORMAT, Keys, Pass};
use covey_directory::{Code, FrameName, Hash, Refusal};
use http::header::{AUTHORIZATION, HOST};
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::line::unreadable;
use super::{Line, Witness};
use crate::host::unavailable;

const MESSAGE_CHARS: usize = 300;

impl Witness {
    pub(crate) async fn put(&self, name: &FrameName, frame: Bytes, sha256: Hash) -> Result<(), Refusal> {
        self.run(&Errand::Put(name.clone(), sha256), frame).await.map(drop)
    }

    pub(crate) async fn get(&self, name: &FrameName) -> Result<Bytes, Refusal> {
        self.run(&Errand::Get(name.clone()), Bytes::new()).await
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
        let exchange = async {
            let (mut sender, driver) = http1::handshake(TokioIo::new(self.dial(url).await?)).await?;
            let _driver = AbortOnDropHandle::new(tokio::spawn(driver));
            let (head, body) = sender.send_request(request?).await?.into_parts();
            let body = Limited::new(body, FRAME_BYTES).collect().await?.to_bytes();
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>((head.status, body))
        };
        let answered = timeout(self.0.timing.request_timeout, exchange).await;
        match answered.map_err(|_| out_of_reach("it does not answer"))?.map_err(out_of_reach)? {
            (StatusCode::OK, body) => Ok(Ok(body)),
            (_, body) => {
                Ok(Err(tamed(serde_json::from_slice(&body).map_err(|_| out_of_reach(unreadable()))?)))
            }
        }
    }
}

/// Its words end up in logs and on terminals.
pub(super) fn tamed(refusal: Refusal) -> Refusal {
    let message = refusal.message.chars().filter(|letter| !letter.is_control()).take(MESSAGE_CHARS);
    Refusal::new(refusal.err, message.collect::<String>())
}

fn out_of_reach(cause: impl std::fmt::Display) -> Refusal {
    unavailable(format_args!("the witness cannot be reached: {cause}"))
}
