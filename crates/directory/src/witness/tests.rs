use super::*;
use crate::Signer;

fn node(number: u8) -> Signer {
    Signer::from_seed(&[number; 32])
}

fn sign(number: u8, text: &str) -> Signature {
    node(number).sign(format!("covey witness\n{text}").as_bytes())
}

fn roster(nodes: &[u8], removed: &[u8]) -> Roster {
    Roster {
        nodes: nodes.iter().map(|&it| (node(it).key(), format!("node{it}"))).collect(),
        removed: removed.iter().map(|&it| node(it).key()).collect(),
    }
}

struct Bench {
    witness: Witness,
    kept: Option<Vec<u8>>,
    lines: u64,
}

impl Bench {
    fn adopted() -> Self {
        let mut bench = Self { witness: Witness::open(None, [0; 32]).unwrap(), kept: None, lines: 0 };
        bench.adopt("home", roster(&[1, 2], &[]), true).unwrap();
        bench
    }

    fn adopt(&mut self, cluster: &str, roster: Roster, is_empty: bool) -> Result<(), Code> {
        let body = serde_json::to_vec(&Adoption { format: FORMAT, cluster: cluster.into(), roster }).unwrap();
        self.witness.adopt(&body, is_empty).map_err(|it| it.err)
    }

    fn restart(&mut self) {
        self.said();
        self.witness = Witness::open(self.kept.as_deref(), [self.lines as u8 + 1; 32]).unwrap();
    }

    /// The last message that the witness has sent.
    fn said(&mut self) -> Option<FromWitness> {
        self.witness.take_actions().into_iter().fold(None, |last, action| match action {
            Action::Send(_, message) => unpack(&message).ok(),
            Action::Keep(kept) => {
                self.kept = Some(kept);
                last
            }
            _ => last,
        })
    }

    /// The line's number and challenge, if the signature is welcome.
    fn dial_with(&mut self, who: u8, sign: impl Fn(Hash) -> Signature) -> Option<(u64, Hash)> {
        self.lines += 1;
        self.witness.connect(self.lines);
        let Some(FromWitness::Challenge { challenge, .. }) = self.said() else { panic!("no challenge") };
        self.witness
            .hear(self.lines, &pack(&FromNode::Hello { key: node(who).key(), signature: sign(challenge) }));
        matches!(self.said(), Some(FromWitness::Welcome)).then_some((self.lines, challenge))
    }

    fn dial(&mut self, who: u8) -> Option<(u64, Hash)> {
        self.dial_with(who, |challenge| sign(who, &hello_text(challenge, "home")))
    }

    fn tell(&mut self, line: u64, roster: Roster) {
        self.witness.hear(line, &pack(&FromNode::Roster(roster)));
    }

    fn send(&mut self, errand: &Errand, pass: Pass) -> Result<Chore, Code> {
        let (method, uri) = errand.target();
        let request = http::Request::builder().method(method).uri(uri).header(Pass::HEADER, pass.value());
        self.witness.admit(&request.body(()).unwrap().into_parts().0).map_err(|it| it.err)
    }
}

fn pass(who: u8, errand: &Errand, challenge: Hash, number: u64) -> Pass {
    Pass { key: node(who).key(), number, signature: sign(who, &errand.text(challenge, number)) }
}

fn list() -> Errand {
    Errand::List { prefix: "a/&b".into(), after: String::new() }
}

#[test]
fn a_witness_belongs_to_one_cluster_until_it_is_released() {
    let mut bench = Bench::adopted();
    bench.restart();
    assert_eq!(bench.adopt("lab", roster(&[7], &[]), true), Err(Code::Conflict));
    assert_eq!(bench.adopt("home", roster(&[1, 2], &[]), false), Ok(()));

    let (_, challenge) = bench.dial(2).unwrap();
    assert_eq!(bench.send(&Errand::Release, pass(2, &Errand::Release, challenge, 1)), Ok(Chore::Done));
    bench.restart();
    assert_eq!((bench.dial(2), bench.witness.cluster()), (None, None));
    assert_eq!(bench.adopt("lab", roster(&[7], &[]), false), Err(Code::Conflict), "it has identities");
    assert_eq!(bench.adopt("../lab", roster(&[7], &[]), true), Err(Code::BadRequest));
    assert_eq!(bench.adopt("lab", roster(&[7], &[]), true), Ok(()));
}

