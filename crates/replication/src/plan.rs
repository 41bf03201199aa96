//! Which volumes should fetch a file: a pure function of what the leader knows.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use covey_model::{NodeId, VolumeId};

/// What a volume can be used for just now.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    /// Away for so long that its copies are made again elsewhere.
    Lost,
    /// Away, but its copies still count.
    Away,
    /// Its copies can be read, but it takes no more.
    Readable,
    Writable,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Volume {
    pub(crate) id: VolumeId,
    pub(crate) node: NodeId,
    pub(crate) standing: Standing,
    pub(crate) free: u64,
    /// Copies that its node has been given and has not finished.
    pub(crate) queued: usize,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct File {
    pub(crate) size: u64,
    pub(crate) wanted: u8,
    pub(crate) sound: Vec<VolumeId>,
    pub(crate) damaged: Vec<VolumeId>,
    /// Where other files with the same bytes are. Looked up only for a file with no sound copy.
    pub(crate) stand_ins: Vec<VolumeId>,
    /// Where its previous version is. Going there again keeps the file in the folders that had it.
    pub(crate) familiar: Vec<VolumeId>,
    /// Where copying it has just failed.
    pub(crate) failed: Vec<VolumeId>,
}

/// The volumes that should fetch `file` now. Each is on a node with no sound copy, except that a
/// damaged copy is always mended where it is.
pub(crate) fn targets<'a>(file: &File, volumes: &'a [Volume]) -> Vec<&'a Volume> {
    let holders = volumes.iter().filter(|volume| file.sound.contains(&volume.id));
    let is_source = |it: &Volume| {
        it.standing >= Standing::Readable && (file.sound.contains(&it.id) || file.stand_ins.contains(&it.id))
    };
    if file.size > 0 && !volumes.iter().any(is_source) {
        return Vec::new();
    }
    let mut covered: BTreeSet<_> =
        holders.filter(|it| it.standing > Standing::Lost).map(|it| &it.node).collect();
    let usable = |volume: &&Volume| match volume.standing {
        Standing::Writable => true,
        standing => standing == Standing::Readable && file.damaged.contains(&volume.id),
    };
    let mut candidates: Vec<_> = volumes.iter().filter(usable).collect();
    candidates.sort_by_key(|volume| {
        let among = |list: &[VolumeId]| list.contains(&volume.id);
        let doubtful = among(&file.failed) || volume.free < file.size;
        (
            doubtful,
            !among(&file.damaged),
            !among(&file.familiar),
            volume.queued,
            Reverse(volume.free),
            volume.id,
        )
    });
    candidates.retain(|volume| {
        let short = covered.len() < file.wanted.into();
        (short && covered.insert(&volume.node)) || file.damaged.contains(&volume.id)
    });
    candidates
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: u8) -> VolumeId {
        VolumeId::from_bytes([number; 16])
    }

    /// Volumes 0 and 1 are on node `a`, 2 on `b` and 3 on `c`; later ones have more room.
    fn plan(file: &File, standings: [Standing; 4]) -> Vec<u8> {
        let volume = |(number, node): (u8, &str)| Volume {
            id: id(number),
            node: node.parse().unwrap(),
            standing: standings[usize::from(number)],
            free: 100 + u64::from(number),
            queued: 0,
        };
        let volumes: Vec<_> = (0..).zip(["a", "a", "b", "c"]).map(volume).collect();
        targets(file, &volumes).iter().map(|volume| volume.id.as_bytes()[0]).collect()
    }

    #[test]
    fn copies_go_to_other_nodes_up_to_the_policy() {
        use Standing::*;
        let file = File { size: 10, wanted: 2, sound: vec![id(0)], ..File::default() };
        assert_eq!(plan(&file, [Writable; 4]), [3]);
        assert_eq!(plan(&File { wanted: 16, ..file.clone() }, [Writable; 4]), [3, 2]);
        assert_eq!(plan(&File { sound: vec![id(0), id(1)], ..file.clone() }, [Writable; 4]), [3]);
        assert_eq!(plan(&File { familiar: vec![id(2)], ..file.clone() }, [Writable; 4]), [2]);
        assert_eq!(plan(&File { failed: vec![id(3)], ..file.clone() }, [Writable; 4]), [2]);
        assert_eq!(plan(&file, [Readable, Writable, Writable, Readable]), [2]);
        assert_eq!(
            plan(&File { sound: vec![], stand_ins: vec![id(0)], ..file.clone() }, [Writable; 4]),
            [3, 2]
        );
        assert_eq!(plan(&file, [Away, Away, Writable, Writable]), [0; 0], "there is nothing to copy from");
    }

    #[test]
    fn an_absent_copy_counts_until_it_is_lost_and_a_damaged_one_is_mended() {
        use Standing::*;
        let file = File { size: 10, wanted: 2, sound: vec![id(0), id(2)], ..File::default() };
        assert_eq!(plan(&file, [Writable, Writable, Away, Writable]), [0; 0]);
        assert_eq!(plan(&file, [Writable, Writable, Lost, Writable]), [3]);
        assert_eq!(plan(&File { sound: vec![id(0)], damaged: vec![id(2)], ..file }, [Writable; 4]), [2]);
    }
}
