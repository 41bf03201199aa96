//! One pool of jobs across the cluster.
//!
//! A job is a record in the index, and everything that is decided about it is a change to that record: any
//! node queues it, the leader schedules it, and the node that it names runs it and writes how it ended. So
//! nodes give each other no orders, a new leader has all that the old one knew, and a job's end never
//! arrives before what it wrote. Only logs, progress and a map's pairs stay on their node and are asked for.

mod attempt;
mod dataset;
mod dispatch;
mod error;
mod gossip;
mod jobs;
mod journal;
mod lease;
mod life;
mod pairs;
mod pool;
mod reduce;
mod report;
mod submit;
#[cfg(test)]
mod tests;
mod tidy;
mod wire;
mod worker;

pub use covey_index::job::{Job, Listing, Role, Spec, State, Status};
pub use error::JobError;
pub use jobs::{Config, Jobs};
pub use report::{Report, Standing, Summary};
pub use submit::Submission;
