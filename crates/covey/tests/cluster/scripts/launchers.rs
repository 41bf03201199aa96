//! The ways to start a script, and who may.

use super::*;
use crate::harness::{Account, until, write};

#[test]
fn the_interface_keeps_the_shapes_that_arozos_clients_know() {
    let node = Node::new("a").started();
    let call = |script: &str| node.request("POST", &format!("/system/ajgi/interface?script={script}"));
    node.put("/lib.js", "function twice(n) { return 2 * n }");
    let script = "\u{feff}#!/usr/bin/env covey\r\n'use strict';\r\nvar public = includes('lib.js'); loose = twice(n);\r\n\
        sendJSONResp([public, loose, USERNAME, __FILE__, includes('main.agi'), includes('no.js'), getPara('no')])";
    node.put("/main.agi", script);
    let expected = json!([true, 42, "admin", "cluster:/main.agi", false, false, null]);
    let answer = call("/main.agi").body("n=21&USERNAME=eve").send();
    assert_eq!(answer.header("Content-Type"), Some("application/json"));
    assert_eq!(answer.header("Content-Security-Policy"), Some("sandbox"));
    assert_eq!(answer.json::<Value>(), expected);
    let as_json = call("/main.agi").header("Content-Type", "application/json").body(r#"{"n":21}"#);
    assert_eq!(as_json.send().json::<Value>(), expected);

    node.put("/exit.agi", "sendResp('a'); echo('b'); try { exit() } finally { echo('c') }");
    assert_eq!(call("/exit.agi").send().ok().text(), "ab");

    node.put("/bad.agi", "\n\nthrow new TypeError('<b>')");
    let page = call("/bad.agi").send();
    assert!(page.status == 500 && page.text().contains("TypeError: &lt;b>"), "{}", page.text());
    let report: Value = serde_json::from_slice(&call("/bad.agi&agi_devmode=true").send().body).unwrap();
    assert_eq!((&report["error"], &report["message"]), (&json!(true), &json!("TypeError: <b>")));
    assert!(report["stacktrace"].as_str().unwrap().contains("cluster:/bad.agi:3"), "{report}");

    node.put("/latin.agi", b"\n// caf\xe9");
    for (script, words) in
        [("/no.agi", "not exist"), ("/latin.agi", "not UTF-8 text (line 2)"), ("/a.txt", ".agi")]
    {
        let answer = call(script).send();
        assert!(answer.status == 500 && answer.text().contains(words), "{}", answer.text());
    }
}

#[test]
fn an_endpoint_needs_no_login_and_outlasts_a_restart_without_a_cluster() {
    let mut node = Node::new("a").without_volume().arg("--disable-cluster").started();
    let script = "requirelib('cluster'); sendJSONResp([REQ_METHOD, getPara('a'), postPara('a'), postPara('b'), \
        readBody(), USERNAME, cluster.inCluster(), typeof b, createUser('eve', 'long enough', '')])";
    node.request("PUT", "/webdav/user/api.agi").body(script).send().ok();
    let secret = node.cli(&["--json", "app-password", "add", "phone"]).objects().remove(0);
    let app = Account { name: "admin".into(), password: secret["password"].as_str().unwrap().into() };
    let id: String = app.request(&node, "GET", "/api/ajgi/addExt?path=user:/api.agi").send().json();
    node.restart();

    let listed: Value = node.request("GET", "/api/ajgi/listExt").send().json();
    assert_eq!(listed, json!({ &id: { "username": "admin", "path": "user:/api.agi" } }));
    let call = || {
        Request::new(node.port(), "POST", &format!("/api/remote/{id}?a=1")).body("b=2").send().json::<Value>()
    };
    assert_eq!(call(), json!(["POST", "1", "1", "2", "b=2", "admin", false, "undefined", false]));

    let ann = Account::add(&node, "ann");
    assert_eq!(ann.request(&node, "GET", "/api/ajgi/listExt").send().json::<Value>(), json!({}));
    let remove = format!("/api/ajgi/rmExt?uuid={id}");
    assert!(ann.request(&node, "GET", &remove).send().json::<Value>()["error"].is_string());
    assert_eq!(node.request("GET", &remove).send().json::<Value>(), "OK");
    assert!(call()["error"].as_str().unwrap().contains("no such endpoint"));
}

#[test]
fn a_local_script_takes_along_the_scripts_that_it_names() {
    let node = Node::new("a").started();
    write(
        node.path("s/main.agi"),
        "includes('./a.js'); console.log('note', {n: 1}); sendResp(b + getPara('who'))",
    );
    write(node.path("s/a.js"), "includes(\"lib/b.js\")");
    write(node.path("s/lib/b.js"), "var b = 'hello '");
    let outcome = node.cli(&["run", "s/main.agi", "who=a=b"]);
    assert_eq!(outcome.ok(), "hello a=b\n");
    assert!(outcome.stderr.contains(r#"note {"n":1}"#), "{}", outcome.stderr);

    write(node.path("broken.agi"), "var a;\nvar = 1");
    node.cli(&["run", "broken.agi"]).fails(1, "broken.agi:2");
    node.cli(&["run", "missing.agi"]).fails(3, "missing.agi");
    node.cli(&["run", "cluster:/missing.agi"]).fails(3, "does not exist");

    node.put(
        "/child.agi",
        "requirelib('filelib'); filelib.writeFile('out', PARENT_DETACHED + PARENT_PAYLOAD)",
    );
    node.put("/parent.agi", "sendJSONResp([execd('child.agi', '!'), execd('no.agi', '')])");
    assert_eq!(node.cli(&["run", "cluster:/parent.agi"]).ok(), "[true,false]\n");
    until("the detached script has run", || node.get("/out").is_some_and(|it| it == b"true!"));
}

#[test]
fn the_right_to_run_scripts_holds_on_every_way_in_and_at_every_call() {
    let node = Node::new("a").started();
    node.cli(&["group", "add", "coders"]).ok();
    let ann = Account::add(&node, "ann --group coders");
    ann.dav(&node, "PUT", "/user/a.agi").body("sendOK()").send().ok();
    let add = || ann.request(&node, "GET", "/api/ajgi/addExt?path=user:/a.agi").send();
    let interface = || ann.request(&node, "GET", "/system/ajgi/interface?script=user:/a.agi").send();
    assert_eq!((add().status, interface().status), (401, 403));
    ann.cli(&node, "run user:/a.agi").fails(5, "covey group set");

    node.cli(&["group", "set", "coders", "--scripts"]).ok();
    assert_eq!(node.cli(&["--json", "group"]).objects()[0]["scripts"], true);
    let remote = format!("/api/remote/{}", add().json::<String>());
    let remote = || Request::new(node.port(), "GET", &remote).send().text();
    assert_eq!([interface().text(), remote()], ["ok", "ok"]);

    node.put("/secret.txt", "secret");
    node.cli(&["permission", "set", "/", "none", "--everyone"]).ok();
    value(&node, "newDBTableIfNotExists('t'); writeDBItem('t', 'k', 'v')");
    let code = "[filelib.readFile('/secret.txt'), thrown(() => filelib.writeFile('/x', '')), pathCanWrite('/x'), \
        pathCanWrite('user:/x'), readDBItem('t', 'k'), userIsAdmin(), userExists('admin'), removeUser('ann')]";
    let seen = value_as(ann.request(&node, "POST", RUN), code);
    assert_eq!(seen, json!([false, "PermissionDenied", false, true, false, false, false, false]));

    let endless =
        "requirelib('filelib'); filelib.mkdir('user:/began'); for (;;) { delay(20); userIsAdmin() }";
    let request = with_source(ann.request(&node, "POST", RUN), endless);
    let running = std::thread::spawn(|| request.send().json::<ScriptResult>());
    until("it runs", || {
        ann.request(&node, "GET", "/api/v1/files/stat?path=user:/began").send().status == 200
    });
    node.cli(&["group", "set", "coders", "--scripts=false"]).ok();
    assert!(running.join().unwrap().error.unwrap().contains("may not run scripts"));
    assert!(remote().contains("may not run scripts"));
}
