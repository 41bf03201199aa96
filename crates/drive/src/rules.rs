//! What an admin has laid down for each node, and the scorer's weights. Both are settings in the index,
//! so they can be changed from any node, also for one that is off.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use covey_model::{NodeId, Principal, Time};
use covey_scheduling::{WeightError, Weights};
use serde::{Deserialize, Serialize};

use crate::namespace::Namespace;
use crate::{Drive, DriveError};

const WEIGHTS: &str = "scheduling.weights";

const MAX_SITE_CHARS: usize = 64;
const MIN_BANDWIDTH: u64 = 1024;
const MAX_GRACE: Duration = Duration::from_secs(3650 * 86_400);
const DAY_MINUTES: i64 = 24 * 60;

/// A rule that cannot be laid down.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message explains it")]
pub enum RuleError {
    #[error("a site's name must be 1 to {MAX_SITE_CHARS} printable characters")]
    Site,
    #[error("a grace period can be at most 10 years")]
    Grace,
    #[error("a bandwidth cap must be at least {MIN_BANDWIDTH} bytes a second")]
    Bandwidth,
    #[error("a window is two different times of day, like 22:00-06:00 (UTC) or 22:00-06:00+02:00")]
    Window,
    #[error("a policy with {copies} copies can ask for 1 to {copies} sites, not {sites}")]
    Sites { copies: u8, sites: u8 },
    #[error("node {0} is not a member; `covey node list` shows those that are")]
    NoSuchNode(NodeId),
    #[error(transparent)]
    Weight(#[from] WeightError),
}

/// The rules for one node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeRules {
    /// Where it stands. The nodes without one are together one site.
    pub site: Option<String>,
    /// How long it or a volume of it may be away before its copies are made again elsewhere.
    pub grace: Option<Duration>,
    /// The bytes a second that it sends for background copies, and again that it receives.
    pub bandwidth: Option<u64>,
    /// When it takes part in background copies, and rescans and scrubs its volumes.
    pub window: Option<DailyWindow>,
}

impl NodeRules {
    /// Whether background copies may run at `time`.
    pub fn allows_copies(&self, time: Time) -> bool {
        self.window.is_none_or(|window| window.contains(time))
    }

    fn check(&self) -> Result<(), RuleError> {
        let is_name = |site: &str| {
            (1..=MAX_SITE_CHARS).contains(&site.chars().count()) && !site.contains(char::is_control)
        };
        if !self.site.as_deref().is_none_or(is_name) {
            Err(RuleError::Site)
        } else if self.grace.is_some_and(|grace| grace > MAX_GRACE) {
            Err(RuleError::Grace)
        } else if self.bandwidth.is_some_and(|cap| cap < MIN_BANDWIDTH) {
            Err(RuleError::Bandwidth)
        } else {
            Ok(())
        }
    }
}

/// A stretch of each day, which may run past midnight. All its numbers are minutes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct DailyWindow {
    opens: i16,
    closes: i16,
    ahead_of_utc: i16,
}

impl DailyWindow {
    /// Whether it is open at `time`.
    pub fn contains(self, time: Time) -> bool {
        let since_opening = |minute: i64| (minute - i64::from(self.opens)).rem_euclid(DAY_MINUTES);
        let local = time.seconds().div_euclid(60) + i64::from(self.ahead_of_utc);
        since_opening(local) < since_opening(self.closes.into())
    }
}

impl FromStr for DailyWindow {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        let minutes = |text: &str| {
            let (hour, minute) = text.split_once(':')?;
            let (hour, minute) = (hour.parse::<u8>().ok()?, minute.parse::<u8>().ok()?);
            (hour < 24 && minute < 60).then(|| i16::from(hour) * 60 + i16::from(minute))
        };
        let parse = || {
            let (opens, rest) = text.trim().split_once('-')?;
            let (closes, ahead_of_utc) = match (rest.split_once('+'), rest.split_once('-')) {
                (Some((closes, ahead)), _) => (closes, minutes(ahead)?),
                (_, Some((closes, behind))) => (closes, -minutes(behind)?),
                _ => (rest, 0),
            };
            Some(Self { opens: minutes(opens)?, closes: minutes(closes)?, ahead_of_utc })
        };
        parse().filter(|window| window.opens != window.closes).ok_or(RuleError::Window)
    }
}

impl fmt::Display for DailyWindow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clock =
            |minutes: i16| format!("{:02}:{:02}", minutes.unsigned_abs() / 60, minutes.unsigned_abs() % 60);
        write!(f, "{}-{}", clock(self.opens), clock(self.closes))?;
        match self.ahead_of_utc {
            0 => Ok(()),
            offset => write!(f, "{}{}", if offset > 0 { '+' } else { '-' }, clock(offset)),
        }
    }
}

fn rules_key(node: &NodeId) -> String {
    format!("node.{node}.rules")
}

impl Namespace {
    pub(crate) fn rules(&self, node: &NodeId) -> NodeRules {
        self.index.committed().settings.get(&rules_key(node)).unwrap_or_default()
    }

    pub(crate) fn weights(&self) -> Weights {
        self.index.committed().settings.get(WEIGHTS).unwrap_or_default()
    }
}

impl Drive {
    /// The rules for a member.
    pub fn node_rules(&self, who: &Principal, node: &NodeId) -> Result<NodeRules, DriveError> {
        Ok(self.cluster_as_admin(who)?.rules(node))
    }

    /// Replaces the rules for a member.
    pub async fn set_node_rules(
        &self,
        who: &Principal,
        node: &NodeId,
        rules: NodeRules,
    ) -> Result<(), DriveError> {
        let namespace = self.cluster_as_admin(who)?;
        namespace.ready().await?;
        namespace
            .peers()?
            .membership
            .roster()
            .member(node)
            .ok_or_else(|| RuleError::NoSuchNode(node.clone()))?;
        rules.check()?;
        let key = rules_key(node);
        namespace.lay_down(move |txn| txn.set_setting(&key, Some(&rules))).await
    }

    /// The scorer's weights.
    pub fn weights(&self, who: &Principal) -> Result<Weights, DriveError> {
        Ok(self.cluster_as_admin(who)?.weights())
    }

    /// Sets the scorer's weights, or with none restores the defaults.
    pub async fn set_weights(
        &self,
        who: &Principal,
        weights: Option<Weights>,
    ) -> Result<Weights, DriveError> {
        let namespace = self.cluster_as_admin(who)?;
        namespace.ready().await?;
        weights.iter().try_for_each(Weights::check).map_err(RuleError::from)?;
        namespace.lay_down(move |txn| txn.set_setting(WEIGHTS, weights.as_ref())).await?;
        Ok(weights.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_may_cross_midnight_and_have_an_offset() {
        let open_hours = |text: &str| {
            let window: DailyWindow = text.parse().unwrap();
            assert_eq!(window.to_string(), text);
            (0..24).filter(|hour| window.contains(Time::from_seconds(hour * 3600))).collect::<Vec<_>>()
        };
        assert_eq!(open_hours("09:00-11:00"), [9, 10]);
        assert_eq!(open_hours("22:30-01:30"), [0, 1, 23]);
        assert_eq!(open_hours("01:00-03:00+02:00"), [0, 23]);
        assert_eq!(open_hours("01:00-03:00-05:00"), [6, 7]);
        for text in ["", "night", "1-2", "01:00-01:00", "01:00-24:00", "01:60-02:00", "01:00-02:00+", "01:00"]
        {
            assert_eq!(text.parse::<DailyWindow>(), Err(RuleError::Window), "{text}");
        }
    }
}
