//! What a node says once it serves.

use std::path::Path;
use std::sync::Arc;

use covey_membership::{Roster, Start};
use covey_model::{ClusterId, NodeId};
use serde::{Deserialize, Serialize};

use super::address;
use super::site::Place;
use crate::output::Output;
use crate::settings::{self, Settings};

/// The one line that `serve --json` prints.
#[derive(Serialize, Deserialize)]
pub(crate) struct Started {
    node: Option<NodeId>,
    pub(crate) name: String,
    cluster: Option<ClusterId>,
    port: u16,
    /// Where other nodes reach it.
    url: Option<String>,
    /// Where its pages are.
    pub(crate) page: String,
    pub(crate) webdav: String,
    pub(crate) pid: u32,
    /// The password of `admin`, if this start made it up.
    password: Option<String>,
}

pub(super) struct Announcement<'a> {
    pub(super) settings: &'a Settings,
    pub(super) place: &'a Place,
    pub(super) roster: Option<Arc<Roster>>,
    pub(super) start: Start,
    pub(super) password: Option<String>,
}

impl Announcement<'_> {
    /// A node serves on even if nobody reads its output.
    pub(super) fn print(&self, out: Output) {
        let started = self.started();
        let printed = out
            .object(&started)
            .and_then(|()| self.lines(&started).iter().try_for_each(|line| out.text(line)));
        if let Err(error) = printed {
            tracing::warn!(%error, "the start-up text was not shown");
        }
    }

    fn started(&self) -> Started {
        let own = self.roster.as_ref().and_then(|roster| roster.members.first());
        let cluster = self.roster.as_ref().and_then(|roster| Some(roster.cluster.as_ref()?.id));
        let name = own.map(|own| own.name.clone()).or_else(|| self.settings.hostname.clone());
        let port = self.place.bound.port();
        let drive = if cluster.is_some() { "cluster" } else { "user" };
        Started {
            node: own.map(|own| own.id.clone()),
            name: name.unwrap_or_else(address::machine_name),
            cluster,
            port,
            url: own.and_then(|own| Some(own.url.as_ref()?.to_string())),
            page: format!("http://{}/", address::authority(&self.place.host, port)),
            webdav: format!("http://{}/webdav/{drive}/", address::authority(&self.place.host, port)),
            pid: std::process::id(),
            password: self.password.clone(),
        }
    }

    fn lines(&self, started: &Started) -> Vec<String> {
        let mut lines = vec![format!("{} {}.", started.name, self.standing()), String::new()];
        let mut field = |name: &str, value: String| lines.push(format!("  {name:<9} {value}"));
        let secure = if self.place.bound.ip().is_loopback() { "" } else { "  (or https://, self-signed)" };
        field("Open", format!("{}{secure}", started.page));
        field("Mount", started.webdav.clone());
        match &self.password {
            Some(password) => field("Log in", format!("admin, password {password}  (shown only this once)")),
            None => field("Log in", "admin".to_owned()),
        }
        let volumes =
            self.roster.iter().filter_map(|roster| roster.members.first()).flat_map(|own| &own.volumes);
        let has_volume = volumes.map(|volume| field("Volume", volume.folder.clone())).count() > 0;
        field("Data", self.settings.data.display().to_string());
        lines.extend([String::new(), format!("{} Ctrl-C stops this node.", self.next_step(has_volume))]);
        lines
    }

    fn standing(&self) -> String {
        let Some(roster) = &self.roster else { return "runs with the cluster disabled".to_owned() };
        match (&roster.cluster, self.start) {
            (None, _) => "runs, but is in no cluster".to_owned(),
            (Some(_), Start::Founded) => "has founded a cluster".to_owned(),
            (Some(cluster), Start::Joined) => format!("has joined the cluster {}", cluster.name),
            (Some(cluster), _) => format!("is back in the cluster {}", cluster.name),
        }
    }

    fn next_step(&self, has_volume: bool) -> String {
        let is_default = settings::data_folder(None).is_ok_and(|default| default == self.settings.data);
        let data =
            if is_default { String::new() } else { format!(" --data {}", shell_word(&self.settings.data)) };
        let (command, effect) = match self.roster.as_deref() {
            None => ("ls user:/", "lists your files"),
            Some(Roster { cluster: None, .. }) => ("join TOKEN", "joins a cluster"),
            Some(roster) if roster.peers().next().is_some() => ("status", "shows the cluster"),
            Some(_) if has_volume => ("token", "lets another machine join"),
            Some(_) => ("volume add FOLDER", "gives the drive a disk"),
        };
        format!("`{}{data} {command}` {effect}.", program())
    }
}

/// This program, as the user would type it again.
pub(crate) fn program() -> String {
    match std::env::args_os().next() {
        Some(typed) if typed.as_encoded_bytes().contains(&b'/') => {
            shell_word(&std::path::absolute(&typed).unwrap_or_else(|_| typed.into()))
        }
        _ => "covey".to_owned(),
    }
}

/// `path`, quoted if a shell would not take it as it is.
pub(crate) fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character)) {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
