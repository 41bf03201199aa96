use covey_model::NodeId;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::*;

#[tokio::test]
async fn changes_are_pushed_and_reach_a_node_that_was_off() {
    let a = Node::found(slow()).await;
    let (b, off) = (a.recruit().await, a.recruit().await.switch_off().await);
    let volume = volume();
    a.set_volumes(vec![volume.clone()]).await.unwrap();
    b.set_admin_state(a.id(), AdminState::Draining).await.unwrap();
    a.set_identity_origin(Some(b.id().clone())).await.unwrap();
    let health = VolumeHealth {
        id: volume.id,
        missing: true,
        capacity: 9,
        free: 5,
        files: 2,
        bytes: 4,
        low_space: true,
        oldest_check: None,
        damaged: 1,
    };
    a.set_volume_health(vec![health.clone()]);

    let c = off.boot().await;
    for node in [&a, &b, &c] {
        node.until_sees(&a, |member| member.volume_health == [health.clone()]).await;
        node.until_sees(&a, |member| {
            member.volumes == [volume.clone()] && member.state() == NodeState::Draining
        })
        .await;
        node.until(|roster| roster.cluster.as_ref().unwrap().identity_origin.as_ref() == Some(b.id())).await;
    }
}

#[tokio::test]
async fn silence_alone_moves_a_peer_to_offline_and_its_return_is_seen() {
    let a = Node::found(quick()).await;
    let b = a.recruit().await;
    let (gone, off) = (b.membership.clone(), b.switch_off().await);
    a.until_sees(&gone, |member| member.state() == NodeState::Offline).await;
    assert!(!a.probe(gone.id()).await.ok);
    let b = off.boot().await;
    a.until_sees(&b, |member| online(member) && member.error.is_none() && member.latency.is_some()).await;
    assert_eq!(a.warnings(), [""; 0]);
}

#[tokio::test]
async fn topics_ride_on_requests_and_replies() {
    struct Topic(&'static str, watch::Sender<Option<(NodeId, Value)>>);
    impl Gossip for Topic {
        fn tell(&self) -> Value {
            json!(self.0)
        }
        fn hear(&self, from: &NodeId, news: Value) {
            self.1.send_replace(Some((from.clone(), news)));
        }
    }
    let a = Node::found(slow()).await;
    let b = Machine::new(slow()).boot_with(|settings| settings.url = UrlSetting::None).await;
    let topics = ["from a", "from b"].map(|news| Arc::new(Topic(news, watch::Sender::default())));
    a.add_topic("test", topics[0].clone());
    b.add_topic("test", topics[1].clone());
    b.join(&a.token().await).await.unwrap();
    assert_eq!(*topics[0].1.borrow(), Some((b.id().clone(), json!("from b"))));
    assert_eq!(*topics[1].1.borrow(), Some((a.id().clone(), json!("from a"))));
}

#[tokio::test]
async fn a_bad_setting_changes_none_of_the_others() {
    let a = Node::found(slow()).await;
    let change = |name: &str, url: &str| ConfigChange {
        name: Some(name.to_owned()),
        url: Some(url.to_owned()),
        ..ConfigChange::default()
    };
    let before = a.config();
    assert!(matches!(a.configure(change("attic", "nas:80")).await, Err(MembershipError::Url(_))));
    assert!(matches!(a.configure(change("\u{1b}[2J", "")).await, Err(MembershipError::Name(_))));
    assert_eq!(a.config(), before);

    a.configure(change("attic", "")).await.unwrap();
    let a = a.switch_off().await.boot().await;
    assert_eq!(
        json!(a.config()),
        json!({"name": "attic", "advertiseUrl": "", "tunnelVia": "", "insecureTls": false})
    );
}

#[tokio::test]
async fn status_has_the_keys_that_clients_expect() {
    let a = Node::found(slow()).await;
    let _b = a.recruit().await;
    let status = json!(a.status());
    for (path, keys) in [
        ("", "inCluster cluster local nodes tokens tunnels time"),
        ("/cluster", "id name created identityOrigin settingsVersion"),
        (
            "/local",
            "nodeId publicKey config version capabilities health reachable tunnelConnected tunnelHost",
        ),
        (
            "/nodes/1",
            "id name publicKey advertiseUrl tunnelVia version capabilities adminState removed joined",
        ),
        ("/nodes/1", "updated lastSeen health state local tunnel latencyMs"),
        ("/nodes/1/capabilities", "os arch cpuCores totalRam hostname features goVersion detectedAt"),
        (
            "/nodes/1/capabilities/features",
            "ffmpeg ffprobe docker git python3 node nvidia avx avx2 avx512 neon 64bit",
        ),
        ("/nodes/1/health", "cpuUsage ramUsed ramTotal diskFree diskTotal uptime timestamp"),
        ("/tokens/0", "id created expires uses"),
    ] {
        for key in keys.split(' ') {
            assert!(!status.pointer(path).unwrap()[key].is_null(), "{path}/{key}");
        }
    }
    assert_eq!(status["nodes"][0]["state"], "ONLINE");
}
