//! How much each factor counts.

use serde::{Deserialize, Serialize};

/// A weight that is not a number from 0 to 1.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("the weight {name} must be from 0 to 1, not {value}")]
pub struct WeightError {
    name: &'static str,
    value: f64,
}

/// The weight of each factor. One that a stored set lacks has its default.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Weights {
    /// For having the data already.
    pub locality: f64,
    /// For an idle processor.
    pub cpu: f64,
    /// For free memory.
    pub memory: f64,
    /// For free disk space.
    pub disk: f64,
    /// Against work that is waiting there.
    pub queue: f64,
    /// Against a long round trip.
    pub latency: f64,
    /// Against being degraded.
    pub degraded: f64,
    /// For features that the work prefers.
    pub preferred: f64,
    /// For being far from a file's other copies.
    pub diversity: f64,
}

impl Default for Weights {
    fn default() -> Self {
        Self {
            locality: 0.45,
            cpu: 0.20,
            memory: 0.10,
            disk: 0.05,
            queue: 0.10,
            latency: 0.05,
            degraded: 0.05,
            preferred: 0.10,
            diversity: 0.05,
        }
    }
}

impl Weights {
    /// Refuses a weight outside 0 to 1.
    pub fn check(&self) -> Result<(), WeightError> {
        let named = [
            ("locality", self.locality),
            ("cpu", self.cpu),
            ("memory", self.memory),
            ("disk", self.disk),
            ("queue", self.queue),
            ("latency", self.latency),
            ("degraded", self.degraded),
            ("preferred", self.preferred),
            ("diversity", self.diversity),
        ];
        let wrong = named.into_iter().find(|(_, value)| !(0.0..=1.0).contains(value));
        wrong.map_or(Ok(()), |(name, value)| Err(WeightError { name, value }))
    }
}
