//! The child processes. Each ends when its standard input does, which is when its node has gone.

mod engine;
mod images;
mod link;
mod natives;

use std::ffi::OsString;
use std::io;
use std::process::{Command, ExitCode, Stdio, exit};
use std::sync::mpsc;

use rustix::process::{Resource, Rlimit, Signal, kill_current_process_group, setrlimit};

use crate::wire::Frame;

/// The first argument of a process that runs scripts.
pub(crate) const WORKER: &str = "--script-worker";
/// The first argument of a process that runs ffmpeg.
pub(crate) const GUARD: &str = "--script-guard";

/// If a node started this process, does its work. Call it first of all, before any thread exists.
pub fn run_if_child() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    let done = match args.next()?.to_str()? {
        WORKER => work(args.next()?.to_str()?.parse().ok()?),
        GUARD => guard(args.next()?, args),
        _ => return None,
    };
    Some(if matches!(done, Ok(true)) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// This thread only listens, so that it notices the node's end even while a script loops.
fn work(memory: u64) -> io::Result<bool> {
    confine(&[(Resource::Fsize, 0), (Resource::Data, memory.saturating_mul(4).saturating_add(128 << 20))]);
    let (frames, received) = mpsc::sync_channel(1);
    std::thread::Builder::new().stack_size(engine::THREAD_STACK_BYTES).spawn(move || {
        let _failed =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| engine::serve(received, memory)));
        exit(1);
    })?;
    let mut input = io::stdin().lock();
    while frames.send(Frame::read(&mut input)?).is_ok() {}
    Ok(false)
}

/// Runs a program, and takes it and all that it started along if the node dies.
fn guard(program: OsString, args: impl Iterator<Item = OsString>) -> io::Result<bool> {
    confine(&[]);
    std::thread::Builder::new().spawn(|| {
        let _ended = io::copy(&mut io::stdin(), &mut io::sink());
        // The node gives a guard a group of its own. Started by hand, it may be in someone else's.
        if rustix::process::getpgrp() == rustix::process::getpid() {
            let _never_returns = kill_current_process_group(Signal::KILL);
        }
    })?;
    Ok(Command::new(program).args(args).stdin(Stdio::null()).status()?.success())
}

/// A second line of defence, so a system that lacks one of these does without.
fn confine(limits: &[(Resource, u64)]) {
    // A machine that runs out of memory should lose this process, and not the node.
    let _linux_only = std::fs::write("/proc/self/oom_score_adj", "1000");
    for (resource, most) in limits.iter().chain(&[(Resource::Core, 0)]) {
        let _unsupported = setrlimit(*resource, Rlimit { current: Some(*most), maximum: Some(*most) });
    }
}
