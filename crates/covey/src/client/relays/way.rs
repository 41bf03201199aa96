//! The ways in which a device knows of a node.

use std::path::Path;

use covey_directory::wire::Door;
use http::HeaderValue;

use crate::client::endpoint::{Connection, Endpoint};
use crate::client::{ClientError, login, serving};
use crate::error::Error;
use crate::output::Output;

pub(crate) enum Way {
    /// The node that runs in the device's own data folder.
    Local,
    /// What was given as `--server`, now or before.
    Server(String),
    /// One that the cluster has told of. It must show its node key.
    Door(Door),
}

impl Way {
    /// Also gives what stands in for a password there, if anything does.
    pub(super) async fn connect(
        &self,
        data: &Path,
        out: Output,
    ) -> Result<(Endpoint, Connection, Option<HeaderValue>), Error> {
        let (endpoint, bearer) = match self {
            Self::Server(server) => {
                return Endpoint::meet(server, data, out)
                    .await
                    .map(|(endpoint, line)| (endpoint, line, None));
            }
            Self::Local => {
                let local = serving(data).await?;
                (Endpoint::plain(local.address)?, Some(login::bearer(&local.secret)?))
            }
            Self::Door(Door { url, key }) => {
                let key = key.parse().map_err(|_| ClientError::Nonsense("a node's key is malformed"))?;
                (Endpoint::of_node(url, key)?, None)
            }
        };
        let connection = endpoint.connect().await?;
        Ok((endpoint, connection, bearer))
    }
}
