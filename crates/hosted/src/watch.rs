//! The WebSocket of a watch. A Durable Object can send no ping frame, so a ping is a notice with a nonce in it,
//! which the device sends back.

use covey_directory::limits::RENEWAL;
use covey_directory::{Code, DeviceId, Gateway, IdentityId, Refusal, Watch};
use serde_json::{Value, json};

use crate::codec;
use crate::events::Output;
use crate::host::Hosted;
use crate::world::{State, World};

const MAX_SOCKETS: usize = 512;
const MAX_OF_ONE_DEVICE: usize = 32;

/// A device has nothing to say but pongs.
const MAX_INCOMING_BYTES: usize = 1024;

/// What has happened to one socket.
pub(crate) struct Seat {
    identity: IdentityId,
    device: DeviceId,
    /// The identity's latest version, if that has risen.
    version: u64,
    /// Only a message that echoes this counts, so that none can be sent ahead.
    awaited: Option<String>,
    has_answered: bool,
    pub(crate) is_closed: bool,
}

enum Event {
    Closed,
    Pong,
    Change,
}

impl Seat {
    pub(crate) fn hear(&mut self, message: &[u8]) {
        let message: Value = serde_json::from_slice(message).unwrap_or_default();
        self.has_answered |= self.awaited.take_if(|nonce| message["ping"] == **nonce).is_some();
    }

    pub(crate) fn note(&mut self, identity: IdentityId, version: u64) {
        if identity == self.identity {
            self.version = version;
        }
    }

    fn next(&mut self, told: u64) -> Option<Event> {
        if self.is_closed {
            Some(Event::Closed)
        } else if std::mem::take(&mut self.has_answered) {
            Some(Event::Pong)
        } else {
            (std::mem::take(&mut self.version) > told).then_some(Event::Change)
        }
    }
}

/// Makes request `id` a socket, if there is a seat for it, and serves that to its end.
pub(crate) async fn run(gateway: &Gateway<Hosted>, id: u64, watch: Watch) -> Result<(), Refusal> {
    let world = &gateway.host().0;
    take_seat(&mut world.state(), id, &watch)?;
    let (code, reason) = match serve(gateway, world, id, watch).await {
        Ok(()) => (1001, String::new()),
        Err(Refusal { err, .. }) => {
            let reason = json!(err).as_str().unwrap_or_default().to_owned();
            (if err == Code::Unavailable { 1013 } else { 1008 }, reason)
        }
    };
    world.state().watches.remove(&id);
    world.state().emit(Output::Close { id, code, reason });
    Ok(())
}

fn take_seat(state: &mut State, id: u64, watch: &Watch) -> Result<(), Refusal> {
    let (identity, device) = (watch.sender().identity(), watch.sender().device());
    let own = state.watches.values().filter(|seat| (seat.identity, seat.device) == (identity, device));
    if state.watches.len() >= MAX_SOCKETS || own.count() >= MAX_OF_ONE_DEVICE {
        return Err(Refusal::new(Code::TooMany, "too many watches are open on this relay; close some"));
    }
    let seat = Seat { identity, device, version: 0, awaited: None, has_answered: false, is_closed: false };
    state.watches.insert(id, seat);
    state.emit(Output::Accept { id, limit: MAX_INCOMING_BYTES });
    Ok(())
}

/// Ends without a refusal if the device has gone, or gone quiet.
async fn serve(gateway: &Gateway<Hosted>, world: &World, id: u64, mut watch: Watch) -> Result<(), Refusal> {
    let send =
        |message| world.state().outputs.push((Output::Send { id, text: true }, codec::json(&message).into()));
    // The request was read before its seat began to hear of changes.
    gateway.refresh(&mut watch).await?;
    let (mut told, mut ping_at) = (None, world.now());
    loop {
        let notice = watch.notice();
        if told.replace(notice.version) != Some(notice.version) {
            send(json!(notice));
        }
        match world.until(Some(ping_at), |state| state.watches.get_mut(&id)?.next(notice.version)).await {
            Some(Event::Closed) => return Ok(()),
            Some(Event::Pong) => gateway.renew(&mut watch, world.now()).await?,
            Some(Event::Change) => gateway.refresh(&mut watch).await?,
            None => {
                let (nonce, mut ping) = (hex::encode(&world.state().draw()[..8]), json!(notice));
                ping["ping"] = json!(nonce);
                if world.state().watches.get_mut(&id).is_none_or(|seat| seat.awaited.replace(nonce).is_some())
                {
                    return Ok(());
                }
                ping_at = world.now() + RENEWAL;
                send(ping);
            }
        }
    }
}
