//! A device that speaks the directory's protocol itself, so that it can sign ahead of time.

use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use covey_directory::wire::{AskReceipt, CellView, Info};
use covey_directory::{
    Answer, Certificate, Change, Code, Command, Enrollee, Genesis, Hash, Key, Proof, Purpose, Rid, Saved,
    Sealed, Signer, Target,
};
use http::HeaderMap;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use crate::client::Client;
use crate::error::Error;

/// Whoever creates a cell holds it at this fence.
const FENCE: u64 = 1;

/// The only device of a new identity.
pub(super) struct Device {
    cluster: String,
    root: Key,
    certificate: Certificate,
    signer: Signer,
}

impl Device {
    pub(super) async fn found(client: &mut Client) -> Result<Self, Error> {
        let Info { cluster, .. } = client.json("GET", "/v2/cluster/info", None).await?;
        let [root, recovery, signer] = [(); 3].map(|()| Signer::from_seed(&rand::random()));
        let certificate = Certificate::issue(&root, Purpose::Device, signer.key());
        let genesis = Genesis {
            root: root.key(),
            recovery: Certificate::issue(&root, Purpose::Recovery, recovery.key()),
            devices: vec![Enrollee { certificate, name: sealed::<64>(), platform: "bench".to_owned() }],
        };
        require_ok("an identity", &client.json("POST", "/v2/identities", Some(json!(genesis))).await?)?;
        Ok(Self { cluster, root: root.key(), certificate, signer })
    }

    /// Makes a cell by the usual steps: a frame, its receipt, and the command.
    pub(super) async fn create_cell(&self, client: &mut Client, number: usize) -> Result<Holder<'_>, Error> {
        let (name, rid, frame) = (format!("{number:032}"), Rid(rand::random()), sealed::<256>().0);
        let head = Hash::of(&frame);
        let upload = format!("/v2/frames/{name}/{rid}?sha256={head}");
        self.prove::<IgnoredAny>(client, "PUT", &upload, frame).await?;

        let saved = Saved { head, rid, frames: Vec::new(), size: 0, class: "bench".to_owned() };
        let ask = json!(AskReceipt { shelf: name.clone(), saved: saved.clone() }).to_string();
        require_ok("a receipt", &self.prove(client, "POST", "/v2/receipts", ask.into_bytes()).await?)?;

        let (cell, shelf, title, keys) = (name.clone(), name.clone(), sealed::<128>(), sealed::<128>());
        let mut holder = Holder { device: self, name, answered: 0 };
        let create = holder.sign(0, Change::Create { cell, parent: None, shelf, title, keys, saved });
        holder.commit(client, create).await?;
        Ok(holder)
    }

    async fn prove<T: DeserializeOwned>(
        &self,
        client: &mut Client,
        method: &str,
        uri: &str,
        body: Vec<u8>,
    ) -> Result<T, Error> {
        client.signed(method, uri, self.proof(method, uri, &body), body.into()).await
    }

    fn proof(&self, method: &str, uri: &str, body: &[u8]) -> HeaderMap {
        let target = Target { method, uri, body: Hash::of(body) };
        Proof::sign(&self.signer, self.root, self.certificate, now(), target).to_headers()
    }
}

/// One session, and the one cell that it renews.
pub(super) struct Holder<'a> {
    device: &'a Device,
    /// Of both.
    name: String,
    /// The sequence of the last answer.
    answered: u64,
}

impl Holder<'_> {
    /// The session's next commands. Those that are never sent do no harm.
    pub(super) fn sign_renewals(&self, count: usize) -> Vec<Bytes> {
        let renewal = |last| self.sign(last, Change::Heartbeat { cell: self.name.clone(), fence: FENCE });
        (self.answered..).take(count).map(renewal).collect()
    }

    /// Sends the session's next command, which must be recorded and leave the lease live.
    pub(super) async fn commit(&mut self, client: &mut Client, command: Bytes) -> Result<(), Error> {
        let answer: Answer = client.signed("POST", "/v2/cluster/api", HeaderMap::new(), command).await?;
        require_ok("a command", &answer)?;
        let is_held = answer.cell.is_some_and(|cell| cell.fence == FENCE && cell.expires > answer.now);
        if !(answer.recorded && is_held) {
            return Err(Error::WrongAnswer("a recorded command and a live lease"));
        }
        self.answered += 1;
        Ok(())
    }

    pub(super) fn sign_read(&self) -> Read {
        let uri = format!("/v1/dir/cells/{}", self.name);
        Read { proof: self.device.proof("GET", &uri, &[]), uri, cell: self.name.clone() }
    }

    fn sign(&self, last: u64, change: Change) -> Bytes {
        let Device { cluster, root, signer, .. } = self.device;
        Command::new(cluster, root.identity(), now(), change).after(&self.name, last).sign(signer).into()
    }
}

/// A signed request for one cell, which can be sent many times.
pub(super) struct Read {
    uri: String,
    proof: HeaderMap,
    cell: String,
}

impl Read {
    pub(super) async fn send(&self, client: &mut Client) -> Result<(), Error> {
        let CellView { cell, .. } = client.signed("GET", &self.uri, self.proof.clone(), Bytes::new()).await?;
        let is_right = cell.id == self.cell && cell.lease.fence == FENCE;
        is_right.then_some(()).ok_or(Error::WrongAnswer("the cell that was asked for"))
    }
}

fn require_ok(what: &'static str, answer: &Answer) -> Result<(), Error> {
    (answer.code == Code::Ok).then_some(()).ok_or(Error::Verdict { what, code: answer.code })
}

/// To a node, random bytes are as good as encrypted ones.
fn sealed<const BYTES: usize>() -> Sealed {
    Sealed(rand::random::<[u8; BYTES]>().into())
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
