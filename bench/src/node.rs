//! One `covey serve` process.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde::Deserialize;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::client::{self, Client, Feed, patience};
use crate::disk::blocking;
use crate::error::Error;

/// Lines of a node's log that are shown after a failure.
const LOG_LINES: usize = 15;

/// Where a node lives, and what it is given.
pub(crate) struct Setup<'a> {
    pub(crate) covey: &'a Path,
    pub(crate) home: &'a Path,
    pub(crate) password: &'a str,
}

/// The process is killed when this is dropped.
pub(crate) struct Node {
    /// The folder that it contributes, unless it is a gateway.
    pub(crate) volume: PathBuf,
    port: u16,
    password: String,
    process: Child,
}

/// The line that a node prints once it serves.
#[derive(Deserialize)]
struct Started {
    port: u16,
}

impl Node {
    /// Returns once the node serves. Without a token it founds a cluster.
    pub(crate) async fn start(
        setup: &Setup<'_>,
        name: &'static str,
        has_volume: bool,
        token: Option<String>,
        flags: &[&str],
    ) -> Result<Self, Error> {
        let folder = setup.home.join(name);
        let volume = folder.join("volume");
        tokio::fs::create_dir_all(&volume).await.map_err(Error::disk(&volume))?;
        let log = folder.join("log");
        let log = blocking(move || File::create(&log).map_err(Error::disk(&log))).await?;

        let mut command = program(setup.covey);
        command.env("COVEY_ADMIN_PASSWORD", setup.password).envs(token.map(|token| ("COVEY_JOIN", token)));
        // With --stop-with-stdin the node ends even if this process is killed outright.
        command.args(["serve", "--json", "--host=127.0.0.1", "--port=0", "--stop-with-stdin"]);
        command.args(["--hostname", name, "--data"]).arg(folder.join("data")).args(flags);
        if has_volume {
            command.arg("--volume").arg(&volume);
        }
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn();
        let process = process.map_err(|cause| Error::NoProgram { program: setup.covey.to_owned(), cause })?;

        let mut node = Self { volume, port: 0, password: setup.password.to_owned(), process };
        node.port = node.read_port().await.ok_or(Error::NotStarted(name))?;
        Ok(node)
    }

    async fn read_port(&mut self) -> Option<u16> {
        let output = BufReader::new(self.process.stdout.take()?.take(64 << 10));
        let line = tokio::task::spawn_blocking(move || output.lines().next()?.ok());
        let line = tokio::time::timeout(patience(0), line).await.ok()?.ok()??;
        serde_json::from_str(&line).ok().map(|started: Started| started.port)
    }

    /// A command that logs in to this node, as from another computer.
    pub(crate) fn command(&self, covey: &Path) -> Command {
        let mut command = program(covey);
        command.env("COVEY_PASSWORD", &self.password).arg(format!("--server=http://127.0.0.1:{}", self.port));
        command
    }

    pub(crate) async fn connect(&self) -> Result<Client, Error> {
        Client::connect(self.port, &self.password).await
    }

    pub(crate) async fn subscribe(&self, types: &str) -> Result<Feed, Error> {
        client::subscribe(self.port, &self.password, types).await
    }

    /// Bytes in memory now.
    pub(crate) fn resident(&self) -> Option<u64> {
        let (pid, mut system) = (Pid::from_u32(self.process.id()), System::new().ok()?);
        let memory = ProcessRefreshKind::nothing().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
        Some(system.process(pid)?.memory())
    }

    /// The most bytes in memory since the start. Only Linux tells.
    pub(crate) fn peak_resident(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).ok()?;
        let field = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        field.strip_suffix("kB")?.trim().parse::<u64>().ok()?.checked_mul(1024)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _already_gone = self.process.kill();
        let _status = self.process.wait();
    }
}

/// Without the user's own settings, which would change the figures or lead to their real cluster.
fn program(covey: &Path) -> Command {
    let mut command = Command::new(covey);
    for (variable, _) in std::env::vars_os() {
        if variable.as_encoded_bytes().starts_with(b"COVEY_") {
            command.env_remove(variable);
        }
    }
    command
}

/// The end of a node's log under a heading, or nothing if it has none.
pub(crate) async fn log_tail(home: &Path, name: &str) -> String {
    let log = tokio::fs::read_to_string(home.join(name).join("log")).await.unwrap_or_default();
    let mut lines: Vec<_> = log.lines().rev().take(LOG_LINES).collect();
    lines.reverse();
    if lines.is_empty() { String::new() } else { format!("\n\nNode {name} logged:\n{}", lines.join("\n")) }
}
