//! A node's member of the committed directory, and its store of encrypted frames.

mod admin;
mod body;
mod door;
mod duties;
mod group;
mod holders;
mod host;
mod links;
mod relay;
mod socket;
mod witness;

pub use admin::{CellSummary, DeviceSummary, Overview, Runs};
pub use door::ResponseBody;
pub use group::Group;
pub use relay::Relay;
pub use witness::WitnessView;
