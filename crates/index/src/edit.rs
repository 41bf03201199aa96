//! Changing the namespace. Each change removes only versions that this node holds, so whatever was
//! written elsewhere in the meantime survives it.

use covey_model::{Content, DrivePath};

use crate::row::{Kind, Row, State};
use crate::{Fate, IndexError, Sibling, Slot, Txn, Version};

/// Which of a path's live versions a new one replaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replace {
    /// What this node shows there.
    Shown,
    /// Those with this content: what a file on a volume held before it was edited.
    Content(Content),
    /// None. Where that makes a conflict, both sides stay.
    Nothing,
}

impl Txn<'_> {
    /// Writes a version at `slot`, which must have been read in this change and not written since.
    pub fn put(&mut self, slot: Slot, version: &Version, replace: Replace) -> Result<(), IndexError> {
        let replaced = slot.siblings().iter().filter(|sibling| match replace {
            Replace::Shown => slot.shows(sibling),
            Replace::Content(content) => sibling.version.content() == Some(content),
            Replace::Nothing => false,
        });
        let (mut causal, mut placed) = (slot.causal.clone(), self.now());
        for old in replaced {
            causal.remove(old.dot);
            // A new date or property leaves the same bytes live, and so nothing for history to keep.
            if old.version.body == version.body {
                placed = placed.min(old.version.placed);
            } else {
                self.remember(&slot.path, old.dot, old.version.clone(), Fate::Replaced)?;
            }
        }
        self.note_put(&slot, version);
        let version = Version { placed, ..version.clone() };
        causal.add(self.value(slot.causal.live().map(|(_, value)| value.stamp).max(), &version));
        self.write_entry(slot, causal)
    }

    /// Removes what is shown at `path`. A folder stays in view for as long as it has contents.
    pub fn remove(&mut self, path: &DrivePath, fate: Fate) -> Result<(), IndexError> {
        // A loser that is still here would otherwise come into view in place of what was removed.
        self.resolve(path)?;
        let slot = self.slot(path)?;
        self.note_removal(&slot, fate);
        let mut causal = slot.causal.clone();
        for Sibling { dot, version, .. } in slot.siblings() {
            causal.remove(*dot);
            self.remember(path, *dot, version.clone(), fate)?;
        }
        if causal == slot.causal { Ok(()) } else { self.write_entry(slot, causal) }
    }

    /// Turns the losing versions at `path` into conflict copies beside it.
    pub fn resolve(&mut self, path: &DrivePath) -> Result<(), IndexError> {
        let slot = self.slot(path)?;
        let mut causal = slot.causal.clone();
        for loser in slot.losers() {
            let (path, copy) = slot.conflict_copy(loser);
            self.write_row(Row { kind: Kind::ENTRY, key: path.as_str().into(), state: State::Causal(copy) })?;
            self.remember(&slot.path, loser.dot, loser.version.clone(), Fate::Moved)?;
            causal.remove(loser.dot);
        }
        if causal == slot.causal { Ok(()) } else { self.write_entry(slot, causal) }
    }

    /// Resolves the conflicts at up to `limit` paths.
    pub fn resolve_some(&mut self, limit: u32) -> Result<(), IndexError> {
        self.contested(limit)?.iter().try_for_each(|slot| self.resolve(&slot.path))
    }
}
