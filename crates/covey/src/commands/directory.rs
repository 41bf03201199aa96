//! `covey directory`.

mod witness;

use std::io::{self, BufRead, Read};

use clap::{Args, Subcommand};
use covey_api::wire::{
    self, DirectoryIdentity, DirectoryMember, DirectoryRole, DirectoryState, IdentityState,
};
use serde_json::json;

use super::{pick, units};
use crate::client::{Call, Client};
use crate::device::Move;
use crate::error::Error;
use crate::output::{Output, size};

/// What must be typed to go through with a recovery.
const CONFIRMATION: &str = "recover";

#[derive(Debug, Args)]
pub(crate) struct Directory {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Say who votes, and whether workspaces survive the loss of a machine
    Status,
    /// Give an identity more room for the records of its devices and workspaces
    Ceiling {
        /// Its id, the start of that, or its account's name
        identity: String,
        /// Such as 16M. It starts at 8M and can be raised to 64M
        #[arg(value_parser = units::bytes)]
        size: u64,
    },
    /// Go on from this node's copy after most voters are lost for good. The latest changes may be lost
    Recover {
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
    /// Give two machines a third vote, from a hosted member
    Witness(witness::Witness),
    /// On a device: move your workspaces to another cluster or a hosted relay, for good
    Move(Move),
}

impl Directory {
    /// A move is a device's command, which logs in to no node of this cluster.
    pub(crate) fn take_move(&mut self) -> Option<Move> {
        match self.action.take_if(|action| matches!(action, Action::Move(_))) {
            Some(Action::Move(command)) => Some(command),
            _ => None,
        }
    }

    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let directory = client.ask(Call::get("/directory"));
        match self.action.unwrap_or(Action::Status) {
            Action::Status | Action::Move(_) => print(&directory.await?, out),
            Action::Ceiling { identity, size } => {
                raise(directory.await?, identity.trim(), size, client, out).await
            }
            Action::Recover { yes } => recover(&directory.await?, yes, client, out).await,
            Action::Witness(witness) => witness.run(client, out).await,
        }
    }
}

fn print(directory: &wire::Directory, out: Output) -> Result<(), Error> {
    out.result(directory, sentence(&directory.summary))?;
    if !directory.members.is_empty() {
        out.text("")?;
        let rows = directory.members.iter().map(|member| member_row(member, directory));
        out.table(["NAME", "ROLE", "STATE", "ID"], rows)?;
    }
    if let Some(witness) = &directory.witness {
        out.text("")?;
        out.text(format_args!("The witness at {} {}.", witness.url, witness::state(witness)))?;
    }
    out.text("")?;
    match directory.identities.as_deref() {
        None => out.text(sentence(directory.missing.as_deref().unwrap_or_default())),
        Some([]) => out.text("No device has been set up yet; `covey device init` sets up the first."),
        Some(identities) => {
            let heading =
                ["IDENTITY", "ACCOUNT", "STATE", "DEVICES", "WORKSPACES", "HELD", "USED", "CEILING"];
            out.table(heading, identities.iter().map(identity_row))
        }
    }
}

fn sentence(message: &str) -> String {
    let mut letters = message.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

fn member_row(member: &DirectoryMember, directory: &wire::Directory) -> [String; 4] {
    let role = if member.role == DirectoryRole::Voter { "voter" } else { "learner" };
    let state = match member {
        DirectoryMember { unusable: true, .. } => "no usable copy",
        DirectoryMember { reachable: false, .. } => "not answering",
        _ if directory.leader.as_ref() == Some(&member.node) => "leads",
        _ => "answers",
    };
    [member.name.clone(), role.into(), state.into(), member.node.to_string()]
}

fn identity_row(identity: &DirectoryIdentity) -> [String; 8] {
    let state = match identity.state {
        IdentityState::Frozen => "frozen",
        IdentityState::Retired => "retired",
        IdentityState::Away => "away",
        IdentityState::Active if identity.bytes >= identity.ceiling / 10 * 9 => "nearly full",
        IdentityState::Active => "active",
    };
    let more = if identity.has_more { "+" } else { "" };
    [
        identity.id.clone(),
        identity.account.clone().unwrap_or_else(|| "(removed)".into()),
        state.into(),
        identity.devices.iter().filter(|device| !device.revoked).count().to_string(),
        format!("{}{more}", identity.workspaces.len()),
        format!("{}{more}", identity.workspaces.iter().filter(|it| it.holder.is_some()).count()),
        size(identity.bytes),
        size(identity.ceiling),
    ]
}

async fn raise(
    directory: wire::Directory,
    wanted: &str,
    bytes: u64,
    client: &Client,
    out: Output,
) -> Result<(), Error> {
    let identities = directory.identities.ok_or(Error::DirectoryPaused(directory.summary))?;
    // After a rotation the account's name means the successor.
    let is_called =
        |it: &DirectoryIdentity| it.account.as_deref() == Some(wanted) && it.state != IdentityState::Retired;
    let id = pick("identity", wanted, identities, |it| it.id.clone(), is_called)
        .map_err(|_| Error::NoIdentity(wanted.to_owned()))?
        .id;
    let call = Call::put("/directory/identities").segment(&id).segment("ceiling");
    client.tell(call.json(&wire::Ceiling { bytes })).await?;
    out.result(
        &json!({ "id": id, "ceiling": bytes }),
        format_args!("The ceiling of {id} is {}.", size(bytes)),
    )
}

async fn recover(directory: &wire::Directory, yes: bool, client: &Client, out: Output) -> Result<(), Error> {
    let is_absent = |member: &&DirectoryMember| member.role == DirectoryRole::Voter && !member.reachable;
    let absent: Vec<_> = directory.members.iter().filter(is_absent).map(|it| it.name.as_str()).collect();
    // Where there is nothing to recover, the node is asked without a confirmation, and refuses.
    let confirm = !matches!(directory.state, DirectoryState::Safe | DirectoryState::Fragile);
    if confirm {
        warn(&absent, out);
        if !yes && !is_confirmed(out).await? {
            return Err(Error::NotConfirmed);
        }
    }
    client.tell(Call::post("/directory/recover").json(&wire::Recover { confirm })).await?;
    out.text("Recovered. Keep the old voters off, and remove each with `covey node remove NAME --force`.")?;
    out.text("Run `covey device list` on a device, and revoke again any that has come back.")?;
    out.text("")?;
    print(&client.ask(Call::get("/directory")).await?, out)
}

fn warn(absent: &[&str], out: Output) {
    out.note("WARNING: this makes this node the directory's only voter. It cannot be undone.");
    if !absent.is_empty() {
        out.note(format_args!(
            "- Not answering: {}. If any can be started again, do that instead.",
            absent.join(", ")
        ));
    }
    out.note("- Whatever only the other voters had is LOST: the latest saves, hand-overs and pairings.");
    out.note("- A device that was revoked just before the loss may have its access BACK.");
    out.note("- The old voters must STAY OFF for good, or two devices could hold one workspace.");
}

async fn is_confirmed(out: Output) -> Result<bool, Error> {
    out.note(format_args!("Type {CONFIRMATION} to go on:"));
    let read = tokio::task::spawn_blocking(|| {
        let mut line = Vec::new();
        io::stdin().lock().take(256).read_until(b'\n', &mut line).map(|_| line)
    });
    let line = read.await.map_err(io::Error::other).flatten();
    let line = line.map_err(|cause| Error::System { action: "read the confirmation", cause })?;
    Ok(String::from_utf8_lossy(&line)
        .trim_start_matches('\u{feff}')
        .trim()
        .eq_ignore_ascii_case(CONFIRMATION))
}
