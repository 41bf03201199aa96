use base64::prelude::{BASE64_STANDARD, Engine};
use covey_model::Time;
use ed25519_dalek::Signer;
use sha2::{Digest, Sha256};

use super::*;

/// A request built from the written protocol, without this crate's help.
#[derive(Clone)]
struct ByHand {
    key: NodeKey,
    node: &'static str,
    cluster: ClusterId,
    target: &'static str,
    seconds: i64,
    nonce: [u8; 16],
}

impl ByHand {
    fn from(a: &Node) -> Self {
        let (seconds, nonce) = (Time::now().seconds(), rand::random());
        Self { key: a.key(), node: "a", cluster: CLUSTER, target: "/cluster/acn/echo?to=b", seconds, nonce }
    }

    fn request<B>(&self, body: B) -> http::Request<B> {
        let Self { key, node, cluster, target, seconds, .. } = self;
        let (nonce, hash) = (hex::encode(self.nonce), hex::encode(Sha256::digest("hello")));
        let text = format!("POST\n{target}\n{cluster}\n{node}\n{seconds}\n{nonce}\n{hash}");
        http::Request::post(*target)
            .header("X-Aroz-Node", *node)
            .header("X-Aroz-Cluster", cluster.to_string())
            .header("X-Aroz-Timestamp", *seconds)
            .header("X-Aroz-Nonce", nonce)
            .header("X-Aroz-Content-Sha256", hash)
            .header("X-Aroz-Signature", BASE64_STANDARD.encode(key.0.sign(text.as_bytes()).to_bytes()))
            .body(body)
            .unwrap()
    }
}

fn body(bytes: impl Into<Bytes>) -> Full<Bytes> {
    Full::new(bytes.into())
}

async fn answer(server: &Server, request: http::Request<impl http_body::Body<Data = Bytes>>) -> String {
    let (head, body) = server.handle(request).await.into_parts();
    format!("{} {}", head.status.as_u16(), String::from_utf8_lossy(&read(body).await))
}

#[track_caller]
fn assert_starts(text: String, start: &str) {
    assert!(text.starts_with(start), "{text:?} should start with {start:?}");
}

#[tokio::test]
async fn each_bad_request_is_refused_by_name_and_spends_nothing() {
    let (a, b) = Node::pair().await;
    let (good, old_key) = (ByHand::from(&a), NodeKey::generate());
    b.change(|trust| trust.removed.push((a.id(), old_key.public())));
    for (bad, start) in [
        (ByHand { cluster: ClusterId::random(), ..good.clone() }, "401 wrong cluster"),
        (ByHand { target: "/cluster/acn/echo?to=c", ..good.clone() }, "401 misaddressed"),
        (ByHand { target: "/cluster/acn/echo", ..good.clone() }, "401 misaddressed"),
        (ByHand { node: "c", ..good.clone() }, "401 node c is not a member"),
        (ByHand { key: NodeKey::generate(), ..good.clone() }, "401 bad signature"),
        (ByHand { key: old_key, ..good.clone() }, "401 node a was removed"),
        (ByHand { seconds: good.seconds - 400, ..good.clone() }, "401 clock skew"),
        (ByHand { seconds: i64::MIN, ..good.clone() }, "401 clock skew"),
        (ByHand { target: "/cluster/acn/echo?to=b&epoch=5", ..good.clone() }, "401 stale or replayed"),
    ] {
        assert_starts(answer(&b.server, bad.request(body("hello"))).await, start);
    }
    let unsigned = |route: &str, body| http::Request::post(format!("{PREFIX}{route}")).body(body).unwrap();
    assert_starts(answer(&b.server, unsigned("echo", body(""))).await, "401 unsigned");
    assert_starts(answer(&b.server, unsigned("nothing", body(""))).await, "401 unsigned");
    assert_starts(answer(&b.server, unsigned("hello", body(""))).await, r#"200 {"acn":true"#);
    assert_starts(answer(&b.server, unsigned("hello", body(vec![0; 2 << 20]))).await, "413 ");
    assert_starts(answer(&b.server, good.request(body(vec![0; MAX_BODY_BYTES + 1]))).await, "413 ");
    assert_starts(answer(&b.server, ByHand::from(&a).request(body("jello"))).await, "401 altered");

    assert_eq!(answer(&b.server, good.request(body("hello"))).await, "200 hello");
    assert_starts(answer(&b.server, good.request(body("hello"))).await, "401 replayed");
}

#[tokio::test]
async fn a_bad_signature_is_refused_without_reading_the_body() {
    let (a, b) = Node::pair().await;
    let untouchable = futures_util::stream::poll_fn(|_| -> std::task::Poll<Option<Result<_, ()>>> {
        panic!("the body was read")
    });
    let request = ByHand { key: NodeKey::generate(), ..ByHand::from(&a) };
    let request = request.request(http_body_util::StreamBody::new(untouchable));
    assert_starts(answer(&b.server, request).await, "401 bad signature");
}

#[tokio::test]
async fn a_request_from_before_a_restart_is_refused_and_its_sender_carries_on() {
    let (a, b) = Node::pair().await;
    let server = std::sync::Arc::new(parking_lot::Mutex::new(b.server.clone()));
    let (requests, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let running = server.clone();
    let port = Port::open(Some(b.keyring().clone()), move |request| {
        let (server, requests) = (running.lock().clone(), requests.clone());
        async move {
            let (head, sent) = request.into_parts();
            let request = http::Request::from_parts(head, body(read(sent).await));
            let response = server.handle(request.clone()).await;
            if response.status().is_success() {
                requests.send(request).unwrap();
            }
            response
        }
    })
    .await;
    a.meet(&b, port.url("http"));
    a.echo(&b).await.unwrap();

    let restarted = Server::new(b.transport.clone(), b.routes.clone());
    assert_starts(answer(&restarted, seen.recv().await.unwrap()).await, "401 stale or replayed");
    *server.lock() = restarted;
    assert_eq!(a.echo(&b).await.unwrap(), "hello");
}

#[tokio::test]
async fn bodies_that_never_come_hold_up_no_other_unsigned_request() {
    use futures_util::{FutureExt, stream};
    let node = Node::start("a").await;
    let hello = || http::Request::post("/cluster/acn/hello");
    let never = || http_body_util::StreamBody::new(stream::pending::<Result<http_body::Frame<Bytes>, ()>>());
    let mut stalled: Vec<_> =
        (0..64).map(|_| Box::pin(node.server.handle(hello().body(never()).unwrap()))).collect();
    assert!(stalled.iter_mut().all(|request| request.now_or_never().is_none()));
    let reply = node.server.handle(hello().body(body("")).unwrap()).now_or_never();
    assert_eq!(reply.unwrap().status(), 200);
}
