//! A device that is nothing but its keys, and makes the directory's requests one by one.

use std::net::TcpStream;

use covey_directory::wire::{AskReceipt, Info, Notice, SessionView};
use covey_directory::{
    Answer, Applicant, Certificate, Change, Code, Command, DeviceId, Enrollee, Genesis, Hash, LinkView,
    Proof, Purpose, Refusal, Rid, Saved, Sealed, Signer, Target,
};
use covey_model::Time;
use http::HeaderMap;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use crate::harness::{Node, PATIENCE, Request, Response, until_some};

pub(crate) struct DeviceSigner {
    root: Signer,
    key: Signer,
}

fn now() -> u64 {
    Time::now().millis().try_into().unwrap()
}

fn new_key() -> Signer {
    Signer::from_seed(&rand::random())
}

/// Sends a request again for as long as the directory has no leader, as after a start on a busy machine.
fn persist(request: impl Fn() -> Request) -> Response {
    let is_final = |it: &Response| it.status != 503 || !it.text().contains("directory");
    until_some("the directory answers", || Some(request().send()).filter(is_final))
}

#[track_caller]
pub(super) fn refusal(response: Response) -> Refusal {
    serde_json::from_slice(&response.body).unwrap_or_else(|_| panic!("no refusal: {}", response.text()))
}

impl DeviceSigner {
    /// A device of an identity that no directory knows.
    pub(crate) fn stranger() -> Self {
        Self { root: new_key(), key: new_key() }
    }

    /// The first device of a new identity.
    pub(crate) fn first(node: &Node, user: &str, password: &str) -> Self {
        let device = Self::stranger();
        assert_eq!(device.found(node, user, password).json::<Answer>().code, Code::Ok);
        device
    }

    pub(super) fn found(&self, node: &Node, user: &str, password: &str) -> Response {
        let recovery = Certificate::issue(&self.root, Purpose::Recovery, new_key().key());
        let device =
            Enrollee { certificate: self.certificate(), name: Sealed::default(), platform: "test".into() };
        let genesis =
            serde_json::to_vec(&Genesis { root: self.root.key(), recovery, devices: vec![device] }).unwrap();
        persist(|| Request::new(node.port(), "POST", "/v2/identities").login(user, password).body(&genesis))
    }

    /// Another device of the same identity, which asks `node` to be paired.
    pub(crate) fn applicant(&self, node: &Node) -> Self {
        let device = Self { root: self.root.clone(), key: new_key() };
        device.apply(node);
        device
    }

    pub(super) fn apply(&self, node: &Node) {
        let body = serde_json::to_vec(&self.application()).unwrap();
        Request::new(node.port(), "POST", "/v1/link/requests").body(body).send().ok();
    }

    fn application(&self) -> Applicant {
        Applicant { key: self.key.key(), exchange: self.key.key(), platform: "test".into() }
    }

    pub(super) fn poll(&self, node: &Node, wait: u64) -> Request {
        Request::new(
            node.port(),
            "GET",
            &format!("/v1/link/requests/{}?wait={wait}", self.application().code()),
        )
    }

    pub(crate) fn id(&self) -> DeviceId {
        self.key.key().device()
    }

    pub(crate) fn bind(&self, node: &Node, new: &Self) {
        assert!(
            self.ask(node, "POST", &format!("/v2/joins/{}", new.application().code()), b"")
                .json::<LinkView>()
                .bound
        );
    }

    pub(crate) fn approve(&self, node: &Node, new: &Self) {
        let (code, certificate) = (new.application().code(), new.certificate());
        self.change(node, Change::Approve { code, certificate, grant: Sealed(b"grant".to_vec()) });
    }

    pub(crate) fn revoke(&self, node: &Node, other: &Self) {
        self.change(node, Change::Revoke { device: other.id() });
    }

    fn certificate(&self) -> Certificate {
        Certificate::issue(&self.root, Purpose::Device, self.key.key())
    }

