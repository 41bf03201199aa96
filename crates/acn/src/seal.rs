//! Messages that only one node can read, whatever lies in between.
//!
//! A sealed message is a format byte, an encapsulated key and the ciphertext of HPKE (RFC 9180) in base
//! mode. It does not say who sealed it: send it in a signed call.

use hpke::aead::ChaCha20Poly1305;
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256 as Kem;
use hpke::{Deserializable, OpModeR, OpModeS, Serializable};

use crate::{NodeKey, PublicKey};

const FORMAT: u8 = 1;
const INFO: &[u8] = b"covey sealed message";
const ENCAPSULATED_BYTES: usize = 32;

/// Sealing or opening failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum SealError {
    /// There is no usable key to seal to.
    #[error("nothing can be sealed to that node: it is not a member, or its key is unusable")]
    Recipient,
    /// The message is damaged or for someone else.
    #[error("the sealed message is damaged, or was sealed to another key")]
    Unreadable,
}

/// Encrypts `message` so that only [`NodeKey::open`] with the recipient's key reads it.
pub fn seal(recipient: &PublicKey, message: &[u8]) -> Result<Vec<u8>, SealError> {
    let point = recipient.point().ok_or(SealError::Recipient)?.to_montgomery();
    let key = Deserializable::from_bytes(point.as_bytes()).map_err(|_| SealError::Recipient)?;
    let (encapsulated, ciphertext) =
        hpke::single_shot_seal::<ChaCha20Poly1305, HkdfSha256, Kem>(&OpModeS::Base, &key, INFO, message, &[])
            .map_err(|_| SealError::Recipient)?;
    Ok([&[FORMAT], &encapsulated.to_bytes()[..], &ciphertext].concat())
}

impl NodeKey {
    /// Reads a message that [`seal`] made for this key.
    pub fn open(&self, sealed: &[u8]) -> Result<Vec<u8>, SealError> {
        let open = || {
            let (encapsulated, ciphertext) =
                sealed.strip_prefix(&[FORMAT])?.split_at_checked(ENCAPSULATED_BYTES)?;
            hpke::single_shot_open::<ChaCha20Poly1305, HkdfSha256, Kem>(
                &OpModeR::Base,
                &Deserializable::from_bytes(&self.0.to_scalar_bytes()).ok()?,
                &Deserializable::from_bytes(encapsulated).ok()?,
                INFO,
                ciphertext,
                &[],
            )
            .ok()
        };
        open().ok_or(SealError::Unreadable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_recipient_opens_a_whole_message() {
        let key = NodeKey::generate();
        let sealed = seal(&key.public(), b"hunter2").unwrap();
        assert_eq!(key.open(&sealed).unwrap(), b"hunter2");
        assert_eq!(NodeKey::generate().open(&sealed), Err(SealError::Unreadable));
        for length in 0..sealed.len() {
            assert_eq!(key.open(&sealed[..length]), Err(SealError::Unreadable));
        }
    }
}
