//! Runs users' JavaScript in child processes that reach nothing but their node.
//!
//! A child is this same program, started with a hidden argument ([`run_if_child`]). It holds the engine and
//! the image decoders, so whatever a script or a file does to those ends with that process. It asks the node
//! for everything else over a pipe, and the node answers as the script's owner, trusting nothing it is sent.

mod caller;
mod child;
mod confined;
mod endpoints;
mod error;
mod host;
mod job;
mod launch;
mod pool;
mod scripts;
mod source;
mod store;
mod tables;
mod wire;

pub use caller::{Caller, ClusterLibrary};
pub use child::run_if_child;
pub use confined::{Confined, Record};
pub use endpoints::Endpoint;
pub use error::ScriptError;
pub use job::{Group, JobInput, JobSide, Task};
pub use launch::{Launched, Program, Reply, Request};
pub use scripts::{DEFAULT_MEMORY_BYTES, MIN_MEMORY_BYTES, ScriptConfig, Scripts};
pub use source::Source;

/// The longest script.
pub const MAX_SOURCE_BYTES: usize = 1 << 20;

/// The longest response, or output of a job.
pub const MAX_OUTPUT_BYTES: usize = 16 << 20;
