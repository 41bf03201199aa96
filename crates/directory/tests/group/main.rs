//! The Raft member, among others of its kind, in a simulation.

#![allow(clippy::unwrap_used, reason = "in the helpers of a test, as in the test, a panic is the failure")]

mod contest;
mod log;
mod seats;
mod storm;
mod witness;
mod world;
