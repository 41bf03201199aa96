//! Running a transfer's files a few at a time, and telling the user how it goes.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use covey_model::{Digest, Vpath};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tokio::task::JoinSet;

use super::claims::Claims;
use super::{FileError, Options};
use crate::client::Client;
use crate::commands::Tally;
use crate::error::Error;
use crate::output::{Output, count, size};

const BAR: &str = "{wide_bar} {bytes}/{total_bytes}  {bytes_per_sec}  {eta} left  {msg}";

/// The two ends of one file's journey.
pub(super) struct Pair {
    pub(super) local: PathBuf,
    pub(super) remote: Vpath,
}

/// What it takes to copy one file.
pub(super) struct Job {
    pub(super) client: Client,
    pub(super) local: PathBuf,
    pub(super) remote: Vpath,
    /// Whether equal sizes and dates prove nothing.
    pub(super) checksum: bool,
    pub(super) meter: Meter,
    pub(super) claims: Claims,
}

pub(super) enum Outcome {
    /// The destination had these bytes already.
    Equal,
    /// `resumed` bytes were there from an earlier run.
    Copied { size: u64, resumed: u64 },
}

/// One file's share of the progress bar.
#[derive(Clone)]
pub(super) struct Meter {
    bar: ProgressBar,
    shown: Arc<AtomicU64>,
}

impl Meter {
    /// Shows that the file has got as far as `offset`. Bytes that are sent twice count once.
    pub(super) fn reach(&self, offset: u64) {
        let before = self.shown.fetch_max(offset, Ordering::Relaxed);
        self.bar.inc(offset.saturating_sub(before));
    }
}

pub(super) struct Batch {
    client: Client,
    out: Output,
    options: Options,
    bar: ProgressBar,
    running: JoinSet<(Pair, Result<Outcome, FileError>)>,
    measuring: JoinSet<()>,
    /// Names a pair's destination, where two sources may lead to one.
    destination: Option<fn(&Pair) -> Digest>,
    destinations: HashSet<Digest>,
    claims: Claims,
    tally: Tally,
    copied: u64,
    equal: u64,
    bytes: u64,
}

impl Batch {
    pub(super) fn new(client: &Client, options: Options, out: Output) -> Self {
        let bar = if io::stderr().is_terminal() && !out.is_json() {
            let style = ProgressStyle::with_template(BAR).unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar = ProgressBar::new(0).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
            bar.enable_steady_tick(Duration::from_millis(200));
            bar
        } else {
            ProgressBar::hidden()
        };
        let (running, measuring) = (JoinSet::new(), JoinSet::new());
        Self {
            client: client.clone(),
            out,
            options,
            bar,
            running,
            measuring,
            destination: None,
            destinations: HashSet::new(),
            claims: Claims::default(),
            tally: Tally::new(out),
            copied: 0,
            equal: 0,
            bytes: 0,
        }
    }

    /// Lets `measure` add up a source's bytes on the side, if there is a bar to show them on.
    pub(super) fn measure<F>(&mut self, measure: impl FnOnce(ProgressBar) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        if !self.bar.is_hidden() {
            self.measuring.spawn(measure(self.bar.clone()));
        }
    }

    /// From now on, a file with the same `destination` as an earlier one is reported and not copied.
    pub(super) fn refuse_repeats(&mut self, destination: fn(&Pair) -> Digest) {
        self.destination = Some(destination);
    }

    /// Starts on a file as soon as there is room for it.
    pub(super) async fn start<F>(&mut self, pair: Pair, copy: impl FnOnce(Job) -> F) -> Result<(), Error>
    where
        F: Future<Output = Result<Outcome, FileError>> + Send + 'static,
    {
        if self.destination.is_some_and(|destination| !self.destinations.insert(destination(&pair))) {
            return self.check::<()>(Err(Error::local(&pair.local, FileError::SameName))).map(drop);
        }
        while self.running.len() >= self.options.jobs.into() {
            self.collect_one().await?;
        }
        let copying = copy(Job {
            client: self.client.clone(),
            local: pair.local.clone(),
            remote: pair.remote.clone(),
            checksum: self.options.checksum,
            meter: Meter { bar: self.bar.clone(), shown: Arc::default() },
            claims: self.claims.clone(),
        });
        self.running.spawn(async { (pair, copying.await) });
        Ok(())
    }

    /// The value of a step that files depend on, or none once its failure is reported.
    pub(super) fn check<T>(&mut self, result: Result<T, Error>) -> Result<Option<T>, Error> {
        match result {
            Ok(value) => Ok(Some(value)),
            failure => self.bar.suspend(|| self.tally.check(failure)),
        }
    }

    async fn collect_one(&mut self) -> Result<(), Error> {
        let Some(joined) = self.running.join_next().await else { return Ok(()) };
        let (pair, result) = joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        let Some(outcome) = self.check(result.map_err(|problem| Error::local(&pair.local, problem)))? else {
            return Ok(());
        };
        let (path, local) = (pair.remote.to_string(), pair.local.to_string_lossy());
        match outcome {
            Outcome::Equal => {
                self.equal += 1;
                self.out.object(&json!({ "event": "skipped", "path": path, "local": local }))?;
            }
            Outcome::Copied { size, resumed } => {
                self.copied += 1;
                self.bytes += size.saturating_sub(resumed);
                let line = json!({ "event": "copied", "path": path, "local": local, "size": size, "resumed": resumed });
                self.out.object(&line)?;
                if self.options.verbose {
                    self.bar.suspend(|| self.out.text(&path))?;
                }
            }
        }
        self.bar.set_message(count(self.copied + self.equal, "file"));
        if self.tally.is_quiet() {
            self.tally.record(Ok(()))
        } else {
            self.bar.suspend(|| self.tally.record(Ok(())))
        }
    }

    /// Waits for the last files and sums up. `place` is where they went.
    pub(super) async fn finish(mut self, place: &str) -> Result<(), Error> {
        while !self.running.is_empty() {
            self.collect_one().await?;
        }
        self.bar.finish_and_clear();
        let Self { copied, equal, bytes, .. } = self;
        let failed = self.tally.failed();
        let summary =
            json!({ "event": "done", "copied": copied, "skipped": equal, "failed": failed, "bytes": bytes });
        self.out.object(&summary)?;
        if copied + equal > 0 || failed == 0 {
            let skipped = if equal > 0 {
                format!("; skipped {} already there", count(equal, "file"))
            } else {
                String::new()
            };
            self.out.text(format_args!(
                "Copied {} ({}) to {place}{skipped}.",
                count(copied, "file"),
                size(bytes)
            ))?;
        }
        self.tally.finish()
    }
}
