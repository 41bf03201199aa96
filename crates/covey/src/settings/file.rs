//! Settings in `covey.toml`.

use std::path::Path;
use std::{fmt, fs, io};

use covey_model::Timing;
use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Layer, SettingsError};

pub(super) fn read_if_present(path: &Path) -> Result<Layer, SettingsError> {
    match read(path) {
        Err(SettingsError::Unreadable { cause, .. })
            if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(Layer::default())
        }
        other => other,
    }
}

pub(super) fn read(path: &Path) -> Result<Layer, SettingsError> {
    let text = fs::read_to_string(path)
        .map_err(|cause| SettingsError::Unreadable { path: path.to_owned(), cause })?;
    let mut layer: Layer = toml::from_str(&text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = 1 + before.filter(|&byte| byte == b'\n').count();
        SettingsError::File { path: path.to_owned(), line, problem: error.message().to_owned() }
    })?;
    // The file must mean the same whichever folder the node is started from.
    let named = layer.volumes.iter_mut().chain(&mut layer.cert).chain(&mut layer.key);
    for named in named.filter(|named| !named.starts_with("~")) {
        *named = path.with_file_name("").join(&*named);
    }
    Ok(layer)
}

/// Reads `[timing]`, checking each entry while the parser still knows its line.
pub(super) fn timing_table<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<(String, String)>, D::Error> {
    from.deserialize_map(TimingTable)
}

struct TimingTable;

impl<'de> Visitor<'de> for TimingTable {
    type Value = Vec<(String, String)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table such as [timing] heartbeat = \"15s\"")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Self::Value, A::Error> {
        let mut timings = Vec::new();
        while let Some(name) = table.next_key::<String>()? {
            let value = table.next_value_seed(TimingValue(&name))?;
            timings.push((name, value));
        }
        Ok(timings)
    }
}

struct TimingValue<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for TimingValue<'_> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<String, D::Error> {
        let value = match toml::Value::deserialize(from)? {
            toml::Value::String(text) => text,
            toml::Value::Integer(number) => number.to_string(),
            other => other.type_str().to_owned(),
        };
        Timing::default().set(self.0, &value).map_err(de::Error::custom)?;
        Ok(value)
    }
}
