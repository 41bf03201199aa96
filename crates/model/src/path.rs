//! Paths on a drive.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use unicode_normalization::{UnicodeNormalization, is_nfc};

/// The longest name, in bytes of UTF-8: what common file systems hold.
pub const MAX_NAME_BYTES: usize = 255;

/// The longest path that can be parsed, in bytes of UTF-8.
pub const MAX_PATH_BYTES: usize = 4096;

/// The folder in a volume where Covey keeps its own files. No path may contain it.
pub const RESERVED_NAME: &str = ".covey";

/// The folder of `cluster:/` that holds the workspaces' encrypted frames. No user can see or change it.
const FRAME_AREA: &str = "/.covey-workspaces";

/// Why text is not a path.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    /// A `.` or `..` segment.
    #[error("a path may not contain `.` or `..`; spell it out from the root")]
    Relative,
    /// A `.covey` segment.
    #[error("the name `.covey` is reserved for Covey's own files; choose another")]
    Reserved,
    /// A NUL anywhere, or a slash or nothing where one name was expected.
    #[error("a name may not be empty or contain `/` or a NUL character; choose another")]
    Character,
    /// A name of this many bytes.
    #[error("a name is {0} bytes long and the limit is {MAX_NAME_BYTES}; shorten it")]
    NameTooLong(usize),
    /// A path of this many bytes.
    #[error("the path is {0} bytes long and the limit is {MAX_PATH_BYTES}; use fewer or shorter names")]
    PathTooLong(usize),
}

/// An absolute path in NFC, such as `/photos/a.jpg`. Only the root ends in a slash.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct DrivePath(String);

impl DrivePath {
    /// The top of a drive.
    pub fn root() -> Self {
        Self("/".to_owned())
    }

    /// Whether this is the top of a drive.
    pub fn is_root(&self) -> bool {
        self.0.len() == 1
    }

    /// The top of the area that is reserved for the workspaces' frames.
    pub fn frame_area() -> Self {
        Self(FRAME_AREA.to_owned())
    }

    /// Whether this is [`DrivePath::frame_area`] or lies below it.
    pub fn is_in_frame_area(&self) -> bool {
        self.0.strip_prefix(FRAME_AREA).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// The path as a report on copies may name it: a frame goes by the name of its area.
    pub fn reported(&self) -> Self {
        if self.is_in_frame_area() { Self::frame_area() } else { self.clone() }
    }

    /// The path as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The parent's path and the last name. The root gives two empty strings.
    pub fn split(&self) -> (&str, &str) {
        match self.0.rsplit_once('/') {
            Some(("", name)) if !name.is_empty() => ("/", name),
            parts => parts.unwrap_or_default(),
        }
    }

    /// The last name; empty for the root.
    pub fn name(&self) -> &str {
        self.split().1
    }

    /// The folder that holds this path; none for the root.
    pub fn parent(&self) -> Option<Self> {
        (!self.is_root()).then(|| Self(self.split().0.to_owned()))
    }

    /// The parent, its parent, and so on up to and including the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(self.parent(), Self::parent)
    }

    /// The names from the top down.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split('/').filter(|name| !name.is_empty())
    }

    /// The path of the child called `name`.
    pub fn join(&self, name: &str) -> Result<Self, PathError> {
        let mut child = String::with_capacity(self.0.len() + 1 + name.len());
        child.push_str(&self.0);
        push_name(&mut child, name)?;
        Ok(Self(child))
    }

    /// Whether this is `folder` or lies anywhere below it.
    pub fn is_within(&self, folder: &Self) -> bool {
        self.below(folder).is_some()
    }

    /// Where this path ends up when `from` is renamed to `to`. A path outside `from` stays.
    pub fn rebase(&self, from: &Self, to: &Self) -> Result<Self, PathError> {
        self.below(from).map_or_else(|| Ok(self.clone()), |rest| format!("{to}/{rest}").parse())
    }

    /// The sibling `stem (note).ext`, with the stem cut as far as the limits demand.
    pub fn annotated(&self, note: &str) -> Result<Self, PathError> {
        let (parent, name) = self.split();
        let (stem, extension) = match name.rfind('.') {
            Some(dot) if dot > 0 && name.len() - dot <= 16 => name.split_at(dot),
            _ => (name, ""),
        };
        let suffix = format!(" ({note}){extension}");
        let room = MAX_NAME_BYTES.min(MAX_PATH_BYTES - 1 - parent.len()).saturating_sub(suffix.len());
        format!("{parent}/{}{suffix}", &stem[..stem.floor_char_boundary(room)]).parse()
    }

    fn below(&self, folder: &Self) -> Option<&str> {
        let rest = self.0.strip_prefix(&folder.0)?;
        (folder.is_root() || rest.is_empty() || rest.starts_with('/')).then_some(rest)
    }
}

