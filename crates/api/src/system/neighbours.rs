//! The machines on the local network.

use axum::Json;
use covey_model::Time;
use covey_neighbourhood::{DOMAIN, Host, Sighting};
use serde_json::{Value, json};

use super::params::Params;
use super::{Answer, ok};
use crate::route::Call;

pub(super) async fn scan(call: Call) -> Answer {
    let neighbourhood = call.node.neighbourhood()?;
    let online = neighbourhood.sightings().into_iter().filter(Sighting::is_online);
    let nearby: Vec<_> = online.map(|sighting| describe(&sighting.host)).collect();
    Ok(Json(json!({
        "LastUpdate": Time::now().seconds(),
        "ThisHost": describe(neighbourhood.own()),
        "NearbyHosts": Some(nearby).filter(|nearby| !nearby.is_empty()),
    })))
}

pub(super) async fn record(call: Call) -> Answer {
    let absent = call.node.neighbourhood()?.sightings().into_iter().filter(|it| !it.is_online());
    let describe = |Sighting { host, last_seen, .. }| {
        json!({
            "Name": host.name,
            "Model": host.model,
            "Version": host.version,
            "UUID": host.id,
            "LastSeenIP": host.addresses,
            "MacAddr": macs(&host),
            "LastOnline": last_seen.seconds(),
        })
    };
    Ok(Json(absent.map(describe).collect()))
}

pub(super) async fn wake(mut call: Call) -> Answer {
    let params = Params::of(&mut call).await?;
    call.node.neighbourhood()?.wake(params.require("mac")?.parse()?).await?;
    ok()
}

fn describe(host: &Host) -> Value {
    json!({
        "HostName": host.name,
        "Port": host.port,
        "IPv4": host.addresses,
        "Domain": DOMAIN,
        "Model": host.model,
        "UUID": host.id,
        "Vendor": host.vendor,
        "BuildVersion": host.build,
        "MinorVersion": host.version,
        "MacAddr": macs(host),
        "Online": true,
    })
}

fn macs(host: &Host) -> Vec<String> {
    host.macs.iter().map(ToString::to_string).collect()
}
