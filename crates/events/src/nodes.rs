//! The events that a node works out from its own roster.

use covey_drive::SharedDrive;
use covey_index::IndexError;
use covey_membership::{Liveness, Member, Roster};
use covey_model::{Event, NodeId, Time};
use serde_json::json;

pub(crate) async fn follow_roster(drive: SharedDrive) {
    let mut rosters = drive.membership().watch();
    let mut before = rosters.borrow_and_update().clone();
    while rosters.changed().await.is_ok() {
        let now = rosters.borrow_and_update().clone();
        let (members, disks) = (changes_of_members(&before, &now), full_disks(before.local(), now.local()));
        before = now;
        if members.is_empty() && disks.is_empty() {
            continue;
        }
        let logged = drive.index().write(move |txn| {
            // Every node sees the members for itself, but only this one sees its disks.
            disks.into_iter().for_each(|event| txn.raise(event));
            members.into_iter().try_for_each(|event| txn.raise_locally(event))
        });
        if let Err::<(), IndexError>(error) = logged.await {
            tracing::warn!(%error, "cannot log an event");
        }
    }
}

/// A node that enters or leaves a cluster has seen nobody come or go.
fn changes_of_members(before: &Roster, now: &Roster) -> Vec<Event> {
    let cluster = |roster: &Roster| roster.cluster.as_ref().map(|it| it.id);
    if cluster(before) != cluster(now) {
        return Vec::new();
    }
    let event = |kind: &str, node: &NodeId| Event::new(kind, node.clone(), Time::now());
    let is_offline = |member: &Member| member.liveness == Liveness::Offline;
    let changed =
        now.peers().filter_map(|peer| match (before.member(&peer.id).map(is_offline), is_offline(peer)) {
            (None, _) => Some(event("node.joined", &peer.id)),
            (Some(true), false) => Some(event("node.online", &peer.id)),
            (Some(false), true) => Some(event("node.offline", &peer.id)),
            _ => None,
        });
    let gone = before.peers().filter(|peer| now.member(&peer.id).is_none());
    changed.chain(gone.map(|peer| event("node.left", &peer.id))).collect()
}

fn full_disks(before: &Member, now: &Member) -> Vec<Event> {
    let had_room = |id| before.volume_health.iter().any(|it| it.id == id && !it.low_space);
    let filled = now.volume_health.iter().filter(|it| it.low_space && had_room(it.id));
    let events = filled.map(|health| {
        let name = now.volumes.iter().find(|it| it.id == health.id).map(|it| &it.name);
        let data =
            json!({ "volume": health.id, "name": name, "free": health.free, "capacity": health.capacity });
        Event { data: Some(data.to_string()), ..Event::new("node.diskfull", now.id.clone(), Time::now()) }
    });
    events.collect()
}
