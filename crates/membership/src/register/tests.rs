use proptest::prelude::*;

use super::*;
use crate::record::Admission;
use crate::record::tests::{CLUSTER, key, record};

fn empty() -> Register {
    Register::new(ClusterInfo::found(CLUSTER, "home".to_owned(), record(0).id, Time::default()))
}

/// Few nodes, stamps and values, so that ties and clashes are common.
fn registers() -> impl Strategy<Value = Register> {
    prop::collection::vec((0..8u8, 0..4u8, 0..3i64, 0..3usize), 0..8).prop_map(|steps| {
        let mut register = empty();
        for (kind, node, stamp, value) in steps {
            let name = value.to_string();
            match kind {
                0 => register.remove(key(node).public(), record(node).id),
                1 => {
                    let state = [AdminState::Normal, AdminState::Maintenance, AdminState::Draining][value];
                    register.set_admin_state(key(node).public(), state, Time::from_seconds(stamp));
                }
                2 => register.cluster = ClusterInfo { name, settings_version: stamp, ..empty().cluster },
                3 => register.expel(key(node).public(), record(node).id),
                _ => register.add_record(SignedRecord::sign(
                    NodeRecord { name, updated: stamp, ..admitted_by(node, node / 2) },
                    &key(node),
                )),
            }
        }
        register
    })
}

fn admitted_by(node: u8, by: u8) -> NodeRecord {
    let admission = Admission::grant(&key(by), &record(node), Some(format!("token{node}")));
    NodeRecord { admission: (node != by).then_some(admission), ..record(node) }
}

fn merged(left: &Register, right: &Register) -> Register {
    let mut both = left.clone();
    both.merge(right.clone());
    both
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn merging_in_any_order_any_number_of_times_gives_one_result(a in registers(), b in registers(), c in registers()) {
        prop_assert_eq!(merged(&a, &b), merged(&b, &a));
        prop_assert_eq!(merged(&merged(&a, &b), &c), merged(&a, &merged(&b, &c)));
        prop_assert_eq!(&merged(&a, &a), &a);
        prop_assert_eq!(a.digest() == b.digest(), a == b);
    }

    #[test]
    fn a_removed_key_never_returns(a in registers(), b in registers()) {
        let both = merged(&a, &b);
        for (_, key) in a.removed() {
            prop_assert!(both.is_removed(&key) && both.record(&key).is_none());
        }
    }
}

#[test]
fn unknown_fields_and_states_pass_on() {
    let mut register = empty();
    register.set_admin_state(key(1).public(), AdminState::Draining, Time::default());
    let later =
        json(&register).replace("draining", "asleep").replace(r#""name":"home""#, r#""name":"home","z":1"#);
    let passed =
        merged(&empty(), &serde_json::from_str(&later.replace("Version\":1", "Version\":2")).unwrap());
    assert!(json(&passed).contains("asleep") && json(&passed).contains(r#""z":1"#));
    assert_eq!(passed.admin_state(&key(1).public()), AdminState::Normal);
}

#[test]
fn strangers_get_in_only_by_a_chain_of_admissions_from_a_member() {
    let admitted = |node: u8, by: u8, granted_to: u8| {
        let admission = Some(Admission::grant(&key(by), &record(granted_to), None));
        SignedRecord::sign(NodeRecord { admission, ..record(node) }, &key(node))
    };
    let mut register = empty();
    register.add_record(SignedRecord::sign(record(0), &key(0)));
    register.remove(key(7).public(), record(7).id);
    register.add_admitted(vec![
        admitted(2, 1, 2),
        admitted(1, 0, 1),
        admitted(3, 3, 3),
        admitted(4, 0, 1),
        SignedRecord::sign(record(5), &key(5)),
        admitted(7, 0, 7),
        admitted(8, 7, 8),
    ]);
    assert_eq!(
        register.members().into_keys().map(NodeId::as_str).collect::<Vec<_>>(),
        ["node0", "node1", "node2"]
    );
}

#[test]
fn an_expelled_key_takes_along_whom_it_admitted_unseen_but_one_that_leaves_does_not() {
    let with = |pairs: &[(u8, u8)]| {
        let mut register = empty();
        for &(node, by) in pairs {
            register.add_record(SignedRecord::sign(admitted_by(node, by), &key(node)));
        }
        register
    };
    let members = |left: &Register, right: &Register| {
        let mut both = merged(left, right);
        both.shut_out_latecomers();
        both.members().into_keys().map(NodeId::as_str).collect::<Vec<_>>().join(" ")
    };
    // 1 admitted 2 in the open, and 4 unseen. 4 admitted 5 and then left.
    let mut unaware = with(&[(0, 0), (1, 0), (2, 1), (3, 2), (4, 1), (5, 4)]);
    unaware.remove(key(4).public(), record(4).id);
    let [mut expelled, mut left] = [(); 2].map(|()| with(&[(0, 0), (1, 0), (2, 1)]));
    expelled.expel(key(1).public(), record(1).id);
    left.remove(key(1).public(), record(1).id);
    assert_eq!(members(&expelled, &unaware), "node0 node2 node3");
    assert_eq!(members(&left, &unaware), "node0 node2 node3 node5");
    assert_eq!(members(&merged(&left, &expelled), &unaware), "node0 node2 node3");
    assert!(unaware.is_spent("token4", &key(4).public()) && !unaware.is_spent("token5", &key(5).public()));
}
