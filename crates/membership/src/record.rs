//! What a node says about itself, under its own signature.

use covey_acn::{NodeKey, NodeUrl, PublicKey, Signature};
use covey_model::{ClusterId, NodeId, Time, VolumeId};
use serde::{Deserialize, Serialize};

use crate::Capabilities;

const RECORD_PURPOSE: &str = "node record";
const ADMISSION_PURPOSE: &str = "admission";

/// A folder that a node contributes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeRecord {
    /// The id in the folder's marker.
    pub id: VolumeId,
    /// A name for people.
    pub name: String,
    /// The folder's path on its node.
    pub folder: String,
    /// Its path under the node's `user` drive, if it was added that way.
    pub user_subpath: Option<String>,
    /// Whether new copies are kept off it.
    pub read_only: bool,
    /// Whether its copies are being moved elsewhere, after which it is removed.
    pub evacuating: bool,
    /// Grows with each change.
    pub version: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeRecord {
    pub(crate) format: u32,
    pub(crate) cluster: ClusterId,
    pub(crate) id: NodeId,
    pub(crate) public_key: PublicKey,
    pub(crate) name: String,
    pub(crate) advertise_url: Option<NodeUrl>,
    pub(crate) tunnel_via: Option<NodeId>,
    pub(crate) version: String,
    pub(crate) capabilities: Capabilities,
    pub(crate) volumes: Vec<VolumeRecord>,
    pub(crate) joined: Time,
    /// None for the founder.
    pub(crate) admission: Option<Admission>,
    /// The record with the greater stamp wins. See [`next_stamp`].
    pub(crate) updated: i64,
}

/// A stamp that beats `previous` even if the clock is behind it.
pub(crate) fn next_stamp(previous: i64, now: Time) -> i64 {
    now.millis().max(previous.saturating_add(1))
}

/// A member's word that it let a key in. It lets a new node prove itself to one that was off at the time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Admission {
    pub(crate) by: PublicKey,
    /// The id of the token that was spent. Peers remember it for an issuer that is restored from a backup.
    pub(crate) token: Option<String>,
    signature: Signature,
}

impl Admission {
    pub(crate) fn grant(sponsor: &NodeKey, record: &NodeRecord, token: Option<String>) -> Self {
        Self { by: sponsor.public(), token, signature: sponsor.sign(ADMISSION_PURPOSE, &Self::text(record)) }
    }

    pub(crate) fn covers(&self, record: &NodeRecord) -> bool {
        self.by.verifies(ADMISSION_PURPOSE, &Self::text(record), &self.signature)
    }

    fn text(record: &NodeRecord) -> Vec<u8> {
        format!("{}\n{}\n{}", record.cluster, record.id, record.public_key).into_bytes()
    }
}

/// A record as it is sent and stored. The text is never rewritten, so fields from a later version pass on.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SignedText {
    text: String,
    signature: Signature,
}

/// A record whose signature has been checked against the key that it names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "SignedText", into = "SignedText")]
pub(crate) struct SignedRecord {
    record: NodeRecord,
    signed: SignedText,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum RecordError {
    #[error("a node record is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the record of node {0} is not signed with its key")]
    Signature(NodeId),
}

impl SignedRecord {
    pub(crate) fn sign(record: NodeRecord, key: &NodeKey) -> Self {
        let text = json(&record);
        let signature = key.sign(RECORD_PURPOSE, text.as_bytes());
        Self { record, signed: SignedText { text, signature } }
    }

    pub(crate) fn record(&self) -> &NodeRecord {
        &self.record
    }

    pub(crate) fn signed(&self) -> &SignedText {
        &self.signed
    }
}

impl TryFrom<SignedText> for SignedRecord {
    type Error = RecordError;

    fn try_from(signed: SignedText) -> Result<Self, RecordError> {
        let record: NodeRecord = serde_json::from_str(&signed.text)?;
        if record.public_key.verifies(RECORD_PURPOSE, signed.text.as_bytes(), &signed.signature) {
            Ok(Self { record, signed })
        } else {
            Err(RecordError::Signature(record.id))
        }
    }
}

impl From<SignedRecord> for SignedText {
    fn from(record: SignedRecord) -> Self {
        record.signed
    }
}

pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("this crate's types have only text as map keys")
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) const CLUSTER: ClusterId = ClusterId::from_bytes([7; 16]);

    pub(crate) fn key(number: u8) -> NodeKey {
        NodeKey::from_file_text(&format!("{number:064x}")).unwrap()
    }

    pub(crate) fn record(number: u8) -> NodeRecord {
        NodeRecord {
            format: crate::FORMAT,
            cluster: CLUSTER,
            id: format!("node{number}").parse().unwrap(),
            public_key: key(number).public(),
            name: "attic".to_owned(),
            advertise_url: None,
            tunnel_via: None,
            version: String::new(),
            capabilities: Capabilities::default(),
            volumes: Vec::new(),
            joined: Time::default(),
            admission: None,
            updated: 0,
        }
    }

    #[test]
    fn unknown_fields_pass_on_and_changes_are_caught() {
        let text = json(&record(1)).replacen('{', r#"{"site":"home","#, 1);
        let signed = SignedText { signature: key(1).sign(RECORD_PURPOSE, text.as_bytes()), text };
        let read: SignedRecord = serde_json::from_str(&json(&signed)).unwrap();
        assert_eq!((read.record(), json(&read)), (&record(1), json(&signed)));

        let changed = SignedText { text: signed.text.replace("attic", "cellar"), ..signed };
        assert!(matches!(SignedRecord::try_from(changed), Err(RecordError::Signature(_))));
    }
}
