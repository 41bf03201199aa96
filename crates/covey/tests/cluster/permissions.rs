//! Folder permissions, through every door and in every kind of listing.

use covey_api::wire::Page;

use crate::harness::{Account, Node, cluster, until, until_safe, write};

#[track_caller]
fn admin(node: &Node, lines: &str) {
    for line in lines.lines() {
        node.cli(&line.split_whitespace().collect::<Vec<_>>()).ok();
    }
}

/// The family may write everywhere but in `/Archive`, and `/Ann` is hers alone but for one folder.
fn household(node: &Node) -> [Account; 2] {
    admin(node, "group add family");
    let accounts = ["ann", "bob"].map(|name| Account::add(node, &format!("{name} --group family")));
    admin(
        node,
        "permission set / write --group family
         permission set /Archive read --group family
         permission set /Ann none --everyone
         permission set /Ann write --user ann
         permission set /Ann/Shown read --user bob",
    );
    for path in ["/note.txt", "/Archive/old.txt", "/Ann/secret.txt", "/Ann/Shown/photo.txt"] {
        node.put(path, path);
    }
    accounts
}

fn paths(account: &Account, node: &Node, route: &str) -> String {
    let page: Page = account.request(node, "GET", &format!("/api/v1/{route}")).send().json();
    page.entries.iter().map(|entry| entry.path.as_str()).collect::<Vec<_>>().join(" ")
}

#[test]
fn what_a_user_may_not_read_is_in_no_listing_on_any_node() {
    let [a, b] = cluster();
    let [ann, bob] = household(&a);
    let stranger = Account::add(&a, "stranger");
    until_safe(&[&a, &b]);
    let seen = "/Ann /Archive /note.txt /Ann/Shown /Ann/Shown/photo.txt /Archive/old.txt";
    assert_eq!(paths(&bob, &b, "files/walk?path=/"), seen);
    assert_eq!(paths(&bob, &b, "files/walk?path=/&after=/Ann/Shown&limit=1"), "/Ann/Shown/photo.txt");
    assert_eq!(paths(&bob, &b, "files/list?path=/Ann"), "/Ann/Shown");
    assert_eq!(paths(&bob, &b, "files/glob?path=/Ann/**"), "/Ann/Shown/photo.txt");
    assert_eq!(paths(&ann, &b, "files/list?path=/Ann"), "/Ann/Shown /Ann/secret.txt");
    assert_eq!(paths(&stranger, &b, "files/walk?path=/"), "");
    let listing = bob.dav(&b, "PROPFIND", "/cluster/Ann/").header("Depth", "1").send().ok().text();
    assert!(listing.contains("Shown") && !listing.contains("secret"));

    for method in ["GET", "HEAD", "PROPFIND"] {
        assert_eq!(bob.dav(&b, method, "/cluster/Ann/secret.txt").header("Depth", "0").send().status, 404);
    }
    bob.cli(&b, "cp /Ann /Copy").ok();
    assert_eq!(paths(&bob, &b, "files/walk?path=/Copy"), "/Copy/Shown /Copy/Shown/photo.txt");
    assert_eq!(bob.cli(&b, "cat /Ann/Shown/photo.txt").ok(), "/Ann/Shown/photo.txt");

    admin(&a, "user set bob --leave family");
    until("b knows", || bob.dav(&b, "GET", "/cluster/note.txt").send().status == 404);
}

#[test]
fn no_change_gets_past_a_permission() {
    let [a] = cluster();
    let [_, bob] = household(&a);
    admin(&a, "permission set /Open/Guarded read --user bob");
    let before = a.cli(&["ls", "-R", "/"]).ok();
    let lock =
        "<lockinfo xmlns='DAV:'><lockscope><exclusive/></lockscope><locktype><write/></locktype></lockinfo>";
    // Its refusal must not come first, since it names the file.
    a.dav("LOCK", "/Ann/secret.txt").body(lock).send().ok();
    for (method, path, to, body) in [
        ("DELETE", "/", "", ""),
        ("DELETE", "/Ann", "", ""),
        ("PUT", "/Archive/old.txt", "", "x"),
        ("PUT", "/Archive/new.txt", "", "x"),
        ("PUT", "/Ann/secret.txt", "", "x"),
        ("PUT", "/Ann/absent.txt", "", "x"),
        ("MKCOL", "/Archive/New", "", ""),
        ("DELETE", "/Archive/old.txt", "", ""),
        ("DELETE", "/Open", "", ""),
        ("LOCK", "/Archive/old.txt", "", lock),
        ("LOCK", "/Open", "", lock),
        ("MOVE", "/Archive/old.txt", "cluster/out.txt", ""),
        ("MOVE", "/Archive/old.txt", "user/out.txt", ""),
        ("MOVE", "/Open", "cluster/Elsewhere", ""),
        ("MOVE", "/note.txt", "cluster/Archive/note.txt", ""),
        ("MOVE", "/note.txt", "cluster/Open", ""),
        ("COPY", "/note.txt", "cluster/Ann/secret.txt", ""),
        ("COPY", "/note.txt", "cluster/Open", ""),
    ] {
        let request =
            bob.dav(&a, method, &format!("/cluster{path}")).header("Destination", format!("/webdav/{to}"));
        assert_eq!(request.body(body).send().status, 403, "{method} {path} {to}");
    }
    let patch = "<propertyupdate xmlns='DAV:'><set><prop><a xmlns='x'>b</a></prop></set></propertyupdate>";
    assert_eq!(bob.dav(&a, "PROPPATCH", "/cluster/Archive/old.txt").body(patch).send().status, 403);
    assert_eq!(a.cli(&["ls", "-R", "/"]).ok(), before);
    assert_eq!(bob.cli(&a, "ls user:/").ok(), "");
}

