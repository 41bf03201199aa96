//! Secret keys, and the two ways of sealing: under a shared key, and to one device.

use std::fmt;

use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256 as X25519;
use hpke::{Deserializable, Kem, OpModeR, OpModeS, Serializable};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};

use crate::snapshot::Error;

const GRANT_INFO: &[u8] = b"covey grant 1";
type GrantCipher = hpke::aead::ChaCha20Poly1305;

/// 32 secret bytes.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Secret(#[serde(with = "serde_bytes")] pub(crate) [u8; 32]);

impl Secret {
    pub(crate) fn random() -> Self {
        Self(rand::random())
    }

    /// A key for one purpose, which says nothing about this one.
    pub(crate) fn derive(&self, purpose: &str) -> Self {
        Self(blake3::derive_key(purpose, &self.0))
    }

    pub(crate) fn hash(&self, bytes: &[u8]) -> [u8; 32] {
        blake3::keyed_hash(&self.0, bytes).into()
    }

    /// A random nonce, the ciphertext and its tag. It opens only with the same `context`.
    pub(crate) fn seal(&self, context: &[u8], plain: &[u8]) -> Result<Vec<u8>, Error> {
        let nonce: [u8; NONCE_LEN] = rand::random();
        let mut sealed = [&nonce, plain].concat();
        let tag = self.cipher().and_then(|cipher| {
            let nonce = Nonce::assume_unique_for_key(nonce);
            cipher.seal_in_place_separate_tag(nonce, Aad::from(context), &mut sealed[NONCE_LEN..]).ok()
        });
        sealed.extend_from_slice(tag.ok_or(Error::Encode("a sealed message"))?.as_ref());
        Ok(sealed)
    }

    pub(crate) fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, rest) = sealed.split_first_chunk()?;
        let (nonce, mut plain) = (Nonce::assume_unique_for_key(*nonce), rest.to_vec());
        let length = self.cipher()?.open_in_place(nonce, Aad::from(context), &mut plain).ok()?.len();
        plain.truncate(length);
        Some(plain)
    }

    fn cipher(&self) -> Option<LessSafeKey> {
        UnboundKey::new(&CHACHA20_POLY1305, &self.0).ok().map(LessSafeKey::new)
    }

    /// The X25519 key that others seal grants to.
    pub(crate) fn exchange_key(&self) -> [u8; 32] {
        X25519::derive_keypair(&self.0).1.to_bytes().into()
    }

    /// Reads what [`seal_to`] made for [`Self::exchange_key`].
    pub(crate) fn receive(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (encapsulated, ciphertext) = sealed.split_at_checked(32)?;
        let encapsulated = Deserializable::from_bytes(encapsulated).ok()?;
        let (key, _) = X25519::derive_keypair(&self.0);
        hpke::single_shot_open::<GrantCipher, HkdfSha256, X25519>(
            &OpModeR::Base,
            &key,
            &encapsulated,
            GRANT_INFO,
            ciphertext,
            &[],
        )
        .ok()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// HPKE in base mode, which does not say who sealed the message.
pub(crate) fn seal_to(exchange_key: &[u8; 32], plain: &[u8]) -> Result<Vec<u8>, Error> {
    let sealed = Deserializable::from_bytes(exchange_key).and_then(|key| {
        hpke::single_shot_seal::<GrantCipher, HkdfSha256, X25519>(
            &OpModeS::Base,
            &key,
            GRANT_INFO,
            plain,
            &[],
        )
    });
    let (encapsulated, ciphertext) = sealed.map_err(|_| Error::Damaged("the other device's key"))?;
    Ok([&encapsulated.to_bytes()[..], &ciphertext].concat())
}

/// MessagePack with field names, so that fields can be added.
pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    rmp_serde::to_vec_named(value).map_err(|_| Error::Encode("a record"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_message_opens_only_whole_with_its_key_and_context() {
        let key = Secret::random();
        let sealed = key.seal(b"cell 1", b"thesis").unwrap();
        assert_eq!(key.open(b"cell 1", &sealed).unwrap(), b"thesis");
        assert_eq!(key.open(b"cell 2", &sealed), None);
        assert_eq!(Secret::random().open(b"cell 1", &sealed), None);
        assert!((0..sealed.len()).all(|length| key.open(b"cell 1", &sealed[..length]).is_none()));
        assert_ne!(key.seal(b"cell 1", b"thesis").unwrap(), sealed);
    }

    #[test]
    fn a_grant_opens_only_for_its_device() {
        let key = Secret::random();
        let sealed = seal_to(&key.exchange_key(), b"keys").unwrap();
        assert_eq!(key.receive(&sealed).unwrap(), b"keys");
        assert_eq!(Secret::random().receive(&sealed), None);
        assert!((0..sealed.len()).all(|length| key.receive(&sealed[..length]).is_none()));
    }
}
