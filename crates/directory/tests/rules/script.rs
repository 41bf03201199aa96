//! Runs a script, line by line. README.md describes the language.

use std::collections::BTreeSet;

use covey_directory::{Answer, Evaluated};
use serde_json::{Value, json};

use crate::audit;
use crate::rows::{self, family};
use crate::seam::{Evaluator, NoAnswer};
use crate::words::{Checked, Words, ensure, number};
use crate::world::{Sent, World};

const SETTINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rules/settings");

/// Runs `text`, and says at which line it failed.
pub(crate) fn run(evaluator: &dyn Evaluator, file: &str, text: &str) -> Checked {
    let mut script = Script::new(evaluator);
    script.lines(file, text)?;
    ensure(script.last.is_some(), || format!("{file} has no command"))
}

pub(crate) struct Script<'a> {
    pub(crate) world: World<'a>,
    /// The last command that was composed, and the first answer that it got.
    pub(crate) last: Option<(Sent, Option<Answer>)>,
    /// What the last command or retry came to.
    pub(crate) outcome: Result<Evaluated, NoAnswer>,
    is_damaged: bool,
}

impl<'a> Script<'a> {
    pub(crate) fn new(evaluator: &'a dyn Evaluator) -> Self {
        Self { world: World::new(evaluator), last: None, outcome: Err("nothing"), is_damaged: false }
    }

    fn lines(&mut self, file: &str, text: &str) -> Checked {
        for (place, line) in (1..).zip(text.lines()) {
            self.line(line).map_err(|why| format!("{file}:{place}: {}\n    {why}", line.trim()))?;
        }
        Ok(())
    }

    fn given(&mut self, setting: &str) -> Checked {
        let path = format!("{SETTINGS}/{setting}.txt");
        self.lines(&path, &std::fs::read_to_string(&path).map_err(|cause| format!("{path}: {cause}"))?)
    }

    pub(crate) fn line(&mut self, line: &str) -> Checked {
        let line = spread(line.split('#').next().unwrap_or_default().trim())?;
        if let Some((count, body)) = line.strip_prefix("repeat ").and_then(|rest| rest.split_once(' ')) {
            for round in 1..=number(count)? {
                let body = body.replace('$', &round.to_string());
                self.step(&body).map_err(|why| format!("in round {round}: {why}"))?;
            }
        } else if line.is_empty() {
            return Ok(());
        } else {
            self.step(&line)?;
        }
        if self.is_damaged { Ok(()) } else { audit::books(&self.world.store, self.world.now()) }
    }

    fn step(&mut self, line: &str) -> Checked {
        let (asked, expected) = line.split_once("=>").map_or((line, None), |it| (it.0, Some(it.1)));
        let mut words = Words::new(asked);
        match (words.next()?, expected) {
            (who, Some(expected)) => {
                self.send(who, &mut words)?;
                self.expect(Words::new(expected))?;
            }
            ("given", _) => self.given(words.next()?)?,
            ("wait", _) => self.world.clock += words.number()?,
            ("clock", _) => self.world.clock = words.number()?,
            ("use", _) => self.world.identity = words.next()?.into(),
            ("writes", _) => self.writes(&mut words)?,
            ("row", _) => self.row(&mut words)?,
            ("count", _) => self.count(&mut words)?,
            ("set", _) => self.set(&mut words)?,
            ("room", _) => self.room(words.number()?)?,
            ("remove", _) => {
                drop(self.world.store.remove(&self.world.key(words.next()?)?).ok_or("it is absent")?)
            }
            ("damage", _) => {
                let key = self.world.key(words.next()?)?;
                self.world.store.insert(key, vec![0xc1; words.number_or("size", 8)? as usize]);
                self.is_damaged = true;
            }
            _ => return Err("a command needs `=>` and what it should come to".into()),
        }
        words.finish()
    }

    fn send(&mut self, who: &str, words: &mut Words<'_>) -> Checked {
        let unread = words.option("unread").map(|row| self.world.key(row)).transpose()?;
        let sent = match (who, &self.last) {
            ("resend", Some((sent, _))) => sent.clone(),
            ("resign", Some((sent, _))) => self.world.sign_again(sent),
            _ => self.last.insert((self.world.compose(who, words)?, None)).0.clone(),
        };
        self.outcome = self.world.submit(&sent, unread.as_deref())?;
        if let (Some((_, first @ None)), Ok(evaluated)) = (&mut self.last, &self.outcome) {
            *first = Some(evaluated.answer.clone());
        }
        Ok(())
    }

