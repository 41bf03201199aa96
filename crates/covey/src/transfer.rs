//! `covey put` and `covey get`.
//!
//! Each walks its source one entry at a time and hands the files to a [`Batch`](batch::Batch), which
//! runs a few at once. Nothing is remembered between runs but the bytes themselves: a second run
//! skips what is equal and continues what is partial.

mod batch;
mod claims;
mod error;
mod get;
mod local;
mod put;
mod receive;
mod send;

use clap::Args;
use covey_model::Vpath;

pub(crate) use self::error::FileError;
pub(crate) use self::get::Get;
pub(crate) use self::put::Put;
use crate::error::Error;

#[derive(Debug, Clone, Copy, Args)]
struct Options {
    /// How many files travel at once
    #[arg(short, long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: u8,
    /// Compare by SHA-256 even where size and date are equal
    #[arg(short, long)]
    checksum: bool,
    /// Name each file that is copied
    #[arg(short, long)]
    verbose: bool,
    /// Accepted out of habit; folders are always copied whole
    #[arg(short, short_alias = 'R', long)]
    recursive: bool,
}

pub(crate) fn parse_path(text: &str) -> Result<Vpath, Error> {
    text.parse().map_err(|cause| Error::Path { text: text.to_owned(), cause })
}

/// The sources and, if there is more than one word, the destination.
fn split<T>(words: &[T]) -> (&[T], Option<&T>) {
    match words {
        [sources @ .., destination] if !sources.is_empty() => (sources, Some(destination)),
        sources => (sources, None),
    }
}

/// What decides where a source lands, on either side of a transfer.
#[derive(Clone, Copy)]
struct Landing {
    source_is_folder: bool,
    /// It is written with a final slash, or has no name of its own.
    source_means_contents: bool,
    /// The destination is written with a final slash, or has to take several sources.
    destination_means_inside: bool,
    destination_is_folder: bool,
    same_name: bool,
}

impl Landing {
    /// Whether the source goes inside the destination under its own name, rather than becoming it.
    ///
    /// For a folder this must not depend on whether the destination exists, as it does for `cp`:
    /// an interrupted run makes it, and the next run would start afresh one level down.
    fn is_inside(self) -> bool {
        if self.source_is_folder {
            !self.source_means_contents && (self.destination_means_inside || !self.same_name)
        } else {
            self.destination_means_inside || self.destination_is_folder
        }
    }
}
