//! Identities with their devices and workspaces, as the route gives them.

use covey_directory::Refusal;
use covey_directory::wire::RotationState;
use covey_model::{Principal, Time};
use covey_relay::{CellSummary, DeviceSummary, Overview, Relay};

use crate::wire::{DirectoryIdentity, IdentityState, PairedDevice, Workspace};

/// The most workspaces that are listed for one identity.
const MAX_WORKSPACES: usize = 1024;

/// Those that `who` may see.
pub(super) async fn list(relay: &Relay, who: &Principal) -> Result<Vec<DirectoryIdentity>, Refusal> {
    let mut all = relay.overview((!who.admin).then_some(&who.id)).await?;
    all.sort_by(|one, other| one.account.cmp(&other.account));
    Ok(all.into_iter().map(identity).collect())
}

fn identity(overview: Overview) -> DirectoryIdentity {
    let Overview { id, account, state, is_away, bytes, ceiling, mut devices, mut cells, .. } = overview;
    devices.sort_by_key(|device| device.created);
    cells.sort_by_key(|cell| std::cmp::Reverse(cell.durable_at));
    DirectoryIdentity {
        id: id.to_string(),
        account,
        state: match state {
            _ if is_away => IdentityState::Away,
            RotationState::Active => IdentityState::Active,
            RotationState::Frozen => IdentityState::Frozen,
            RotationState::Retired => IdentityState::Retired,
        },
        bytes,
        ceiling,
        devices: devices.into_iter().map(device).collect(),
        has_more: cells.len() > MAX_WORKSPACES,
        workspaces: cells.into_iter().take(MAX_WORKSPACES).map(workspace).collect(),
    }
}

fn device(device: DeviceSummary) -> PairedDevice {
    let DeviceSummary { id, platform, revoked, online, created, last_seen } = device;
    let last_seen = (last_seen > 0).then(|| time(last_seen));
    PairedDevice { id: id.to_string(), platform, revoked, online, added: time(created), last_seen }
}

fn workspace(cell: CellSummary) -> Workspace {
    let CellSummary { id, size, durable_at, archived, holder, fence } = cell;
    Workspace { id, holder: holder.map(|it| it.to_string()), fence, size, saved: time(durable_at), archived }
}

pub(super) fn time(millis: u64) -> Time {
    Time::from_nanos(i64::try_from(millis).unwrap_or(i64::MAX).saturating_mul(1_000_000))
}
