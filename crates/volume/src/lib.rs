//! One folder on one disk, kept in step with the index.
//!
//! Only its own node changes a volume, and on that node only one thread, the keeper. Bytes arrive in a
//! staging area and are durable there before any version names them; the keeper then renames them into
//! place, and moves what they replace to the volume's history. A user's bytes are destroyed
//! in one module alone, `destroy`.

mod decide;
mod destroy;
mod digests;
mod disk;
mod error;
mod keeper;
mod ledger;
mod machine;
mod marker;
mod notes;
mod os;
mod pass;
mod reader;
mod scanner;
mod shared;
mod stage;
mod volume;
mod walk;

pub use decide::{Found, Seen, Stat};
pub use digests::Page;
pub use error::VolumeError;
pub use ledger::TABLES;
pub use machine::{Dir, File, Machine, Names, OpenFile};
pub use marker::Marker;
pub use os::Os;
pub use reader::Reader;
pub use shared::{ScanReport, Status};
pub use stage::{SPARE_BYTES, Stage};
pub use volume::Volume;
