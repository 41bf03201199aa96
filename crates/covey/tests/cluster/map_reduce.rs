//! Map/reduce on a healthy cluster, and the conversion that goes to its video.

use std::process::Command;

use covey_api::wire::JobStatus;
use serde_json::{Value, json};

use crate::harness::{AWAIT_FILE, Node, STEADY, example, output, pool, tree, until, until_safe, write};

const EXTENSIONS: &str =
    "function mapper(files, emit) { files.forEach(function (f) { emit(f.split('.').pop(), 1); }); }
    function reducer(key, values) { return values.length; }";

#[test]
fn maps_run_where_their_files_are() {
    let [a, b, _c] = pool(|node| node.args(STEADY));
    a.cli(&["policy", "set", "/", "--copies=1"]).ok();
    a.cli(&["mkdir", "-p", "/photos/a", "/photos/b"]).ok();
    for (node, extension) in [(&a, "jpg"), (&b, "__proto__")] {
        (0..7).for_each(|number| drop(node.put(&format!("/photos/{}/{number}.{extension}", node.name), "x")));
    }
    until_safe(&[&a, &b]);
    a.request("PUT", "/webdav/user/ext_count.agi").body(EXTENSIONS).send().ok();
    let seen = a.launch(
        "var id = cluster.jobs.mapreduce({ name: 'Count', script: 'user:/ext_count.agi', dataset: '/photos/**', partitionMax: 3 });
        var parent = cluster.jobs.wait(id, 600), names = {};
        cluster.nodes().forEach(node => names[node.id] = node.name);
        var children = cluster.jobs.list().filter(it => it.spec.parentId === id).reverse();
        sendJSONResp({ output: JSON.stringify(parent.state.output), kind: parent.spec.kind, names: children.map(it => it.spec.name),
            strays: children.filter(it => (it.spec.inputs || []).some(path => !path.startsWith('/photos/' + names[it.state.node]))) });",
    );
    let names: Vec<_> =
        (1..=6).map(|number| format!("Count map {number}")).chain(["Count reduce".to_owned()]).collect();
    assert_eq!(
        seen,
        json!({ "output": r#"{"__proto__":7,"jpg":7}"#, "kind": "mapreduce", "names": names, "strays": [] })
    );

    assert_eq!(output(&a.ended(a.submit(EXTENSIONS, json!({ "dataset": "/none/**" })))), json!({}));
    a.put("/photos/words.txt", "to be or\tnot to  be");
    let counted =
        a.cli(&["run", example("word_count/word_count.agi").to_str().unwrap(), "dataset=/photos/*.txt"]).ok();
    assert!(counted.contains(r#""be":2"#) && counted.contains(r#""not":1"#), "{counted}");
}

#[test]
fn a_failed_map_or_a_cancel_ends_the_whole_family() {
    let [a, mut b] = pool(|node| node.arg("--job-slots=1"));
    (0..12).for_each(|number| drop(a.put(&format!("/{number}.txt"), "x")));
    let script = "function mapper(files) { if (files[0] === JOB.args) throw new Error('unreadable'); awaitFile('/never'); }";
    for args in [Some("/0.txt"), None] {
        let id = a.submit(
            &[AWAIT_FILE, script].concat(),
            json!({ "name": "Try", "dataset": "/*.txt", "partition": 1, "args": args }),
        );
        let children = || a.jobs(&format!("parent={id}"));
        if args.is_none() {
            until("a map runs", || children().iter().any(|map| map.status == JobStatus::Running));
            a.cli(&["job", "cancel", &id.to_string()]).ok();
        }
        assert_eq!(
            a.ended(id).error.unwrap(),
            if args.is_some() { "Try map 1: Error: unreadable" } else { "cancelled by admin" }
        );
        until("every child has ended", || children().iter().all(|child| child.status.has_ended()));
    }
    until("the pairs are gone", || {
        [&a, &b].iter().all(|node| tree(node.data.join("scratch/maps")).is_empty())
    });

    a.cli(&["policy", "set", "/lone", "--copies=1"]).ok();
    b.cli(&["mkdir", "/lone"]).ok();
    b.put("/lone/only.txt", "bytes that no other file has");
    until_safe(&[&a, &b]);
    let careless = "function mapper(files, emit) { awaitFile('/go'); emit('all', filelib.readFile('cluster:' + files[0])); }
        function reducer(key, values) { return values; }";
    let under_way =
        a.submit(&[AWAIT_FILE, careless].concat(), json!({ "dataset": "/lone/*", "nodes": ["a"] }));
    until("its map runs", || {
        a.jobs(&format!("parent={under_way}")).iter().any(|map| map.status == JobStatus::Running)
    });
    b.kill();
    a.put("/go", "");
    let ended = a.ended(under_way);
    assert!(
        ended.error.as_ref().is_some_and(|it| it.contains("no sound copy of cluster:/lone/only.txt")),
        "{ended:?}"
    );
    until("b is gone", || !a.sees(&b));
    let error = a.ended(a.submit(EXTENSIONS, json!({ "dataset": "/**" }))).error.unwrap();
    assert!(error.contains("no copy of /lone/only.txt can be reached"), "{error}");
}

#[test]
fn pairs_spill_to_disk_up_to_the_limit_and_a_combiner_keeps_them_small() {
    let [a, _b] = pool(|node| node.args(STEADY).args(["--map-limit=30M", "--script-memory=48M"]));
    (0..4).for_each(|number| drop(a.put(&format!("/{number}.txt"), "x")));
    let script = "function mapper(files, emit) { for (var n = 0; n < JOB.args; n++) emit(n % 500, 'x'.repeat(10000)); }
        function reducer(key, values) { return values.length; }";
    let run = |script: &str, pairs: u32| {
        a.ended(a.submit(script, json!({ "dataset": "/*.txt", "partition": 1, "args": pairs })))
    };
    assert_eq!(
        output(&run(script, 500)),
        Value::Object((0..500).map(|key| (key.to_string(), json!(4))).collect())
    );
    for pairs in [1000, 4000] {
        assert!(run(script, pairs).error.unwrap().contains("raise --map-limit"));
    }
    let combining = "function mapper(files, emit) { for (var n = 0; n < JOB.args; n++) emit('all', { count: 1, pad: 'x'.repeat(10000) }); }
        function combiner(key, values) { return { count: values.reduce((sum, it) => sum + it.count, 0) }; }
        var reducer = combiner;";
    assert_eq!(output(&run(combining, 1000)), json!({ "all": { "count": 4000 } }));
}

/// The processes whose working folder is in the node's data folder, as ffmpeg's is.
fn converters(node: &Node) -> usize {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter(|it| it.path().join("cwd").read_link().is_ok_and(|folder| folder.starts_with(&node.data)))
        .count()
}

fn make_video(node: &Node, seconds: u32) -> Vec<u8> {
    let source = format!("testsrc=duration={seconds}:size=160x120:rate=10");
    let made = Command::new("ffmpeg")
        .args(["-v", "error", "-y", "-f", "lavfi", "-i", &source, "-preset", "ultrafast", "demo.mp4"])
        .current_dir(node.path(""))
        .status();
    assert!(made.expect("these tests need ffmpeg; install it").success());
    std::fs::read(node.path("demo.mp4")).unwrap()
}

/// Only `b` and `c` have ffmpeg.
fn studio() -> [Node; 3] {
    pool(|mut node| {
        node.env.extend((node.name != "a").then(|| ("PATH", std::env::var("PATH").unwrap())));
        node.args(STEADY)
    })
}

#[test]
fn a_conversion_goes_to_a_node_with_ffmpeg_and_the_video() {
    let [a, b, c] = studio();
    a.cli(&["policy", "set", "/", "--copies=1"]).ok();
    c.put("/demo.mp4", make_video(&c, 1));
    until_safe(&[&a, &b, &c]);
    a.cli(&["run", example("ffmpeg_convert/ffmpeg_convert.agi").to_str().unwrap()]).ok();
    let job = a.ended(a.jobs("")[0].id);
    output(&job);
    assert!(a.get("/demo.webm").unwrap().starts_with(b"\x1a\x45\xdf\xa3"));

    let ranking = a.cli(&["--json", "job", "explain", &job.id.to_string()]).objects();
    let of = |name: &str| ranking.iter().find(|it| it["name"] == name).unwrap();
    assert_eq!(of("a")["refusal"], "missing feature ffmpeg");
    assert_eq!(["b", "c"].map(|name| &of(name)["factors"][0]["value"]), [0.0, 1.0]);
    // The scorer passes over a node that it last saw with no processor to spare, as on a busy machine.
    write(a.path("job.agi"), "requirelib('cluster'); function run() { return cluster.self().name; }");
    until("the holder gets the job", || {
        a.cli(&["job", "submit", "job.agi", "--feature=ffmpeg", "--input=/demo.mp4"]).ok() == "\"c\"\n"
    });
}

#[test]
fn a_conversion_that_is_cancelled_or_loses_its_source_publishes_nothing() {
    let [a, b, c] = studio();
    a.cli(&["policy", "set", "/", "--copies=1"]).ok();
    c.put("/demo.mp4", make_video(&c, 60));
    until_safe(&[&a, &b, &c]);
    let script = "requirelib('ffmpeg'); function run(job) {
        job.log('begun');
        if (job.args) awaitFile(job.args);
        if (!ffmpeg.videoConvert('cluster:/demo.mp4', 'cluster:/demo.webm', '2160p', 0, '')) throw new Error('conversion failed');
    }";
    let script = [AWAIT_FILE, script].concat();
    let id = a.submit(&script, json!({ "nodes": ["b"] }));
    until("ffmpeg runs", || converters(&b) > 1);
    a.cli(&["job", "cancel", &id.to_string()]).ok();
    until("its processes have ended", || converters(&b) == 0);

    let id = a.submit(&script, json!({ "nodes": ["b"], "args": "/go" }));
    a.job_once(id, |job| job.lines > 0);
    std::fs::rename(c.volume(), c.path("unplugged")).unwrap();
    a.put("/go", "");
    assert_eq!(a.ended(id).error.unwrap(), "Error: conversion failed");
    assert_eq!(b.dav("HEAD", "/demo.webm").send().status, 404);
}
