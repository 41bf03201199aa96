//! Keys, ids and hashes by the names that scripts give them. Each is derived from its name.

use std::cell::RefCell;
use std::collections::HashMap;

use covey_directory::{Applicant, DeviceId, Hash, IdentityId, Rid, Sealed, Signer};
use serde_json::Value;

use crate::words::{Checked, number};

#[derive(Default)]
pub(crate) struct Names {
    signers: RefCell<HashMap<String, Signer>>,
    /// The name behind each value that was derived, by its spelling.
    legend: RefCell<HashMap<String, String>>,
}

impl Names {
    pub(crate) fn signer(&self, name: &str) -> Signer {
        let derive = || {
            let signer = Signer::from_seed(&Hash::of(name.as_bytes()).0);
            self.note(signer.key(), name);
            self.note(signer.key().device(), name);
            self.note(signer.key().identity(), name);
            signer
        };
        self.signers.borrow_mut().entry(name.to_owned()).or_insert_with(derive).clone()
    }

    pub(crate) fn device(&self, name: &str) -> DeviceId {
        self.signer(name).key().device()
    }

    /// An identity goes by the name of its root key.
    pub(crate) fn identity(&self, name: &str) -> IdentityId {
        self.signer(name).key().identity()
    }

    pub(crate) fn head(&self, name: &str) -> Hash {
        self.note(Hash::of(format!("head {name}").as_bytes()), name)
    }

    pub(crate) fn rid(&self, name: &str) -> Rid {
        self.note(Rid(Hash::of(format!("rid {name}").as_bytes()).0), name)
    }

    /// A word stands for its own letters, and a number for that many bytes.
    pub(crate) fn sealed(&self, word: &str) -> Sealed {
        let sealed = Sealed(number(word).map_or_else(|_| word.into(), |length| vec![7; length as usize]));
        self.note(self.show(&serde_json::json!(sealed)), word);
        sealed
    }

    pub(crate) fn applicant(&self, name: &str) -> Applicant {
        let (key, exchange) = (self.signer(name).key(), self.signer("exchange").key());
        let applicant = Applicant { key, exchange, platform: "linux".into() };
        self.note(applicant.code(), name);
        applicant
    }

    /// The key of a row such as `cell:notes`, `session:alice/main` or `identity`.
    pub(crate) fn key(&self, identity: &str, row: &str) -> Checked<String> {
        let (family, name) = row.split_once(':').unwrap_or((row, ""));
        let name = match (family, name.split_once('/')) {
            ("identity", _) => {
                return Ok(format!(
                    "identity/{}/",
                    self.identity(if name.is_empty() { identity } else { name })
                ));
            }
            ("account", _) => return Ok(format!("account/{name}")),
            ("relay", _) => return Ok(format!("relay/{}", self.device(name))),
            ("cell" | "hint" | "run" | "slot", _) => name.to_owned(),
            ("authority" | "device" | "worker" | "grant", _) => self.device(name).to_string(),
            ("join" | "outbox", _) => self.applicant(name).code(),
            ("session" | "queue", Some((device, id))) => format!("{}/{id}", self.device(device)),
            _ => return Err(format!("`{row}` names no row")),
        };
        Ok(format!("{family}/{}/{name}", self.identity(identity)))
    }

    /// A value as a script would write it.
    pub(crate) fn show(&self, value: &Value) -> String {
        match value {
            Value::Null => "none".into(),
            Value::String(text) if text.is_empty() => "\"\"".into(),
            Value::String(text) => self.legend.borrow().get(text).unwrap_or(text).clone(),
            Value::Array(items) => items.iter().map(|item| self.show(item)).collect::<Vec<_>>().join(","),
            Value::Object(fields) => {
                fields.keys().map(|key| self.show(&key.as_str().into())).collect::<Vec<_>>().join(",")
            }
            other => other.to_string(),
        }
    }

    /// A key with names in place of its ids.
    pub(crate) fn show_key(&self, key: &str) -> String {
        key.split_terminator('/').map(|part| self.show(&part.into())).collect::<Vec<_>>().join("/")
    }

    fn note<T: ToString>(&self, value: T, name: &str) -> T {
        self.legend.borrow_mut().insert(value.to_string(), name.to_owned());
        value
    }
}
