//! The routes for accounts and permissions answer as they are documented.

use super::*;

#[tokio::test]
async fn accounts_groups_and_permissions_are_made_listed_and_removed() {
    let node = Node::with_volume().await;
    node.v1("POST /groups").json(json!({ "name": "Family" })).ok().await;
    let zoe = node.v1("POST /users").json(json!({ "name": "Zo\u{eb}", "groups": ["family"] })).ok().await;
    assert_eq!((text(&zoe["user"]["name"]), text(&zoe["password"]).len()), ("zo\u{eb}", 23));
    assert_eq!(node.v1("GET /groups").ok().await[0]["members"], json!(["zo\u{eb}"]));
    let changed =
        node.v1("PATCH /users/zo%C3%AB").json(json!({ "admin": true, "leave": ["family"] })).ok().await;
    assert_eq!((&changed["admin"], &changed["groups"]), (&json!(true), &json!([])));

    let permission = json!({ "path": "/Zoe", "subject": "user:ZO\u{cb}", "level": "write" });
    node.v1("PUT /permissions").json(permission).ok().await;
    assert_eq!(node.v1("GET /permissions").ok().await[0]["subject"], "user:zo\u{eb}");
    node.v1("DELETE /users/zo%C3%AB").ok().await;
    let orphan = node.v1("GET /permissions").ok().await[0]["subject"].clone();
    assert_eq!(text(&orphan), format!("user:{}", text(&zoe["user"]["id"])));
    let query = serde_urlencoded::to_string([("path", "/Zoe"), ("subject", text(&orphan))]).unwrap();
    node.v1(&format!("DELETE /permissions?{query}")).ok().await;
    assert_eq!(node.v1("GET /permissions").ok().await, json!([]));

    let made = node.v1("POST /me/app-passwords").json(json!({ "name": "laptop" })).ok().await;
    assert_eq!(node.v1("GET /me/app-passwords").ok().await[0]["id"], made["id"]);
    assert_eq!(node.v1("GET /users").ok().await, json!([node.v1("GET /me").ok().await]));
    assert_eq!(node.v1("POST /identity/sync").ok().await["is_origin"], true);
    assert_eq!(node.system("identity/origin", "id=").await, "OK");
    assert_eq!(node.system("identity/status", "").await["enabled"], false);
    let checks = node.v1("POST /doctor").ok().await;
    assert!(checks.as_array().unwrap().iter().all(|check| check["remedy"].is_null()), "{checks}");
}

#[tokio::test]
async fn a_bad_change_to_accounts_is_refused_and_changes_nothing() {
    let node = Node::with_volume().await;
    node.put("/file", "text").await;
    let before = node.v1("GET /users").ok().await;
    for (line, body, refusal) in [
        ("POST /users", json!({ "name": "ADMIN" }), "409 exists"),
        ("POST /users", json!({ "name": "../x" }), "400 invalid"),
        ("POST /users", json!({ "name": "ann", "password": "short" }), "400 invalid"),
        ("POST /users", json!({ "name": "ann", "groups": ["nowhere"] }), "404 not_found"),
        ("PATCH /users/admin", json!({ "admin": false }), "409 conflict"),
        ("DELETE /users/admin", json!({}), "409 conflict"),
        ("PUT /me/password", json!({ "current": "wrong", "password": "long enough" }), "403 forbidden"),
        (
            "PUT /permissions",
            json!({ "path": "/file", "subject": "everyone", "level": "read" }),
            "409 wrong_type",
        ),
        ("PUT /permissions", json!({ "path": "/a", "subject": "ann", "level": "read" }), "400 invalid"),
        (
            "PUT /permissions",
            json!({ "path": "user:/a", "subject": "everyone", "level": "read" }),
            "400 invalid",
        ),
        ("PUT /identity/origin", json!({ "node": "nobody" }), "404 not_found"),
    ] {
        assert_eq!(node.v1(line).json(body.clone()).refusal().await, refusal, "{line} {body}");
    }
    assert_eq!(node.v1("GET /users").ok().await, before);
}
