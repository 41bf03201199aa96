//! The watch socket of the directory.

use std::io;
use std::time::Duration;

use covey_workspace::{Heard, Request, Socket};
use futures_util::{SinkExt, StreamExt};
use http::header::{CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use http::{HeaderValue, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_util::task::AbortOnDropHandle;

use super::{Open, broken};
use crate::client::ClientError;

/// The node pings more often than it renews, so this much silence is a dead line.
const SILENCE: Duration = Duration::from_millis(2 * covey_directory::limits::RENEWAL);

const MAX_NOTICE_BYTES: usize = 4 << 10;

pub(super) async fn listen(
    mut open: Open,
    mut request: Request,
    hear: Box<dyn Fn(Heard) + Send>,
) -> Result<Socket, ClientError> {
    let fixed = [(CONNECTION, "upgrade"), (UPGRADE, "websocket"), (SEC_WEBSOCKET_VERSION, "13")];
    request.headers.extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    request.headers.insert(SEC_WEBSOCKET_KEY, generate_key().try_into().map_err(http::Error::from)?);
    let response = open.send(&request).await?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(ClientError::Foreign { server: open.endpoint.to_string(), status: response.status() });
    }
    let upgraded = hyper::upgrade::on(response).await;
    let upgraded = upgraded.map_err(|cause| broken(&open.endpoint, io::Error::other(cause)))?;
    let limit = Some(MAX_NOTICE_BYTES);
    let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
    let mut socket =
        WebSocketStream::from_raw_socket(TokioIo::new(upgraded), Role::Client, Some(config)).await;
    Ok(Box::new(AbortOnDropHandle::new(tokio::spawn(async move {
        // Reading on is what answers a ping.
        while let Ok(Some(Ok(message))) = timeout(SILENCE, socket.next()).await {
            if !message.is_text() {
                continue;
            }
            hear(Heard::Notice);
            if is_ping(&message) && !matches!(timeout(SILENCE, socket.send(message)).await, Ok(Ok(()))) {
                break;
            }
        }
        hear(Heard::Closed);
    }))))
}

/// A hosted relay can send no ping frame. It sends a notice with a nonce, and wants that back.
fn is_ping(notice: &Message) -> bool {
    let notice = notice.to_text().ok().and_then(|text| text.parse::<serde_json::Value>().ok());
    notice.is_some_and(|notice| notice["ping"].is_string())
}
