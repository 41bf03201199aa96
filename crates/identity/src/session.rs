//! Logins from browsers, kept in memory on the node that took them.

use std::collections::HashMap;
use std::time::Duration;

use covey_model::Time;
use http::{HeaderMap, HeaderValue, header};
use parking_lot::Mutex;

const COOKIE_PREFIX: &str = "ao_auth=";
const MAX_SESSIONS: usize = 4096;

/// How long a session lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stay {
    /// An hour.
    Brief,
    /// Seven days.
    Remembered,
}

impl Stay {
    fn length(self) -> Duration {
        Duration::from_secs(match self {
            Self::Brief => 3600,
            Self::Remembered => 7 * 86_400,
        })
    }
}

#[derive(Clone)]
pub(crate) struct Session {
    /// The account's id.
    pub(crate) user: String,
    /// Of the password that opened it. A new password ends the session.
    pub(crate) stamp: String,
    /// By the wall clock, which keeps running while the machine sleeps.
    expires: Time,
}

/// Found by the hash of their secret, so the time that a search takes tells nothing about one.
#[derive(Default)]
pub(crate) struct Sessions(Mutex<HashMap<blake3::Hash, Session>>);

impl Sessions {
    /// Gives the `Set-Cookie` value. When the table is full, the user's own session that is nearest its end
    /// makes room, so that nobody can log others out by logging in.
    pub(crate) fn open(&self, user: &str, stamp: &str, stay: Stay, tls: bool, now: Time) -> HeaderValue {
        let secret = hex::encode(rand::random::<[u8; 32]>());
        let expires = Time::from_seconds(now.seconds().saturating_add_unsigned(stay.length().as_secs()));
        let mut sessions = self.0.lock();
        if sessions.len() >= MAX_SESSIONS
            && let Some((&oldest, _)) =
                sessions.iter().min_by_key(|(_, it)| (it.expires > now, it.user != user, it.expires))
        {
            sessions.remove(&oldest);
        }
        let session = Session { user: user.to_owned(), stamp: stamp.to_owned(), expires };
        sessions.insert(blake3::hash(secret.as_bytes()), session);
        cookie(&secret, stay.length(), tls)
    }

    pub(crate) fn find(&self, headers: &HeaderMap, now: Time) -> Option<Session> {
        keys(headers).find_map(|key| self.0.lock().get(&key).filter(|session| now < session.expires).cloned())
    }

    /// Gives the `Set-Cookie` value that clears the cookie.
    pub(crate) fn close(&self, headers: &HeaderMap, tls: bool) -> HeaderValue {
        for key in keys(headers) {
            self.0.lock().remove(&key);
        }
        cookie("", Duration::ZERO, tls)
    }
}

fn keys(headers: &HeaderMap) -> impl Iterator<Item = blake3::Hash> {
    let lines = headers.get_all(header::COOKIE).into_iter();
    lines
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'))
        .filter_map(|pair| pair.trim_ascii().strip_prefix(COOKIE_PREFIX.as_bytes()))
        .map(blake3::hash)
}

fn cookie(secret: &str, age: Duration, tls: bool) -> HeaderValue {
    let (age, secure) = (age.as_secs(), if tls { "; Secure" } else { "" });
    let text = format!("{COOKIE_PREFIX}{secret}; Path=/; Max-Age={age}; HttpOnly; SameSite=Strict{secure}");
    let mut value = HeaderValue::try_from(text).expect("hex digits and attributes make a valid header");
    value.set_sensitive(true);
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    fn returned(set_cookie: &HeaderValue) -> HeaderMap {
        let pair = set_cookie.to_str().unwrap().split(';').next().unwrap();
        HeaderMap::from_iter([(header::COOKIE, format!("theme=dark; {pair}").parse().unwrap())])
    }

    #[test]
    fn a_session_lasts_until_its_time_or_logout() {
        let (sessions, at) = (Sessions::default(), Time::from_seconds);
        let brief = returned(&sessions.open("admin", "", Stay::Brief, false, at(0)));
        let remembered = returned(&sessions.open("admin", "", Stay::Remembered, false, at(0)));
        assert!(sessions.find(&brief, at(3599)).is_some());
        assert!(sessions.find(&brief, at(3600)).is_none());
        assert!(sessions.find(&remembered, at(7 * 86_400 - 1)).is_some());
        sessions.close(&remembered, false);
        assert!(sessions.find(&remembered, at(0)).is_none());
    }

    #[test]
    fn the_cookie_is_secure_only_over_tls() {
        let attributes = "ao_auth=ab; Path=/; Max-Age=3600; HttpOnly; SameSite=Strict";
        assert_eq!(cookie("ab", Stay::Brief.length(), false), attributes);
        assert_eq!(cookie("ab", Stay::Brief.length(), true), format!("{attributes}; Secure"));
    }

    #[test]
    fn the_table_is_bounded() {
        let (sessions, now) = (Sessions::default(), Time::default());
        let kept = returned(&sessions.open("admin", "", Stay::Remembered, false, now));
        for _ in 0..MAX_SESSIONS + 10 {
            sessions.open("admin", "", Stay::Brief, false, now);
        }
        assert_eq!(sessions.0.lock().len(), MAX_SESSIONS);
        assert!(sessions.find(&kept, now).is_some());
    }
}
