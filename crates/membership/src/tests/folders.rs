use std::fs;

use covey_model::Time;

use super::*;
use crate::store::Store;

async fn open(data: &Path) -> Result<Membership, MembershipError> {
    Membership::open(settings(data, slow(), UrlSetting::None)).await
}

#[tokio::test]
async fn heartbeats_and_restarts_write_nothing() {
    let a = Node::found(quick()).await;
    let b = a.recruit().await;
    let paths = [&a, &b].map(|node| node.machine.data.path().join("cluster.json"));
    let written = || paths.each_ref().map(|path| fs::metadata(path).unwrap().modified().unwrap());
    let before = written();
    let b = b.switch_off().await.boot().await;
    for _ in 0..3 {
        let heard = a.view(&b).last_heard;
        a.until_sees(&b, |member| member.last_heard > heard).await;
    }
    assert_eq!(written(), before);
}

#[tokio::test]
async fn a_restored_and_moved_folder_overtakes_a_record_from_the_future() {
    let a = Node::found(slow()).await;
    let b = a.recruit().await;
    b.rename("old").await;
    let (backup, off) = (b.machine.copy(), b.switch_off().await);

    let (mut store, mut state) = Store::open(off.0.data.path(), None).unwrap();
    state.stored.config.name = "new".to_owned();
    state.settle(None, Time::from_seconds(Time::now().seconds() + 365 * 86_400));
    store.save(&state).unwrap();
    let b = off.boot().await;
    a.until_sees(&b, |member| member.name == "new").await;
    let _off = b.switch_off().await;

    let b = backup.boot().await;
    a.until_sees(&b, |member| member.name == "old" && member.url == b.roster().local().url).await;
    assert!(a.probe(b.id()).await.ok && !a.view(&b).cloned && !b.roster().local().cloned);
}

#[tokio::test]
async fn a_clone_is_reported_everywhere_and_the_original_keeps_its_place() {
    let a = Node::found(quick()).await;
    let b = a.recruit().await;
    let clone = b.machine.copy().boot().await;
    for node in [&a, &b, &clone] {
        node.until_sees(&b, |member| member.cloned).await;
        assert!(node.warnings().iter().any(|warning| warning.contains("empty data folder")));
    }
    a.until_sees(&b, |member| member.url == b.roster().local().url).await;
    assert!(matches!(clone.leave().await, Err(MembershipError::Cloned)));

    let _off = clone.switch_off().await;
    for node in [&a, &b] {
        node.until_sees(&b, |member| !member.cloned && member.url == b.roster().local().url).await;
    }
}

#[tokio::test]
async fn a_clone_of_a_lone_node_is_found_at_its_former_url() {
    let a = Node::found(quick()).await;
    let clone = a.machine.copy().boot().await;
    for node in [&a, &clone] {
        node.until(|roster| roster.local().cloned).await;
    }
    assert!(matches!(clone.start(Some(&a.token().await)).await, Err(MembershipError::OwnToken)));
}

#[tokio::test]
async fn a_crash_while_leaving_does_not_bring_the_old_key_back() {
    let a = Node::found(slow()).await;
    let (path, old_key) = (a.machine.data.path().join("node.key"), a.keyring().current().key.clone());
    a.leave().await.unwrap();
    let off = a.switch_off().await;
    fs::write(path, old_key.to_file_text()).unwrap();
    assert_ne!(off.boot().await.roster().local().key, old_key.public());
}

#[tokio::test]
async fn a_folder_that_does_not_add_up_is_refused_untouched() {
    let a = Node::found(slow()).await;
    for (file, content, words) in [
        ("node.key", None, "is not the key that this node joined with"),
        ("node.key", Some("abc"), "node.key is damaged"),
        ("cluster.json", Some("{\"format\":1,\"con"), "cluster.json is damaged"),
        ("cluster.json", Some("{\"format\":2}"), "written by a newer Covey"),
    ] {
        let copy = a.machine.copy();
        let path = copy.data.path().join(file);
        content.map_or_else(|| fs::remove_file(&path), |content| fs::write(&path, content)).unwrap();
        let error = open(copy.data.path()).await.err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
        assert_eq!(fs::read_to_string(&path).ok().as_deref(), content);
    }
    let copy = a.machine.copy();
    let renamed = Settings {
        id: Some("other".parse().unwrap()),
        ..settings(copy.data.path(), slow(), UrlSetting::None)
    };
    assert!(matches!(Membership::open(renamed).await, Err(MembershipError::IdMismatch { .. })));
}