fn push_name(path: &mut String, name: &str) -> Result<(), PathError> {
    let name: Cow<'_, str> = if name.is_ascii() || is_nfc(name) { name.into() } else { name.nfc().collect() };
    if name.is_empty() || name.bytes().any(|byte| byte == 0 || byte == b'/') {
        return Err(PathError::Character);
    } else if name == "." || name == ".." {
        return Err(PathError::Relative);
    } else if name.eq_ignore_ascii_case(RESERVED_NAME) {
        return Err(PathError::Reserved);
    } else if name.len() > MAX_NAME_BYTES {
        return Err(PathError::NameTooLong(name.len()));
    }
    if !path.ends_with('/') {
        path.push('/');
    }
    path.push_str(&name);
    if path.len() > MAX_PATH_BYTES { Err(PathError::PathTooLong(path.len())) } else { Ok(()) }
}

/// Takes `/a/b`, `a/b` and `/a//b/` alike.
impl FromStr for DrivePath {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let mut path = String::with_capacity(text.len().min(MAX_PATH_BYTES) + 1);
        path.push('/');
        for name in text.split('/').filter(|name| !name.is_empty()) {
            push_name(&mut path, name)?;
        }
        Ok(Self(path))
    }
}

impl TryFrom<String> for DrivePath {
    type Error = PathError;

    fn try_from(text: String) -> Result<Self, PathError> {
        text.parse()
    }
}

impl fmt::Display for DrivePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for DrivePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Which drive a path is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Space {
    /// `cluster:/`, shared and replicated.
    Cluster,
    /// `user:/`, the acting user's private folder on one node.
    User,
}

impl Space {
    /// The name before the colon.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cluster => "cluster",
            Self::User => "user",
        }
    }
}

/// A path with its drive, such as `user:/notes.txt`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Vpath {
    /// The drive.
    pub space: Space,
    /// The path on it.
    pub path: DrivePath,
}

impl Vpath {
    /// `path` on the cluster drive.
    pub fn cluster(path: DrivePath) -> Self {
        Self { space: Space::Cluster, path }
    }

    /// Another path on the same drive.
    pub fn with_path(&self, path: DrivePath) -> Self {
        Self { space: self.space, path }
    }
}

/// A path without a drive is on `cluster:/`.
impl FromStr for Vpath {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let (space, path) = match text.split_once(':') {
            Some(("user", path)) => (Space::User, path),
            Some(("cluster", path)) => (Space::Cluster, path),
            _ => (Space::Cluster, text),
        };
        Ok(Self { space, path: path.parse()? })
    }
}

impl fmt::Display for Vpath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.space.as_str(), self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> DrivePath {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_path_are_equal() {
        assert_eq!(path("a//e\u{301}.jpg/"), path("/a/\u{e9}.jpg"));
        assert_ne!(path("/A"), path("/a"));
        assert_eq!("cluster:/a:b".parse(), Ok(Vpath::cluster(path("a:b"))));
        assert_eq!(path("").split(), ("", ""));
        assert_eq!(path("/a").split(), ("/", "a"));
    }

    #[test]
    fn each_bad_path_names_its_cause() {
        let parse = |text: &str| text.parse::<DrivePath>().unwrap_err();
        assert_eq!(parse("/a/../b"), PathError::Relative);
        assert_eq!(parse("/a/.CoVey/b"), PathError::Reserved);
        assert_eq!(parse("/a\0"), PathError::Character);
        assert_eq!(parse(&"x".repeat(256)), PathError::NameTooLong(256));
        assert_eq!(parse(&"/x".repeat(3000)), PathError::PathTooLong(4098));
        assert_eq!(DrivePath::root().join("a/b"), Err(PathError::Character));
    }

    #[test]
    fn containment_goes_by_whole_names() {
        assert!(path("/a/b").is_within(&path("/a")) && path("/a").is_within(&DrivePath::root()));
        assert!(!path("/ab").is_within(&path("/a")));
        assert!(
            DrivePath::frame_area().is_in_frame_area() && path("/.covey-workspaces/a").is_in_frame_area()
        );
        assert!(
            !path("/.covey-workspaces2").is_in_frame_area()
                && !path("/a/.covey-workspaces").is_in_frame_area()
        );
        assert_eq!(path("/a/b/c").rebase(&path("/a"), &path("/x/y")), Ok(path("/x/y/b/c")));
    }

    #[test]
    fn an_annotated_name_keeps_its_extension_and_fits() {
        assert_eq!(path("/a/b.txt").annotated("x"), Ok(path("/a/b (x).txt")));
        assert_eq!(path("/.bashrc").annotated("x"), Ok(path("/.bashrc (x)")));
        let long = path(&format!("{}.jp", "語".repeat(84))).annotated("conflict").unwrap();
        assert_eq!(long.name(), format!("{} (conflict).jp", "語".repeat(80)));
    }
}
