//! The keys of one workspace's content.

use serde::{Deserialize, Serialize};

use super::Error;
use crate::seal::Secret;

/// So many keys still fit, sealed, into the 4 KiB that the directory keeps for them.
const MAX_EPOCHS: usize = 100;

/// A workspace's random keys, oldest first. The newest seals, and every one opens.
///
/// Ids and chunk boundaries follow the first, so that a new epoch does not undo deduplication.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ContentKeys {
    first: Secret,
    later: Vec<Secret>,
}

impl ContentKeys {
    /// The keys of a new workspace.
    pub fn generate() -> Self {
        Self { first: Secret::random(), later: Vec::new() }
    }

    /// These keys and a fresh one, which whoever knew only these cannot read behind.
    pub fn with_new_epoch(mut self) -> Result<Self, Error> {
        self.later.push(Secret::random());
        if self.later.len() < MAX_EPOCHS { Ok(self) } else { Err(Error::TooManyEpochs) }
    }

    pub(super) fn newest(&self) -> u8 {
        u8::try_from(self.later.len()).unwrap_or(u8::MAX)
    }

    pub(super) fn sealing(&self, epoch: u8) -> Option<Secret> {
        let key = std::iter::once(&self.first).chain(&self.later).nth(epoch.into())?;
        Some(key.derive("covey workspace 1 object sealing"))
    }

    /// For what an owner and a worker say about a run. No run outlasts an epoch.
    pub(crate) fn runs(&self) -> Secret {
        self.later.last().unwrap_or(&self.first).derive("covey workspace 1 runs")
    }

    pub(super) fn naming(&self) -> Secret {
        self.first.derive("covey workspace 1 object ids")
    }

    pub(super) fn chunking_seed(&self) -> u64 {
        let [a, b, c, d, e, f, g, h, ..] = self.first.derive("covey workspace 1 chunking").0;
        u64::from_le_bytes([a, b, c, d, e, f, g, h])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_epochs_fit_the_directory_and_one_more_is_refused() {
        let keys = (1..MAX_EPOCHS).fold(ContentKeys::generate(), |keys, _| keys.with_new_epoch().unwrap());
        assert!(crate::seal::encode(&keys).unwrap().len() <= 3500);
        assert!(matches!(keys.with_new_epoch(), Err(Error::TooManyEpochs)));
    }
}
