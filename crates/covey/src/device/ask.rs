//! What a device's commands ask their user.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use covey_workspace::{Phrase, PhraseError};

use crate::error::Error;

const PHRASE_VARIABLE: &str = "COVEY_PHRASE";

/// Far more than 24 words take.
const MAX_BYTES: u64 = 16 << 10;

/// Goes on only if `--yes` was given, or the user says so.
pub(super) fn confirm(is_given: bool, question: &str) -> Result<(), Error> {
    if is_given {
        return Ok(());
    }
    if io::stdin().is_terminal() {
        let _unseen = write!(io::stderr(), "{question} [y/N] ");
    }
    let mut line = Vec::new();
    let read = io::stdin().lock().take(MAX_BYTES).read_until(b'\n', &mut line);
    read.map_err(|cause| Error::System { action: "read the answer", cause })?;
    let answer = String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').trim().to_lowercase();
    if matches!(answer.as_str(), "y" | "yes") { Ok(()) } else { Err(Error::Declined) }
}

/// From the environment, a prompt or standard input. An argument would show in the list of processes.
pub(super) fn phrase() -> Result<Phrase, Error> {
    let unread = |cause| Error::System { action: "read the recovery phrase", cause };
    let text = match std::env::var_os(PHRASE_VARIABLE).filter(|text| !text.is_empty()) {
        Some(text) => text.to_string_lossy().into_owned(),
        None if io::stdin().is_terminal() => prompt().map_err(unread)?,
        None => {
            let mut bytes = Vec::new();
            io::stdin().lock().take(MAX_BYTES).read_to_end(&mut bytes).map_err(unread)?;
            // The words are ASCII, so without its zeros a file in UTF-16 reads the same.
            bytes.retain(|&byte| byte != 0);
            String::from_utf8_lossy(&bytes).into_owned()
        }
    };
    Ok(text.parse().map_err(covey_workspace::Error::Phrase)?)
}

/// Reads on while words are lacking, since a pasted phrase often has several lines.
fn prompt() -> io::Result<String> {
    let mut text = rpassword::prompt_password("Recovery phrase (it is not shown): ")?;
    while let Err(PhraseError::Count(words @ 1..24)) = text.parse::<Phrase>() {
        let more = rpassword::prompt_password(format!("{words} of 24 words; go on: "))?;
        if more.trim().is_empty() {
            break;
        }
        text = format!("{text} {more}");
    }
    Ok(text)
}
