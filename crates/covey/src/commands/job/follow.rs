//! Following a job to its end.

use covey_api::wire;
use covey_model::JobId;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use crate::client::Client;
use crate::error::Error;
use crate::output::{Output, printable};

/// Between two looks at the log and the progress. The end is told at once.
const REFRESH_MILLIS: u64 = 250;

/// Prints each line of a job's log once.
pub(super) struct Log {
    out: Output,
    is_output: bool,
    /// Drawn on a terminal only.
    bar: ProgressBar,
    attempt: u32,
    printed: u64,
    reason: Option<String>,
}

impl Log {
    pub(super) fn as_output(out: Output) -> Self {
        Self { out, is_output: true, bar: ProgressBar::hidden(), attempt: 0, printed: 0, reason: None }
    }

    pub(super) fn as_remarks(out: Output) -> Self {
        let style = ProgressStyle::with_template("{bar:30} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar =
            if out.is_json() { ProgressBar::hidden() } else { ProgressBar::new(1000).with_style(style) };
        Self { is_output: false, bar: bar.with_finish(ProgressFinish::AndClear), ..Self::as_output(out) }
    }

    pub(super) fn print_new(&mut self, job: &wire::Job) -> Result<(), Error> {
        if std::mem::replace(&mut self.attempt, job.attempts) != job.attempts
            && std::mem::take(&mut self.printed) > 0
        {
            self.remark("The job has started again.");
        }
        let Some(log) = &job.log else {
            if job.status.has_ended() {
                self.remark("The log is on the job's node, which cannot be reached.");
            }
            return Ok(());
        };
        let new = job.lines.saturating_sub(self.printed);
        if new > log.len() as u64 {
            self.remark(&format!("({} earlier lines are no longer kept)", new - log.len() as u64));
        }
        for line in &log[log.len().saturating_sub(new as usize)..] {
            if self.is_output { self.out.result(&json!({ "line": line }), line)? } else { self.remark(line) }
        }
        self.printed += new;
        Ok(())
    }

    fn remark(&self, text: &str) {
        self.bar.suspend(|| self.out.note(text));
    }

    fn show_progress(&mut self, job: &wire::Job) {
        let place = job.node_name.as_ref().map(|name| format!(" on {name}")).unwrap_or_default();
        self.bar.set_message(printable(&format!("{}{place}", super::state(job))).into_owned());
        self.bar.set_position((job.progress * 1000.0) as u64);
        if let Some(reason) =
            job.reason.as_ref().filter(|_| self.bar.is_hidden() && job.reason != self.reason)
        {
            self.remark(&format!("Waiting: {reason}"));
            self.reason = job.reason.clone();
        }
    }
}

pub(super) async fn follow(client: &Client, id: JobId, log: &mut Log) -> Result<wire::Job, Error> {
    loop {
        let job: wire::Job =
            client.ask(super::route(id).query(&wire::JobQuery { wait: Some(REFRESH_MILLIS) })).await?;
        log.print_new(&job)?;
        if job.status.has_ended() {
            return Ok(job);
        }
        log.show_progress(&job);
    }
}
