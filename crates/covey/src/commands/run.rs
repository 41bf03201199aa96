//! `covey run`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;

use clap::Args;
use covey_api::wire::{RunScript, ScriptResult};
use covey_script::{MAX_SOURCE_BYTES, Source};

use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::Output;
use crate::process::blocking;

/// The most scripts that are sent along with a local one.
const MAX_FILES: usize = 64;

#[derive(Debug, Args)]
pub(crate) struct Run {
    /// A file on this machine, or a path that begins with cluster: or user:
    file: String,
    /// Parameters, for getPara and postPara
    #[arg(value_name = "KEY=VALUE", value_parser = parameter)]
    params: Vec<(String, String)>,
}

impl Run {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let Self { file, params } = self;
        let script = if is_on_a_drive(&file) {
            RunScript { script: file, ..RunScript::default() }
        } else {
            blocking(move || gather(Path::new(&file))).await?
        };
        let request = RunScript { params: params.into_iter().collect(), ..script };
        let result: ScriptResult = client.ask(Call::post("/scripts/run").json(&request)).await?;
        if out.is_json() {
            out.object(&result)?;
        } else {
            let stack = result.stack.iter();
            result.console.iter().flat_map(|entry| entry.lines()).for_each(|line| out.note(line));
            stack.flat_map(|stack| stack.lines()).for_each(|line| out.note(line));
            print(&result.body, out)?;
        }
        result.error.map_or(Ok(()), |message| Err(Error::ScriptFailed(message)))
    }
}

/// A terminal is kept from control characters. A pipe gets the text as it is, ending in a newline.
fn print(body: &str, out: Output) -> Result<(), Error> {
    if io::stdout().is_terminal() {
        return body.lines().try_for_each(|line| out.text(line));
    }
    let end = if body.is_empty() || body.ends_with('\n') { "" } else { "\n" };
    write!(io::stdout().lock(), "{body}{end}").map_err(Error::printing)
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

/// A local script, with those beside it that it names, and those that they name.
fn gather(file: &Path) -> Result<RunScript, Error> {
    let (main, mut files) = (read_script(file)?, BTreeMap::new());
    let mut unread = vec![main.text.clone()];
    while let Some(text) = unread.pop() {
        for name in named_scripts(&text) {
            let path = file.with_file_name(name);
            if files.len() < MAX_FILES && !files.contains_key(name) && path.is_file() {
                let text = read_script(&path)?.text;
                files.insert(name.to_owned(), text.to_string());
                unread.push(text);
            }
        }
    }
    Ok(RunScript { script: main.name, source: Some(main.text.to_string()), files, params: BTreeMap::new() })
}

pub(super) fn is_on_a_drive(file: &str) -> bool {
    ["cluster:", "user:"].iter().any(|drive| file.starts_with(drive))
}

/// Reads a script on this machine.
pub(crate) fn read_script(path: &Path) -> Result<Source, Error> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|cause| Error::local(path, cause))?;
    Ok(Source::from_bytes(path.file_name().unwrap_or_default().to_string_lossy().into_owned(), &bytes)?)
}

/// What stands between quotes and looks like the relative path of a script.
fn named_scripts(text: &str) -> impl Iterator<Item = &str> {
    let names = text.split(['"', '\'', '`']).filter(|it| it.ends_with(".agi") || it.ends_with(".js"));
    names.map(|name| name.trim_start_matches("./")).filter(|name| !name.starts_with('/'))
}
