//! The credentials that go with every request.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;

use super::ClientError;

pub(super) fn bearer(secret: &str) -> Result<HeaderValue, ClientError> {
    sensitive(format!("Bearer {secret}"))
}

/// From `COVEY_USER` (`admin` by default) and `COVEY_PASSWORD`, or else by asking. Also gives the password.
pub(super) fn basic(server: &str) -> Result<(HeaderValue, String), ClientError> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let user = variable("COVEY_USER").unwrap_or_else(|| "admin".to_owned());
    let password = match variable("COVEY_PASSWORD") {
        Some(password) => password,
        None if std::io::IsTerminal::is_terminal(&std::io::stderr()) => {
            rpassword::prompt_password(format!("Password of {user} at {server}: "))
                .map_err(|_| ClientError::NoPassword)?
        }
        None => return Err(ClientError::NoPassword),
    };
    Ok((sensitive(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))?, password))
}

fn sensitive(text: String) -> Result<HeaderValue, ClientError> {
    let mut value = HeaderValue::try_from(text).map_err(http::Error::from)?;
    value.set_sensitive(true);
    Ok(value)
}
