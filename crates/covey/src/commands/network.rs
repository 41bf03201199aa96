//! `covey doctor`, `covey nearby` and `covey wake`.

use clap::Args;
use covey_api::wire;
use covey_neighbourhood::MacAddress;
use serde_json::json;

use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::{Output, count, date};

pub(super) async fn doctor(client: &Client, out: Output) -> Result<(), Error> {
    let mut checks: Vec<wire::Check> = client.ask(Call::post("/doctor")).await?;
    checks.sort_by_key(|check| check.remedy.is_some());
    for check in &checks {
        let mark = if check.remedy.is_some() { "PROBLEM" } else { "ok" };
        out.result(check, format_args!("{mark:8} {}", check.message))?;
        check.remedy.iter().try_for_each(|remedy| out.text(format_args!("{:8} To mend: {remedy}", "")))?;
    }
    match checks.iter().filter(|check| check.remedy.is_some()).count() {
        0 => out.text("Nothing is wrong."),
        problems => out.text(format_args!("{}.", count(problems as u64, "problem"))).and(Err(Error::NotSafe)),
    }
}

pub(super) async fn nearby(client: &Client, out: Output) -> Result<(), Error> {
    let found: Vec<wire::Neighbour> = client.ask(Call::get("/neighbours")).await?;
    out.list(&found, ["NAME", "SEEN", "ADDRESSES", "MAC", "ID"], |it| {
        let addresses: Vec<_> = it.addresses.iter().map(|address| format!("{address}:{}", it.port)).collect();
        let seen = if it.online { "now".to_owned() } else { date(it.last_seen) };
        [it.name.clone(), seen, addresses.join(", "), it.macs.join(", "), it.id.clone()]
    })
}

#[derive(Debug, Args)]
pub(crate) struct Wake {
    /// A name or id that `covey nearby` lists, or a MAC address
    machine: String,
}

impl Wake {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let macs = match self.machine.parse::<MacAddress>() {
            Ok(mac) => vec![mac.to_string()],
            Err(_) => {
                let found: Vec<wire::Neighbour> = client.ask(Call::get("/neighbours")).await?;
                super::pick("nearby", &self.machine, found, |it| it.id.clone(), |it| it.name == self.machine)?
                    .macs
            }
        };
        if macs.is_empty() {
            return Err(Error::NoMac(self.machine));
        }
        for mac in macs {
            client.tell(Call::post("/neighbours/wake").json(&wire::Wake { mac: mac.clone() })).await?;
            out.result(&json!({ "woken": mac }), format_args!("Sent a wake-up packet to {mac}."))?;
        }
        Ok(())
    }
}
