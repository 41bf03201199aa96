//! The scripts, styles and words in `ui/`, which are part of the binary.

use http::{HeaderMap, StatusCode, header};

use crate::Answer;
use crate::page::{self, set};

/// Each file's path and text. `build.rs` lists them.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/ui.rs"));

/// In the order in which they apply.
pub(crate) const STYLES: [&str; 4] =
    ["styles/base.css", "styles/controls.css", "styles/files.css", "styles/cluster.css"];

pub(crate) fn text(name: &str) -> Option<&'static str> {
    FILES.iter().find(|(own, _)| *own == name).map(|(_, text)| *text)
}

/// A browser asks each time whether a file has changed, so that an upgrade never mixes two releases.
pub(crate) fn answer(name: &str, asked: &HeaderMap) -> Option<Answer> {
    let text = text(name)?;
    let (tag, kind) = (
        format!("\"{:.16}\"", blake3::hash(text.as_bytes()).to_string()),
        mime_guess::from_path(name).first()?,
    );
    let is_known =
        asked.get(header::IF_NONE_MATCH).is_some_and(|known| known.as_bytes().ends_with(tag.as_bytes()));
    let (status, text) = if is_known { (StatusCode::NOT_MODIFIED, "") } else { (StatusCode::OK, text) };
    let mut answer = page::answer(status, kind.essence_str(), text.into());
    set(&mut answer, header::CACHE_CONTROL, "no-cache");
    set(&mut answer, header::ETAG, &tag);
    Some(answer)
}
