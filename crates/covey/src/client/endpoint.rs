//! Where a node is, and how to be sure that it is the one that answers.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use covey_acn::{ConnectError, NodeUrl, PublicKey, Security, Stream};
use covey_model::Digest;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio_util::task::AbortOnDropHandle;

use super::known_nodes::{self, Known};
use super::{Body, ClientError};
use crate::error::Error;
use crate::output::Output;
use crate::settings::DEFAULT_PORT;

const CONNECT_LIMIT: Duration = Duration::from_secs(15);

pub(super) struct Connection {
    pub(super) sender: SendRequest<Body>,
    _driver: AbortOnDropHandle<hyper::Result<()>>,
}

pub(super) struct Endpoint {
    url: NodeUrl,
    /// The one certificate to accept, and the file that says so. Without it the system's roots decide.
    pin: Option<(Digest, PathBuf)>,
    /// The node's key, where the cluster has told it. It decides in place of the above.
    key: Option<PublicKey>,
}

impl Endpoint {
    /// A node on this machine, where nothing crosses a network.
    pub(super) fn plain(address: SocketAddr) -> Result<Self, ClientError> {
        Ok(Self { url: format!("http://{address}").parse()?, pin: None, key: None })
    }

    /// A node as its peers reach it.
    pub(super) fn of_node(url: &str, key: PublicKey) -> Result<Self, ClientError> {
        Ok(Self { url: url.parse()?, pin: None, key: Some(key) })
    }

    /// Connects to `server`. A certificate that the system does not trust is trusted on first use.
    pub(super) async fn meet(server: &str, data: &Path, out: Output) -> Result<(Self, Connection), Error> {
        let mut endpoint = Self { url: parse_server(server)?, pin: None, key: None };
        let file = known_nodes::file(data, &endpoint.url);
        let known = if endpoint.url.is_https() { known_nodes::read(&file)? } else { Some(Known::Ordinary) };
        if let Some(Known::Pinned(digest)) = known {
            endpoint.pin = Some((digest, file.clone()));
            match endpoint.connect().await {
                // Its owner may have given it a proper certificate since.
                Err(ClientError::KeyChanged { .. }) => endpoint.pin = None,
                connection => return Ok((endpoint, connection?)),
            }
        }
        let stream = match (endpoint.dial(Security::Ordinary).await, known) {
            (Ok(stream), Some(Known::Ordinary)) => stream,
            (Ok(stream), _) => known_nodes::write(data, &file, Known::Ordinary).map(|()| stream)?,
            (Err(ConnectError::Certificate(_)), None) => endpoint.trust_first_use(data, file, out).await?,
            (Err(ConnectError::Certificate(_)), Some(_)) => return Err(endpoint.changed(file).into()),
            (Err(cause), _) => return Err(endpoint.unreachable(cause).into()),
        };
        let connection = endpoint.speak(stream).await?;
        Ok((endpoint, connection))
    }

    async fn trust_first_use(&mut self, data: &Path, file: PathBuf, out: Output) -> Result<Stream, Error> {
        let stream = self.dial(Security::Insecure).await.map_err(|cause| self.unreachable(cause))?;
        let digest = certificate(&stream).ok_or(ClientError::Nonsense("it shows no certificate"))?;
        known_nodes::write(data, &file, Known::Pinned(digest))?;
        out.note(format_args!("Trusting {self} from now on by its certificate, SHA-256 {digest}."));
        self.pin = Some((digest, file));
        Ok(stream)
    }

    pub(super) async fn connect(&self) -> Result<Connection, ClientError> {
        let security = match (self.key, &self.pin) {
            (key @ Some(_), _) => Security::Node { key, insecure: false, loopback_only: false },
            // Any certificate passes the handshake, which proves only that the node holds its key.
            (None, Some(_)) => Security::Insecure,
            (None, None) => Security::Ordinary,
        };
        let stream = self.dial(security).await.map_err(|cause| self.unreachable(cause))?;
        match &self.pin {
            Some((digest, file)) if certificate(&stream) != Some(*digest) => Err(self.changed(file.clone())),
            _ => self.speak(stream).await,
        }
    }

    async fn dial(&self, security: Security) -> Result<Stream, ConnectError> {
        covey_acn::dial(&self.url, security, CONNECT_LIMIT).await
    }

    async fn speak(&self, stream: Stream) -> Result<Connection, ClientError> {
        let handshake = http1::handshake(TokioIo::new(stream)).await;
        let (sender, driver) = handshake.map_err(|cause| self.unreachable(io::Error::other(cause).into()))?;
        Ok(Connection { sender, _driver: AbortOnDropHandle::new(tokio::spawn(driver.with_upgrades())) })
    }

    fn unreachable(&self, cause: ConnectError) -> ClientError {
        match cause {
            ConnectError::NoTls => ClientError::NoTls(self.to_string()),
            cause => ClientError::Unreachable { server: self.to_string(), cause },
        }
    }

    fn changed(&self, file: PathBuf) -> ClientError {
        ClientError::KeyChanged { server: self.to_string(), file }
    }

    pub(super) fn url(&self) -> &NodeUrl {
        &self.url
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

fn certificate(stream: &Stream) -> Option<Digest> {
    let Stream::Right(tls) = stream else { return None };
    tls.get_ref().1.peer_certificates()?.first().map(|certificate| Digest::of(certificate))
}

/// A bare `attic` or `attic:8081` is a node's own port, under TLS.
fn parse_server(server: &str) -> Result<NodeUrl, ClientError> {
    let server = server.trim();
    if server.contains('@') {
        return Err(ClientError::PasswordInUrl);
    }
    let has_port = server.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
    let url = match (server.contains("://"), has_port) {
        (true, _) => server.to_owned(),
        (false, true) => format!("https://{server}"),
        (false, false) => format!("https://{}:{DEFAULT_PORT}", server.trim_end_matches('/')),
    };
    // People paste the address that they mount.
    Ok(url.split("/webdav/").next().unwrap_or_default().parse()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_can_be_written_as_people_do() {
        for (written, url) in [
            ("attic", "https://attic:8080"),
            ("attic:81", "https://attic:81"),
            ("[::1]", "https://[::1]:8080"),
            ("http://attic:81/", "http://attic:81"),
            ("https://home.example/covey/webdav/cluster/", "https://home.example/covey"),
        ] {
            assert_eq!(parse_server(written).unwrap().to_string(), url);
        }
        assert!(!parse_server("https://me:secret@attic").unwrap_err().to_string().contains("secret"));
    }
}
