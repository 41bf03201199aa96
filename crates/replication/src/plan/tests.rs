use std::sync::Arc;
use std::time::Duration;

use covey_index::Policy;
use covey_model::NodeId;
use covey_scheduling::Latencies;
use proptest::prelude::*;

use super::*;

fn id(number: u8) -> VolumeId {
    VolumeId::from_bytes([number; 16])
}

fn ids(numbers: &[u8]) -> Vec<VolumeId> {
    numbers.iter().copied().map(id).collect()
}

fn node(name: &str) -> NodeId {
    name.parse().unwrap()
}

/// Volumes 0 and 1 are on node `a`, 2 on `b` and 3 on `c`; later ones have a little more room.
fn cluster(change: impl FnOnce(&mut [Volume])) -> Cluster {
    let volume = |(number, name): (u8, &str)| Volume {
        free: (1 << 39) + (u64::from(number) << 30),
        ..Volume::new(id(number), node(name))
    };
    let mut volumes: Vec<_> = (0..).zip(["a", "a", "b", "c"]).map(volume).collect();
    change(&mut volumes);
    Cluster { volumes, ..Cluster::default() }
}

fn plain() -> Cluster {
    cluster(|_| {})
}

fn file(copies: u8, sound: &[u8]) -> File {
    File { size: 10, need: Need { copies, sites: 1, volumes: 1 }, sound: ids(sound), ..File::default() }
}

fn targets(file: &File, cluster: &Cluster) -> Vec<u8> {
    plan(file, cluster).fetches.iter().map(|(volume, _)| volume.as_bytes()[0]).collect()
}

fn dropped(file: &File, cluster: &Cluster) -> Option<u8> {
    plan(file, cluster).drop.map(|volume| volume.as_bytes()[0])
}

#[test]
fn copies_go_to_other_nodes_up_to_the_policy() {
    assert_eq!(targets(&file(2, &[0]), &plain()), [3]);
    assert_eq!(targets(&file(16, &[0]), &plain()), [3, 2]);
    assert_eq!(targets(&file(2, &[0, 1]), &plain()), [3]);
    assert_eq!(targets(&File { familiar: ids(&[2]), ..file(2, &[0]) }, &plain()), [2]);
    assert_eq!(targets(&File { failed: ids(&[3]), ..file(2, &[0]) }, &plain()), [2]);
    assert_eq!(targets(&file(2, &[0]), &cluster(|it| it[3].duty = Duty::Closed)), [2]);
    assert_eq!(targets(&File { stand_ins: ids(&[0]), ..file(2, &[]) }, &plain()), [3, 2]);
    let away = cluster(|it| it[0].presence = Presence::Away);
    assert_eq!(targets(&file(2, &[0]), &away), [0; 0], "there is nothing to copy from");
}

#[test]
fn the_scorer_chooses_among_the_nodes() {
    assert_eq!(targets(&file(2, &[0]), &cluster(|it| it[3].load.queued = 3)), [2]);
    let far = [(node("b"), Duration::from_millis(80)), (node("c"), Duration::from_millis(1))];
    let latencies = Arc::new(Latencies([(node("a"), far.into())].into()));
    assert_eq!(targets(&file(2, &[0]), &Cluster { latencies, ..plain() }), [2]);
}

#[test]
fn an_absent_copy_counts_until_it_is_lost_and_a_damaged_one_is_mended() {
    assert_eq!(targets(&file(2, &[0, 2]), &cluster(|it| it[2].presence = Presence::Away)), [0; 0]);
    assert_eq!(targets(&file(2, &[0, 2]), &cluster(|it| it[2].presence = Presence::Lost)), [3]);
    let damaged = File { damaged: ids(&[2]), ..file(2, &[0]) };
    assert_eq!(plan(&damaged, &cluster(|it| it[2].duty = Duty::Closed)).fetches, [(id(2), Purpose::Repair)]);
    assert_eq!(targets(&File { failed: ids(&[2]), ..damaged }, &plain()), [2, 3]);
}

#[test]
fn trimming_takes_the_fullest_and_newest_and_spares_the_oldest() {
    assert_eq!(dropped(&file(2, &[0, 3, 2]), &plain()), Some(2));
    assert_eq!(dropped(&file(2, &[0, 3, 2]), &cluster(|it| it[3].free = 0)), Some(3));
    assert_eq!(dropped(&file(2, &[0, 3, 2]), &cluster(|it| it[0].free = 0)), Some(2));
    assert_eq!(dropped(&file(2, &[0, 3, 2]), &cluster(|it| it[2].duty = Duty::Closed)), Some(3));
    assert_eq!(dropped(&file(2, &[0, 1, 2]), &plain()), Some(1));
    assert_eq!(dropped(&file(1, &[0, 3, 2]), &cluster(|it| it[3].presence = Presence::Away)), None);
    assert_eq!(dropped(&File { leaving: ids(&[3]), ..file(2, &[0, 2]) }, &plain()), Some(3));
}

