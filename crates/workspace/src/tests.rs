//! Devices against a real gateway and evaluator in memory, over a link that a test can spoil.

mod crashes;
mod devices;
mod handoff;
mod protocol;
mod relocation;
mod rotation;
mod watching;
mod workers;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use covey_directory::{Change, Gateway, MemoryHost, Signed};
use covey_model::Time;
use http::header::AUTHORIZATION;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::snapshot::tests::write;
use crate::{
    Device, Error, Heard, Link, LinkError, Name, Newcomer, Phrase, Reply, Report, Request, Saving, Socket,
};

/// `ann:secret`.
const LOGIN: &str = "Basic YW5uOnNlY3JldA==";

/// Stands between a device and the relay. It is given each request, and a way to deliver one.
type Meddler = Box<dyn FnMut(&Request, &dyn Fn(&Request) -> Reply) -> Option<Reply> + Send>;
type Ear = Box<dyn Fn(Heard) + Send>;

struct Relay {
    gateway: Gateway<MemoryHost>,
    /// It is out of its place while it runs, so that it can use other devices.
    meddler: Mutex<Option<Meddler>>,
    ears: Mutex<Vec<Ear>>,
    /// Every request that arrived.
    log: Mutex<Vec<Request>>,
}

impl Relay {
    fn new(cluster: &str) -> Arc<Self> {
        let host = MemoryHost::named(cluster, || Time::now().millis().cast_unsigned());
        host.add_account("ann", "secret");
        let (meddler, ears, log) = Default::default();
        Arc::new(Self { gateway: Gateway::new(host), meddler, ears, log })
    }

    fn deliver(&self, request: &Request) -> Reply {
        let mut sent = http::Request::builder().method(&request.method).uri(&request.uri);
        if request.logs_in {
            sent = sent.header(AUTHORIZATION, LOGIN);
        }
        let mut sent = sent.body(request.body.clone()).unwrap();
        sent.headers_mut().extend(request.headers.clone());
        let (head, body) = self.gateway.call(sent).into_parts();
        self.log.lock().push(request.clone());
        if change(request).is_some_and(|change| !matches!(change, Change::Heartbeat { .. })) {
            self.ears.lock().iter().for_each(|hear| hear(Heard::Notice));
        }
        Reply { status: head.status, body }
    }
}

impl Link for Relay {
    fn send(&self, request: &Request) -> Result<Reply, LinkError> {
        let meddler = self.meddler.lock().take();
        let Some(mut meddler) = meddler else { return Ok(self.deliver(request)) };
        let reply = meddler(request, &|request| self.deliver(request));
        self.meddler.lock().get_or_insert(meddler);
        reply.ok_or_else(|| LinkError::Down("the line broke".into()))
    }

    fn listen(&self, request: &Request, hear: Ear) -> Result<Socket, LinkError> {
        if self.deliver(request).status != http::StatusCode::SWITCHING_PROTOCOLS {
            return Err(LinkError::Down("no socket".into()));
        }
        hear(Heard::Notice);
        self.ears.lock().push(hear);
        Ok(Box::new(()))
    }

    fn turn_elsewhere(&self) {}

    fn patience(&self) -> Duration {
        Duration::ZERO
    }
}

/// The change that a request asks for, if it is a command.
fn change(request: &Request) -> Option<Change> {
    Signed::parse(request.body.to_vec()).ok().map(|signed| signed.command().change.clone())
}

/// An identity with the devices `a` and `b`. The first holds `thesis`, in the folder `a`.
#[derive(Clone)]
struct World {
    relay: Arc<Relay>,
    phrase: String,
    top: Arc<TempDir>,
}

impl World {
    fn new() -> Self {
        let relay = Relay::new(MemoryHost::CLUSTER);
        let mut world = Self { relay, phrase: String::new(), top: Arc::new(TempDir::new().unwrap()) };
        let first = world.newcomer("a").unwrap();
        let keep = |_: &Device, phrase: &Phrase| {
            world.phrase = phrase.to_string();
            Ok::<_, Error>(())
        };
        first.found(keep).unwrap();
        world.pair("b");
        world.write("a/one.txt", "first");
        world.write("a/notes/two.txt", "second");
        world.device("a").create(&thesis(), &world.path("a")).unwrap();
        world
    }

    fn host(&self) -> &MemoryHost {
        self.relay.gateway.host()
    }

    fn path(&self, place: &str) -> PathBuf {
        self.top.path().canonicalize().unwrap().join(place)
    }

    fn write(&self, place: &str, text: &str) {
        write(self.path(place), text);
    }

    fn files(&self, folder: &str) -> BTreeMap<String, String> {
        files(&self.path(folder))
    }

    fn newcomer(&self, name: &str) -> Result<Newcomer, Error> {
        Newcomer::new(&self.path(&format!("state-{name}")), self.relay.clone(), name.parse().unwrap())
    }

    /// As a new process would find it.
    fn open(&self, name: &str) -> Result<Device, Error> {
        Device::open(&self.path(&format!("state-{name}")), self.relay.clone())
    }

    fn device(&self, name: &str) -> Device {
        self.open(name).unwrap()
    }

    fn pair(&self, name: &str) -> Device {
        let (application, a) = (self.newcomer(name).unwrap().apply().unwrap(), self.device("a"));
        a.approve(&a.petition(&application.applicant().code()).unwrap()).unwrap();
        application.wait().unwrap()
    }

    fn save(&self, device: &str) -> Result<Report, Error> {
        self.open(device)?.save(&thesis(), Saving::default())
    }

    /// By force, into the folder that has the device's name.
    fn take(&self, device: &str) -> Result<Report, Error> {
        self.open(device)?.take(&thesis(), Some(&self.path(device)), true)
    }

    /// What the newest snapshot of a workspace has.
    fn newest(&self, name: &Name) -> BTreeMap<String, String> {
        let copy = TempDir::new().unwrap();
        self.device("a").export(name, None, copy.path()).unwrap();
        files(copy.path())
    }

    fn children(&self) -> Vec<Name> {
        let all = self.device("a").workspaces().unwrap().0;
        all.into_iter().filter(|it| it.parent == Some(thesis())).map(|it| it.name).collect()
    }

    fn meddle(
        &self,
        meddler: impl FnMut(&Request, &dyn Fn(&Request) -> Reply) -> Option<Reply> + Send + 'static,
    ) {
        *self.relay.meddler.lock() = Some(Box::new(meddler));
    }

    /// Lets `meanwhile` get in just before the next command that `is_it`.
    fn before(&self, is_it: fn(&Change) -> bool, meanwhile: fn(&Self)) {
        let mut world = Some(self.clone());
        self.meddle(move |request, deliver| {
            world.take_if(|_| change(request).as_ref().is_some_and(is_it)).inspect(meanwhile);
            Some(deliver(request))
        });
    }

    fn stop_meddling(&self) {
        *self.relay.meddler.lock() = None;
    }
}

fn thesis() -> Name {
    "thesis".parse().unwrap()
}

/// The text of each file below `top`.
fn files(top: &Path) -> BTreeMap<String, String> {
    let (mut all, mut folders) = (BTreeMap::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|child| child.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else {
                let place = path.strip_prefix(top).unwrap().display().to_string();
                all.insert(place, fs::read_to_string(path).unwrap());
            }
        }
    }
    all
}

/// The child that a refused save names.
#[track_caller]
fn displaced(outcome: Result<Report, Error>) -> Option<Name> {
    match outcome {
        Err(Error::Displaced { child, .. }) => child,
        other => panic!("not displaced: {other:?}"),
    }
}
