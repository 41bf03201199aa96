//! Jobs while nodes die, freeze, stop and change places.

use std::collections::BTreeMap;
use std::process::Command;
use std::{env, fs};

use covey_api::wire::{Job, JobStatus};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{
    AWAIT_FILE, Account, Node, STEADY, example, output, pool, until, until_online, until_safe, write,
};

/// Ends when `/go` exists, and gives its node's name.
fn gated() -> String {
    [AWAIT_FILE, "requirelib('cluster'); function run(job) { job.log('begun'); awaitFile('/go'); return cluster.self().name; }"].concat()
}

fn has_begun(job: &Job) -> bool {
    job.status == JobStatus::Running && job.lines > 0
}

fn signal(node: &Node, signal: Signal) {
    kill_process(Pid::from_raw(node.pid().cast_signed()).unwrap(), signal).unwrap();
}

/// Only the leader has no slots, and its lease outlasts any stall.
fn leader_and_two_workers() -> [Node; 3] {
    pool(|node| if node.name == "a" { node.arg("--job-slots=0") } else { node }.arg("--timing=lease=2m"))
}

#[test]
fn a_job_moves_on_from_a_dead_node_until_its_attempts_are_spent() {
    let [a, mut b, mut c] = leader_and_two_workers();
    let id = a.submit(&gated(), json!({ "attempts": 20 }));
    let first = a.job_once(id, has_begun).node_name.unwrap();
    let (victim, survivor) = if first == "b" { (&mut b, "c") } else { (&mut c, "b") };
    let doomed = a.submit(&gated(), json!({ "attempts": 1, "nodes": [first] }));
    a.job_once(doomed, |job| job.attempts > 0);
    victim.kill();
    assert!(a.ended(doomed).error.unwrap().contains("the last of 1 attempt"));
    a.put("/go", "");
    let job = a.ended(id);
    assert!(output(&job) == survivor && job.attempts > 1, "{job:?}");

    let waiting = a.submit("function run() {}", json!({ "nodes": [first] }));
    a.job_once(waiting, |job| job.reason.as_deref() == Some("node is offline"));
    victim.start();
    output(&a.ended(waiting));
    assert_eq!(output(&victim.ended(id)), survivor);
}

#[test]
fn an_attempt_that_was_superseded_while_frozen_cannot_report() {
    let [a, b, c] = leader_and_two_workers();
    // On the first node it has nothing left to do but report.
    let script = "requirelib('cluster'); function run(job) {
        var name = cluster.self().name;
        job.log('begun'); delay(2500);
        if (cluster.jobs.status(job.id).state.attempts > 1) awaitFile('/go');
        return name;
    }";
    let (id, first) = std::iter::repeat_with(|| {
        let id = a.submit(&[AWAIT_FILE, script].concat(), json!({ "attempts": 20 }));
        let first = if a.job_once(id, |job| job.lines > 0).node_name.unwrap() == "b" { &b } else { &c };
        signal(first, Signal::STOP);
        let job = a.job_once(id, |job| {
            job.status.has_ended() || (has_begun(job) && job.node_name.as_ref() != Some(&first.name))
        });
        signal(first, Signal::CONT);
        // On a busy machine it may have ended before the freeze.
        has_begun(&job).then_some((id, first))
    })
    .flatten()
    .next()
    .unwrap();
    first.job_once(id, |job| job.attempts > 1);
    until("the old attempt is over", || {
        first.request("GET", "/system/cluster/jobs/status").send().json::<Value>()["localBusy"] == 0
    });
    assert!(!first.job_once(id, |_| true).status.has_ended());
    a.put("/go", "");
    assert!([&a, first].iter().all(|node| node.ended(id).attempts > 1));
}

#[test]
fn a_new_leader_lets_running_jobs_run_on_and_hands_out_the_queue() {
    let [mut a, mut b] = pool(|node| node.args(STEADY).arg("--job-slots=1"));
    let (leader, worker) = if a.leader() == "a" { (&mut a, &b) } else { (&mut b, &a) };
    let [running, queued] = [(); 2].map(|()| worker.submit(&gated(), json!({ "nodes": [worker.id()] })));
    worker.job_once(running, has_begun);
    leader.kill();
    until("the other node leads", || worker.leader() == worker.name);
    worker.put("/go", "");
    for job in [running, queued].map(|id| worker.ended(id)) {
        assert_eq!((output(&job), job.attempts), (json!(worker.name), 1));
    }
}

#[test]
fn a_restart_runs_a_job_again_and_only_a_crash_counts_against_it() {
    let [mut node] = pool(|node| node.args(STEADY));
    let id = node.submit(&gated(), json!({}));
    node.job_once(id, has_begun);
    node.restart();
    assert_eq!(node.job_once(id, has_begun).attempts, 1);
    node.kill();
    node.start();
    node.put("/go", "");
    assert_eq!(node.ended(id).attempts, 2);
    node.restart();
    assert_eq!(node.ended(id).log.unwrap(), ["begun"]);
}

