//! Running a cluster through `/api/v1/`.

use futures_util::FutureExt;

use super::*;

async fn joining(joiner: &Node, issuer: &Node) -> Request {
    let token = issuer.v1("POST /tokens").ok().await;
    joiner.v1("POST /cluster/join").json(json!({ "token": token["token"] }))
}

#[tokio::test]
async fn a_node_joins_serves_the_drive_and_leaves() {
    let (first, second) = (Node::with_volume().await, Node::founder("its own").await);
    first.put("/a", "shared").await;
    let bad_token = second.v1("POST /cluster/join").json(json!({ "token": "nonsense" }));
    assert_eq!(bad_token.refusal().await, "400 invalid");
    joining(&second, &first).await.ok().await;

    let status = |password| second.anonymous("GET /api/v1/status").basic(password);
    assert_eq!(status("its own").refusal().await, "401 unauthenticated");
    assert_eq!(status(PASSWORD).ok().await["nodes"][1]["state"], "online");
    let digest = async |node: &Node| node.v1("GET /status").ok().await["index"]["digest"].take();
    until(async || digest(&first).await == digest(&second).await).await;
    assert_eq!(second.get("/a").await, "shared");
    assert_eq!(first.v1("GET /tokens").ok().await[0]["used"], true);

    second.v1("POST /cluster/leave").ok().await;
    assert_eq!(status(PASSWORD).ok().await["cluster"], Value::Null);
    assert_eq!(second.system("meta/status", "").await["inCluster"], false);
    assert_eq!(second.v1("POST /cluster/leave").refusal().await, "409 conflict");
    second.v1("POST /cluster").json(json!({ "name": "anew" })).ok().await;
    assert_eq!(status(PASSWORD).ok().await["cluster"]["name"], "anew");
}

#[tokio::test]
async fn an_only_copy_holds_a_node_back_unless_it_is_forced() {
    let (first, second) = (Node::with_volume().await, Node::founder("its own").await);
    first.put("/a", "the only copy").await;
    joining(&second, &first).await.ok().await;
    assert_eq!(first.v1("POST /cluster/leave").refusal().await, "409 conflict");
    first.v1("POST /cluster/leave").json(json!({ "force": true })).ok().await;
    assert_eq!(std::fs::read(first.folder.path().join("volume/a")).unwrap(), b"the only copy");
}

#[tokio::test]
async fn a_join_runs_to_its_end_when_the_client_hangs_up() {
    let (first, second) = (Node::with_volume().await, Node::founder("its own").await);
    first.put("/a", "shared").await;
    assert!(joining(&second, &first).await.send().now_or_never().is_none());
    let download = || second.anonymous("GET /api/v1/files/content?path=/a").basic(PASSWORD).send();
    until(async || download().await.body == "shared").await;
}

#[tokio::test]
async fn nodes_and_tokens_are_managed() {
    let (first, second) = (Node::founder(PASSWORD).await, Node::founder("its own").await);
    joining(&second, &first).await.ok().await;
    let config = second.v1("PATCH /config").json(json!({ "name": "attic" })).ok().await;
    assert_eq!(second.v1("GET /config").ok().await, config);
    let peer = async || first.v1("GET /nodes").ok().await[1].take();
    until(async || peer().await["name"] == "attic").await;

    let node = format!("/nodes/{}", text(&peer().await["id"]));
    assert_eq!(first.v1(&format!("POST {node}/probe")).ok().await["error"], Value::Null);
    first.v1(&format!("PUT {node}/state")).json(json!({ "state": "draining" })).ok().await;
    assert_eq!(peer().await["state"], "draining");
    first.v1(&format!("DELETE {node}")).ok().await;
    assert_eq!(first.v1(&format!("POST {node}/probe")).refusal().await, "404 not_found");

    assert_eq!(first.v1("POST /tokens").json(json!({ "ttl_seconds": 0 })).refusal().await, "400 invalid");
    let token = first.v1("POST /tokens").json(json!({ "ttl_seconds": 600 })).ok().await;
    first.v1(&format!("DELETE /tokens/{}", text(&token["id"]))).ok().await;
    let join = second.v1("POST /cluster/join").json(json!({ "token": token["token"] }));
    assert_eq!(join.refusal().await, "400 invalid");
    assert_eq!(first.v1("DELETE /tokens/unknown").refusal().await, "404 not_found");
}

#[tokio::test]
async fn a_volume_is_verified_and_evacuated_but_not_replaced_while_it_works() {
    let node = Node::with_volume().await;
    node.put("/a", "hello").await;
    assert_eq!(node.v1("POST /verify").ok().await["verified"], 1);
    let status = node.v1("GET /status").ok().await;
    assert_eq!(status["safety"]["findings"][0]["kind"], "one_node");

    let volume = format!("/volumes/{}", text(&status["volumes"][0]["id"]));
    for (method, evacuating) in [("POST", true), ("GET", true), ("DELETE", false)] {
        assert_eq!(node.v1(&format!("{method} {volume}/evacuation")).ok().await["evacuating"], evacuating);
    }
    let refusal = node.v1(&format!("POST {volume}/replace")).send().await.json();
    assert!(text(&refusal["message"]).contains("not missing"), "{refusal}");

    let set = |id: &str| node.v1(&format!("PUT /nodes/{id}/rules")).json(json!({ "site": "attic" }));
    assert_eq!(set("unknown").refusal().await, "404 not_found");
    set(text(&status["node"])).ok().await;
    assert_eq!(node.v1("GET /nodes").ok().await[0]["rules"]["site"], "attic");
}

#[tokio::test]
async fn volumes_and_policies_are_managed() {
    let node = Node::with_volume().await;
    assert_eq!(node.v1("POST /volumes").json(json!({ "folder": "relative" })).refusal().await, "400 invalid");
    assert_eq!(node.v1("POST /rescan").ok().await[0]["error"], Value::Null);
    let volume = format!("/volumes/{}", text(&node.v1("GET /volumes").ok().await[0]["id"]));
    node.v1(&format!("PATCH {volume}")).json(json!({ "read_only": true })).ok().await;
    assert_eq!(node.v1("GET /status").ok().await["volumes"][0]["read_only"], true);
    node.v1(&format!("DELETE {volume}")).ok().await;
    assert_eq!(node.v1("GET /volumes").ok().await, json!([]));

    let set = |path: &str| node.v1("PUT /policies").json(json!({ "path": path, "copies": 3 }));
    assert_eq!(set("user:/a").refusal().await, "400 invalid");
    let policy = set("cluster:/a/b").ok().await;
    assert_eq!(policy, json!({ "folder": "/a/b", "copies": 3, "write_copies": 1, "sites": 1 }));
    assert_eq!(node.v1("GET /policies").ok().await["folders"], json!([policy]));
    node.v1("DELETE /policies?path=/a/b").ok().await;
    assert_eq!(node.v1("GET /policies").ok().await["folders"], json!([]));
}
