//! The event feeds and hooks.

use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use covey_api::wire::{Events, Hook};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use crate::harness::{
    AWAIT_FILE, Account, Node, PASSWORD, PATIENCE, Running, STEADY, cluster, example, pool, until,
    until_safe, write,
};

struct Subscriber(WebSocket<TcpStream>);

impl Subscriber {
    fn open(node: &Node, (user, password): (&str, &str), types: &str) -> Self {
        let url = format!("ws://127.0.0.1:{}/system/cluster/events/ws?types={types}", node.port());
        let (mut request, login) =
            (url.into_client_request().unwrap(), BASE64_STANDARD.encode(format!("{user}:{password}")));
        request.headers_mut().insert("authorization", format!("Basic {login}").parse().unwrap());
        let stream = TcpStream::connect(("127.0.0.1", node.port())).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(tungstenite::client(request, stream).unwrap().0)
    }

    fn admin(node: &Node, types: &str) -> Self {
        Self::open(node, ("admin", PASSWORD), types)
    }

    /// None once the node has closed the feed.
    fn next(&mut self) -> Option<Value> {
        for _ in 0..3 {
            match self.0.read().unwrap() {
                Message::Text(text) => return Some(serde_json::from_str(&text).unwrap()),
                Message::Close(_) => return None,
                _ => {}
            }
        }
        panic!("only pings came");
    }

    /// The type and path of each of the next events.
    fn take(&mut self, count: usize) -> Vec<String> {
        let brief = |event: Value| {
            format!("{} {}", event["type"].as_str().unwrap(), event["path"].as_str().unwrap_or("-"))
        };
        (0..count).map(|_| brief(self.next().unwrap())).collect()
    }
}

fn hook(node: &Node, types: &str, name: &str, script: &str) -> String {
    node.request("PUT", &format!("/webdav/user/{name}")).body(script).send().ok();
    node.cli(&["--json", "hook", "add", types, &format!("user:/{name}")]).objects()[0]["id"]
        .as_str()
        .unwrap()
        .to_owned()
}

fn hooks(node: &Node) -> Vec<Hook> {
    node.request("GET", "/api/v1/hooks").send().json()
}

/// What the hooks have noted with [`NOTE`], in order of the text.
fn notes(node: &Node) -> Value {
    node.launch("sendJSONResp(Object.values(listDBTable('notes') || {}).sort());")
}

const NOTE: &str = "var event = JSON.parse(postPara('event'));
    function note(text) { newDBTableIfNotExists('notes'); writeDBItem('notes', EXECUTION_ID, text); }\n";

#[test]
fn what_happens_to_files_and_jobs_reaches_another_node_once_and_in_order() {
    let [a, b, c] = pool(|node| node.args(STEADY));
    let mut feed = Subscriber::admin(&c, "FILE.*,job.*,app.*");
    a.cli(&["mkdir", "/album"]).ok();
    a.put("/album/1.jpg", "first");
    let event = feed.next().unwrap();
    let expected = json!({
        "id": event["id"], "time": event["time"], "type": "file.created", "node": a.id(), "path": "/album/1.jpg",
        "fileId": a.stat("/album/1.jpg").entry.id, "user": "admin",
    });
    assert_eq!(event, expected);
    assert_eq!(c.get("/album/1.jpg").unwrap(), b"first", "the event came before its file");

    a.put("/album/1.jpg", "second");
    a.cli(&["mv", "/album", "/trip"]).ok();
    assert_eq!(feed.take(2), ["file.created /album/1.jpg", "file.renamed /trip"]);
    assert_eq!(feed.next().unwrap()["data"], json!({ "from": "/album/1.jpg" }));
    a.cli(&["rm", "-r", "/trip"]).ok();
    assert_eq!(feed.take(2), ["file.removed /trip", "file.removed /trip/1.jpg"]);
    write(b.volume().join("found.txt"), "by hand");
    assert_eq!(feed.take(1), ["file.created /found.txt"]);

    for (script, kind, error) in [
        ("function run() {}", "completed", ""),
        ("function run() { throw Error('no'); }", "failed", "Error: no"),
    ] {
        let id = b.submit(script, json!({ "name": "Try" }));
        let event = feed.next().unwrap();
        assert_eq!(
            [&event["type"], &event["fileId"], &event["data"]["error"]],
            [&json!(format!("job.{kind}")), &json!(id), &json!(error)]
        );
    }
    let script = "try { cluster.emit('big', 'x'.repeat(65536)); } catch (error) { sendJSONResp([error.name, cluster.emit('Photos.Done')]); }";
    assert_eq!(b.launch(script), json!(["ClusterError", true]));
    let event = feed.next().unwrap();
    assert_eq!([&event["type"], &event["data"]], [&json!("app.photos.done"), &json!({})]);
    until("a has the same event", || a.cli(&["--json", "events", "app.*"]).objects() == [event.clone()]);
}