    fn expect(&self, mut words: Words<'_>) -> Checked {
        let (expected, answer) = (words.next()?, self.outcome.as_ref().map(|it| &it.answer));
        let got =
            answer.map_or_else(|why| (*why).into(), |answer| self.world.names.show(&json!(answer.code)));
        let is_met = match expected {
            "same" => answer.is_ok() && answer.ok() == self.last.as_ref().and_then(|it| it.1.as_ref()),
            "anything" => answer.is_ok(),
            code => code == got,
        };
        ensure(is_met, || format!("it came to {got}: {:?}", answer.ok()))?;
        self.compare(&json!(answer.ok()), &mut words)?;
        words.finish()
    }

    /// Checks each `path=value` among the words.
    fn compare(&self, tree: &Value, words: &mut Words<'_>) -> Checked {
        for (path, expected) in words.pairs() {
            let found = match path.strip_suffix(".count") {
                Some(list) => {
                    tree.pointer(&rows::pointer(list)).and_then(Value::as_array).map(|it| it.len().into())
                }
                None => tree.pointer(&rows::pointer(path)).cloned(),
            };
            let found = self.world.names.show(&found.ok_or_else(|| format!("there is no {path} in {tree}"))?);
            let is_equal = found == expected || number(expected).is_ok_and(|it| it.to_string() == found);
            ensure(is_equal, || format!("{path} is {found}"))?;
        }
        Ok(())
    }

    /// Scripts cannot name a receipt, so all of them go by `receipt`.
    fn writes(&self, words: &mut Words<'_>) -> Checked {
        let World { names, .. } = &self.world;
        let label = |key: &str| if family(key) == "receipt" { "receipt".into() } else { names.show_key(key) };
        let named =
            |row| if row == "receipt" { Ok(label(row)) } else { self.world.key(row).map(|key| label(&key)) };
        let rows = if words.flag("nothing") { Vec::new() } else { words.rest() };
        let expected: BTreeSet<String> = rows.into_iter().map(named).collect::<Checked<_>>()?;
        let written: BTreeSet<_> =
            self.outcome.as_ref().map_err(|why| *why)?.writes.keys().map(|key| label(key)).collect();
        ensure(written == expected, || format!("it wrote {written:?}"))
    }

    /// The row that a script calls `name`.
    pub(crate) fn look(&self, name: &str) -> Checked<Option<Value>> {
        let key = self.world.key(name)?;
        self.world.store.get(&key).map(|value| rows::to_json(&key, value)).transpose()
    }

    fn row(&self, words: &mut Words<'_>) -> Checked {
        match (self.look(words.next()?)?, words.flag("absent")) {
            (Some(row), false) => self.compare(&row, words),
            (None, true) => Ok(()),
            (Some(row), true) => Err(format!("it is {row}")),
            (None, false) => Err("it is absent".into()),
        }
    }

    fn count(&self, words: &mut Words<'_>) -> Checked {
        let prefix = format!("{}/{}/", words.next()?, self.world.names.identity(&self.world.identity));
        let count = audit::under(&self.world.store, &prefix).len() as u64;
        ensure(count == words.number()?, || format!("there are {count}"))
    }

    fn set(&mut self, words: &mut Words<'_>) -> Checked {
        let name = words.next()?;
        words.pairs().into_iter().try_for_each(|(path, value)| self.patch(name, path, number(value)?))
    }

    fn room(&mut self, bytes: u64) -> Checked {
        let used = self.number("identity", "bytes")?;
        self.patch("identity", "ceiling", used.wrapping_add(bytes))
    }

    fn number(&self, name: &str, path: &str) -> Checked<u64> {
        let row = self.look(name)?.ok_or("it is absent")?;
        row.pointer(&rows::pointer(path)).and_then(Value::as_u64).ok_or(format!("{path} is no number"))
    }

    /// Changes a number behind the evaluator's back, and keeps the books in step.
    fn patch(&mut self, name: &str, path: &str, value: u64) -> Checked {
        let (key, mut row) = (self.world.key(name)?, self.look(name)?.ok_or("it is absent")?);
        *row.pointer_mut(&rows::pointer(path)).ok_or(format!("there is no {path}"))? = value.into();
        let new = rows::from_json(&key, row)?;
        let (length, old) = (new.len() as u64, self.world.store.insert(key, new).unwrap_or_default());
        if !name.starts_with("cell:") {
            return Ok(());
        }
        self.patch("identity", "bytes", self.number("identity", "bytes")? + length - old.len() as u64)
    }
}

/// Writes out `c{3}:1` as `c1:1 c2:1 c3:1`.
fn spread(line: &str) -> Checked<String> {
    let mut words = Vec::new();
    for word in line.split_whitespace() {
        match word.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?))) {
            Some((start, (count, end))) => {
                words.extend((1..=number(count)?).map(|it| format!("{start}{it}{end}")))
            }
            None => words.push(word.to_owned()),
        }
    }
    Ok(words.join(" "))
}
