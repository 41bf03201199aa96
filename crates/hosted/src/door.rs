//! From a request to the directory's routes or the witness's, and from their reply to outputs.

use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;

use bytes::Bytes;
use covey_directory::limits::{COMMAND_BYTES, FRAME_BYTES};
use covey_directory::witness::{self, Chore, Keys, Witness};
use covey_directory::{Body, Code, Gateway, IdentityId, Origin, Refusal, Reply};
use http::header::{CONTENT_LENGTH, UPGRADE};
use http::request::Parts;
use http::{Method, StatusCode};
use serde_json::json;

use crate::bucket::{self, Part};
use crate::events::{Errand, Output, Request};
use crate::host::Hosted;
use crate::world::{SECOND, State, World, unavailable};
use crate::{codec, login, watch};

/// How long a body may wait for room, and then take to arrive.
const PATIENCE: u64 = 60 * SECOND;
/// Only a sender that has proved itself gets to send a frame, and may do so over a slow line.
const FRAME_PATIENCE: u64 = 600 * SECOND;
/// For all the small bodies that are being received or handled, and for all the frames.
const ROOM: [usize; 2] = [8 << 20, 2 * FRAME_BYTES];

/// In place of `covey directory ceiling`, which takes a node.
const CEILING: &str = "/admin/ceiling";

#[derive(serde::Deserialize)]
struct Ceiling {
    identity: IdentityId,
    bytes: u64,
}

struct Call<'a> {
    gateway: &'a Gateway<Hosted>,
    world: &'a World,
    id: u64,
    head: Parts,
    origin: Origin,
}

/// Answers one request, once.
pub(crate) async fn serve(gateway: Rc<Gateway<Hosted>>, request: Request) {
    let (world, id) = (&*gateway.host().0, request.id);
    let answered = async { Call::new(&gateway, request)?.answer().await };
    if let Err(refusal) = answered.await {
        respond(world, id, refusal.err.status(), refusal.to_json());
    }
    world.state().reserved.iter_mut().for_each(|reserved| _ = reserved.remove(&id));
}

fn respond(world: &World, id: u64, status: StatusCode, json: Vec<u8>) {
    world.state().outputs.push((Output::Respond { id, status: status.as_u16() }, json.into()));
}

fn ok(value: &impl serde::Serialize) -> Reply<Part> {
    Reply::Json(StatusCode::OK, codec::json(value))
}

impl<'a> Call<'a> {
    fn new(gateway: &'a Gateway<Hosted>, request: Request) -> Result<Self, Refusal> {
        let Request { id, method, target, headers, address, tls } = request;
        let head = http::Request::builder().method(&*method).uri(target);
        let head = headers
            .into_iter()
            .fold(head, |head, (name, value)| head.header(name, value.as_bytes()))
            .body(());
        let (head, ()) = head.map_err(|cause| Refusal::new(Code::BadRequest, cause))?.into_parts();
        let origin = Origin { address: address.parse().unwrap_or(IpAddr::V4(Ipv4Addr::UNSPECIFIED)), tls };
        Ok(Self { gateway, world: &gateway.host().0, id, head, origin })
    }

    async fn answer(&self) -> Result<(), Refusal> {
        let (&Self { gateway, world, id, .. }, path) = (self, self.head.uri.path());
        let is_witness = world.state().witness.cluster().is_some();
        let reply = match (&self.head.method, path) {
            _ if world.password.is_none() => {
                return Err(unavailable(
                    "this hosted member has no password; set its secret COVEY_ADMIN_PASSWORD",
                ));
            }
            (_, "/healthz") => ok(&json!({})),
            (&Method::POST, witness::ADOPT) => self.adopt().await?,
            (&Method::GET, witness::LINE) => return self.open_line(),
            _ if path.starts_with(witness::PREFIX) => self.run_errand().await?,
            _ if is_witness => return Err(Witness::no_door()),
            (&Method::POST, CEILING) => self.raise_ceiling().await?,
            _ => gateway.handle(&self.head, self, self.origin).await,
        };
        match reply {
            Reply::Json(status, json) => respond(world, id, status, json),
            Reply::Frame(Part { key, range }) => {
                let (offset, length) = (range.start, range.end.saturating_sub(range.start));
                world.state().emit(Output::Stream { id, key, offset, length });
            }
            Reply::Watch(watch) => {
                self.require_upgrade()?;
                watch::run(gateway, id, watch).await?;
            }
        }
        Ok(())
    }

