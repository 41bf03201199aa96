//! Bytes that the drive needs stay on some disk, unless the world itself destroys them.

use std::time::Duration;

use covey_model::{Body, Digest};

use super::{Breach, Oracle, Promise, ensure};
use crate::disk::Listed;
use crate::node::Node;
use crate::world::{Trace, WRITEBACK};

impl Oracle {
    pub(crate) fn files(&self, at: usize) -> &[Listed] {
        &self.nodes[at].files
    }

    /// Grows whenever a file on the node's disk comes, goes or changes.
    pub(crate) fn disk_changes(&self, at: usize) -> u64 {
        self.nodes[at].listings
    }

    fn all_files(&self) -> impl Iterator<Item = &Listed> {
        self.nodes.iter().flat_map(|watch| &watch.files)
    }

    /// Whether any disk has these bytes under a name that leads to them. An upload that was never
    /// published, or whose version is forgotten, has none.
    pub(crate) fn survives(&self, digest: Digest) -> bool {
        let is_named = |file: &Listed| {
            let mut bodies = self.records.values().filter(|it| !it.forgotten).map(|it| it.body);
            file.is_plain() || bodies.any(|body| body.content.sha256 == digest && names(file, body))
        };
        self.all_files().any(|file| file.digest == digest && is_named(file))
    }

    /// Whether a good copy of `body` is left, or a plain file that can stand in for one. Only plain files
    /// are taken in anew after a restore; a copy in history whose row went with the database stays unknown.
    pub(crate) fn can_be_found(&self, body: Body) -> bool {
        self.nodes.iter().any(|watch| {
            let mut good = watch.files.iter().filter(|file| file.digest == body.content.sha256);
            // Rot that was renamed by hand becomes a file. Renamed back, it is the damaged copy that it was.
            let is_rot_in_place = |file: &Listed| {
                let mut here = watch.live.iter().filter(|(key, _)| key.0.as_str() == file.path);
                here.any(|(_, it)| self.rotten.get(&file.digest) == Some(&it.content.sha256))
            };
            good.any(|file| {
                (file.is_plain() && !is_rot_in_place(file)) || (names(file, body) && !watch.restored)
            })
        })
    }

    pub(crate) fn rotted(&mut self, at: usize, file: &Listed, rotten: Digest) {
        self.harmed.insert(file.digest, self.now);
        self.unadopted.remove(&file.digest);
        self.rotten.entry(rotten).or_insert(file.digest);
        // Nobody can know what a file should have been that rots before it was ever read.
        let placed = &mut self.nodes[at].placed;
        if placed.contains(&(file.path.clone(), file.digest)) {
            placed.push((file.path.clone(), rotten));
        }
    }

    pub(crate) fn crashed(&mut self, at: usize, power_cut: bool) {
        self.nodes[at].interrupted = true;
        if power_cut {
            self.blame = Some((self.now.saturating_sub(WRITEBACK), Promise::Durable));
        }
    }

    /// Says that this step destroys a copy on the strength of answers that were asked for at `since`. No
    /// rule can guard against the other copies being destroyed while those answers are on their way.
    pub(crate) fn relies_on_what_was_true_at(&mut self, since: Duration) {
        self.blame = Some((since, Promise::LastCopyStays));
    }

    pub(crate) fn acknowledged(&mut self, body: Body, holders: &[usize]) {
        let digest = body.content.sha256;
        let lacking = holders.iter().find(|at| self.files(**at).iter().all(|file| file.digest != digest));
        if let Some(at) = lacking.filter(|_| !self.harmed.contains_key(&digest)) {
            self.report(Breach::new(Promise::Durable, format!("{digest:.4} is not on n{at}")));
        }
    }

    pub(crate) fn served(&mut self, body: Body, bytes: &[u8]) {
        if Digest::of(bytes) != body.content.sha256 {
            let what = format!("other bytes were served for {:.4}", body.content.sha256);
            self.report(Breach::new(Promise::BadBytesStop, what));
        }
    }

    pub(super) fn observe_disk(&mut self, at: usize, node: &Node, trace: &mut Trace) -> Result<(), Breach> {
        let (hardware, watch) = (node.computer.hardware(), &mut self.nodes[at]);
        if std::mem::replace(&mut watch.disk_changes, hardware.disk.changes) == hardware.disk.changes {
            return Ok(());
        }
        let before = std::mem::replace(&mut watch.files, hardware.disk.list());
        for (sign, these, those) in [('-', &before, &watch.files), ('+', &watch.files, &before)] {
            for Listed { path, digest, modified, .. } in these.iter().filter(|file| !those.contains(file)) {
                watch.listings += 1;
                trace.line(format_args!("{:12}n{at} disk {sign} {path:.28} {digest:.4} {modified}", ""));
            }
        }
        before.iter().try_for_each(|file| self.check_loss(at, file))
    }

    fn check_loss(&self, at: usize, file: &Listed) -> Result<(), Breach> {
        let digest = file.digest;
        if self.all_files().any(|other| other.digest == digest) {
            return Ok(());
        }
        let records = || self.records.values().filter(|record| record.body.content.sha256 == digest);
        let needed = self.unadopted.contains(&digest)
            || records().any(|it| {
                it.body.content.size > 0 && !it.forgotten && it.end.as_ref().is_none_or(|end| end.kept)
            });
        let needed = needed && (file.is_plain() || records().any(|it| names(file, it.body)));
        let (since, promise) = self.blame.unwrap_or((self.now, Promise::LastCopyStays));
        // Once a file has lost its own copies, that another happens to have the same bytes is only luck.
        let twins = records().any(|one| records().any(|other| one.body != other.body));
        let excused = self.harmed.get(&digest).is_some_and(|harmed| *harmed >= since || twins)
            || (promise == Promise::LastCopyStays
                && self.last_restore.is_some_and(|restore| restore > since));
        ensure!(!needed || excused, promise, "n{at} had the last copy of {digest:.4}, at {:.28}", file.path);
        Ok(())
    }
}

/// Whether one of Covey's own files is named after `body`.
fn names(file: &Listed, body: Body) -> bool {
    file.path.ends_with(&format!("-{:016x}", body.born))
}
