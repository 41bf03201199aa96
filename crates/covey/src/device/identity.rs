//! `covey device`.

use std::time::Duration;

use clap::{Args, Subcommand};
use covey_workspace::{Device, Fellow, Flaw, Name, Phrase, Plan, Rotated, Stranded};
use serde_json::json;

use super::{Context, ask};
use crate::commands::{pick, units};
use crate::error::Error;
use crate::output::{Output, count, date};

/// The words of a phrase on one line of a terminal.
const WORDS_A_LINE: usize = 6;

#[derive(Debug, Args)]
pub(crate) struct Devices {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Make this your first device, and print the recovery phrase
    Init(Naming),
    /// Ask to be added: prints a code, then waits until one of your devices approves it
    Pair(Naming),
    /// Let in the device that shows this code
    Approve {
        /// What `covey device pair` printed
        code: String,
        /// The check digits that it printed. If they match, nothing is asked
        #[arg(long, value_name = "DIGITS")]
        check: Option<String>,
        /// Go by the code alone, which a hostile server can forge; prefer --check
        #[arg(short, long)]
        yes: bool,
    },
    /// Turn down the device that shows this code
    Deny {
        /// What `covey device pair` printed
        code: String,
    },
    /// List your devices (the default)
    #[command(alias = "ls")]
    List,
    /// Shut a device out for good
    Revoke {
        /// Its name or id
        device: String,
    },
    /// Replace your keys and your recovery phrase, as after a theft
    Rotate(Rotate),
    /// Add this device with the recovery phrase, read from a prompt, standard input or COVEY_PHRASE
    Recover(Naming),
}

#[derive(Debug, Args)]
struct Naming {
    /// What to call this device [default: the machine's name]
    #[arg(long)]
    name: Option<Name>,
}

#[derive(Debug, Args)]
struct Rotate {
    /// Do not wait for the new phrase to be written down
    #[arg(short, long)]
    yes: bool,
    /// Leave all other devices behind; they must be paired again
    #[arg(long)]
    alone: bool,
    /// How long your other devices have to follow, from 1h to 30 days
    #[arg(long, value_name = "DAYS", value_parser = units::days, default_value = "7")]
    grace: Duration,
    /// End a rotation that was begun and not finished
    #[arg(long, conflicts_with_all = ["alone", "grace"])]
    abort: bool,
}

impl Devices {
    pub(super) fn run(self, context: &Context) -> Result<(), Error> {
        let out = context.out;
        match self.action.unwrap_or(Action::List) {
            Action::Init(Naming { name }) => init(context, name),
            Action::Pair(Naming { name }) => pair(context, name),
            Action::Recover(Naming { name }) => recover(context, name),
            Action::Approve { code, check, yes } => {
                context.with_device(|device| approve(device, &code, check.as_deref(), yes, out))
            }
            Action::Deny { code } => context.with_device(|device| {
                let petition = device.petition(&code)?;
                device.deny(&petition)?;
                let code = petition.applicant().code();
                out.result(&json!({ "denied": code }), format_args!("Denied {code}."))
            }),
            Action::List => context.with_device(|device| list(device, out)),
            Action::Revoke { device: wanted } => context.with_device(|device| revoke(device, &wanted, out)),
            Action::Rotate(rotate) => context.with_device(|device| rotate.run(device, out)),
        }
    }
}

fn init(context: &Context, name: Option<Name>) -> Result<(), Error> {
    let out = context.out;
    let show = |device: &Device, phrase: &Phrase| {
        let mut made = described(device);
        made["phrase"] = phrase.to_string().into();
        out.result(&made, format_args!("{} is the first device of {}.", device.name(), device.identity()))?;
        show_phrase(phrase, out)?;
        out.text("To add another device, run `covey --server URL device pair` on it.")
    };
    context.enroll(name, |newcomer| newcomer.found(show)).map(drop)
}

fn pair(context: &Context, name: Option<Name>) -> Result<(), Error> {
    let out = context.out;
    let device = context.enroll(name, |newcomer| {
        let application = newcomer.apply()?;
        let (code, check) = (application.applicant().code(), application.applicant().check());
        out.result(
            &json!({ "code": code, "check": check }),
            format_args!("Code {code}, check digits {check}."),
        )?;
        out.text(format_args!("Within 10 minutes, on one of your devices: covey device approve {code}"))?;
        Ok(application.wait()?)
    })?;
    out.result(
        &described(&device),
        format_args!("{} is now a device of {}.", device.name(), device.identity()),
    )
}

fn recover(context: &Context, name: Option<Name>) -> Result<(), Error> {
    let device = context.enroll(name, |newcomer| Ok(newcomer.recover(&ask::phrase()?)?))?;
    match device.require_active() {
        Err(error @ covey_workspace::Error::LeftBehind { .. }) => return Err(error.into()),
        Err(warning) => context.out.note(warning),
        Ok(()) => {}
    }
    let (name, identity) = (device.name(), device.identity());
    context.out.result(&described(&device), format_args!("{name} is now a device of {identity}."))?;
    context.out.text("If a device was lost, revoke it and then run `covey device rotate`.")
}