#[test]
fn copies_and_members_have_their_events() {
    let a = Node::new("a").started();
    let [mut members, mut copies] = ["node.*", "replica.*"].map(|types| Subscriber::admin(&a, types));
    let mut b = Node::new("b").join(&a);
    a.put("/photo", "sound bytes");
    assert_eq!(copies.take(1), ["replica.verified /photo"]);
    until("b has the file", || b.volume().join("photo").exists());
    std::fs::remove_file(b.volume().join("photo")).unwrap();
    b.cli(&["volume", "rescan"]).ok();
    let stale = copies.next().unwrap();
    assert!(
        stale["type"] == "replica.stale" && stale["node"] == b.id() && stale["data"]["volume"].is_string(),
        "{stale}"
    );
    until_safe(&[&a, &b]);

    let id = b.id().to_owned();
    // A busy machine may add a turn of offline and online.
    let mut expect = |kind: &str| {
        let event = std::iter::from_fn(|| members.next()).find(|event| event["type"] == kind).unwrap();
        assert_eq!(event["node"], id);
    };
    expect("node.joined");
    b.kill();
    expect("node.offline");
    b.start();
    expect("node.online");
    b.cli(&["leave", "--force"]).ok();
    expect("node.left");
}

#[test]
fn a_user_hears_only_of_what_they_may_read_and_only_while_they_may() {
    let [node] = cluster();
    let ann = Account::add(&node, "ann");
    node.cli(&["permission", "set", "/open", "read", "--user", "ann"]).ok();
    let mut feed = Subscriber::open(&node, (&ann.name, &ann.password), "");
    node.put("/secret.txt", "x");
    node.ended(node.submit("requirelib('cluster'); function run() { cluster.emit('secret'); }", json!({})));
    node.cli(&["mv", "/secret.txt", "/open/public.txt"]).ok();
    node.cli(&["mv", "/open/public.txt", "/secret.txt"]).ok();
    assert_eq!(feed.take(2), ["file.created /open/public.txt", "file.removed /open/public.txt"]);
    let recent = ann.cli(&node, "events").ok();
    assert!(recent.lines().count() == 2 && !recent.contains("secret"), "{recent}");

    node.cli(&["user", "reset-password", "ann"]).ok();
    node.put("/open/later.txt", "x");
    assert_eq!(feed.next(), None);
    let foreign =
        node.request("GET", "/system/cluster/events/ws").header("Origin", "http://other.test").send();
    assert_eq!(foreign.status, 403);
}

#[test]
fn a_subscriber_that_reads_nothing_holds_up_nobody() {
    let [node] = cluster();
    let _stuck = Subscriber::admin(&node, "");
    let start: Events = node.request("GET", "/api/v1/events?after=now").send().json();
    let mut follower = Running::start(&mut node.command(&["events", "-f", "file.created"]));
    until("the command listens", || follower.so_far().stderr.contains("Waiting"));
    // Far more than the connection's buffers take.
    node.launch("for (var n = 0; n < 300; n++) cluster.emit('bulk', 'x'.repeat(60000)); sendResp('0');");
    node.put("/after", "x");
    until("the command prints it", || {
        follower.so_far().text().contains("file.created      /after  by admin")
    });
    let resumed: Events = node
        .request("GET", &format!("/api/v1/events?types=file.*&wait=60000&after={}", start.next))
        .send()
        .json();
    assert!(resumed.events.len() == 1 && !resumed.missed);
}

