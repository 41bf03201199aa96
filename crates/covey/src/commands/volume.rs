//! `covey volume`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use covey_api::wire;
use covey_model::VolumeId;
use serde_json::json;

use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::{Output, count, size};
use crate::settings;

#[derive(Debug, Args)]
pub(crate) struct Volume {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List every node's volumes (the default)
    #[command(alias = "ls")]
    List,
    /// Contribute a folder on this node, with the files already in it
    Add {
        /// The folder; it is made if need be
        folder: PathBuf,
        /// What to call it
        #[arg(long)]
        name: Option<String>,
    },
    /// Stop using a volume of this node. Its files stay on disk
    #[command(alias = "rm")]
    Remove {
        /// Its name, folder or id
        volume: String,
        /// Go ahead even if it holds a file's only copy
        #[arg(long)]
        force: bool,
    },
    /// Move a volume's files to other volumes, so that its disk can go
    Evacuate {
        /// Its name, folder or id
        volume: String,
        /// Stop moving them
        #[arg(long)]
        cancel: bool,
        /// Only show how far it has come
        #[arg(long, conflicts_with = "cancel")]
        status: bool,
    },
    /// Say that a missing volume of this node is gone for good, and fill a new disk in its place
    Replace {
        /// Its name, folder or id
        volume: String,
        /// The folder on the new disk; by default the same as before
        folder: Option<PathBuf>,
    },
    /// Keep new files off a volume of this node
    ReadOnly {
        /// Its name, folder or id
        volume: String,
    },
    /// Let a volume of this node take new files again
    Writable {
        /// Its name, folder or id
        volume: String,
    },
    /// Look for changes made directly in this node's volumes, and wait for the result
    Rescan,
}

impl Volume {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        match self.action.unwrap_or(Action::List) {
            Action::List => print(&client.ask::<Vec<_>>(Call::get("/volumes")).await?, out),
            Action::Add { folder, name } => add(&folder, name, client, out).await,
            Action::Remove { volume, force } => {
                let wire::Volume { id, folder, .. } = pick(&volume, client).await?;
                let call = Call::delete("/volumes").segment(id).query(&wire::ForceQuery { force });
                client.tell(call).await?;
                out.result(
                    &json!({ "removed": id }),
                    format_args!("Removed {folder}. Its files stay on disk."),
                )
            }
            Action::Evacuate { volume, cancel, status } => {
                let call = match (cancel, status) {
                    (true, _) => Call::delete("/volumes"),
                    (_, true) => Call::get("/volumes"),
                    _ => Call::post("/volumes"),
                };
                evacuate(call, &volume, client, out).await
            }
            Action::Replace { volume, folder } => replace(&volume, folder, client, out).await,
            Action::ReadOnly { volume } => set_read_only(&volume, true, client, out).await,
            Action::Writable { volume } => set_read_only(&volume, false, client, out).await,
            Action::Rescan => rescan(client, out).await,
        }
    }
}

fn on_node(folder: &Path, client: &Client) -> Result<String, Error> {
    // This shell's current folder means nothing on another machine.
    let absolute = if client.is_local() { settings::absolute(folder)? } else { folder.to_owned() };
    let text = absolute.to_str().filter(|_| absolute.is_absolute());
    text.map(str::to_owned).ok_or_else(|| Error::VolumeFolder(folder.to_owned()))
}

async fn add(folder: &Path, name: Option<String>, client: &Client, out: Output) -> Result<(), Error> {
    let folder = on_node(folder, client)?;
    let volume: wire::Volume =
        client.ask(Call::post("/volumes").json(&wire::AddVolume { folder, name })).await?;
    out.result(&volume, format_args!("Added {}. The files in it will appear on the drive.", volume.folder))
}

async fn evacuate(call: Call, wanted: &str, client: &Client, out: Output) -> Result<(), Error> {
    let wire::Volume { id, folder, .. } = pick(wanted, client).await?;
    let state: wire::Evacuation = client.ask(call.segment(id).segment("evacuation")).await?;
    let (files, bytes) = (count(state.remaining, "file"), size(state.bytes));
    let line = match state {
        wire::Evacuation { removed: true, .. } => format!("{folder} is empty and no longer a volume."),
        wire::Evacuation { evacuating: false, .. } => format!("{folder} is not being evacuated."),
        wire::Evacuation { sole_copies, .. } => {
            format!("Evacuating {folder}: {files} ({bytes}) to go, {sole_copies} of them nowhere else.")
        }
    };
    out.result(&state, line)
}

