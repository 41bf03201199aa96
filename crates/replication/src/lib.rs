//! Keeps every file at its policy's number of copies, and destroys the copies that nothing needs.
//!
//! The leader follows the index's feed, makes a [`plan`] for each file, and asks the volumes' nodes to
//! fetch or drop it. A plan is advice and is never stored: a copy counts only once its own node has said
//! so in the index, it goes only after others have vouched for theirs, and a new leader simply plans again.

mod evacuation;
mod explain;
mod handover;
mod housekeeping;
pub mod plan;
mod planner;
mod replication;
mod safety;
mod subject;
mod survey;
mod view;
mod wire;
mod worker;

pub use evacuation::Evacuation;
pub use explain::Ranked;
pub use handover::HandOverError;
pub use plan::Shortfall;
pub use replication::Replication;
pub use safety::{Safety, Shortage};
pub use view::{PlanReport, ReplicationStatus, SchedulingStatus, ScoredNode, TaskView};
