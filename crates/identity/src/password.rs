//! The stored form of a password. Making or matching one is slow, and blocks.

use argon2::{Algorithm, Argon2, Block, Params, Version};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha512};
use subtle::ConstantTimeEq;

/// Argon2id over the password's SHA-512 in hex. The inner hash is what one node may forward to
/// another, so the password itself never travels.
const SCHEME: &str = "argon2id-sha512";
const MEMORY_KIB: u32 = 19 * 1024;
const PASSES: u32 = 2;

/// The dearest check that a stored record can ask for.
const MAX_MEMORY_KIB: u32 = 256 * 1024;
const MAX_PASSES: u32 = 16;

/// Once glibc has freed a block of up to 32 MiB, it serves the next of that size from a heap that
/// it does not shrink. A larger one is always unmapped, and its untouched pages cost nothing.
const RESERVED_KIB: usize = 33 * 1024;

/// The SHA-512 of a password as it was typed, in hex.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Typed(String);

impl Typed {
    pub(crate) fn new(password: &str) -> Self {
        Self(hex::encode(Sha512::digest(password)))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

/// What is kept of a password.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredPassword {
    scheme: String,
    memory_kib: u32,
    passes: u32,
    salt: String,
    hash: String,
}

impl StoredPassword {
    pub(crate) fn new(password: &Typed) -> Self {
        let mut stored = Self::decoy();
        stored.hash = stored.derive(password).expect("the built-in parameters are valid");
        stored
    }

    /// Matches nothing, and takes as long to check as a real one.
    pub(crate) fn decoy() -> Self {
        let random = || hex::encode(rand::random::<[u8; 16]>());
        Self { scheme: SCHEME.into(), memory_kib: MEMORY_KIB, passes: PASSES, salt: random(), hash: random() }
    }

    pub(crate) fn matches(&self, password: &Typed) -> bool {
        self.derive(password).is_some_and(|hash| hash.as_bytes().ct_eq(self.hash.as_bytes()).into())
    }

    /// Changes whenever a password is set, even to the same text.
    pub(crate) fn stamp(&self) -> &str {
        &self.salt
    }

    fn derive(&self, password: &Typed) -> Option<String> {
        if self.scheme != SCHEME || self.memory_kib > MAX_MEMORY_KIB || self.passes > MAX_PASSES {
            return None;
        }
        let params = Params::new(self.memory_kib, self.passes, 1, None).ok()?;
        let mut memory = Vec::with_capacity(params.block_count().max(RESERVED_KIB));
        memory.resize(params.block_count(), Block::new());
        let salt = hex::decode(&self.salt).ok()?;
        let mut hash = [0; 32];
        Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
            .hash_password_into_with_memory(password.0.as_bytes(), &salt, &mut hash, &mut memory)
            .ok()?;
        Some(hex::encode(hash))
    }
}

/// 100 random bits, in lower-case letters and digits that are hard to misread.
pub(crate) fn generate() -> String {
    const ALPHABET: &[u8; 32] = b"23456789abcdefghijkmnpqrstuvwxyz";
    let group = || rand::random::<[u8; 5]>().map(|byte| char::from(ALPHABET[usize::from(byte % 32)]));
    [(); 4].map(|()| String::from_iter(group())).join("-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_password_matches() {
        let stored = StoredPassword::new(&Typed::new("correct horse"));
        assert!(stored.matches(&Typed::new("correct horse")));
        assert!(!stored.matches(&Typed::new("correct horse ")));
        assert!(!StoredPassword::decoy().matches(&Typed::new("")));
    }

    #[test]
    fn a_record_that_is_unknown_or_too_dear_matches_nothing() {
        let stored = StoredPassword::new(&Typed::new("x"));
        assert!(!StoredPassword { scheme: "later".into(), ..stored.clone() }.matches(&Typed::new("x")));
        assert!(!StoredPassword { memory_kib: u32::MAX, ..stored.clone() }.matches(&Typed::new("x")));
        assert!(!StoredPassword { passes: u32::MAX, ..stored }.matches(&Typed::new("x")));
    }
}
