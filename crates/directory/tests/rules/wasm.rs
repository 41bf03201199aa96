//! The evaluator in WebAssembly, held byte for byte to the native one. These tests need Node.js and the module,
//! so `cargo test` leaves them to scripts/test-hosted. The ABI is written out again here, from docs/hosted.md.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use covey_directory::{Certificate, Context, Evaluated, Hash, Proof, Purpose, RowSet, Signer, Target, v1};

use crate::seam::{Evaluator, Native, NoAnswer};
use crate::{SCRIPTS, TESTS, file_of, random, script};

const PIPE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../hosted/test/pipe.js");
const VERSION: u32 = 1;

#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn request(operation: u32) -> Self {
        Self::default().u32(VERSION).u32(operation)
    }

    fn reply() -> Self {
        Self::default().u32(VERSION).blob("")
    }

    fn u32(mut self, number: u32) -> Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    fn u64(mut self, number: u64) -> Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    fn blob(self, bytes: impl AsRef<[u8]>) -> Self {
        let mut message = self.u32(bytes.as_ref().len() as u32);
        message.0.extend(bytes.as_ref());
        message
    }

    fn blobs(self, all: impl ExactSizeIterator<Item: AsRef<[u8]>>) -> Self {
        let counted = self.u32(all.len() as u32);
        all.fold(counted, Self::blob)
    }

    fn rows(self, rows: &RowSet) -> Self {
        rows.iter().fold(self.u32(rows.len() as u32), |message, (key, value)| match value {
            Some(value) => message.blob(key).u32(1).blob(value),
            None => message.blob(key).u32(0),
        })
    }
}

/// Asks both, panics unless they agree, and gives the native answer.
struct Both {
    node: RefCell<Child>,
    compared: Cell<usize>,
    keys: Agreed<BTreeSet<String>>,
    evaluations: Agreed<Evaluated>,
}

/// By the request's hash. Sequences share their first steps, and comparing those again would show nothing new.
type Agreed<T> = RefCell<BTreeMap<Hash, Result<T, NoAnswer>>>;

impl Both {
    fn start() -> Self {
        let node = Command::new("node").arg(PIPE).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let (compared, keys, evaluations) = Default::default();
        Self { node: node.expect("Node.js is needed").into(), compared, keys, evaluations }
    }

    fn compare<T: Clone>(
        &self,
        agreed: &Agreed<T>,
        request: &Message,
        native: impl FnOnce() -> Result<T, NoAnswer>,
        encode: impl FnOnce(&T) -> Message,
    ) -> Result<T, NoAnswer> {
        let ask_both = || {
            let native = native();
            self.expect(request, native.as_ref().map(encode).map_err(|word| *word));
            native
        };
        agreed.borrow_mut().entry(Hash::of(&request.0)).or_insert_with(ask_both).clone()
    }

    fn call(&self, request: &Message) -> std::io::Result<Vec<u8>> {
        let Child { stdin: Some(to), stdout: Some(from), .. } = &mut *self.node.borrow_mut() else {
            unreachable!("both are piped");
        };
        to.write_all(&Message::default().blob(&request.0).0)?;
        let mut length = [0; 4];
        from.read_exact(&mut length)?;
        let mut reply = vec![0; u32::from_le_bytes(length) as usize];
        from.read_exact(&mut reply).map(|()| reply)
    }

    /// Of a failure, only the word that its text begins with is expected.
    fn expect(&self, request: &Message, expected: Result<Message, &str>) {
        let reply = self.call(request).expect("the module has trapped, or scripts/build-hosted has not run");
        let agrees = match &expected {
            Ok(Message(expected)) => reply == *expected,
            Err(word) => reply[4..8] != [0; 4] && reply[8..].starts_with(format!("{word}: ").as_bytes()),
        };
        let expected = expected.as_ref().map_or_else(|word| word.as_bytes(), |message| &message.0);
        let [request, reply, expected] = [&request.0[..], &reply, expected].map(<[u8]>::escape_ascii);
        assert!(agrees, "asked: {request}\n\nWebAssembly: {reply}\n\nnative: {expected}");
        self.compared.update(|count| count + 1);
    }
}

impl Drop for Both {
    fn drop(&mut self) {
        // That closes its input first, which ends it.
        let _ = self.node.get_mut().wait();
    }
}

impl Evaluator for Both {
    fn dependencies(&self, command: &[u8]) -> Result<BTreeSet<String>, NoAnswer> {
        let request = Message::request(11).blob(command);
        self.compare(
            &self.keys,
            &request,
            || Native.dependencies(command),
            |keys| Message::reply().blobs(keys.iter()),
        )
    }

    fn evaluate(&self, context: Context<'_>, command: &[u8], rows: &RowSet) -> Result<Evaluated, NoAnswer> {
        let Context { cluster, committed, ingress } = context;
        let request = Message::request(10).blob(command).blob(cluster).u64(committed).u64(ingress).rows(rows);
        let encode = |Evaluated { answer, now, writes }: &Evaluated| {
            Message::reply()
                .u64(*now)
                .blob(serde_json::to_vec(answer).expect("an answer is JSON"))
                .rows(writes)
        };
        self.compare(&self.evaluations, &request, || Native.evaluate(context, command, rows), encode)
    }
}

