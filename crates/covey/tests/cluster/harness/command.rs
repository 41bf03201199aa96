//! Running the `covey` program.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::until_some;

/// The program, with none of the developer's own settings or data in reach.
pub(crate) fn covey() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_covey"));
    command.env_clear().env("HOME", "/nonexistent");
    command
}

/// Runs a command to its end.
#[track_caller]
pub(crate) fn run(command: &mut Command) -> Outcome {
    Running::start(command).wait()
}

/// A process, which is killed when this is dropped.
pub(crate) struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let [out, err]: [File; 2] = [&stdout, &stderr].map(|file| file.reopen().unwrap());
        let child = command.stdin(Stdio::piped()).stdout(out).stderr(err).spawn().unwrap();
        Self { child, stdout, stderr }
    }

    /// Writes to its standard input, and closes that.
    pub(crate) fn feed(mut self, input: &str) -> Self {
        std::io::Write::write_all(&mut self.child.stdin.take().unwrap(), input.as_bytes()).unwrap();
        self
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// What it has printed so far, and its exit code if it has one.
    pub(crate) fn so_far(&mut self) -> Outcome {
        let code = self.child.try_wait().unwrap().and_then(|status| status.code());
        let stderr = String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned();
        Outcome { code, stdout: fs::read(&self.stdout).unwrap(), stderr }
    }

    #[track_caller]
    pub(crate) fn wait(&mut self) -> Outcome {
        until_some("the command ends", || self.has_ended().then(|| self.so_far()))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// What a command did.
#[must_use]
pub(crate) struct Outcome {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Outcome {
    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// Asserts success and gives the output.
    #[track_caller]
    pub(crate) fn ok(&self) -> String {
        assert_eq!(self.code, Some(0), "the command failed: {}", self.stderr);
        self.text()
    }

    /// Asserts success and gives the object on each line.
    #[track_caller]
    pub(crate) fn objects(&self) -> Vec<Value> {
        let objects: Vec<Value> = self.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(objects.iter().all(Value::is_object), "{objects:?}");
        objects
    }

    /// Asserts this exit code, and a message that contains `words`.
    #[track_caller]
    pub(crate) fn fails(&self, code: i32, words: &str) {
        assert!(self.stderr.contains(words), "{words:?} is not in: {}", self.stderr);
        assert_eq!(self.code, Some(code), "{}", self.stderr);
    }
}
