//! The routes through requests, as devices make them, on a member in memory.

mod moving;
mod pairing;
mod reads;
mod uploads;
mod v1;
mod watches;
mod workers;

use std::cell::Cell;
use std::net::IpAddr;

use bytes::Bytes;
use http::Request;
use serde::de::DeserializeOwned;

use super::memory::at_once;
use super::{Body, Gateway, Host, MemoryHost, Origin, Reply};
use crate::wire::{AskReceipt, CellView};
use crate::{
    Answer, Applicant, Certificate, Change, Code, Command, Enrollee, Genesis, Hash, IdentityId, LinkView,
    Proof, Purpose, Refusal, Rid, Saved, Sealed, Signer, Target, canonical,
};

/// `ann:secret`.
const BASIC: &str = "Basic YW5uOnNlY3JldA==";

struct Home(Gateway<MemoryHost>);

/// A device, enrolled or not, with a certificate from its root key.
struct Device {
    root: Signer,
    key: Signer,
    purpose: Purpose,
    sequence: Cell<u64>,
}

/// A body that must not be read.
struct Unread;

impl Body for Unread {
    async fn read(self, _: usize) -> Result<Bytes, Refusal> {
        panic!("the body was read")
    }
}

/// `line` is a method and a target.
fn request(line: &str, body: impl Into<Bytes>) -> Request<Bytes> {
    let (method, uri) = line.split_once(' ').unwrap();
    Request::builder().method(method).uri(uri).body(body.into()).unwrap()
}

fn outcome<T: DeserializeOwned>(status: http::StatusCode, body: &[u8]) -> Result<T, Code> {
    if status.as_u16() < 400 {
        return Ok(serde_json::from_slice(body).unwrap());
    }
    let refusal: Refusal = serde_json::from_slice(body).unwrap();
    assert_eq!(refusal.err.status(), status);
    Err(refusal.err)
}

fn saved(number: u8, frames: &[u8]) -> Saved {
    let frames = frames.iter().map(|frame| Rid([*frame; 32])).collect();
    Saved { head: Hash::of(&[number]), rid: Rid([number; 32]), frames, size: 1, class: String::new() }
}

fn create(cell: &str, saved: Saved) -> Change {
    let (cell, shelf) = (cell.to_owned(), "shelf".to_owned());
    Change::Create { cell, parent: None, shelf, title: Sealed::default(), keys: Sealed::default(), saved }
}

impl Device {
    fn new(root: u8, key: u8) -> Self {
        Self {
            root: Signer::from_seed(&[root; 32]),
            key: Signer::from_seed(&[key; 32]),
            purpose: Purpose::Device,
            sequence: Cell::new(0),
        }
    }

    fn identity(&self) -> IdentityId {
        self.root.key().identity()
    }

    fn certificate(&self) -> Certificate {
        Certificate::issue(&self.root, self.purpose, self.key.key())
    }

    fn genesis(&self) -> Vec<u8> {
        let phrase = Signer::from_seed(&Hash::of(&self.root.key().0).0);
        let recovery = Certificate::issue(&self.root, Purpose::Recovery, phrase.key());
        let device =
            Enrollee { certificate: self.certificate(), name: Sealed::default(), platform: "linux".into() };
        canonical::text(&Genesis { root: self.root.key(), recovery, devices: vec![device] })
    }

    fn applicant(&self) -> Applicant {
        let platform = if self.purpose == Purpose::Worker { Applicant::WORKER } else { "linux" };
        Applicant { key: self.key.key(), exchange: self.key.key(), platform: platform.into() }
    }

    fn approval(&self) -> Change {
        Change::Approve {
            code: self.applicant().code(),
            certificate: self.certificate(),
            grant: Sealed(vec![7]),
        }
    }

    fn revocation(&self) -> Change {
        Change::Revoke { device: self.key.key().device() }
    }

    fn sign(&self, mut request: Request<Bytes>, time: u64) -> Request<Bytes> {
        let uri = request.uri().to_string();
        let target = Target { method: request.method().as_str(), uri: &uri, body: Hash::of(request.body()) };
        let proof = Proof::sign(&self.key, self.root.key(), self.certificate(), time, target);
        request.headers_mut().extend(proof.to_headers());
        request
    }
}