#[test]
#[ignore = "scripts/test-hosted runs it"]
fn rule_1_every_script_comes_to_the_same_bytes() {
    let both = Both::start();
    for test in TESTS {
        let (path, before) = (format!("{SCRIPTS}/{}", file_of(test)), both.compared.get());
        both.evaluations.take();
        script::run(&both, &path, &std::fs::read_to_string(&path).unwrap())
            .unwrap_or_else(|why| panic!("{why}"));
        assert!(both.compared.get() > before, "{path} has asked the module nothing");
    }
    println!("{} scripts, {} calls", TESTS.len(), both.compared.get());
}

fn compare_histories(seeds: impl ExactSizeIterator<Item = u64>, steps: usize) -> BTreeSet<String> {
    let (both, count, mut codes) = (Both::start(), seeds.len(), BTreeSet::new());
    for seed in seeds {
        let mut log = Vec::new();
        if let Err(why) = random::history(&both, seed, steps, &mut log, &mut codes) {
            panic!("{}\n\nseed {seed}, at the last of these lines: {why}", log.join("\n"));
        }
    }
    assert!(both.compared.get() > count * steps);
    println!("{count} sequences of {steps} steps, {} calls", both.compared.get());
    codes
}

#[test]
#[ignore = "scripts/test-hosted runs it"]
fn rule_1_thousands_of_short_random_sequences_come_to_the_same_bytes() {
    compare_histories((1000..3000).map(|seed: u32| seed.into()), 4);
}

#[test]
#[ignore = "scripts/test-hosted runs it"]
fn rule_1_long_random_sequences_come_to_the_same_bytes() {
    let codes = compare_histories((0..32).map(|seed: u32| seed.into()), 120);
    assert!(
        codes.contains("lab finish: Ok") && codes.contains("HeadMoved"),
        "they are too shallow: {codes:?}"
    );
}

#[test]
#[ignore = "scripts/test-hosted runs it"]
fn rule_21_operations_11_and_10_are_of_abi_1_and_a_bad_request_does_no_harm() {
    let both = Both::start();
    let evaluate = || Message::request(10).blob("{}").blob("here").u64(0).u64(0);
    for request in [
        Message::default(),
        Message::default().u32(2).u32(11).blob("{}"),
        Message::request(12),
        Message::request(3).u64(0).u32(0),
        Message::request(11).u32(u32::MAX),
        Message::request(11).blob("{}").u32(0),
        evaluate().u32(u32::MAX),
        evaluate().u32(1).blob("key").u32(2),
        evaluate().u32(1).blob([0xff]).u32(0),
    ] {
        both.expect(&request, Err("abi"));
    }
    both.expect(&evaluate().u32(0), Err("malformed"));
    both.expect(&Message::request(2), Ok(Message::reply()));
    script::run(&both, "afterwards", "anchor found alice => ok\nalice seen => ok").unwrap();
}

#[test]
#[ignore = "scripts/test-hosted runs it"]
fn rule_74_operation_29_gives_the_native_translation() {
    let (both, [root, device]) = (Both::start(), [1, 2].map(|seed| Signer::from_seed(&[seed; 32])));
    let certificate = Certificate::issue(&root, Purpose::Device, device.key());
    // How many commands a request comes to, if its proof was made for the body `signed`.
    let translate = |method: &str, uri: &str, signed: &str, body: &str| {
        let target = Target { method, uri, body: Hash::of(signed.as_bytes()) };
        let proof = Proof::sign(&device, root.key(), certificate, 1 << 40, target);
        let native = v1::translate("here", proof, method, uri, body.as_bytes());
        let expected = match &native {
            Ok(commands) => Message::reply().blobs(commands.iter()),
            Err(refusal) => {
                Message::default().u32(VERSION).blob([b"refused: ", &refusal.to_json()[..]].concat())
            }
        };
        let request = Message::request(29).blob("here").blob(serde_json::to_vec(&proof).unwrap());
        both.expect(&request.blob(method).blob(uri).blob(body), Ok(expected));
        let commands = native.unwrap_or_default();
        commands.iter().for_each(|command| assert!(both.dependencies(command).is_ok()));
        commands.len()
    };
    let (head, device_uri) = (Hash::of(b"head"), format!("/v1/dir/devices/{}", device.key().device()));
    let padded = |length: usize| format!("{{{}}}", " ".repeat(length - 2));
    for (method, uri, body, commands) in [
        ("PUT", &*device_uri, r#"{"platform":"d\u00e9sk","caps":["a"]}"#, 1),
        ("POST", "/v1/dir/cells/a", &format!(r#"{{"head":"{head}","size":{}}}"#, u64::MAX), 1),
        ("POST", "/v1/dir/cells/a/acquire", r#"{"force":true}"#, 1),
        ("POST", "/v1/dir/cells/a/heartbeat", r#"{"fence":9007199254740991}"#, 1),
        ("POST", "/v1/dir/cells/a/heartbeat", r#"{"fence":9007199254740992}"#, 0),
        ("POST", "/v1/identity/rotation", r#"{"step":"freeze"}"#, 1),
        ("POST", "/v1/dir/vault", r#"{"unknown":1}"#, 0),
        ("POST", "/v1/dir/nothing", "{}", 0),
        ("PUT", &device_uri, &padded(1 << 20), 33),
        ("PUT", &device_uri, &padded((1 << 20) + 1), 0),
    ] {
        assert_eq!(translate(method, uri, body, body), commands, "{method} {uri} {body:.80}");
    }
    assert_eq!(translate("PUT", &device_uri, "{}", "{ }"), 0);
}
