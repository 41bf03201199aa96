//! The one account, and the limit on guesses at its password.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use covey_directory::{Code, Hash, Refusal, Store, pack, unpack};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::world::{SECOND, World, unavailable};

/// Its name, and its id.
pub(crate) const ACCOUNT: &str = "admin";

/// They are in the table, since an instance may last for one request only.
const GUESSES_KEY: &str = "own/guesses";
const WINDOW: u64 = 600 * SECOND;
const GUESSES_OF_ONE: u32 = 10;
const GUESSERS: usize = 64;

/// The hash of what HTTP Basic must carry, so that comparing takes the same time at any length.
pub(crate) struct Password(Hash);

impl Password {
    pub(crate) fn new(secret: &[u8]) -> Option<Self> {
        (!secret.is_empty()).then(|| Self(Hash::of(&[ACCOUNT.as_bytes(), b":", secret].concat())))
    }

    fn is_in(&self, headers: &HeaderMap) -> Option<bool> {
        let (scheme, credentials) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let credentials = STANDARD.decode(credentials.trim()).ok()?;
        Some(scheme.eq_ignore_ascii_case("basic") && Hash::of(&credentials).0.ct_eq(&self.0.0).into())
    }
}

/// The wrong ones of one window, by address.
#[derive(Default, Serialize, Deserialize)]
struct Guesses {
    since: u64,
    wrong: BTreeMap<String, u32>,
}

/// Whoever has one IPv6 address has all those of its network.
fn guesser(address: IpAddr) -> String {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).to_string(),
        address => address.to_string(),
    }
}

pub(crate) fn check(world: &World, headers: &HeaderMap, address: IpAddr) -> Result<(), Refusal> {
    let stored = world.table.get(GUESSES_KEY).map_err(unavailable)?;
    let guesses = stored.map(|stored| unpack::<Guesses>(&stored)).transpose().map_err(unavailable)?;
    let mut guesses = guesses
        .filter(|guesses| guesses.since.abs_diff(world.now()) < WINDOW)
        .unwrap_or(Guesses { since: world.now(), ..Guesses::default() });
    let wrong = *guesses.wrong.entry(guesser(address)).or_default();
    if wrong >= GUESSES_OF_ONE || guesses.wrong.len() > GUESSERS {
        return Err(Refusal::new(Code::TooMany, "too many wrong passwords; try again in 10 minutes"));
    } else if world.password.as_ref().and_then(|password| password.is_in(headers)) == Some(true) {
        return Ok(());
    }
    guesses.wrong.insert(guesser(address), wrong + 1);
    world.table.put(GUESSES_KEY, pack(&guesses)).map_err(unavailable)?;
    let message = "wrong name or password; a hosted member has one account, `admin`, whose password is its \
                   secret COVEY_ADMIN_PASSWORD";
    Err(Refusal::new(Code::Unauthorized, message))
}
