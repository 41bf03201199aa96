//! What is left out of a snapshot.

use std::io::Read;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use unicode_normalization::UnicodeNormalization;

use super::{ASIDE, Error, STAGE, disk};

/// At the top of a workspace, in the syntax of `.gitignore`.
pub const IGNORE_FILE: &str = ".coveyignore";

/// The folder, at the top of a workspace, with what a run gave, said and called. No pattern leaves it out.
pub const RECORD: &str = ".covey-run";

const MAX_BYTES: u64 = 1 << 20;

/// In any case, since some file systems make no difference.
pub(super) fn is_reserved(name: &[u8]) -> bool {
    [STAGE, ASIDE].iter().any(|reserved| name.eq_ignore_ascii_case(reserved.as_bytes()))
}

/// The patterns of one ignore file. They match names in either Unicode form.
pub struct Rules(Gitignore);

impl Rules {
    pub(super) fn none() -> Self {
        Self(Gitignore::empty())
    }

    /// No patterns unless `file` is a regular file.
    pub fn read(file: &Path) -> Result<Self, Error> {
        let bad = |cause: String| Error::IgnoreFile { file: file.to_owned(), cause };
        let mut text = Vec::new();
        if disk::look(file)?.is_some_and(|found| found.is_file()) {
            let read = disk::open(file).and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut text));
            if read.map_err(Error::io("read", file))? as u64 > MAX_BYTES {
                return Err(bad("it is longer than 1 MiB".to_owned()));
            }
        }
        if text.contains(&0) {
            return Err(bad("it is not UTF-8 text".to_owned()));
        }
        let text: String = String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').nfc().collect();
        let mut builder = GitignoreBuilder::new(".");
        for (line, number) in text.lines().zip(1..) {
            builder.add_line(None, line).map_err(|cause| bad(format!("line {number}: {cause}")))?;
        }
        builder.build().map(Self).map_err(|cause| bad(cause.to_string()))
    }

    /// Whether `place`, which is relative to the top, is left out by its own name.
    pub(super) fn skips(&self, place: &Path, is_folder: bool) -> bool {
        let composed =
            place.to_str().filter(|text| !text.is_ascii()).map(|text| text.nfc().collect::<String>());
        let place = composed.as_deref().map_or(place, Path::new);
        place.file_name().is_some_and(|name| is_reserved(name.as_encoded_bytes()))
            || (place != Path::new(IGNORE_FILE)
                && !place.starts_with(RECORD)
                && self.0.matched(place, is_folder).is_ignore())
    }

    /// Whether `place` is left out, by its own name or with a folder above it.
    pub fn hides(&self, place: &Path, is_folder: bool) -> bool {
        let mut places = place.ancestors().take_while(|place| !place.as_os_str().is_empty()).enumerate();
        places.any(|(height, place)| self.skips(place, is_folder || height > 0))
    }
}