fn approve(device: &Device, code: &str, typed: Option<&str>, yes: bool, out: Output) -> Result<(), Error> {
    let petition = device.petition(code)?;
    let applicant = petition.of_device()?;
    typed.map(|digits| petition.require_check(digits)).transpose()?;
    let yes = yes || typed.is_some();

    let (code, check, platform) = (applicant.code(), applicant.check(), &applicant.platform);
    let request = format!("The device under {code} runs {platform} and must show the check digits {check}.");
    if yes {
        out.text(request)?
    } else {
        out.note(request)
    }
    ask::confirm(yes, "Does it show these digits, and may it open all your workspaces?")?;
    let (id, identity) = (device.approve(&petition)?, device.identity());
    out.result(
        &json!({ "approved": id, "code": code, "check": check, "identity": identity }),
        format_args!("Approved. It must now say that it is a device of {identity}."),
    )
}

fn list(device: &Device, out: Output) -> Result<(), Error> {
    out.list(&device.fellows()?, ["NAME", "ID", "PLATFORM", "ADDED", "LAST SEEN", "STATE"], |it| {
        let state = if it.revoked {
            "revoked"
        } else if it.this {
            "this device"
        } else {
            ""
        };
        let seen = it.last_seen.map(date).unwrap_or_default();
        [it.name.clone(), it.id.to_string(), it.platform.clone(), date(it.created), seen, state.to_owned()]
    })?;
    device.require_active().unwrap_or_else(|warning| out.note(warning));
    Ok(())
}

fn revoke(device: &Device, wanted: &str, out: Output) -> Result<(), Error> {
    let (wanted, fellows): (Name, _) = (wanted.parse()?, device.fellows()?);
    // A computer that was paired again has its name twice.
    let is_in_use = fellows.iter().any(|it| it.name == wanted.as_str() && !it.revoked);
    let is_called = |it: &Fellow| it.name == wanted.as_str() && it.revoked != is_in_use;
    let found = pick("device", wanted.as_str(), fellows, |it| it.id.to_string(), is_called)?;
    device.require_active()?;
    device.directory().revoke(found.id)?;
    out.result(&json!({ "revoked": found.id, "name": found.name }), format_args!("Revoked {}.", found.name))?;
    out.text("It keeps what it has. If it is in other hands, also run `covey device rotate`.")
}

impl Rotate {
    fn run(self, device: &mut Device, out: Output) -> Result<(), Error> {
        if self.abort {
            device.abort_rotation()?;
            return out.result(
                &json!({ "aborted": true }),
                "No rotation is under way. The old phrase stays valid.",
            );
        }
        let Rotated { carried, left, workspaces, stranded } =
            device.rotate(Plan { alone: self.alone, grace: self.grace }, |phrase, rotated| {
                let Rotated { carried, left, stranded, .. } = rotated;
                out.object(&json!({ "phrase": phrase.to_string(), "carried": carried, "left": left, "stranded": stranded }))?;
                out.text(format_args!("The new keys go to: {}.", names(carried)))?;
                if !left.is_empty() {
                    out.text(format_args!("Left behind, to be paired again: {}.", names(left)))?;
                }
                for Stranded { id, name, reason } in stranded {
                    let what = name.as_ref().map_or_else(|| format!("The cell {id}"), |name| format!("\"{name}\""));
                    out.text(format_args!("{what} cannot be moved and will be deleted: {reason}."))?;
                }
                show_phrase(phrase, out)?;
                // A node that lags says the same of a sound workspace.
                let is_doubtful = stranded.iter().any(|it| it.reason == Flaw::Snapshot);
                if self.yes && is_doubtful {
                    out.note("The relay may only be behind, so --yes does not agree to that; answer on standard input.");
                }
                let loss = if stranded.is_empty() { "" } else { " can you do without what cannot be moved," };
                ask::confirm(self.yes && !is_doubtful, &format!("Are these devices all yours,{loss} and is the new phrase written down?"))
            })?;
        let ids = |fellows: &[Fellow]| Vec::from_iter(fellows.iter().map(|it| it.id));
        let identity = device.identity();
        out.result(
            &json!({ "identity": identity, "carried": ids(&carried), "left": ids(&left), "workspaces": workspaces, "stranded": stranded }),
            format_args!("Moved {} to {identity}. Only the new phrase opens it.", count(workspaces as u64, "workspace")),
        )?;
        if carried.len() > 1 {
            let grace = units::span(self.grace);
            out.text(format_args!("Your other devices follow with their next command, within {grace}."))?;
        }
        Ok(())
    }
}

fn described(device: &Device) -> serde_json::Value {
    json!({ "device": device.id(), "name": device.name(), "identity": device.identity() })
}

fn names(fellows: &[Fellow]) -> String {
    Vec::from_iter(fellows.iter().map(|it| it.name.as_str())).join(", ")
}

fn show_phrase(phrase: &Phrase, out: Output) -> Result<(), Error> {
    out.text(
        "Write down this recovery phrase. It is not shown again, and nothing else can replace your devices:",
    )?;
    out.text("")?;
    let phrase = phrase.to_string();
    for line in Vec::from_iter(phrase.split(' ')).chunks(WORDS_A_LINE) {
        out.text(format_args!("    {}", line.join(" ")))?;
    }
    out.text("")
}