#[test]
fn mirrored_disks_stay_mirrored_unless_someone_asks_for_one_copy() {
    let mirrored = File { need: Need::by_default(Policy::default_for(1)), ..file(1, &[0, 1]) };
    let Cluster { volumes, .. } = plain();
    assert_eq!(dropped(&mirrored, &plain()), None);
    assert!(!may_drop(file(1, &[]).need.and(mirrored.need), &volumes[1], &[&volumes[0], &volumes[0]]));
    assert_eq!(dropped(&file(1, &[0, 1]), &plain()), Some(1));
    assert_eq!(dropped(&mirrored, &cluster(|it| it[0].duty = Duty::Emptying)), Some(0));
    let single = plan(&File { sound: ids(&[0]), ..mirrored }, &plain());
    assert_eq!((single.fetches, single.shortfall), (vec![], None));
}

#[test]
fn history_is_made_good_when_it_loses_a_copy_and_only_then() {
    let past = |sound| File { past: true, ..file(2, sound) };
    assert_eq!(targets(&past(&[0]), &plain()), [0; 0]);
    assert_eq!(targets(&past(&[0, 2]), &cluster(|it| it[2].presence = Presence::Away)), [0; 0]);
    assert_eq!(targets(&past(&[0, 2]), &cluster(|it| it[2].presence = Presence::Lost)), [3]);
    assert_eq!(targets(&past(&[0, 9]), &plain()), [3], "volume 9 has been removed");
    assert_eq!(
        plan(&File { damaged: ids(&[2]), ..past(&[0]) }, &plain()).fetches,
        [(id(2), Purpose::Repair)]
    );
    let made_good = plan(&past(&[0, 9, 2, 3]), &plain());
    assert_eq!((made_good.fetches, made_good.drop), (vec![], None));
}

#[test]
fn sites_are_reached_and_kept() {
    let two_sites = |sound| File { need: Need { copies: 2, sites: 2, volumes: 1 }, ..file(2, sound) };
    let cabin = cluster(|it| it[2].site = Some("cabin".into()));
    assert_eq!(targets(&two_sites(&[0]), &cabin), [2]);
    assert_eq!(targets(&two_sites(&[0, 3]), &cabin), [2]);
    assert_eq!(dropped(&two_sites(&[0, 3, 2]), &cabin), Some(3));
    assert_eq!(targets(&two_sites(&[0]), &plain()), [3], "a copy at home is better than none");
    assert_eq!(plan(&two_sites(&[0, 3]), &plain()).shortfall, Some(Shortfall::TooFewSites));
}

#[test]
fn an_emptying_volume_loses_files_and_history_only_after_they_are_elsewhere() {
    let emptying = cluster(|it| it[0].duty = Duty::Emptying);
    let first = plan(&file(3, &[0, 2, 3]), &emptying);
    assert_eq!((first.fetches, first.drop, first.shortfall), (vec![(id(1), Purpose::Evacuate)], None, None));
    assert_eq!(dropped(&file(3, &[0, 2, 3, 1]), &emptying), Some(0));
    assert_eq!(dropped(&file(4, &[0, 2, 3, 1]), &emptying), None);
    let past = |copies, sound| File { past: true, ..file(copies, sound) };
    assert_eq!(dropped(&past(4, &[0, 2, 3, 1]), &emptying), Some(0));
    assert_eq!(targets(&past(1, &[0]), &emptying), [3]);
    assert_eq!((targets(&past(2, &[2]), &emptying), dropped(&past(1, &[2, 3]), &emptying)), (vec![], None));
}