impl Home {
    /// A directory with one identity, and the first device of that.
    fn new() -> (Self, Device) {
        let home = Self(Gateway::new(MemoryHost::new(|| 1_800_000_000_000)));
        home.host().add_account("ann", "secret");
        let first = home.found(Device::new(1, 2));
        (home, first)
    }

    fn host(&self) -> &MemoryHost {
        self.0.host()
    }

    fn found(&self, device: Device) -> Device {
        let mut request = request("POST /v2/identities", device.genesis());
        request.headers_mut().insert("authorization", BASIC.parse().unwrap());
        assert_eq!(self.verdict(request), Code::Ok);
        device
    }

    fn send<T: DeserializeOwned>(&self, request: Request<Bytes>) -> Result<T, Code> {
        let response = self.0.call(request);
        outcome(response.status(), response.body())
    }

    /// The code of an answer or of a refusal.
    fn verdict(&self, request: Request<Bytes>) -> Code {
        self.send::<Answer>(request).map_or_else(|code| code, |answer| answer.code)
    }

    /// The reply itself, with no duties done afterwards.
    fn reply(&self, request: Request<Bytes>, body: impl Body, address: &str) -> Reply<Bytes> {
        let origin = Origin { address: address.parse::<IpAddr>().unwrap(), tls: false };
        at_once(self.0.handle(&request.into_parts().0, body, origin))
    }

    fn signed(&self, device: &Device, line: &str, body: impl Into<Bytes>) -> Request<Bytes> {
        device.sign(request(line, body), self.host().now())
    }

    fn ask<T: DeserializeOwned>(&self, device: &Device, line: &str) -> Result<T, Code> {
        self.send(self.signed(device, line, ""))
    }

    fn refusal(&self, device: &Device, line: &str) -> Option<Code> {
        self.ask::<serde_json::Value>(device, line).err()
    }

    fn command(&self, device: &Device, change: Change) -> Request<Bytes> {
        let command =
            Command::new(&self.host().cluster().unwrap(), device.identity(), self.host().now(), change);
        request("POST /v2/cluster/api", command.after("session", device.sequence.get()).sign(&device.key))
    }

    fn change(&self, device: &Device, change: Change) -> Code {
        let answer = self.send::<Answer>(self.command(device, change));
        device.sequence.set(device.sequence.get() + u64::from(answer.as_ref().is_ok_and(|it| it.recorded)));
        answer.map_or_else(|code| code, |answer| answer.code)
    }

    fn frame_upload(&self, device: &Device, rid: u8, bytes: &'static [u8]) -> Request<Bytes> {
        self.signed(
            device,
            &format!("PUT /v2/frames/shelf/{}?sha256={}", Rid([rid; 32]), Hash::of(bytes)),
            bytes,
        )
    }

    fn put(&self, device: &Device, rid: u8, bytes: &'static [u8]) -> Result<(), Code> {
        self.send::<serde_json::Value>(self.frame_upload(device, rid, bytes)).map(drop)
    }

    fn receipt(&self, device: &Device, saved: &Saved) -> Code {
        let ask = AskReceipt { shelf: "shelf".into(), saved: saved.clone() };
        self.verdict(self.signed(device, "POST /v2/receipts", canonical::text(&ask)))
    }

    /// Makes the cell `thesis`, with the frame 1.
    fn with_cell(&self, device: &Device) {
        self.put(device, 1, b"frame").unwrap();
        assert_eq!(self.receipt(device, &saved(1, &[])), Code::Ok);
        assert_eq!(self.change(device, create("thesis", saved(1, &[]))), Code::Ok);
    }

    fn expiry(&self, device: &Device) -> u64 {
        self.ask::<CellView>(device, "GET /v1/dir/cells/thesis").unwrap().cell.lease.expires
    }

    fn apply(&self, new: &Device) -> LinkView {
        self.send(request("POST /v1/link/requests", canonical::text(&new.applicant()))).unwrap()
    }

    fn bind(&self, by: &Device, new: &Device) -> Result<LinkView, Code> {
        self.ask(by, &format!("POST /v2/joins/{}", new.applicant().code()))
    }

    fn poll(&self, new: &Device) -> Result<LinkView, Code> {
        self.send(request(&format!("GET /v1/link/requests/{}?wait=1000", new.applicant().code()), ""))
    }

    fn pair(&self, by: &Device, new: Device) -> Device {
        self.apply(&new);
        self.bind(by, &new).unwrap();
        assert_eq!(self.change(by, new.approval()), Code::Ok);
        new
    }
}
