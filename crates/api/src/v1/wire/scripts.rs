//! Running a script.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// `POST /scripts/run` runs a script and gives a [`ScriptResult`]. Closing the connection stops it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunScript {
    /// Its path on a drive; with `source`, only its name.
    pub script: String,
    /// Its text, if it is not on a drive.
    pub source: Option<String>,
    /// With `source`: the text of the scripts that it names, by relative path.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// What it gets as globals, and from `getPara` and `postPara`.
    #[serde(default)]
    pub params: BTreeMap<String, String>,
}

/// How a script ended.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScriptResult {
    /// Its response.
    pub body: String,
    /// The type that it gave its response.
    pub content_type: String,
    /// What it wrote to `console`.
    pub console: Vec<String>,
    /// Why it failed, if it did.
    pub error: Option<String>,
    /// Where that error was thrown.
    pub stack: Option<String>,
}