async fn replace(wanted: &str, folder: Option<PathBuf>, client: &Client, out: Output) -> Result<(), Error> {
    let request = wire::ReplaceVolume { folder: folder.map(|it| on_node(&it, client)).transpose()? };
    let call = Call::post("/volumes").segment(pick(wanted, client).await?.id).segment("replace");
    let new: wire::Volume = client.ask(call.json(&request)).await?;
    out.result(
        &new,
        format_args!("{} takes the old disk's place; `covey status` shows it filling.", new.folder),
    )
}

/// Only a volume's own node can change it, so a namesake elsewhere does not make a name ambiguous.
async fn pick(wanted: &str, client: &Client) -> Result<wire::Volume, Error> {
    let volumes: Vec<wire::Volume> = client.ask(Call::get("/volumes")).await?;
    let here = client.is_local().then(|| settings::absolute(wanted.as_ref()).ok()).flatten();
    let is_called = |volume: &wire::Volume| {
        let folder = Path::new(&volume.folder);
        volume.name == wanted || folder == Path::new(wanted) || Some(folder) == here.as_deref()
    };
    let is_local = volumes.iter().any(|volume| volume.local && is_called(volume));
    let is_meant = |volume: &wire::Volume| volume.local == is_local && is_called(volume);
    super::pick("volume", wanted, volumes, |volume| volume.id.to_string(), is_meant)
}

async fn set_read_only(wanted: &str, read_only: bool, client: &Client, out: Output) -> Result<(), Error> {
    let wire::Volume { id, folder, .. } = pick(wanted, client).await?;
    client.tell(Call::patch("/volumes").segment(id).json(&wire::ChangeVolume { read_only })).await?;
    let state = if read_only { "takes no new files" } else { "takes new files" };
    out.result(&json!({ "volume": id, "read_only": read_only }), format_args!("{folder} {state}."))
}

async fn rescan(client: &Client, out: Output) -> Result<(), Error> {
    let scans: Vec<wire::Scan> = client.ask(Call::post("/rescan")).await?;
    out.list(&scans, ["VOLUME", "SEEN", "NEW", "KNOWN", "LOST", "HASHED"], |scan| {
        let [seen, new, known, lost] =
            [scan.scanned, scan.adopted, scan.attached, scan.stale].map(|n| n.to_string());
        [short(scan.volume), seen, new, known, lost, size(scan.hashed_bytes)]
    })?;
    for problem in scans.iter().flat_map(|scan| scan.warnings.iter().chain(&scan.error)) {
        out.text(format_args!("Warning: {problem}"))?;
    }
    match scans.iter().filter(|scan| scan.error.is_some()).count() {
        0 => Ok(()),
        stopped => Err(Error::Incomplete(stopped as u64)),
    }
}

pub(super) fn print(volumes: &[wire::Volume], out: Output) -> Result<(), Error> {
    if volumes.is_empty() {
        return out
            .text("No node has a volume, so the drive cannot hold files. Run `covey volume add FOLDER`.");
    }
    out.list(volumes, ["VOLUME", "NODE", "STATE", "FILES", "USED", "FREE", "FOLDER"], |volume| {
        [
            short(volume.id),
            volume.node_name.clone(),
            state(volume),
            volume.files.to_string(),
            size(volume.bytes),
            size(volume.free),
            if volume.name == volume.folder {
                volume.folder.clone()
            } else {
                format!("{} ({})", volume.folder, volume.name)
            },
        ]
    })?;
    for volume in volumes {
        let of_scan = volume.scan.iter().flat_map(|scan| scan.warnings.iter().chain(&scan.error));
        for problem in volume.problems.iter().chain(of_scan) {
            out.text(format_args!("Warning: {}: {problem}", volume.name))?;
        }
    }
    Ok(())
}

fn short(id: VolumeId) -> String {
    format!("{:.8}", id.to_string())
}

fn state(volume: &wire::Volume) -> String {
    match volume {
        wire::Volume { online: false, .. } => "offline".to_owned(),
        wire::Volume { missing: true, .. } => "missing".to_owned(),
        wire::Volume { damaged: damaged @ 1.., .. } => format!("{damaged} damaged"),
        wire::Volume { evacuating: true, .. } => "evacuating".to_owned(),
        wire::Volume { low_space: true, .. } => "nearly full".to_owned(),
        wire::Volume { scan: Some(scan), .. } if scan.running => {
            format!("scanning ({}, {} read)", count(scan.scanned, "file"), size(scan.hashed_bytes))
        }
        wire::Volume { read_only: true, .. } => "read-only".to_owned(),
        _ => "ok".to_owned(),
    }
}
