//! Keeps every file at its policy's number of copies.
//!
//! The leader follows the index's feed, decides which volume should fetch which file, and asks that
//! volume's node. The plan is advice and is never stored: a copy counts only once its own node has said
//! so in the index, and a new leader simply plans again.

mod handover;
mod plan;
mod planner;
mod replication;
mod wire;
mod worker;

pub use handover::HandOverError;
pub use replication::Replication;
