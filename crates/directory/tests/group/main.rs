//! The Raft member, among others of its kind, in a simulation.

mod contest;
mod log;
mod seats;
mod storm;
mod world;
