//! The one answer to "which node?", for writes, copies and jobs alike.
//!
//! The caller describes its candidates in plain values and says which of them cannot be used, and why.
//! [`rank`] does the rest, and every [`Score`] shows how it came about. There is no I/O here.

mod latency;
mod room;
mod score;
#[cfg(test)]
mod tests;
mod weights;

pub use latency::Latencies;
pub use room::{free_share, has_room};
pub use score::{Candidate, Factor, Load, Score, rank};
pub use weights::{WeightError, Weights};
