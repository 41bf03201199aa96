//! Why a file does not have its copies.

use std::fmt;

use super::{Cluster, File};

/// Why a file is short of copies, the gravest reason first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortfall {
    /// Every copy is damaged or gone.
    NoSoundCopy,
    /// Every sound copy is on a volume that is away.
    Unreachable,
    /// The policy asks for more nodes than have a volume.
    TooFewNodes,
    /// The policy asks for more sites than have a volume.
    TooFewSites,
    /// The volumes that could take it are too full.
    NoRoom,
    /// The volumes that could take it are read-only, or their nodes in maintenance.
    Closed,
    /// A node that must send or receive it is outside its daily window.
    OutsideWindow,
    /// A volume that has it, or could take it, is away.
    HolderAway,
    /// Nothing is in the way.
    Copying,
}

impl Shortfall {
    /// A name for programs.
    pub fn code(self) -> &'static str {
        match self {
            Self::NoSoundCopy => "no_sound_copy",
            Self::Unreachable => "unreachable",
            Self::TooFewNodes => "too_few_nodes",
            Self::TooFewSites => "too_few_sites",
            Self::NoRoom => "no_room",
            Self::Closed => "closed",
            Self::OutsideWindow => "outside_window",
            Self::HolderAway => "holder_away",
            Self::Copying => "copying",
        }
    }
}

/// The cause and its remedy.
impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoSoundCopy => "every copy is damaged or gone; restore an earlier version or a backup",
            Self::Unreachable => "every sound copy is on a node or disk that is away; bring one back",
            Self::TooFewNodes => "too few nodes have a volume to hold them; add one, or lower the policy",
            Self::TooFewSites => {
                "too few sites have a volume to hold them; give the nodes their sites, or lower the policy"
            }
            Self::NoRoom => "no other volume has room; free some space or add a volume",
            Self::Closed => "the other volumes are read-only or in maintenance; open one",
            Self::OutsideWindow => "a node is outside its daily window; copying goes on when that opens",
            Self::HolderAway => "a node or disk is away; bring it back, or replace it",
            Self::Copying => "the copies are being made",
        })
    }
}

/// Why the file cannot be read for copying now.
pub(super) fn of_sources(file: &File, cluster: &Cluster) -> Option<Shortfall> {
    let sources =
        || [&file.sound, &file.leaving, &file.stand_ins].into_iter().flat_map(|it| cluster.among(it));
    if file.size == 0 || sources().any(|it| it.is_present() && it.in_window) {
        None
    } else if sources().any(|it| it.is_present()) {
        Some(Shortfall::OutsideWindow)
    } else {
        Some(if sources().next().is_some() { Shortfall::Unreachable } else { Shortfall::NoSoundCopy })
    }
}
