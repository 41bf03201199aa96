//! What commands print. Names come from anyone who can write to the drive, so all text that is
//! meant for people passes through [`printable`].

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, Write as _};

use covey_model::Time;
use serde::Serialize;
use serde_json::json;

use crate::error::Error;

/// Prints for people or, with `--json`, for programs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Output {
    json: bool,
}

impl Output {
    pub(crate) fn new(json: bool) -> Self {
        Self { json }
    }

    pub(crate) fn is_json(self) -> bool {
        self.json
    }

    /// A line for people only.
    pub(crate) fn text(self, line: impl Display) -> Result<(), Error> {
        if self.json { Ok(()) } else { print(&printable(&line.to_string())) }
    }

    /// A line for programs only.
    pub(crate) fn object(self, value: &impl Serialize) -> Result<(), Error> {
        if self.json { print(&to_json(value)) } else { Ok(()) }
    }

    /// JSON text for people only, which stays JSON.
    pub(crate) fn json_text(self, text: &str) -> Result<(), Error> {
        if self.json { Ok(()) } else { print(&inert_json(text)) }
    }

    /// One result, in whichever form was asked for.
    pub(crate) fn result(self, value: &impl Serialize, line: impl Display) -> Result<(), Error> {
        self.object(value)?;
        self.text(line)
    }

    /// A table for people, or an object for each item.
    pub(crate) fn list<T: Serialize, const N: usize>(
        self,
        items: &[T],
        heading: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<(), Error> {
        items.iter().try_for_each(|item| self.object(item))?;
        self.table(heading, items.iter().map(row))
    }

    /// Aligned columns, for people only.
    pub(crate) fn table<const N: usize>(
        self,
        heading: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> Result<(), Error> {
        let rows = rows.map(|row| row.map(|cell| printable(&cell).into_owned()));
        let rows: Vec<_> = std::iter::once(heading.map(str::to_owned)).chain(rows).collect();
        let widths: [usize; N] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60)
        });
        rows.iter().try_for_each(|row| {
            let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
            self.text(cells.collect::<Vec<_>>().join("  ").trim_end())
        })
    }

    /// A remark on standard error, which keeps standard output fit for a pipe.
    pub(crate) fn note(self, remark: impl Display) {
        let remark = remark.to_string();
        complain(&if self.json { to_json(&json!({ "note": remark })) } else { printable(&remark).into() });
    }

    pub(crate) fn error(self, error: &Error) {
        let message = error.to_string();
        match error {
            Error::OutputClosed => {}
            _ if self.json => complain(&to_json(&json!({ "error": message, "code": error.exit() }))),
            // The command's own output has said so, and why.
            Error::NotSafe => {}
            _ => complain(&format!("covey: {}", printable(&message))),
        }
    }
}

fn print(line: &str) -> Result<(), Error> {
    writeln!(io::stdout().lock(), "{line}").map_err(Error::printing)
}

fn complain(line: &str) {
    let _nowhere_left_to_tell = writeln!(io::stderr().lock(), "{line}");
}

/// Whether a terminal would act on this character, or reorder the text around it.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with control characters spelt out.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    escape(text, |character, to| to.extend(character.escape_default()))
}

fn to_json(value: &impl Serialize) -> String {
    let text = serde_json::to_string(value)
        .unwrap_or_else(|error| json!({ "error": error.to_string() }).to_string());
    inert_json(&text)
}

/// JSON only demands that the first 32 control characters are escaped. The others can only be inside a string.
fn inert_json(text: &str) -> String {
    escape(text, |character, to| {
        let _infallible = write!(to, "\\u{:04x}", u32::from(character));
    })
    .into_owned()
}

fn escape(text: &str, spell: impl Fn(char, &mut String)) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_unsafe(character) { spell(character, &mut safe) } else { safe.push(character) }
    }
    safe.into()
}

pub(crate) fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

pub(crate) fn date(time: Time) -> String {
    time.format("%Y-%m-%d %H:%M UTC").to_string()
}

/// [`date`] to the second.
pub(crate) fn instant(time: Time) -> String {
    time.format("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// `1 file`, `2 files`.
pub(crate) fn count(number: u64, thing: &str) -> String {
    let number_text = indicatif::HumanCount(number);
    match (number, thing.strip_suffix('y')) {
        (1, _) => format!("1 {thing}"),
        (_, Some(stem)) => format!("{number_text} {stem}ies"),
        (_, None) => format!("{number_text} {thing}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NASTY: &str = "é\u{1b}[2J\n\u{9b}\u{7f}\u{202e}";

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(printable(NASTY), r"é\u{1b}[2J\n\u{9b}\u{7f}\u{202e}");
    }

    #[test]
    fn json_is_safe_to_print_and_still_exact() {
        let text = to_json(&NASTY);
        assert!(!text.contains(is_unsafe));
        assert_eq!(serde_json::from_str::<String>(&text).unwrap(), NASTY);
    }
}