#[test]
fn a_hook_catches_up_after_its_node_was_off_and_runs_once_for_each_event() {
    let [a, mut b] = cluster();
    a.put("/before", "x");
    until_safe(&[&a, &b]);
    let script =
        [NOTE, "requirelib('filelib'); note(event.path + '=' + filelib.readFile('cluster:' + event.path));"]
            .concat();
    let id = hook(&b, "file.created", "note.agi", &script);
    a.put("/1", "one");
    until("the hook has run", || hooks(&b)[0].runs == 1);
    b.stop();
    a.put("/2", "two");
    a.put("/3", "three");
    b.start();
    a.put("/4", "four");
    until("the hook has caught up", || hooks(&b)[0].runs == 4);
    assert_eq!(notes(&b), json!(["/1=one", "/2=two", "/3=three", "/4=four"]));
    assert!(hooks(&a).is_empty() && hooks(&b)[0].last_miss.is_none());

    b.request("PUT", "/webdav/user/note.agi").body("throw new Error('changed my mind');").send().ok();
    a.put("/5", "five");
    until("the error shows", || b.cli(&["hook"]).ok().contains("Error: changed my mind"));
    let listed: Value = b.request("GET", "/system/cluster/events/hooks").send().json();
    assert_eq!(
        [&listed[0]["id"], &listed[0]["types"], &listed[0]["runCount"]],
        [&json!(id), &json!(["file.created"]), &json!(5)]
    );
    b.cli(&["hook", "remove", &id[..6]]).ok();
    b.restart();
    assert!(hooks(&b).is_empty());
    b.cli(&["hook", "add", "fi*", "user:/note.agi"]).fails(2, "not an event type");
    b.cli(&["hook", "add", "*", "user:/none.agi"]).fails(3, "does not exist");
}

#[test]
fn a_hook_is_not_set_off_by_its_own_files_copies_events_or_jobs() {
    let [a, b] = pool(|node| node.args(STEADY));
    a.put("/job.agi", "requirelib('filelib'); function run() { filelib.writeFile('cluster:/by-job', 'x'); }");
    until_safe(&[&a, &b]);
    let script = "requirelib('filelib'); requirelib('cluster');
        note(event.type);
        if (event.type !== 'app.last') {
            filelib.writeFile('cluster:/by-hook', 'x');
            cluster.emit('echo');
            cluster.jobs.wait(cluster.jobs.submit({ script: '/job.agi', nodes: ['b'] }));
        }";
    hook(&a, "file.*,replica.*,app.*,job.*", "loop.agi", &[NOTE, script].concat());
    b.launch("sendJSONResp([cluster.emit('first')]);");
    until("the hook has run", || hooks(&a)[0].runs > 0);
    until_safe(&[&a, &b]);
    b.launch("sendJSONResp([cluster.emit('last')]);");
    until("the hook has run again", || hooks(&a)[0].runs > 1);
    assert_eq!(notes(&a), json!(["app.first", "app.last"]));
}

#[test]
fn four_hook_runs_are_under_way_at_a_time_and_a_crash_loses_none() {
    let [mut node] = pool(|node| node.args(STEADY));
    hook(
        &node,
        "app.tick",
        "slow.agi",
        &[NOTE, AWAIT_FILE, "note(String(event.data)); awaitFile('/go');"].concat(),
    );
    node.launch("for (var n = 0; n < 9; n++) cluster.emit('tick', n); sendResp('0');");
    until("four have begun", || notes(&node).as_array().unwrap().len() >= 4);
    node.ended(node.submit("function run() {}", json!({})));
    assert_eq!(notes(&node), json!(["0", "1", "2", "3"]));
    node.kill();
    node.start();
    node.put("/go", "");
    until("all have run", || hooks(&node)[0].runs == 9);
    assert_eq!(notes(&node), json!(["0", "0", "1", "1", "2", "2", "3", "3", "4", "5", "6", "7", "8"]));
}

#[test]
fn the_thumbnail_example_follows_new_photos() {
    let [a, b] = cluster();
    a.cli(&["put", example("thumbnail_hook").to_str().unwrap(), "user:/"]).ok();
    a.cli(&["run", "user:/thumbnail_hook/install.agi"]).ok();
    let made = std::process::Command::new("ffmpeg")
        .args(["-v", "error", "-f", "lavfi", "-i", "testsrc=size=800x600", "-frames:v", "1", "cat.jpg"])
        .current_dir(b.path(""))
        .status();
    assert!(made.expect("these tests need ffmpeg; install it").success());
    b.cli(&["mkdir", "/photos"]).ok();
    b.cli(&["put", "cat.jpg", "/photos/"]).ok();
    until("the hook has run", || hooks(&a)[0].runs > 0);
    assert_eq!(hooks(&a)[0].last_error, None);
    assert!(a.get("/thumbnails/photos/cat.jpg.jpg").unwrap().starts_with(b"\xff\xd8"));
}