/// Text files of the crates that this project is built from, spread evenly.
fn real_texts(count: usize) -> Vec<Vec<u8>> {
    let cargo = env::var_os("CARGO_HOME").map_or_else(|| env::home_dir().unwrap().join(".cargo"), Into::into);
    let found = Command::new("find")
        .arg(cargo.join("registry/src"))
        .args(["-type", "f", "-size", "-6k"])
        .args(["(", "-name", "*.rs", "-o", "-name", "*.md", "-o", "-name", "*.toml", ")"])
        .output();
    let found = String::from_utf8(found.unwrap().stdout).unwrap();
    let mut paths: Vec<_> = found.lines().collect();
    paths.sort_unstable();
    let texts =
        paths.iter().step_by((paths.len() / count).max(1)).filter_map(|path| fs::read_to_string(path).ok());
    // A file's last word must not run into the next one's first when they are laid end to end.
    let texts: Vec<_> = texts.take(count).map(|text| (text + "\n").into_bytes()).collect();
    assert!(texts.len() > count * 9 / 10, "only {} texts were found", texts.len());
    texts
}

#[test]
fn a_word_count_equals_the_shells_also_when_a_worker_or_the_leader_dies_midway() {
    let texts = real_texts(2400);
    let mut nodes: [Node; 3] = pool(|node| {
        // Each file starts on two of the three disks, so that nothing has to be copied first.
        let own =
            texts.iter().enumerate().filter(|(number, _)| b"abc"[number % 3] != node.name.as_bytes()[0]);
        own.for_each(|(number, text)| {
            write(node.volume().join(format!("texts/{}/{number}.txt", number % 7)), text)
        });
        node.arg("--job-slots=2")
    });
    write(nodes[0].path("all"), texts.concat());
    let pipeline = r"tr -s ' \t\n\r\v\f' '\n' <all | sort | uniq -c";
    let counted =
        Command::new("sh").args(["-c", pipeline]).env("LC_ALL", "C").current_dir(nodes[0].path("")).output();
    let counted = String::from_utf8(counted.unwrap().stdout).unwrap();
    let pairs =
        counted.split_terminator('\n').filter_map(|line| line.trim_start_matches(' ').split_once(' '));
    let expected: BTreeMap<_, u64> = pairs
        .filter(|(_, word)| !word.is_empty())
        .map(|(count, word)| (word, count.parse().unwrap()))
        .collect();
    assert!(expected.len() > 10_000);
    nodes.iter().for_each(|node| drop(node.cli(&["volume", "rescan"]).ok()));
    until_safe(&nodes.each_ref());

    let gate = "var unhindered = mapper;
        mapper = function (files, emit) {
            if (Number(JOB.name.split(' ').pop()) > 30) awaitFile(JOB.args);
            return unhindered(files, emit);
        };";
    let script =
        [AWAIT_FILE, &fs::read_to_string(example("word_count/word_count.job.agi")).unwrap(), gate].concat();
    for (round, kills_leader) in [None, Some(false), Some(true)].into_iter().enumerate() {
        let leader = nodes[0].leader();
        nodes.sort_by_key(|node| Some(node.name == leader) == kills_leader);
        let [witness, _, victim] = &mut nodes;
        let gate = format!("/go{round}");
        let id = witness.submit(
            &script,
            json!({ "dataset": "/texts/**", "partition": 40, "args": gate, "attempts": 20 }),
        );
        let maps = || witness.jobs(&format!("parent={id}"));
        let has_on = |status, node: &Node| {
            maps().iter().any(|map| map.status == status && map.node_name.as_ref() == Some(&node.name))
        };
        until("the last node has finished a map and is at another", || {
            has_on(JobStatus::Succeeded, victim) && has_on(JobStatus::Running, victim)
        });
        kills_leader.inspect(|_| victim.kill());
        witness.put(&gate, "");
        assert!(output(&witness.ended(id)) == json!(expected), "the counts of round {round} differ");

        let maps = maps();
        if kills_leader.is_some() {
            // Also those that it had finished, since their pairs died with it.
            assert!(maps.iter().all(|map| map.node_name.as_ref() != Some(&victim.name)));
            victim.start();
            until_safe(&nodes.each_ref());
            until_online(&nodes.each_ref());
        } else {
            assert!(
                nodes.iter().all(|node| maps.iter().any(|map| map.node_name.as_ref() == Some(&node.name)))
            );
        }
    }
}

#[test]
fn a_node_that_was_off_waits_for_a_new_account_and_revives_no_dropped_job() {
    let [a, mut b] = pool(|node| node.args(STEADY).args(["--timing=job_retention=2s", "--timing=lease=2m"]));
    a.leader();
    let dropped = a.submit(&gated(), json!({ "nodes": ["b"] }));
    b.job_once(dropped, has_begun);
    b.kill();
    a.cli(&["job", "cancel", &dropped.to_string()]).ok();
    until("the job is dropped", || a.jobs("").is_empty());
    // More than the log holds, so that b needs a snapshot.
    a.launch("for (var n = 0; n < 1100; n++) cluster.emit('bulk', 'x'.repeat(65000)); sendResp('0');");

    a.cli(&["group", "add", "makers", "--scripts"]).ok();
    write(a.path("job.agi"), gated());
    let id = Account::add(&a, "ann --group makers").cli(&a, "job submit job.agi --node b -d").ok();
    b.start();
    let id = b.job_once(id.trim().parse().unwrap(), has_begun).id;
    assert_eq!(b.jobs("").iter().map(|job| job.id).collect::<Vec<_>>(), [id]);
}
