//! Three nodes: `a` and `b` have a volume each, and `c` is a gateway with none.

use std::path::Path;
use std::time::{Duration, Instant};

use rand::distr::{Alphanumeric, SampleString};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::client::patience;
use crate::content::FileSet;
use crate::disk;
use crate::error::Error;
use crate::node::{self, Node, Setup};

pub(crate) const NAMES: [&str; 3] = ["a", "b", "c"];

/// Between two looks, and so the precision of every wait.
const POLL: Duration = Duration::from_millis(10);

pub(crate) struct Cluster {
    /// Takes the requests.
    pub(crate) entry: Node,
    pub(crate) second: Node,
    pub(crate) gateway: Node,
}

#[derive(Deserialize)]
struct Token {
    token: String,
}

#[derive(Deserialize)]
struct Status {
    index: Index,
    volumes: Vec<Volume>,
}

#[derive(Deserialize)]
struct Index {
    digest: String,
    short_files: u64,
}

#[derive(Deserialize)]
struct Volume {
    online: bool,
}

impl Cluster {
    /// Returns once every node takes the password and sees both volumes.
    pub(crate) async fn start(covey: &Path, home: &Path) -> Result<Self, Error> {
        let setup = Setup { covey, home, password: &password() };
        let [a, b, c] = NAMES;
        let entry = Node::start(&setup, a, true, None, &[]).await?;
        let second = Node::start(&setup, b, true, Some(token(&entry).await?), &[]).await?;
        let gateway = Node::start(&setup, c, false, Some(token(&entry).await?), &[]).await?;
        let cluster = Self { entry, second, gateway };
        until("every node sees both volumes", patience(0), async || {
            let online = |status: &Status| status.volumes.iter().filter(|volume| volume.online).count();
            Ok(cluster.statuses().await?.iter().all(|status| online(status) == 2))
        })
        .await?;
        Ok(cluster)
    }

    /// In the order of [`NAMES`].
    pub(crate) fn nodes(&self) -> [&Node; 3] {
        [&self.entry, &self.second, &self.gateway]
    }

    /// Sends SIGKILL to one of [`Self::nodes`], and gives the others.
    pub(crate) fn kill(self, place: usize) -> Vec<Node> {
        let mut nodes = vec![self.entry, self.second, self.gateway];
        drop(nodes.remove(place));
        nodes
    }

    pub(crate) async fn require_two_write_copies(&self) -> Result<(), Error> {
        let policy = json!({ "path": "/", "copies": 2, "write_copies": 2 });
        self.entry.connect().await?.api::<IgnoredAny>("PUT", "policies", Some(policy)).await.map(drop)
    }

    /// Makes the entry node look through its volume.
    pub(crate) async fn rescan(&self) -> Result<(), Error> {
        self.entry.connect().await?.api::<IgnoredAny>("POST", "rescan", None).await.map(drop)
    }

    /// Waits until `files` have their names on both volumes. Asking the nodes instead would slow them,
    /// since a status counts the copies of every file.
    pub(crate) async fn await_copies(&self, files: FileSet) -> Result<(), Error> {
        for node in [&self.entry, &self.second] {
            let mut arrived = 0;
            until("every file is on both volumes", patience(files.size * files.count as u64), async || {
                arrived = disk::first_missing(node.volume.clone(), files, arrived).await?;
                Ok(arrived == files.count)
            })
            .await?;
        }
        Ok(())
    }

    /// Reads `files` from both volumes, so that no figure rests on a node's own word.
    pub(crate) async fn check_copies(&self, files: FileSet) -> Result<(), Error> {
        disk::check_copies(self.entry.volume.clone(), files).await?;
        disk::check_copies(self.second.volume.clone(), files).await
    }

    /// Waits until nothing is left over from the last step.
    pub(crate) async fn come_to_rest(&self) -> Result<(), Error> {
        until("the nodes agree that no file is short of copies", patience(0), async || {
            let [a, b, c] = self.statuses().await?.map(|status| status.index);
            Ok(a.short_files == 0 && a.digest == b.digest && b.digest == c.digest)
        })
        .await?;
        disk::flush().await
    }

    async fn statuses(&self) -> Result<[Status; 3], Error> {
        let [a, b, c] = self.nodes().map(async |node| node.connect().await?.api("GET", "status", None).await);
        Ok(tokio::try_join!(a, b, c)?.into())
    }
}

/// Adds to a failure the ends of the logs of the cluster in `home`.
pub(crate) async fn with_logs<T>(home: &Path, outcome: Result<T, Error>) -> Result<T, Error> {
    let Err(cause) = outcome else { return outcome };
    let mut logs = String::new();
    for name in NAMES {
        logs += &node::log_tail(home, name).await;
    }
    Err(Error::Logged { cause: Box::new(cause), logs })
}

pub(crate) fn password() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 24)
}

pub(crate) async fn token(member: &Node) -> Result<String, Error> {
    let Token { token } = member.connect().await?.api("POST", "tokens", Some(json!({}))).await?;
    Ok(token)
}

pub(crate) async fn until(
    goal: &'static str,
    limit: Duration,
    mut is_reached: impl AsyncFnMut() -> Result<bool, Error>,
) -> Result<(), Error> {
    let began = Instant::now();
    while !is_reached().await? {
        if began.elapsed() > limit {
            return Err(Error::Stuck { goal, limit });
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}
