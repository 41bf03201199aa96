//! One function for each method.

mod get;
mod lock;
mod names;
mod propfind;
mod proppatch;
mod put;

pub(crate) use get::{get, head};
pub(crate) use lock::{lock, unlock};
pub(crate) use names::{copy, delete, make_folder, rename};
pub(crate) use propfind::propfind;
pub(crate) use proppatch::proppatch;
pub(crate) use put::put;
