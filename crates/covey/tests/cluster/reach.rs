//! Nodes that cannot be called: tunnels, relays, and falling back from one route to the next.

use serde_json::Value;

use crate::harness::{Node, Relay, noise, tree, until, until_online, until_safe};

fn hidden(name: &str) -> Node {
    Node::new(name).arg("--no-url")
}

fn probe(from: &Node, to: &Node) -> String {
    let probe: Value =
        from.request("GET", &format!("/system/cluster/node/probe?id={}", to.id())).send().json();
    if probe["ok"] == true { probe["route"].as_str().unwrap().to_owned() } else { probe["error"].to_string() }
}

fn host_of(node: &Node) -> String {
    let status: Value = node.request("GET", "/system/cluster/status").send().json();
    status["local"]["tunnelHost"].as_str().unwrap().to_owned()
}

#[test]
fn two_nodes_without_urls_share_everything_through_a_third() {
    let hub = Node::new("hub").without_volume().started();
    let b = hidden("b").join(&hub);
    // The token comes from b's host, on behalf of b's admin.
    let c = hidden("c").join(&b);
    until_online(&[&hub, &b, &c]);
    until("the routes are known", || probe(&b, &c) == format!("relay via {}", hub.id()));
    assert_eq!([probe(&hub, &b), probe(&b, &hub)], ["tunnel", "direct"]);

    let (name, film) = ("/50%25 a+b #1 &?.jpg", noise(1, 5 << 20));
    b.cli(&["policy", "set", "/", "--copies=1"]).ok();
    b.put(name, &film);
    for reader in [&c, &hub] {
        until("it is read from b", || reader.get(name).as_ref() == Some(&film));
    }
    c.cli(&["policy", "set", "/", "--copies=2", "--write-copies=2"]).ok();
    for (number, writer) in [&hub, &b, &c].into_iter().enumerate() {
        writer.put(&format!("/film{number}"), &film);
    }
    c.cli(&["mv", "/film0", "/moved"]).ok();
    b.cli(&["rm", "/film1"]).ok();
    c.cli(&["trash", "restore", "/film1"]).ok();
    until_safe(&[&hub, &b, &c]);
    until("the disks are equal", || tree(b.volume()).len() == 4 && tree(b.volume()) == tree(c.volume()));
    assert!(tree(c.volume()).contains_key(&name[1..]));
    assert!(c.cli(&["doctor"]).ok().contains("b answers through hub"));
}

#[test]
fn a_tunnel_moves_when_its_host_dies_and_returns_to_the_preferred_one() {
    let mut a = Node::new("a").without_volume().started();
    let b = Node::new("b").without_volume().join(&a);
    let [c, d] = ["c", "d"].map(|name| hidden(name).join(&a));
    for node in [&c, &d] {
        node.cli(&["node", "tunnel-via", "a"]).ok();
        until("its host is a", || host_of(node) == a.id());
    }
    let token = c.cli(&["--json", "token"]).objects().remove(0);
    let revoke = ["token", "revoke", token["id"].as_str().unwrap()];
    a.kill();
    until("they meet at b", || probe(&c, &d) == format!("relay via {}", b.id()));
    c.put("/note", "while a is down");
    until("d has it", || tree(d.volume()).contains_key("note"));
    c.cli(&revoke).fails(6, "cannot reach");
    a.start();
    until("the token is revoked where it was issued", || c.cli(&revoke).code == Some(0));
    until("they are back at a", || host_of(&c) == a.id() && host_of(&d) == a.id());
}

#[test]
fn a_node_whose_url_stops_working_opens_a_tunnel_until_it_works_again() {
    let (a, line) = (Node::new("a").started(), Relay::new());
    let b = Node::new("b").arg(format!("--url={}", line.url("https"))).join(&a);
    until("a reaches b all the same", || probe(&a, &b) == "tunnel");
    a.put("/note", "through the tunnel");
    until("b has it", || tree(b.volume()).contains_key("note"));
    let doctor = b.cli(&["doctor"]);
    assert!(doctor.code == Some(9) && doctor.text().contains("a cannot call this node"), "{}", doctor.text());

    line.connect(b.port());
    until("the tunnel is closed", || probe(&a, &b) == "direct" && host_of(&b).is_empty());
}

#[test]
fn a_tunnel_that_goes_silent_is_given_up_and_opened_anew() {
    let (line, quick) = (Relay::new(), "--timing=tunnel_ping=300ms");
    let a = Node::new("a").arg(quick).arg(format!("--url={}", line.url("https"))).started();
    line.connect(a.port());
    let b = hidden("b").arg(quick).join(&a);
    until("the tunnel is open", || probe(&a, &b) == "tunnel");
    line.stall_after(0);
    until("both ends have noticed", || host_of(&b).is_empty() && probe(&a, &b).contains("no tunnel"));
    line.connect(a.port());
    until("it is open again", || probe(&a, &b) == "tunnel");
}

#[test]
fn a_removed_guest_loses_its_tunnel_and_learns_why() {
    let a = Node::new("a").started();
    let b = hidden("b").without_volume().join(&a);
    until("the tunnel is open", || probe(&a, &b) == "tunnel");
    a.cli(&["node", "remove", "b"]).ok();
    let status: Value = a.request("GET", "/system/cluster/status").send().json();
    assert_eq!(status["tunnels"], serde_json::json!([]));
    until("b knows", || b.status().cluster.is_none());
}
