//! `covey job`.

mod follow;
mod submit;

use clap::{Args, Subcommand};
use covey_api::wire::{self, JobStatus};
use covey_model::JobId;
use serde_json::json;

use self::follow::{Log, follow};
pub(crate) use self::submit::timeout;
use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::{self, Output};

#[derive(Debug, Args)]
pub(crate) struct Job {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Run a script as a job, show its progress, and print what it returns
    Submit(Box<submit::Submit>),
    /// List your jobs, the newest first (the default)
    #[command(alias = "ls")]
    List(List),
    /// Show a job, with its output or its error
    Show(Which),
    /// Print a job's log
    Logs {
        #[command(flatten)]
        job: Which,
        /// Go on until the job has ended
        #[arg(short, long)]
        follow: bool,
    },
    /// Wait until a job has ended, and print what it returned
    Wait(Which),
    /// Stop a job, or take it out of the queue
    Cancel(Which),
    /// Show how each node stands for a job, and why
    Explain(Which),
}

#[derive(Debug, Default, Args)]
struct List {
    /// Only those that are queued, scheduled, running, succeeded, failed or cancelled
    #[arg(long, value_parser = status)]
    status: Option<JobStatus>,
    /// List the maps and the reduce of this job
    #[arg(long, value_name = "JOB")]
    parent: Option<String>,
    /// How many, up to 1000 [default: 100]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u32>,
}

#[derive(Debug, Args)]
struct Which {
    /// Its id, or for a recent one the start of that or its name
    job: String,
}

fn status(text: &str) -> Result<JobStatus, &'static str> {
    let found = JobStatus::ALL.into_iter().find(|status| status.as_str().eq_ignore_ascii_case(text));
    found.ok_or("expected queued, scheduled, running, succeeded, failed or cancelled")
}

async fn find(client: &Client, wanted: &str) -> Result<JobId, Error> {
    if let Ok(id) = wanted.parse() {
        return Ok(id);
    }
    let query = wire::JobsQuery { limit: Some(1000), ..Default::default() };
    let recent: Vec<wire::Job> = client.ask(Call::get("/jobs").query(&query)).await?;
    Ok(super::pick("job", wanted, recent, |job| job.id.to_string(), |job| job.name == wanted)?.id)
}

fn route(id: JobId) -> Call {
    Call::get("/jobs").segment(id)
}

impl Job {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        match self.action.unwrap_or(Action::List(List::default())) {
            Action::Submit(submit) => submit.run(client, out).await,
            Action::List(list) => list.run(client, out).await,
            Action::Show(Which { job }) => show(&client.ask(route(find(client, &job).await?)).await?, out),
            Action::Logs { job: Which { job }, follow: goes_on } => {
                let (id, mut log) = (find(client, &job).await?, Log::as_output(out));
                if goes_on {
                    follow(client, id, &mut log).await.map(drop)
                } else {
                    log.print_new(&client.ask(route(id)).await?)
                }
            }
            Action::Wait(Which { job }) => await_result(client, find(client, &job).await?, out).await,
            Action::Cancel(Which { job }) => {
                let id = find(client, &job).await?;
                client.tell(Call::post("/jobs").segment(id).segment("cancel")).await?;
                let job: wire::Job = client.ask(route(id)).await?;
                let words = if job.status == JobStatus::Cancelled { "is" } else { "had already" };
                out.result(
                    &json!({ "id": id, "status": job.status }),
                    format_args!("Job {id} {words} {}.", job.status.as_str()),
                )
            }
            Action::Explain(Which { job }) => explain(client, find(client, &job).await?, out).await,
        }
    }
}

impl List {
    async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        let parent = match self.parent {
            Some(parent) => Some(find(client, &parent).await?),
            None => None,
        };
        let query = wire::JobsQuery { status: self.status, parent, before: None, limit: self.limit };
        let jobs: Vec<wire::Job> = client.ask(Call::get("/jobs").query(&query)).await?;
        out.list(&jobs, ["JOB", "NAME", "OWNER", "NODE", "SUBMITTED", "STATUS"], |job| {
            // A child cannot be found by the start of its id.
            let id = job.id.to_string().chars().take(if parent.is_some() { 36 } else { 8 }).collect();
            let node = job.node_name.clone().unwrap_or_default();
            [id, job.name.clone(), job.owner.clone(), node, output::instant(job.created), state(job)]
        })
    }
}

/// The status, and what there is to add to it.
fn state(job: &wire::Job) -> String {
    match job.reason.as_ref().or(job.error.as_ref()) {
        Some(why) => format!("{}: {why}", job.status.as_str()),
        None if job.status == JobStatus::Running => format!("running, {:.0} %", job.progress * 100.0),
        None => job.status.as_str().to_owned(),
    }
}

fn show(job: &wire::Job, out: Output) -> Result<(), Error> {
    out.object(job)?;
    let took = job
        .started
        .zip(job.finished)
        .map(|(start, end)| format!("{:.3} s", end.distance(start).as_secs_f64()));
    let fields = [
        ("Job", Some(job.id.to_string())),
        ("Name", Some(job.name.clone())),
        ("Script", Some(job.script.clone())),
        ("Part of", job.parent.map(|id| id.to_string())),
        ("Owner", Some(job.owner.clone())),
        ("Status", Some(state(job))),
        ("Node", job.node_name.clone()),
        ("Attempts", (job.attempts > 1).then(|| job.attempts.to_string())),
        ("Submitted", Some(output::instant(job.created))),
        ("Took", took),
        ("Output", job.output.as_ref().map(ToString::to_string)),
    ];
    for (label, value) in fields {
        value.map_or(Ok(()), |value| out.text(format_args!("{label:10} {value}")))?;
    }
    job.stack.iter().flat_map(|stack| stack.lines()).try_for_each(|line| out.text(line))
}

/// The log and the progress go to standard error, so that the output can be piped.
async fn await_result(client: &Client, id: JobId, out: Output) -> Result<(), Error> {
    let job = follow(client, id, &mut Log::as_remarks(out)).await?;
    out.object(&job)?;
    if job.status == JobStatus::Succeeded {
        return out.json_text(job.output.as_ref().map_or("null", |output| output.get()));
    }
    job.stack
        .iter()
        .flat_map(|stack| stack.lines())
        .filter(|_| !out.is_json())
        .for_each(|line| out.note(line));
    Err(Error::ScriptFailed(job.error.unwrap_or_default()))
}

async fn explain(client: &Client, id: JobId, out: Output) -> Result<(), Error> {
    let job: wire::Job = client.ask(route(id)).await?;
    let ranking: Vec<wire::Standing> = client.ask(route(id).segment("ranking")).await?;
    let place = job.node_name.as_ref().map(|name| format!(" on {name}")).unwrap_or_default();
    out.text(format_args!("{}{place}, {}. The nodes as they stand now:", job.name, state(&job)))?;
    for standing in &ranking {
        out.object(standing)?;
        let verdict = standing.refusal.as_deref().unwrap_or("could take it");
        out.text("")?;
        out.text(format_args!("{}  {:+.3}  {verdict}", standing.name, standing.score))?;
        for wire::Factor { name, value, weight, points } in &standing.factors {
            out.text(format_args!("  {name:20}{points:+.3}  ({value:.2} × {weight:.2})"))?;
        }
    }
    Ok(())
}
