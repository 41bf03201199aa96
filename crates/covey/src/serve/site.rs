//! What a node must have before it changes anything: its folder, its port and usable volumes.

use std::net::SocketAddr;

use covey_drive::{Drive, DriveConfig};
use covey_membership::{JoinToken, UrlSetting};
use tokio::net::TcpListener;

use super::{ServeError, address};
use crate::data_folder::{Local, Lock};
use crate::error::Error;
use crate::settings::{Advertise, Settings};

pub(super) struct Site {
    pub(super) lock: Lock,
    pub(super) listener: TcpListener,
    pub(super) place: Place,
    pub(super) drive: DriveConfig,
    pub(super) admin_password: Option<String>,
}

/// Where a node is found.
pub(super) struct Place {
    pub(super) bound: SocketAddr,
    /// The address or name by which other machines reach this one.
    pub(super) host: String,
    pub(super) url: UrlSetting,
}

impl Site {
    pub(super) async fn prepare(settings: &Settings) -> Result<Self, Error> {
        let admin_password = admin_password()?;
        check_token(settings)?;
        // The folder before the port: whoever starts a node twice should hear of the first one.
        let lock = Lock::if_used(&settings.data)?;
        let last_port = Local::last(&settings.data).map(|local| local.address.port());
        let (listener, bound) = address::listen((settings.host, settings.port).into(), last_port)?;
        let place = Place::new(bound, &settings.advertise)?;
        let drive =
            DriveConfig { data: settings.data.clone(), timing: settings.timing, volumes: volumes(settings) };
        Drive::check_volumes(&drive).await.map_err(ServeError::Drive)?;
        let lock = lock.map_or_else(|| Lock::take(&settings.data), Ok)?;
        Ok(Self { lock, listener, place, drive, admin_password })
    }
}

impl Place {
    fn new(bound: SocketAddr, advertise: &Advertise) -> Result<Self, ServeError> {
        let host = address::from_elsewhere(bound.ip(), address::outward, &address::machine_name());
        let url = match advertise {
            Advertise::Url(url) => UrlSetting::Given(url.clone()),
            Advertise::Nothing => UrlSetting::None,
            Advertise::Derived => {
                let url = format!("https://{}", address::authority(&host, bound.port()));
                UrlSetting::Guessed(url.parse().map_err(ServeError::NoAddress)?)
            }
        };
        Ok(Self { bound, host, url })
    }
}

fn admin_password() -> Result<Option<String>, ServeError> {
    let given = std::env::var_os("COVEY_ADMIN_PASSWORD").filter(|password| !password.is_empty());
    given.map(|password| password.into_string().map_err(|_| ServeError::PasswordNotText)).transpose()
}

fn volumes(settings: &Settings) -> Vec<std::path::PathBuf> {
    if !settings.disable_cluster {
        return settings.volumes.clone();
    }
    if !settings.volumes.is_empty() || settings.join.is_some() {
        tracing::warn!("--volume and --join do nothing while the cluster is disabled");
    }
    Vec::new()
}

/// A node that tells its peers to call it on loopback can only work with peers on this machine.
pub(super) fn is_loopback_only(settings: &Settings) -> bool {
    settings.host.is_loopback() && settings.advertise == Advertise::Derived
}

/// The connector would refuse such a token too, but only after the data folder has been made.
fn check_token(settings: &Settings) -> Result<(), ServeError> {
    let Some(token) = settings.join.as_ref().filter(|_| !settings.disable_cluster) else { return Ok(()) };
    let JoinToken { url, .. } = token.parse()?;
    if is_loopback_only(settings) && !url.is_loopback() {
        return Err(ServeError::BeyondLoopback(url));
    }
    Ok(())
}
