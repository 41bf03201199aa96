use super::*;

#[tokio::test]
async fn a_join_is_known_everywhere_when_it_returns() {
    let a = Node::found(slow()).await;
    let b = a.recruit().await;
    let c = b.recruit().await;
    for node in [&a, &b, &c] {
        let roster = node.roster();
        assert_eq!(roster.cluster.as_ref().unwrap().identity_origin.as_ref(), Some(a.id()));
        assert_eq!((roster.members.len(), &roster.members[0].id), (3, node.id()));
        assert!(roster.members.iter().all(online), "{roster:#?}");
    }
    let probe = a.probe(c.id()).await;
    assert_eq!((probe.ok, probe.route.as_str()), (true, "direct"));
    assert!(a.test_url(&a.view(&c).url.unwrap()).await.unwrap().in_cluster);
    assert_eq!(b.tokens()[0].uses, 1);
}

#[tokio::test]
async fn each_bad_token_has_its_own_message_and_changes_nothing() {
    let (a, b) = (Node::found(slow()).await, Node::found(slow()).await);
    let spent = a.token().await;
    let first = Machine::new(slow()).boot().await;
    first.join(&spent).await.unwrap();
    let revoked = a.new_token(Membership::TOKEN_LIFETIME).await.unwrap();
    a.revoke_token(&revoked.id).await.unwrap();
    let expired = a.new_token(Duration::ZERO).await.unwrap().token;
    let good: JoinToken = a.token().await.parse().unwrap();
    let wrong = JoinToken { secret: "0".repeat(64), ..good.clone() }.to_string();
    let misdirected = JoinToken { url: first.config().advertise_url.unwrap(), ..good.clone() }.to_string();

    let before = (a.machine.stored(), b.machine.stored());
    for (token, words) in [
        ("hunter2", "not a join token"),
        (&spent[..50], "cut short"),
        (&wrong, "is wrong"),
        (&spent, "is spent"),
        (&revoked.token, "revoked"),
        (&expired, "expired at"),
        (&misdirected, "does not hold the node's key"),
    ] {
        let error = b.join(token).await.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    assert!(before == (a.machine.stored(), b.machine.stored()));
    assert_eq!(b.join(&format!("\u{feff}\"{good}\"\n")).await.unwrap().id, good.cluster);
}

#[tokio::test]
async fn only_a_lone_member_may_change_clusters_and_it_brings_its_volumes() {
    let (a, b, c) = (Node::found(slow()).await, Node::found(slow()).await, Node::found(slow()).await);
    let volumes = vec![volume()];
    b.set_volumes(volumes.clone()).await.unwrap();
    b.join(&a.token().await).await.unwrap();
    assert_eq!(a.view(&b).volumes, volumes);
    assert!(matches!(b.join(&c.token().await).await, Err(MembershipError::InAnotherCluster(_))));
    assert!(matches!(b.join(&a.token().await).await, Err(MembershipError::AlreadyMember(_))));
    assert!(matches!(b.create("again").await, Err(MembershipError::AlreadyMember(_))));

    let namesake = Machine::new(slow()).boot_with(|settings| settings.id = Some(b.id().clone())).await;
    let token = a.token().await;
    assert!(namesake.join(&token).await.unwrap_err().to_string().contains("a member has the id"));
    c.join(&token).await.unwrap();
}

#[tokio::test]
async fn a_join_whose_reply_was_lost_is_retried_and_a_restart_just_starts() {
    let a = Node::found(slow()).await;
    let (b, token) = (Machine::new(slow()).boot().await, a.token().await);
    let never_heard = b.machine.copy();
    b.join(&token).await.unwrap();
    let _off = b.switch_off().await;

    let b = never_heard.boot().await;
    assert_eq!(b.start(Some(&token)).await.unwrap(), Start::Joined);
    let b = b.switch_off().await.boot().await;
    assert_eq!(b.start(Some(&token)).await.unwrap(), Start::Resumed);
    assert!(online(&b.view(&a)) && a.roster().members.len() == 2);
}

#[tokio::test]
async fn a_node_that_left_takes_a_new_key_and_needs_a_new_token() {
    let a = Node::found(slow()).await;
    let (b, token) = (Machine::new(slow()).boot().await, a.token().await);
    let backup = b.machine.copy();
    b.join(&token).await.unwrap();
    let old_key = b.roster().local().key;
    b.leave().await.unwrap();
    assert_eq!((a.roster().members.len(), &b.roster().cluster, b.warnings()), (1, &None, vec![]));
    assert_ne!(b.roster().local().key, old_key);

    let b = b.switch_off().await.boot().await;
    assert_eq!([b.start(None).await.unwrap(), b.start(Some(&token)).await.unwrap()], [Start::Alone; 2]);
    assert!(b.join(&token).await.unwrap_err().to_string().contains("is spent"));
    b.join(&a.token().await).await.unwrap();
    assert!(online(&a.view(&b)));

    // A backup from before it first joined still holds the removed key.
    b.leave().await.unwrap();
    let restored = backup.boot().await;
    restored.join(&a.token().await).await.unwrap();
    assert_ne!(a.view(&restored).key, old_key);
}

#[tokio::test]
async fn a_removed_node_learns_it_at_once_or_when_it_returns() {
    let a = Node::found(slow()).await;
    let (b, c, d) = (a.recruit().await, a.recruit().await, a.recruit().await);
    assert!(matches!(a.remove(a.id()).await, Err(MembershipError::RemoveSelf)));
    a.remove(b.id()).await.unwrap();
    b.until(|roster| roster.cluster.is_none()).await;
    assert!(matches!(a.remove(b.id()).await, Err(MembershipError::UnknownNode(_))));

    let (id, off) = (c.id().clone(), c.switch_off().await);
    a.remove(&id).await.unwrap();
    d.until(|roster| roster.members.len() == 2).await;
    let _off = a.switch_off().await;
    let c = off.boot().await;
    c.until(|roster| roster.cluster.is_none()).await;
    assert!(c.warnings()[0].contains("was removed"));
    c.join(&d.token().await).await.unwrap();
    assert!(c.warnings().is_empty() && online(&d.view(&c)));
}

#[tokio::test]
async fn a_new_node_proves_itself_to_one_that_missed_its_join() {
    let a = Node::found(quick()).await;
    let off = a.recruit().await.switch_off().await;
    let c = a.recruit().await;
    let _off = a.switch_off().await;
    let b = off.boot().await;
    b.until_sees(&c, online).await;
    c.until_sees(&b, online).await;
}

#[tokio::test]
async fn a_node_without_a_url_joins_and_is_called_through_its_tunnel() {
    let a = Node::found(quick()).await;
    let b = Machine::new(quick()).boot_with(|settings| settings.url = UrlSetting::None).await;
    b.join(&a.token().await).await.unwrap();
    a.rename("attic").await;
    b.until_sees(&a, |member| member.name == "attic").await;
    a.until_sees(&b, online).await;
    a.until_sees(&b, |member| member.tunnel_host.is_some() && member.latency.is_some()).await;
    assert_eq!(a.probe(b.id()).await.route, "tunnel");
    assert!(matches!(b.new_token(Membership::TOKEN_LIFETIME).await, Err(MembershipError::NoUrl)));
}

#[tokio::test]
async fn a_removed_node_brings_no_one_in_through_a_member_that_has_not_heard() {
    let a = Node::found(quick()).await;
    let (b, removed) = (a.recruit().await, a.recruit().await);
    let (b, id, removed) = (b.switch_off().await, removed.id().clone(), removed.switch_off().await);
    a.remove(&id).await.unwrap();
    let a = a.switch_off().await;

    let (b, removed) = (b.boot().await, removed.boot().await);
    let late = removed.recruit().await;
    b.until_sees(&late, online).await;
    let a = a.boot().await;
    late.until(|roster| roster.cluster.is_none()).await;
    for node in [&a, &b] {
        node.until(|roster| roster.members.len() == 2).await;
    }
}

#[tokio::test]
async fn a_spent_token_stays_spent_when_its_issuer_is_restored() {
    let a = Node::found(quick()).await;
    let (_b, token) = (a.recruit().await, a.token().await);
    let (backup, c) = (a.machine.copy(), Machine::new(quick()).boot().await);
    c.join(&token).await.unwrap();
    let off = a.switch_off().await;
    std::fs::copy(backup.data.path().join("cluster.json"), off.0.data.path().join("cluster.json")).unwrap();
    let a = off.boot().await;
    a.until_sees(&c, online).await;
    let refusal = Machine::new(quick()).boot().await.join(&token).await.unwrap_err();
    assert!(refusal.to_string().contains("spent"), "{refusal}");
}

/// `0.0.0.0` is not loopback by name, yet leads nowhere but to this test's own port.
#[tokio::test]
async fn a_node_kept_to_loopback_calls_nothing_else() {
    let node = Machine::new(slow()).boot_with(|settings| settings.loopback_only = true).await;
    let port = node.machine.address().port();
    node.test_url(&format!("http://127.0.0.1:{port}")).await.unwrap();
    let beyond = format!("http://0.0.0.0:{port}");
    let issuer = Node::found(slow()).await;
    let token = JoinToken { url: beyond.parse().unwrap(), ..issuer.token().await.parse().unwrap() };
    for refusal in [node.test_url(&beyond).await.err(), node.join(&token.to_string()).await.err()] {
        assert!(refusal.unwrap().to_string().contains("--host"));
    }
}
