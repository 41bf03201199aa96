//! Keeping others from relying on copies that are about to leave the cluster with their volume or node.

use std::sync::Arc;

use crate::SharedDrive;

/// While one of these lives, this node vouches for no copy and drops none. Take it before checking that
/// every file is elsewhere too, or the other copy could be trimmed right after the check.
#[must_use]
#[derive(Clone, Default)]
pub struct Departure(Arc<()>);

impl SharedDrive {
    /// Begins a [`Departure`].
    pub fn depart(&self) -> Departure {
        self.peers().departure.clone()
    }

    /// Whether a [`Departure`] lives.
    pub fn is_departing(&self) -> bool {
        Arc::strong_count(&self.peers().departure.0) > 1
    }
}
