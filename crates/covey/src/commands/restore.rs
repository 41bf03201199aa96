//! `covey restore`, and what all ways of restoring share.

use clap::Args;
use covey_api::wire;
use covey_model::{Time, Vpath};

use super::units;
use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::{Output, count};

#[derive(Debug, Args)]
pub(crate) struct Restore {
    /// The folder or file
    path: Vpath,
    /// Such as "2h ago", "2026-03-01 18:30" (UTC) or 2026-03-01T18:30+01:00
    #[arg(long, value_name = "TIME", value_parser = |text: &str| units::past_time(text, Time::now()))]
    at: Time,
    #[command(flatten)]
    destination: Destination,
}

impl Restore {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        self.destination.restore(&self.path, None, Some(self.at), client, out).await
    }
}

#[derive(Debug, Args)]
pub(super) struct Destination {
    /// Put the result at this path instead, and leave the original as it is
    #[arg(long, value_name = "PATH")]
    to: Option<Vpath>,
    /// Only say what would be done
    #[arg(long)]
    dry_run: bool,
}

impl Destination {
    pub(super) async fn restore(
        self,
        path: &Vpath,
        version: Option<String>,
        at: Option<Time>,
        client: &Client,
        out: Output,
    ) -> Result<(), Error> {
        let (to, dry_run) = (self.to.as_ref().map(Vpath::to_string), self.dry_run);
        let request = wire::Restore { path: path.to_string(), version, at, to, dry_run, keep: false };
        let done: wire::Restored = client.ask(Call::post("/restore").json(&request)).await?;
        let (restored, moved) = if dry_run { ("Would restore", "move") } else { ("Restored", "moved") };
        let place = self.to.as_ref().unwrap_or(path);
        let mut line = format!("{restored} {} at {place}", count(done.restored, "file"));
        if done.removed > 0 {
            line += &format!(" and {moved} {} to the trash", count(done.removed, "newer file"));
        }
        if done.unchanged > 0 {
            line += &format!("; {} unchanged", count(done.unchanged, "file"));
        }
        out.result(&done, format_args!("{line}."))?;
        done.problems.iter().for_each(|problem| out.note(problem));
        if done.failed == 0 {
            return Ok(());
        } else if at.is_some() && self.to.is_none() {
            out.note("Newer files were left in place, as not everything could be restored.");
        }
        Err(Error::Incomplete(done.failed))
    }
}