#[test]
fn history_shows_and_restores_only_what_the_user_may_read() {
    let [a] = cluster();
    a.put("/diary.txt", "an early draft");
    a.put("/diary.txt", "moved away before there were users");
    let then = jiff::Timestamp::now().to_string();
    let [ann, bob] = household(&a);
    a.put("/Ann/secret.txt", "a second version");
    a.put("/Ann/gone.txt", "deleted");
    admin(&a, "mv /diary.txt /Ann/diary.txt\nrm /Ann/gone.txt /Archive/old.txt");

    assert!(ann.cli(&a, "trash").ok().contains("gone.txt"));
    let trash = bob.cli(&a, "trash").ok();
    assert!(trash.contains("old.txt") && !trash.contains("gone.txt"), "{trash}");
    let version = ann.cli(&a, "--json versions /Ann/secret.txt").objects().pop().unwrap();
    let old = format!(
        "/api/v1/files/content?path=/Ann/secret.txt&version={}",
        version["version"].as_str().unwrap()
    );
    assert_eq!([&ann, &bob].map(|account| account.request(&a, "GET", &old).send().status), [200, 404]);
    bob.cli(&a, "versions /Ann/secret.txt").fails(3, "does not exist");
    bob.cli(&a, "versions /diary.txt").fails(3, "does not exist");
    bob.cli(&a, "trash restore /Ann/gone.txt --to /stolen.txt").fails(3, "does not exist");
    bob.cli(&a, "trash restore /Archive/old.txt").fails(5, "may not change");

    let _nothing_to_restore = bob.cli(&a, &format!("restore / --at {then} --to /Then"));
    bob.cli(&a, &format!("restore / --at {} --to /Now", jiff::Timestamp::now())).ok();
    let restored = paths(&bob, &a, "files/glob?path=/*/**");
    assert_eq!(restored, "/note.txt /Ann/Shown/photo.txt /Now/note.txt /Now/Ann/Shown/photo.txt");
}

#[test]
fn permissions_follow_a_folder_that_is_renamed_on_the_drive_or_on_the_disk() {
    let [a] = cluster();
    let [ann, bob] = household(&a);
    let sees =
        |account: &Account, path: &str| account.dav(&a, "GET", &format!("/cluster{path}")).send().status;
    a.put("/Ann/secret.txt", "a second version");
    admin(&a, "mv /Ann /Anna");
    assert_eq!([sees(&ann, "/Anna/secret.txt"), sees(&bob, "/Anna/secret.txt")], [200, 404]);
    assert_eq!(sees(&bob, "/Anna/Shown/photo.txt"), 200);
    assert!(ann.cli(&a, "versions /Anna/secret.txt").ok().contains("replaced"));
    bob.cli(&a, "versions /Ann/secret.txt").fails(3, "does not exist");
    ann.cli(&a, "mv /Anna /Other").fails(5, "");
    admin(&a, "permission set /Own write --user ann");
    ann.cli(&a, "mv /Own /Other").fails(5, "permissions of its own");

    until("the disk has followed", || !a.volume().join("Ann").exists());
    std::fs::rename(a.volume().join("Anna"), a.volume().join("Private")).unwrap();
    until("the drive has followed", || a.get("/Private/secret.txt").is_some());
    assert_eq!([sees(&ann, "/Private/secret.txt"), sees(&bob, "/Private/secret.txt")], [200, 404]);
}

#[test]
fn an_upload_that_loses_its_permission_midway_is_not_published() {
    let [a] = cluster();
    let [_, bob] = household(&a);
    let plan = r#"{"path": "/late.txt", "size": 4, "modified": 0}"#;
    let upload: serde_json::Value = bob.request(&a, "POST", "/api/v1/uploads").body(plan).send().json();
    let upload = format!("/api/v1/uploads/{}", upload["id"].as_str().unwrap());
    bob.request(&a, "PATCH", &format!("{upload}?offset=0")).body("text").send().ok();
    admin(&a, "user set bob --leave family");
    assert_eq!(bob.request(&a, "POST", &format!("{upload}/finish")).send().status, 403);
    assert_eq!(a.get("/late.txt"), None);
}

#[test]
fn a_user_fills_a_folder_of_their_own_below_folders_that_they_cannot_change() {
    let [a] = cluster();
    let ann = Account::add(&a, "ann");
    admin(&a, "permission set /Home/Ann write --user ann");
    write(a.path("Scans/2026/tax.pdf"), "figures");
    ann.cli(&a, "put Scans /Home/Ann").ok();
    assert_eq!(a.stat("/Home/Ann/Scans/2026/tax.pdf").entry.author, "ann");
    assert_eq!(ann.dav(&a, "MKCOL", "/cluster/Home").send().status, 405);
    ann.cli(&a, "put Scans /Home").fails(5, "may not change");
}
