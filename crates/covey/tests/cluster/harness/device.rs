//! A laptop with workspaces, which runs no node.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{Node, Outcome, PASSWORD, Running, covey, run, until_some};

pub(crate) struct Device {
    name: String,
    home: TempDir,
}

impl Device {
    /// It has no identity yet.
    pub(crate) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), home: TempDir::with_prefix(format!("covey-{name}-")).unwrap() }
    }

    /// A path in its scratch folder, which is also where its commands run.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.home.path().canonicalize().unwrap().join(name)
    }

    /// `covey --data DATA --json WORDS`, not yet started.
    pub(crate) fn command(&self, words: &str) -> Command {
        let mut command = covey();
        command.current_dir(&self.home).args(["--data", "data", "--json"]).args(words.split(' '));
        command
    }

    #[track_caller]
    pub(crate) fn cli(&self, words: &str) -> Outcome {
        run(&mut self.command(words))
    }

    /// Asserts success, and gives the last object that was printed.
    #[track_caller]
    pub(crate) fn does(&self, words: &str) -> Value {
        self.cli(words).objects().pop().unwrap()
    }

    /// `device VERB` against `node`, not yet started.
    pub(crate) fn enrolling(&self, verb: &str, node: &Node) -> Command {
        self.command(&format!("--server 127.0.0.1:{} device {verb} --name {}", node.port(), self.name))
    }

    /// Founds an identity, and gives its phrase.
    #[track_caller]
    pub(crate) fn init(&self, node: &Node) -> String {
        let made = run(self.enrolling("init", node).env("COVEY_PASSWORD", PASSWORD)).objects();
        made[0]["phrase"].as_str().unwrap().to_owned()
    }

    /// A `device pair` that waits, and the code that it printed.
    #[track_caller]
    pub(crate) fn ask_to_pair(&self, node: &Node) -> (Running, String) {
        let mut pairing = Running::start(&mut self.enrolling("pair", node));
        let code =
            pairing.until_it_prints(|line| line["code"].is_string())["code"].as_str().unwrap().to_owned();
        (pairing, code)
    }

    #[track_caller]
    pub(crate) fn paired(self, node: &Node, approver: &Self) -> Self {
        let (mut pairing, code) = self.ask_to_pair(node);
        approver.does(&format!("device approve {code} --yes"));
        pairing.wait().ok();
        self
    }
}

impl Running {
    /// The first line of JSON that `is_it`.
    #[track_caller]
    pub(crate) fn until_it_prints(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        until_some("the command prints the line", || {
            let (has_ended, outcome) = (self.has_ended(), self.so_far());
            let found =
                outcome.text().lines().filter_map(|line| serde_json::from_str(line).ok()).find(&is_it);
            assert!(found.is_some() || !has_ended, "the command ended: {}", outcome.stderr);
            found
        })
    }
}
