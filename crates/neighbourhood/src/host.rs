//! What a node announces about itself, in the TXT keys that ArozOS uses.

use std::net::Ipv4Addr;

use mdns_sd::{ResolvedService, ServiceInfo};
use serde::{Deserialize, Serialize};

use crate::MacAddress;

pub(crate) const SERVICE: &str = "_http._tcp.local.";
/// Tells a node from the printers and cameras that also serve HTTP.
pub const DOMAIN: &str = "arozos.com";

/// A DNS label holds 63 bytes, and mDNS adds a number to a name that is taken.
const MAX_NAME_BYTES: usize = 56;
/// A TXT entry holds 255 bytes.
const MAX_ADDRESSES: usize = 8;

/// A machine that has announced itself. None of this is verified.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    /// Its node's id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Its addresses.
    pub addresses: Vec<Ipv4Addr>,
    /// Its port.
    pub port: u16,
    /// The addresses of its network cards.
    pub macs: Vec<MacAddress>,
    /// Who made its software.
    pub vendor: String,
    /// What kind of machine it is.
    pub model: String,
    /// Its software's build.
    pub build: String,
    /// Its software's version.
    pub version: String,
}

impl Host {
    pub(crate) fn announcement(&self) -> Result<ServiceInfo, mdns_sd::Error> {
        let macs: Vec<_> = self.macs.iter().take(MAX_ADDRESSES).map(ToString::to_string).collect();
        let properties = [
            ("domain", DOMAIN),
            ("uuid", &self.id),
            ("vendor", &self.vendor),
            ("model", &self.model),
            ("version_build", &self.build),
            ("version_minor", &self.version),
            ("mac_addr", &macs.join(",")),
        ];
        // The machine's own name may belong to another responder on it.
        let machine = format!("covey-{:.48}.local.", self.id.replace('_', "-"));
        let name = &self.name[..self.name.floor_char_boundary(MAX_NAME_BYTES)];
        Ok(ServiceInfo::new(SERVICE, name, &machine, (), self.port, &properties[..])?.enable_addr_auto())
    }

    pub(crate) fn announced_by(service: &ResolvedService) -> Option<Self> {
        let text = |key| service.get_property_val_str(key).unwrap_or_default().to_owned();
        let name = service.fullname.strip_suffix(SERVICE)?.strip_suffix('.')?.replace("\\.", ".");
        let mut addresses = Vec::from_iter(service.get_addresses_v4());
        addresses.sort();
        addresses.truncate(MAX_ADDRESSES);
        (text("domain") == DOMAIN && !text("uuid").is_empty()).then(|| Self {
            id: text("uuid"),
            name,
            addresses,
            port: service.port,
            macs: text("mac_addr").split(',').filter_map(|mac| mac.parse().ok()).collect(),
            vendor: text("vendor"),
            model: text("model"),
            build: text("version_build"),
            version: text("version_minor"),
        })
    }
}
