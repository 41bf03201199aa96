//! The cluster's events, and the hooks that they set off.
//!
//! An event is logged with the change that caused it, and so reaches every node with that change. Feeds and
//! hooks read this node's log, each from a place of its own. Nothing is queued for them, so a slow one
//! holds up nobody, and one that was away carries on from where it was.

mod audience;
mod error;
mod events;
mod feed;
mod hooks;
mod nodes;
mod pattern;
mod runner;
mod view;

pub use error::EventError;
pub use events::Events;
pub use feed::{Batch, Feed, Start};
pub use hooks::Hook;
pub use pattern::Patterns;
pub use view::EventView;
