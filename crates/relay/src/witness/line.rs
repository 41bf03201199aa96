//! The WebSocket to the witness. One task keeps it open for as long as the cluster has that witness.

use std::convert::Infallible;

use covey_acn::{NodeUrl, Stream};
use covey_directory::member::Liveness;
use covey_directory::witness::{FORMAT, FromNode, FromWitness, LINE, MESSAGE_BYTES, PING, hello_text};
use covey_directory::{Hash, pack, unpack};
use futures_util::{Sink, SinkExt, StreamExt};
use tokio::time::{Instant, interval_at, sleep, timeout};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use super::{Line, Witness};
use crate::Group;
use crate::group::gather;

pub(super) const NOT_YET: &str = "this node has not reached it yet";
pub(super) const SILENT: &str = "it does not answer";
const READ_BYTES: usize = 16 << 10;

impl Witness {
    /// Runs until it is cancelled.
    pub(crate) async fn attend(self, group: Group) {
        let (mut commits, mut rosters) = (self.0.frames.commits(), self.0.membership.watch());
        loop {
            let url = self.url();
            group.see_witness(url.as_ref().map(|_| Liveness::Quiet));
            self.0.line.send_modify(|line| *line = Err(NOT_YET.to_owned()));
            let keep = async {
                match &url {
                    Some(url) => self.keep_dialling(url, &group).await,
                    None => std::future::pending().await,
                }
            };
            tokio::pin!(keep);
            while self.url() == url {
                tokio::select! {
                    () = &mut keep => {}
                    Ok(()) = commits.changed() => {}
                    Ok(()) = rosters.changed() => {}
                }
            }
        }
    }

    async fn keep_dialling(&self, url: &NodeUrl, group: &Group) {
        let timing = self.0.timing;
        let shortest = timing.election / 10;
        let (mut pause, mut last_open) = (shortest, Instant::now());
        loop {
            let opened = timeout(2 * timing.connect_timeout, self.open(url)).await;
            let cause = match opened.unwrap_or_else(|_| Err(SILENT.to_owned())) {
                Ok((socket, challenge)) => {
                    let since = Instant::now();
                    self.0.line.send_modify(|line| *line = Ok(Line { url: url.clone(), challenge }));
                    let Err(cause) = self.converse(socket, group).await;
                    // A line that is closed as soon as it opens is no reason to hurry.
                    if since.elapsed() > timing.election {
                        pause = shortest;
                    }
                    last_open = Instant::now();
                    group.miss_witness().await;
                    cause
                }
                Err(cause) => cause,
            };
            tracing::debug!(%url, cause, "there is no line to the witness");
            self.0.line.send_modify(|line| *line = Err(cause));
            let is_offline = last_open.elapsed() > timing.offline_window;
            group.see_witness(Some(if is_offline { Liveness::Offline } else { Liveness::Quiet }));
            sleep(shortest).await;
            let _is_wanted = timeout(pause.mul_f32(rand::random()), self.0.redial.notified()).await;
            pause = (2 * pause).min(timing.heartbeat);
        }
    }

    /// Dials, and proves this node's key.
    async fn open(&self, url: &NodeUrl) -> Result<(WebSocketStream<Stream>, Hash), String> {
        let limits = WebSocketConfig::default()
            .read_buffer_size(READ_BYTES)
            .max_message_size(Some(MESSAGE_BYTES))
            .max_frame_size(Some(MESSAGE_BYTES));
        // The stream has its TLS already.
        let address = format!("ws://{}{}{LINE}", url.authority(), url.path());
        let upgraded = client_async_with_config(address, self.dial(url).await?, Some(limits)).await;
        let mut socket = upgraded.map_err(|error| error.to_string())?.0;
        let Some(FromWitness::Challenge { format: FORMAT, challenge }) = receive(&mut socket).await? else {
            return Err(unreadable());
        };
        let (key, signature) = self.sign(&hello_text(challenge, &self.roster().0));
        send(&mut socket, &FromNode::Hello { key, signature }).await?;
        match receive(&mut socket).await? {
            Some(FromWitness::Welcome) => Ok((socket, challenge)),
            _ => Err(unreadable()),
        }
    }

    /// Until the line fails. While the group rests, all that passes is a ping.
    async fn converse(&self, socket: WebSocketStream<Stream>, group: &Group) -> Result<Infallible, String> {
        let (timing, (mut mouth, mut ear)) = (self.0.timing, socket.split());
        let (mut mail, mut rosters) = (group.mail_for_witness(), self.0.membership.watch());
        group.see_witness(Some(Liveness::Online));
        let speak = async {
            let (mut pings, mut told) =
                (interval_at(Instant::now() + timing.tunnel_ping, timing.tunnel_ping), None);
            rosters.mark_changed();
            loop {
                tokio::select! {
                    biased;
                    Ok(()) = rosters.changed() => {
                        let roster = self.roster().1;
                        if told.replace(roster.clone()).as_ref() != Some(&roster) {
                            send(&mut mouth, &FromNode::Roster(roster)).await?;
                        }
                    }
                    _ = pings.tick() => mouth.send(Message::text(PING)).await.map_err(|it| it.to_string())?,
                    Some(first) = mail.recv() => {
                        send(&mut mouth, &FromNode::Mail(gather(first, &mut mail).await)).await?;
                    }
                }
            }
        };
        let listen = async {
            loop {
                let heard = timeout(timing.tunnel_ping + timing.connect_timeout, receive(&mut ear)).await;
                if let Some(FromWitness::Mail(mail)) = heard.map_err(|_| SILENT)?? {
                    group.hear_witness(mail).await;
                }
            }
        };
        tokio::select! { ended = speak => ended, ended = listen => ended }
    }
}

async fn send(
    socket: &mut (impl Sink<Message, Error = Error> + Unpin),
    message: &FromNode,
) -> Result<(), String> {
    socket.send(Message::binary(pack(message))).await.map_err(|error| error.to_string())
}

/// None for a mere sign of life.
async fn receive(
    socket: &mut (impl futures_util::Stream<Item = Result<Message, Error>> + Unpin),
) -> Result<Option<FromWitness>, String> {
    match socket.next().await.transpose().map_err(|error| error.to_string())? {
        Some(Message::Binary(bytes)) => match unpack(&bytes).map_err(|_| unreadable())? {
            FromWitness::Refused(refusal) => Err(super::errands::tamed(refusal).message),
            message => Ok(Some(message)),
        },
        None | Some(Message::Close(_)) => Err("it has hung up".to_owned()),
        Some(_) => Ok(None),
    }
}

pub(super) fn unreadable() -> String {
    "it does not answer as a witness does; check the URL, and that it runs this release of Covey".to_owned()
}