#[test]
fn only_a_node_gets_a_line_and_its_hello_is_good_once() {
    let mut bench = Bench::adopted();
    let (_, first) = bench.dial(1).unwrap();
    assert_eq!(bench.dial(3), None);
    assert_eq!(bench.dial_with(1, |_| sign(1, &hello_text(first, "home"))), None);
    assert_eq!(bench.dial_with(1, |challenge| sign(3, &hello_text(challenge, "home"))), None);

    bench.witness.connect(99);
    bench.tell(99, roster(&[1, 2, 3], &[]));
    assert_eq!(bench.dial(3), None, "a line that has proved nothing was believed");
    (100..200).for_each(|number| bench.witness.connect(number));
    assert_eq!(bench.witness.lines.len(), STRANGERS + 1);
    assert!(bench.witness.line_to("node1").is_some());
}

#[test]
fn a_removed_node_stays_out_with_all_for_whom_only_it_spoke() {
    let mut bench = Bench::adopted();
    let ((one, _), (two, challenge)) = (bench.dial(1).unwrap(), bench.dial(2).unwrap());
    bench.tell(two, roster(&[1, 2, 3], &[]));
    bench.tell(one, roster(&[1, 2], &[]));
    assert!(bench.dial(3).is_some(), "a node that is behind took another away");

    bench.tell(one, roster(&[1], &[2]));
    assert_eq!(bench.send(&list(), pass(2, &list(), challenge, 1)), Err(Code::Unauthorized));
    assert_eq!(bench.dial(3), None);
    bench.restart();
    let (one, _) = bench.dial(1).unwrap();
    bench.tell(one, roster(&[1, 2], &[]));
    assert_eq!(bench.dial(2), None);
}

#[test]
fn the_password_undoes_what_a_hostile_node_has_told() {
    for forged in [roster(&[1, 2, 9], &[3]), roster(&[3, 9], &[1, 2])] {
        let mut bench = Bench::adopted();
        bench.adopt("home", roster(&[1, 2, 3], &[]), false).unwrap();
        let (three, _) = bench.dial(3).unwrap();
        bench.tell(three, forged);
        let (nine, _) = bench.dial(9).unwrap();

        bench.adopt("home", roster(&[1, 2], &[3]), false).unwrap();
        assert!(!bench.witness.is_proved(nine));
        bench.restart();
        assert_eq!([1, 2, 3, 9].map(|it| bench.dial(it).is_some()), [true, true, false, false]);
    }
}

#[test]
fn no_second_key_gets_a_nodes_id() {
    let mut bench = Bench::adopted();
    let with_double = |mut roster: Roster| {
        roster.nodes.insert(node(9).key(), "node1".into());
        roster
    };
    assert_eq!(bench.adopt("home", with_double(roster(&[1, 2], &[])), false), Err(Code::BadRequest));
    for told in [roster(&[2], &[]), roster(&[1, 2], &[]), roster(&[1, 2], &[7])] {
        let (two, _) = bench.dial(2).unwrap();
        bench.tell(two, with_double(told));
        assert_eq!([1, 9].map(|it| bench.dial(it).is_some()), [true, false]);
    }
}

#[test]
fn a_pass_is_good_for_one_errand_once() {
    let mut bench = Bench::adopted();
    let (_, challenge) = bench.dial(1).unwrap();
    let of = |number| pass(1, &list(), challenge, number);
    let chore = Chore::List { prefix: "witness/home/a/&b".into(), after: "witness/home/".into() };
    assert_eq!(bench.send(&Errand::Release, of(2)), Err(Code::Unauthorized));
    assert_eq!([2, 1].map(|it| bench.send(&list(), of(it))), [Ok(chore.clone()), Ok(chore)]);
    assert_eq!(bench.send(&list(), of(2)), Err(Code::Unauthorized));

    (3..300).for_each(|number| assert!(bench.send(&list(), of(number)).is_ok()));
    assert_eq!(bench.send(&list(), of(2)), Err(Code::Unauthorized));
    bench.dial(1).unwrap();
    assert_eq!(bench.send(&list(), of(300)), Err(Code::Unauthorized));
}