    fn require_upgrade(&self) -> Result<(), Refusal> {
        if self.head.headers.get(UPGRADE).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket")) {
            return Ok(());
        }
        let message = "this route is a WebSocket; if you opened one, let your proxy pass upgrades on";
        Err(Refusal::new(Code::BadRequest, message))
    }

    async fn adopt(&self) -> Result<Reply<Part>, Refusal> {
        login::check(self.world, &self.head.headers, self.origin.address)?;
        let body = self.read(witness::MESSAGE_BYTES).await?;
        let State { witness, is_empty, .. } = &mut *self.world.state();
        witness.adopt(&body, *is_empty).map(|()| ok(&json!({})))
    }

    async fn raise_ceiling(&self) -> Result<Reply<Part>, Refusal> {
        login::check(self.world, &self.head.headers, self.origin.address)?;
        let Ceiling { identity, bytes } = serde_json::from_slice(&self.read(COMMAND_BYTES).await?)
            .map_err(|cause| Refusal::new(Code::BadRequest, cause))?;
        Ok(ok(&self.gateway.raise_ceiling(identity, bytes).await?))
    }

    fn open_line(&self) -> Result<(), Refusal> {
        self.require_upgrade()?;
        let mut state = self.world.state();
        state.emit(Output::Accept { id: self.id, limit: witness::HELLO_BYTES });
        state.witness.connect(self.id);
        Ok(())
    }

    async fn run_errand(&self) -> Result<Reply<Part>, Refusal> {
        let chore = self.world.state().witness.admit(&self.head)?;
        Ok(match chore {
            Chore::Put { key, sha256 } => {
                bucket::put(self.world, key, self.read(FRAME_BYTES).await?, sha256).await?;
                ok(&json!({}))
            }
            Chore::Get { key } => Reply::Frame(bucket::part(self.world, key, 0..u64::MAX).await?),
            Chore::List { prefix, after } => {
                ok(&Keys { keys: bucket::list(self.world, prefix, after).await? })
            }
            Chore::Find { key } => ok(&bucket::hash(self.world, key).await?),
            Chore::Done => ok(&json!({})),
        })
    }
}

impl Body for &Call<'_> {
    async fn read(self, limit: usize) -> Result<Bytes, Refusal> {
        let (&Call { world, id, .. }, is_frame) = (self, limit >= FRAME_BYTES);
        let declared = self.head.headers.get(CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok());
        let length = declared.map_or(limit, |bytes: u64| bytes.try_into().unwrap_or(usize::MAX));
        if length > limit {
            return Err(Refusal::too_large(limit));
        }
        let room = world.within(PATIENCE, |state| {
            let (reserved, room) = (&mut state.reserved[usize::from(is_frame)], ROOM[usize::from(is_frame)]);
            (reserved.values().sum::<usize>() + length <= room).then(|| reserved.insert(id, length))
        });
        room.await.ok_or(Code::TooMany)?;
        let millis = if is_frame { FRAME_PATIENCE } else { PATIENCE };
        let errand = Errand::ReadBody { id, limit: length, millis };
        match world.send_for(errand, Bytes::new(), millis + SECOND).await {
            Ok((true, body)) => Ok(body),
            Ok((false, _)) => Err(Refusal::too_large(limit)),
            Err(_) => Err(Refusal::new(Code::BadRequest, "the body stopped short; send it again")),
        }
    }
}
