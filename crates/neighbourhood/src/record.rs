//! The machines that have been seen, so that one that is off can still be woken. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use covey_model::Time;
use serde::{Deserialize, Serialize};

use crate::Host;

const FORMAT: u32 = 1;
const MAX_HOSTS: usize = 256;
const KEPT_FOR: Duration = Duration::from_hours(30 * 24);

/// A machine, and when it was last known to be on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    /// What it last announced.
    pub host: Host,
    /// When.
    pub last_seen: Time,
    /// The name under which it is announcing itself now, if it is.
    #[serde(skip)]
    service: Option<String>,
}

impl Sighting {
    /// Whether it is announcing itself now.
    pub fn is_online(&self) -> bool {
        self.service.is_some()
    }
}

/// The content of `neighbours.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    format: u32,
    /// By id.
    hosts: BTreeMap<String, Sighting>,
}

impl Record {
    /// A file that cannot be read is begun afresh, since it holds only what the network will say again.
    pub(crate) fn parse(bytes: &[u8]) -> Self {
        serde_json::from_slice(bytes).unwrap_or(Self { format: FORMAT, hosts: BTreeMap::new() })
    }

    /// Says whether this is news. When the record is full, only a machine that is off makes room.
    pub(crate) fn arrive(&mut self, service: String, host: Host, now: Time) -> bool {
        if self.hosts.len() >= MAX_HOSTS && !self.hosts.contains_key(&host.id) {
            let absent = self.hosts.values().filter(|it| !it.is_online());
            let Some(id) = absent.min_by_key(|it| it.last_seen).map(|it| it.host.id.clone()) else {
                return false;
            };
            self.hosts.remove(&id);
        }
        let sighting = Sighting { host: host.clone(), last_seen: now, service: Some(service) };
        self.hosts.insert(host.id.clone(), sighting).is_none_or(|old| old.host != host || !old.is_online())
    }

    /// Says whether this is news.
    pub(crate) fn depart(&mut self, service: &str, now: Time) -> bool {
        let gone = self.hosts.values_mut().find(|it| it.service.as_deref() == Some(service));
        gone.map(|gone| (gone.service, gone.last_seen) = (None, now)).is_some()
    }

    /// Counts those that are on as seen `now`, and forgets those that have been off for a month.
    pub(crate) fn age(&mut self, now: Time) {
        self.hosts.values_mut().filter(|it| it.is_online()).for_each(|it| it.last_seen = now);
        self.hosts.retain(|_, it| it.last_seen > now || it.last_seen.distance(now) <= KEPT_FOR);
    }

    pub(crate) fn sightings(&self) -> Vec<Sighting> {
        self.hosts.values().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(id: usize) -> Host {
        let (name, addresses, macs, vendor, model, build, version) = Default::default();
        Host { id: id.to_string(), name, addresses, port: 1, macs, vendor, model, build, version }
    }

    #[test]
    fn a_machine_is_remembered_for_a_month_and_a_flood_pushes_out_none_that_is_on() {
        let (mut record, day) = (Record::parse(b""), |days: i64| Time::from_seconds(days * 86_400));
        let news = (0..MAX_HOSTS * 2).filter(|id| record.arrive(id.to_string(), host(*id), day(0))).count();
        assert_eq!(news, MAX_HOSTS);
        assert!(!record.arrive("0".into(), host(0), day(1)) && record.depart("0", day(1)));
        record.age(day(31));
        assert_eq!(record.sightings().len(), MAX_HOSTS);
        record.age(day(32));
        assert_eq!(record.sightings().len(), MAX_HOSTS - 1);
    }
}
