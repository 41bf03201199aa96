//! `covey demo`.

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Request, Running, covey, run, tree, until, until_some};

fn start(temp: &tempfile::TempDir) -> (Running, Value) {
    // The demo must not mind a developer's own settings.
    let mut demo =
        Running::start(covey().args(["demo", "--json"]).env("TMPDIR", temp.path()).env("COVEY_JOIN", "x"));
    let said = until_some("the demo is up", || {
        assert!(!demo.has_ended(), "{}", demo.so_far().stderr);
        serde_json::from_slice(&demo.so_far().stdout).ok()
    });
    (demo, said)
}

fn ask(node: &Value, target: &str) -> Request {
    Request::new(node["port"].as_u64().unwrap().try_into().unwrap(), "GET", target)
}

#[test]
fn the_demo_is_a_cluster_and_leaves_nothing_behind() {
    let temp = tempfile::tempdir().unwrap();
    let (mut demo, said) = start(&temp);
    let nodes = said["nodes"].as_array().unwrap();
    until("the welcome file has two copies", || {
        nodes.iter().filter(|node| tree(node["volume"].as_str().unwrap()).contains_key("welcome.txt")).count()
            == 2
    });
    assert_eq!(
        run(covey().args(["--json", "node", "--data", nodes[1]["data"].as_str().unwrap()])).objects().len(),
        3
    );
    until("the last node serves it", || {
        let request = ask(&nodes[2], "/webdav/cluster/welcome.txt");
        request.login("admin", said["password"].as_str().unwrap()).send().status == 200
    });

    demo.signal(Signal::INT);
    demo.wait().ok();
    assert_eq!(temp.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_nodes_do_not_outlive_a_killed_demo() {
    let temp = tempfile::tempdir().unwrap();
    let (demo, said) = start(&temp);
    drop(demo);
    for node in said["nodes"].as_array().unwrap() {
        until("the node has stopped", || {
            run(covey().args(["status", "--data", node["data"].as_str().unwrap()]))
                .stderr
                .contains("no node is running")
        });
    }
}
