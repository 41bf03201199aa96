//! The words of a script's line, and the numbers among them.

/// What went wrong in a line, or how the evaluator fell short of it.
pub(crate) type Checked<T = ()> = Result<T, String>;

/// `@0`, the moment at which every script begins.
pub(crate) const START: u64 = 1_800_000_000_000;

pub(crate) fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(otherwise()) }
}

/// `12`, `4KiB`, `90s`, `max`, a moment such as `@5m`, or a sum of those: `@5m+1`, `max-1`, `-10s`.
pub(crate) fn number(word: &str) -> Checked<u64> {
    if let Some(place) = word.rfind(['+', '-']) {
        let left = if place == 0 { 0 } else { number(&word[..place])? };
        let (right, adds) = (number(&word[place + 1..])?, word[place..].starts_with('+'));
        return Ok(if adds { left.wrapping_add(right) } else { left.wrapping_sub(right) });
    } else if let Some(since) = word.strip_prefix('@') {
        return Ok(START + number(since)?);
    }
    let (digits, unit) = word.split_at(word.find(|it: char| !it.is_ascii_digit()).unwrap_or(word.len()));
    let unit = match unit {
        "max" => return Ok(u64::MAX),
        "" => 1,
        "s" => 1000,
        "m" => 60_000,
        "h" => 3_600_000,
        "d" => 86_400_000,
        "KiB" => 1 << 10,
        "MiB" => 1 << 20,
        _ => return Err(format!("`{word}` is no number")),
    };
    Ok(digits.parse::<u64>().map_err(|_| format!("`{word}` is no number"))? * unit)
}

/// The words that have not been taken yet. One that nobody takes is a mistake in the script.
pub(crate) struct Words<'a>(Vec<&'a str>);

impl<'a> Words<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self(text.split_whitespace().collect())
    }

    /// The first word that is no option. `""` is the empty word.
    pub(crate) fn next(&mut self) -> Checked<&'a str> {
        let place = self.0.iter().position(|word| !word.contains('=')).ok_or("a word is missing")?;
        Ok(self.0.remove(place).trim_matches('"'))
    }

    pub(crate) fn number(&mut self) -> Checked<u64> {
        number(self.next()?)
    }

    /// All the words that are no options.
    pub(crate) fn rest(&mut self) -> Vec<&'a str> {
        std::iter::from_fn(|| self.next().ok()).collect()
    }

    /// The value of `name=value`.
    pub(crate) fn option(&mut self, name: &str) -> Option<&'a str> {
        let place = self.0.iter().position(|word| word.split_once('=').is_some_and(|it| it.0 == name))?;
        Some(self.0.remove(place)[name.len() + 1..].trim_matches('"'))
    }

    pub(crate) fn number_or(&mut self, name: &str, usual: u64) -> Checked<u64> {
        self.option(name).map_or(Ok(usual), number)
    }

    /// All the options.
    pub(crate) fn pairs(&mut self) -> Vec<(&'a str, &'a str)> {
        let options = self.0.extract_if(.., |word| word.contains('='));
        options.filter_map(|word| word.split_once('=')).collect()
    }

    pub(crate) fn flag(&mut self, name: &str) -> bool {
        self.0.extract_if(.., |word| *word == name).count() > 0
    }

    pub(crate) fn finish(self) -> Checked {
        ensure(self.0.is_empty(), || format!("`{}` means nothing here", self.0.join(" ")))
    }
}
