//! A node's Ed25519 key pair.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};

/// Text that is not the key or signature it should be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    /// Not the content of a key file.
    #[error("a node key is 64 hexadecimal digits")]
    Secret,
    /// Not a public key.
    #[error("a public key is 32 bytes of an Ed25519 key, in base64")]
    Public,
    /// Not a signature.
    #[error("a signature is 64 bytes in base64")]
    Signature,
}

/// A node's secret key.
#[derive(Clone, PartialEq, Eq)]
pub struct NodeKey(pub(crate) Arc<SigningKey>);

impl NodeKey {
    /// A fresh key.
    pub fn generate() -> Self {
        Self(Arc::new(SigningKey::from_bytes(&rand::random())))
    }

    /// Reads the content of a key file: the seed in hexadecimal.
    pub fn from_file_text(text: &str) -> Result<Self, KeyError> {
        let mut seed = [0; 32];
        hex::decode_to_slice(text.trim(), &mut seed).map_err(|_| KeyError::Secret)?;
        Ok(Self(Arc::new(SigningKey::from_bytes(&seed))))
    }

    /// The content of a key file. It is the secret.
    pub fn to_file_text(&self) -> String {
        hex::encode(self.0.as_bytes())
    }

    /// The half that others know.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    /// Signs `bytes`. The signature is good for this `purpose` only, and never passes for a request's.
    pub fn sign(&self, purpose: &'static str, bytes: &[u8]) -> Signature {
        self.sign_bare(&with_purpose(purpose, bytes))
    }

    pub(crate) fn sign_bare(&self, bytes: &[u8]) -> Signature {
        Signature(self.0.sign(bytes).to_bytes())
    }
}

impl fmt::Debug for NodeKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NodeKey").field("public", &self.public()).finish_non_exhaustive()
    }
}

/// The signed text of a request starts with an upper-case method, so the two cannot be confused.
fn with_purpose(purpose: &str, bytes: &[u8]) -> Vec<u8> {
    [b"covey ", purpose.as_bytes(), b"\n", bytes].concat()
}

/// A node's public key. Written in base64.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    /// Whether `signature` came from [`NodeKey::sign`] with this key, purpose and bytes.
    pub fn verifies(&self, purpose: &'static str, bytes: &[u8], signature: &Signature) -> bool {
        self.verifies_bare(&with_purpose(purpose, bytes), signature)
    }

    /// The key's bytes.
    pub const fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub(crate) fn verifies_bare(&self, bytes: &[u8], signature: &Signature) -> bool {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        self.point().is_some_and(|key| key.verify_strict(bytes, &signature).is_ok())
    }

    pub(crate) fn point(&self) -> Option<VerifyingKey> {
        VerifyingKey::from_bytes(&self.0).ok()
    }
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let usable = |key: &Self| key.point().is_some_and(|point| !point.is_weak());
        from_base64(text).map(Self).filter(usable).ok_or(KeyError::Public)
    }
}

/// An Ed25519 signature. Written in base64.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Signature([u8; 64]);

impl Signature {
    /// The signature's bytes.
    pub const fn as_bytes(&self) -> &[u8; 64] {
        &self.0
    }
}

impl FromStr for Signature {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        from_base64(text).map(Self).ok_or(KeyError::Signature)
    }
}

fn from_base64<const N: usize>(text: &str) -> Option<[u8; N]> {
    BASE64_STANDARD.decode(text).ok()?.try_into().ok()
}

macro_rules! written_in_base64 {
    ($($name:ident),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&BASE64_STANDARD.encode(self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> String {
                value.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = KeyError;

            fn try_from(text: String) -> Result<Self, KeyError> {
                text.parse()
            }
        }
    )*};
}

written_in_base64!(PublicKey, Signature);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_survives_its_file_and_debug_hides_it() {
        let key = NodeKey::generate();
        assert_eq!(NodeKey::from_file_text(&format!("{}\r\n", key.to_file_text())), Ok(key.clone()));
        assert_eq!(NodeKey::from_file_text("abcd"), Err(KeyError::Secret));
        assert_eq!(format!("{key:?}"), format!("NodeKey {{ public: {}, .. }}", key.public()));
        assert_eq!(key.public().to_string().parse(), Ok(key.public()));
    }

    #[test]
    fn a_signature_serves_one_purpose() {
        let key = NodeKey::generate();
        let signature = key.sign("record", b"text");
        assert!(key.public().verifies("record", b"text", &signature));
        assert!(!key.public().verifies("reply", b"text", &signature));
        assert!(!NodeKey::generate().public().verifies("record", b"text", &signature));
    }
}