#[test]
fn a_file_that_is_short_says_why() {
    let why = |file: &File, change: fn(&mut Volume)| {
        plan(file, &cluster(|it| it[2..].iter_mut().for_each(change))).shortfall
    };
    assert_eq!(why(&file(2, &[0]), |_| {}), Some(Shortfall::Copying));
    assert_eq!(why(&file(2, &[0]), |it| it.free = 1 << 20), Some(Shortfall::NoRoom));
    assert_eq!(why(&file(2, &[0]), |it| it.duty = Duty::LowSpace), Some(Shortfall::NoRoom));
    assert_eq!(why(&file(2, &[0]), |it| it.duty = Duty::Closed), Some(Shortfall::Closed));
    assert_eq!(why(&file(2, &[0]), |it| it.in_window = false), Some(Shortfall::OutsideWindow));
    assert_eq!(why(&file(2, &[2]), |it| it.in_window = false), Some(Shortfall::OutsideWindow));
    assert_eq!(why(&file(2, &[0, 2]), |it| it.presence = Presence::Away), Some(Shortfall::HolderAway));
    assert_eq!(why(&file(2, &[2, 3]), |it| it.presence = Presence::Away), Some(Shortfall::Unreachable));
    assert_eq!(why(&file(4, &[0, 2, 3]), |_| {}), Some(Shortfall::TooFewNodes));
    assert_eq!(why(&File { damaged: ids(&[0]), ..file(1, &[9]) }, |_| {}), Some(Shortfall::NoSoundCopy));
}

/// Up to seven volumes on five nodes and three sites, in any state, and a file with any copies on them.
fn situations() -> impl Strategy<Value = (Cluster, File)> {
    let volume = (0..5_u8, 0..6_u8, 0..7_u8, 0..8_u8, 0..7_u8);
    let volumes = prop::collection::vec(volume, 1..8);
    (volumes, 1..5_u8, 1..4_u8, any::<bool>()).prop_map(|(volumes, copies, sites, past)| {
        let mut cluster = Cluster::default();
        let mut file = File {
            size: 10,
            need: Need { copies, sites: sites.min(copies), volumes: 1 },
            past,
            ..File::default()
        };
        for (number, (host, presence, duty, room, copy)) in (0..).zip(volumes) {
            cluster.volumes.push(Volume {
                site: Some(format!("site {}", host % 3)),
                presence: *[Presence::Lost, Presence::Away]
                    .get(usize::from(presence))
                    .unwrap_or(&Presence::Present),
                duty: *[Duty::Closed, Duty::LowSpace, Duty::Emptying]
                    .get(usize::from(duty))
                    .unwrap_or(&Duty::Open),
                free: u64::from(room) << 37,
                ..Volume::new(id(number), node(&format!("n{host}")))
            });
            match copy {
                0..3 => file.sound.push(id(number)),
                3 => file.damaged.push(id(number)),
                4 => file.leaving.push(id(number)),
                _ => {}
            }
        }
        (cluster, file)
    })
}

/// Carries out a plan as the workers would, and says whether there was anything to do.
fn obey(file: &mut File, cluster: &Cluster) -> bool {
    let plan = plan(file, cluster);
    for (target, _) in &plan.fetches {
        assert!(!file.sound.contains(target) && cluster.volume(*target).unwrap().is_present());
        file.damaged.retain(|it| it != target);
        file.sound.push(*target);
    }
    if let Some(leaving) = plan.drop {
        assert!(plan.vouchers.iter().all(|it| file.sound.contains(it) && *it != leaving));
        let vouchers: Vec<_> = cluster.among(&plan.vouchers).collect();
        let goes = may_drop(plan.need, cluster.volume(leaving).unwrap(), &vouchers);
        assert!(goes || file.leaving.contains(&leaving), "a hopeless drop was planned");
        file.leaving.retain(|it| *it != leaving);
        file.sound.retain(|it| *it != leaving);
        file.sound.extend((!goes).then_some(leaving));
    }
    !plan.fetches.is_empty() || plan.drop.is_some()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(3000))]

    #[test]
    fn obeying_plans_comes_to_rest_and_never_leaves_a_file_worse_off((cluster, mut file) in situations()) {
        let standing = |file: &File| {
            let present: Vec<_> = cluster.among(&file.sound).filter(|it| it.is_present()).collect();
            let need = plan(file, &cluster).need;
            (nodes(&present).min(need.copies.into()), sites(&present).min(need.sites.into()))
        };
        let mut rounds = 0;
        loop {
            let before = standing(&file);
            if !obey(&mut file, &cluster) {
                break;
            }
            let after = standing(&file);
            rounds += 1;
            prop_assert!(after.0 >= before.0 && after.1 >= before.1 && rounds < 20);
        }
        prop_assert_ne!(plan(&file, &cluster).shortfall, Some(Shortfall::Copying));
    }

    #[test]
    fn no_copy_vouches_for_itself_and_the_last_one_stays((cluster, file) in situations(), copies in 0..3_u8) {
        let own = &cluster.volumes[0];
        let need = Need { copies, ..file.need };
        prop_assert!(!may_drop(need, own, &[own, own]));
    }
}
