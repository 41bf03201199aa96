//! Whole requests against a real drive, on `user:/`, which needs no cluster.

mod files;
mod locking;
mod names;
mod properties;

use std::io;

use covey_drive::DriveConfig;
use futures_util::stream;
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use tempfile::TempDir;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::*;
use crate::xml::Element;

const FINDER: (&str, &str) = ("user-agent", "WebDAVFS/3.0.0 (03008000) Darwin/24.4.0 (arm64)");
const WINDOWS: (&str, &str) = ("user-agent", "Microsoft-WebDAV-MiniRedir/10.0.19045");

type Headers<'a> = &'a [(&'a str, &'a str)];

/// One user's view of a node. A path without a leading slash is on their `user:/`.
#[derive(Clone)]
struct Session {
    dav: Dav,
    who: Principal,
    _data: Arc<TempDir>,
}

#[derive(Debug)]
struct Answer {
    status: u16,
    headers: HeaderMap,
    text: String,
}

/// A PUT whose body the test sends piece by piece.
struct Streaming {
    pieces: mpsc::Sender<io::Result<&'static str>>,
    answer: JoinSet<Answer>,
}

impl Session {
    async fn new() -> Self {
        let data = tempfile::tempdir().unwrap();
        let config = DriveConfig { data: data.path().into(), timing: Timing::default(), volumes: Vec::new() };
        let dav = Dav::new(Drive::open(config, None).await.unwrap());
        Self { dav, who: Principal::admin(), _data: Arc::new(data) }
    }

    fn as_user(&self, user: &str) -> Self {
        Self { who: Principal::named(user), ..self.clone() }
    }

    async fn request(&self, method: &str, path: &str, headers: Headers<'_>, body: impl RequestBody) -> Reply {
        let base = if path.starts_with('/') { "" } else { "/webdav/user/" };
        let request = Request::builder().method(method).uri(format!("{base}{path}"));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        self.dav.handle(&self.who, request.body(body).unwrap()).await
    }

    async fn send(&self, method: &str, path: &str, headers: Headers<'_>, body: &str) -> Answer {
        Answer::read(self.request(method, path, headers, Full::from(body.to_owned())).await).await
    }

    async fn status(&self, method: &str, path: &str, headers: Headers<'_>) -> u16 {
        self.send(method, path, headers, "").await.status
    }

    /// Makes folders, and files that hold their own paths.
    async fn make(&self, paths: &[&str]) {
        for path in paths {
            let (method, body) = if path.ends_with('/') { ("MKCOL", "") } else { ("PUT", *path) };
            let answer = self.send(method, path, &[], body).await;
            assert_eq!(answer.status, 201, "{path}: {answer:?}");
        }
    }

    async fn get(&self, path: &str) -> Answer {
        let answer = self.send("GET", path, &[], "").await;
        assert_eq!(answer.status, 200, "{path}: {answer:?}");
        answer
    }

    fn stream(&self, path: &'static str, headers: Headers<'_>) -> Streaming {
        let (pieces, mut receiver) = mpsc::channel::<io::Result<&'static str>>(1);
        let body = StreamBody::new(stream::poll_fn(move |context| {
            receiver.poll_recv(context).map_ok(|piece| Frame::data(Bytes::from(piece)))
        }));
        let owned: Vec<_> =
            headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let (session, mut answer) = (self.clone(), JoinSet::new());
        answer.spawn(async move {
            let headers: Vec<_> = owned.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
            Answer::read(session.request("PUT", path, &headers, body).await).await
        });
        Streaming { pieces, answer }
    }
}

impl Streaming {
    /// Returns once the handler has taken the piece.
    async fn send(&self, piece: &'static str) {
        self.pieces.send(Ok(piece)).await.unwrap();
        self.pieces.reserve().await.unwrap();
    }

    /// Waits for the answer without ending the body.
    async fn early_answer(&mut self) -> Answer {
        self.answer.join_next().await.unwrap().unwrap()
    }

    async fn finish(mut self) -> Answer {
        drop(self.pieces);
        self.answer.join_next().await.unwrap().unwrap()
    }
}

impl Answer {
    async fn read(reply: Reply) -> Self {
        let (head, body) = reply.into_parts();
        let text = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        Self { status: head.status.as_u16(), headers: head.headers, text }
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    fn hrefs(&self) -> Vec<&str> {
        assert_eq!(self.status, 207, "{}", self.text);
        assert!(self.text.ends_with(multistatus::END));
        self.text.split("<D:response><D:href>").skip(1).map(|rest| rest.split_once('<').unwrap().0).collect()
    }

    /// The status and the element of a property in the last response.
    fn property(&self, local: &str) -> Option<(u16, Element)> {
        let document = xml::parse(self.text.as_bytes()).unwrap();
        document.children().last()?.children().find_map(|group| {
            let property =
                group.dav_child("prop")?.children().find(|property| property.name.local == local)?;
            Some((group.dav_child("status")?.text()[9..12].parse().ok()?, property.clone()))
        })
    }

    fn status_of(&self, local: &str) -> Option<u16> {
        self.property(local).map(|(status, _)| status)
    }

    fn value(&self, local: &str) -> Option<String> {
        self.property(local).filter(|(status, _)| *status == 200).map(|(_, property)| property.text())
    }
}

fn update(steps: &str) -> String {
    format!(
        "<D:propertyupdate xmlns:D='DAV:' xmlns:Z='urn:schemas-microsoft-com:' \
         xmlns:oc='http://owncloud.org/ns'>{steps}</D:propertyupdate>"
    )
}

fn set(properties: &str) -> String {
    update(&format!("<D:set><D:prop>{properties}</D:prop></D:set>"))
}

#[test]
fn webdav_claims_its_own_paths_and_probes_of_the_top() {
    let propfind = "PROPFIND".parse().unwrap();
    assert!(claims(&Method::GET, "/webdav") && claims(&Method::PUT, "/webdav/cluster/a"));
    assert!(claims(&Method::OPTIONS, "/") && claims(&propfind, "/"));
    assert!(!claims(&Method::GET, "/") && !claims(&Method::GET, "/webdavs") && !claims(&propfind, "/api"));
}

#[tokio::test]
async fn every_level_down_to_a_drive_is_a_folder_that_cannot_be_changed() {
    let session = Session::new().await;
    session.make(&["a"]).await;
    assert_eq!(session.send("OPTIONS", "/", &[], "").await.header("dav"), "1, 2");
    let list = async |path, depth| session.send("PROPFIND", path, &[("depth", depth)], "").await;
    assert_eq!(list("/", "1").await.hrefs(), ["/", "/webdav/"]);
    assert_eq!(list("/webdav", "1").await.hrefs(), ["/webdav/", "/webdav/user/"]);
    assert_eq!(list("/", "infinity").await.hrefs(), ["/", "/webdav/", "/webdav/user/", "/webdav/user/a"]);
    for (method, path, status) in [
        ("HEAD", "/webdav/", 200),
        ("PROPFIND", "/webdav/other", 404),
        ("PUT", "/webdav/other", 403),
        ("DELETE", "/webdav/", 403),
        ("DELETE", "/webdav/user/", 403),
        ("MKCOL", "/webdav/", 405),
        ("MKCOL", "/webdav/user/", 405),
        ("PATCH", "a", 405),
    ] {
        assert_eq!(session.status(method, path, &[]).await, status, "{method} {path}");
    }
}
