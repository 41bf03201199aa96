use std::time::Duration;

use proptest::prelude::*;

use crate::*;

fn idle(name: &str) -> Candidate {
    Candidate::new(name.parse().unwrap(), Load::default())
}

fn order(candidates: Vec<Candidate>) -> Vec<(String, bool)> {
    let scores = rank(&Weights::default(), candidates);
    scores.iter().map(|score| (score.node.to_string(), score.refusal.is_none())).collect()
}

#[test]
fn all_nine_factors_are_weighed_and_shown() {
    let millis = |count| Some(Duration::from_millis(count));
    let load =
        Load { cpu_used: 0.25, memory_free: Some(0.5), queued: 4, latency: millis(200), degraded: true };
    let full = Candidate {
        load,
        locality: 1.0,
        disk_free: Some(0.2),
        preferred: Some(0.5),
        distance: millis(3000),
        ..idle("a")
    };
    let score = rank(&Weights::default(), vec![full]).remove(0);
    let shown: Vec<_> =
        score.factors.iter().map(|it| (it.name, (it.points * 1000.0).round() as i32)).collect();
    let expected = [
        ("locality", 450),
        ("cpu free", 150),
        ("memory free", 50),
        ("disk free", 10),
        ("preferred features", 50),
        ("site diversity", 50),
        ("queue depth", -50),
        ("network distance", -10),
        ("degraded", -50),
    ];
    assert_eq!(shown, expected);
    assert!((score.points - 0.65).abs() < 1e-9);
    assert_eq!(rank(&Weights::default(), vec![idle("a")])[0].factors.len(), 5);
}

#[test]
fn a_degraded_node_is_used_only_when_no_healthy_one_can_be() {
    let degraded = Candidate { locality: 1.0, load: Load { degraded: true, ..Load::default() }, ..idle("a") };
    let refused = Candidate { refusal: Some("it is offline".into()), ..idle("b") };
    assert_eq!(order(vec![degraded.clone(), idle("b")]), [("b".into(), true), ("a".into(), false)]);
    assert_eq!(order(vec![refused, degraded]), [("a".into(), true), ("b".into(), false)]);
}

#[test]
fn weights_are_checked_and_missing_ones_have_their_defaults() {
    let read: Weights = serde_json::from_str(r#"{"cpu":1,"colour":2}"#).unwrap();
    assert_eq!((read, read.check()), (Weights { cpu: 1.0, ..Weights::default() }, Ok(())));
    for disk in [-0.1, 1.1, f64::NAN] {
        assert!(Weights { disk, ..read }.check().unwrap_err().to_string().contains("disk"));
    }
}

#[test]
fn a_round_trip_counts_whichever_end_measured_it() {
    let [a, b, c] = ["a", "b", "c"].map(|name| idle(name).node);
    let span = Duration::from_millis(7);
    let latencies = Latencies([(a.clone(), [(b.clone(), span)].into())].into());
    assert_eq!(latencies.to_nearest(&b, [&a, &c]), Some(span));
    assert_eq!(latencies.to_nearest(&c, [&a, &b]), None);
}

#[test]
fn room_is_the_file_a_tenth_more_and_a_margin() {
    assert!(has_room(174 << 20, 100 << 20) && !has_room((174 << 20) - 1, 100 << 20));
    assert!(!has_room(1 << 62, u64::MAX));
}

fn candidates() -> impl Strategy<Value = Vec<Candidate>> {
    let figures = (prop::array::uniform3(prop::num::f64::ANY), 0..20_usize, any::<[bool; 2]>());
    prop::collection::vec(figures, 1..8).prop_map(|all| {
        let describe = |(number, ([cpu_used, locality, disk], queued, [degraded, refused])): (
            usize,
            ([f64; 3], usize, [bool; 2]),
        )| Candidate {
            load: Load { cpu_used, queued, degraded, ..Load::default() },
            locality,
            disk_free: Some(disk),
            refusal: refused.then_some("no".into()),
            ..idle(&format!("n{number}"))
        };
        all.into_iter().enumerate().map(describe).collect()
    })
}

proptest! {
    #[test]
    fn any_figures_give_one_finite_order_with_an_eligible_node_first(candidates in candidates()) {
        let scores = rank(&Weights::default(), candidates.clone());
        prop_assert!(scores.iter().all(|score| score.points.is_finite()));
        prop_assert_eq!(scores[0].refusal.is_none(), candidates.iter().any(|it| it.refusal.is_none()));
        prop_assert!(scores.is_sorted_by_key(|score| (score.refusal.is_some(), -score.points)));
        prop_assert_eq!(scores, rank(&Weights::default(), candidates.into_iter().rev().collect()));
    }
}
