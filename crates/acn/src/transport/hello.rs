//! Asking a URL whether a node is there.

use bytes::Bytes;
use http::StatusCode;
use http::header::HOST;
use http_body_util::Empty;

use crate::{ConnectError, Hello, NodeUrl, PREFIX, Transport, body, connect};

const MAX_HELLO_BYTES: usize = 16 << 10;

/// No node answers at a URL.
#[derive(Debug, Clone, thiserror::Error)]
pub enum HelloError {
    /// No connection could be made.
    #[error("cannot reach {0}: {1}")]
    Unreachable(String, ConnectError),
    /// The connection was made, but no reply came.
    #[error("{0} took the connection but did not answer; check the proxy in front of the node")]
    Silent(String),
    /// Something else answered.
    #[error("{0} answered ({1}), but not as a node does; check the URL, and that clustering is on there")]
    NotNode(String, StatusCode),
}

impl Transport {
    /// Connects to `url` as members would, and asks who is there. The answer is not authenticated.
    pub async fn hello(&self, url: &NodeUrl) -> Result<Hello, HelloError> {
        let security = self.keyring().current().security(None);
        let limit = self.0.timing.connect_timeout;
        let mut connection = connect(url, security, limit)
            .await
            .map_err(|cause| HelloError::Unreachable(url.to_string(), cause))?;
        let ask = async {
            let request =
                http::Request::get(format!("{}{PREFIX}hello", url.path())).header(HOST, url.authority());
            let response =
                connection.sender.send_request(request.body(Empty::<Bytes>::new()).ok()?).await.ok()?;
            Some((response.status(), body::collect(response.into_body(), MAX_HELLO_BYTES).await))
        };
        let answer = tokio::time::timeout(limit, ask).await.ok().flatten();
        let (status, body) = answer.ok_or_else(|| HelloError::Silent(url.to_string()))?;
        let hello = body.ok().and_then(|body| serde_json::from_slice::<Hello>(&body).ok());
        hello.filter(|hello| hello.acn).ok_or_else(|| HelloError::NotNode(url.to_string(), status))
    }
}