    fn proof(&self, method: &str, uri: &str, body: &[u8]) -> HeaderMap {
        let target = Target { method, uri, body: Hash::of(body) };
        Proof::sign(&self.key, self.root.key(), self.certificate(), now(), target).to_headers()
    }

    pub(crate) fn request(&self, node: &Node, method: &str, target: &str, body: &[u8]) -> Request {
        let (request, proof) =
            (Request::new(node.port(), method, target).body(body), self.proof(method, target, body));
        proof
            .iter()
            .fold(request, |request, (name, value)| request.header(name.as_str(), value.to_str().unwrap()))
    }

    pub(super) fn ask(&self, node: &Node, method: &str, target: &str, body: &[u8]) -> Response {
        persist(|| self.request(node, method, target, body))
    }

    /// The bytes of the command after `last`.
    pub(crate) fn command(&self, node: &Node, last: u64, change: Change) -> Vec<u8> {
        let Info { cluster, .. } = Request::new(node.port(), "GET", "/v2/cluster/info").send().json();
        Command::new(&cluster, self.root.key().identity(), now(), change).after("test", last).sign(&self.key)
    }

    #[track_caller]
    pub(super) fn change(&self, node: &Node, change: Change) -> Answer {
        let SessionView { sequence, .. } = self.ask(node, "GET", "/v2/sessions/test", b"").json();
        let command = self.command(node, sequence, change);
        let answer: Answer =
            persist(|| Request::new(node.port(), "POST", "/v2/cluster/api").body(&command)).json();
        assert_eq!(answer.code, Code::Ok);
        answer
    }

    pub(super) fn upload(&self, node: &Node, rid: Rid, bytes: &[u8]) -> Request {
        self.request(node, "PUT", &format!("/v2/frames/shelf/{rid}?sha256={}", Hash::of(bytes)), bytes)
    }

    #[track_caller]
    pub(super) fn put(&self, node: &Node, rid: Rid, bytes: &[u8]) {
        persist(|| self.upload(node, rid, bytes)).ok();
    }

    pub(super) fn get(&self, node: &Node, rid: Rid, query: &str) -> Response {
        self.ask(node, "GET", &format!("/v2/frames/shelf/{rid}{query}"), b"")
    }

    pub(super) fn receipt(&self, node: &Node, saved: &Saved) -> Request {
        let ask = AskReceipt { shelf: "shelf".into(), saved: saved.clone() };
        self.request(node, "POST", "/v2/receipts", &serde_json::to_vec(&ask).unwrap())
    }

    /// Makes the cell `thesis` of frames that are stored.
    pub(super) fn create(&self, node: &Node, saved: Saved) -> Answer {
        assert_eq!(persist(|| self.receipt(node, &saved)).json::<Answer>().code, Code::Ok);
        let (cell, shelf, title, keys) =
            ("thesis".into(), "shelf".into(), Sealed::default(), Sealed::default());
        self.change(node, Change::Create { cell, parent: None, shelf, title, keys, saved })
    }

    pub(super) fn watch(&self, node: &Node, holds: &str) -> Watcher {
        let target = format!("/v1/dir/watch?holds={holds}");
        let mut request = format!("ws://127.0.0.1:{}{target}", node.port()).into_client_request().unwrap();
        request.headers_mut().extend(self.proof("GET", &target, b""));
        let stream = TcpStream::connect(("127.0.0.1", node.port())).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Watcher(tungstenite::client(request, stream).unwrap().0)
    }
}

pub(super) struct Watcher(WebSocket<TcpStream>);

impl Watcher {
    /// The next notice's version, or why the node has closed the socket.
    pub(super) fn next(&mut self) -> Result<u64, String> {
        loop {
            match self.0.read().unwrap() {
                Message::Text(text) => return Ok(serde_json::from_str::<Notice>(&text).unwrap().version),
                Message::Close(frame) => return Err(frame.unwrap().reason.to_string()),
                _ => {}
            }
        }
    }

    pub(super) fn answer_ping(&mut self) {
        assert!(self.0.read().unwrap().is_ping());
        self.0.flush().unwrap();
    }
}
