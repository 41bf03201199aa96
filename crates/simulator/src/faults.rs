//! What goes wrong.

use covey_index::{Replace, Version};

use crate::node::{Database, change, read};
use crate::world::{Sabotage, World, note};

impl World {
    pub(crate) fn crash(&mut self, at: usize) -> Option<()> {
        self.process(at)?;
        self.nodes[at].computer.hardware().dead = true;
        Some(())
    }

    /// Has the process die in the middle of something that it does soon.
    pub(crate) fn light_fuse(&mut self, at: usize) -> Option<()> {
        self.process(at)?;
        self.nodes[at].computer.hardware().fuse = Some(self.dice.below(24));
        Some(())
    }

    /// Ends a process by a kill or by a power cut.
    pub(crate) fn die(&mut self, at: usize) {
        let power_cut = self.dice.one_in(2);
        note!(self, at, "{}", if power_cut { "LOSES POWER" } else { "IS KILLED" });
        self.count(if power_cut { "power cuts" } else { "kills" });
        self.stop(at);
        if power_cut {
            self.nodes[at].computer.hardware().disk.cut_power(&mut self.dice);
        }
        self.oracle.crashed(at, power_cut);
        self.observe(at);
    }

    fn stop(&mut self, at: usize) {
        let node = &mut self.nodes[at];
        (node.last_positions, node.process) = (node.positions(), None);
        let mut hardware = node.computer.hardware();
        (hardware.dead, hardware.fuse) = (false, None);
    }

    pub(crate) fn start(&mut self, at: usize) -> Option<()> {
        note!(self, at, "starts");
        self.nodes[at].start(self.dice.bytes(), self.log_bytes, self.now);
        if self.sabotage == Some(Sabotage::TrustReturningDisk) {
            self.publish_leftovers(at)?;
        }
        Some(())
    }

    /// Takes a backup of the database, or puts the last one back. Now and then there is none to put back.
    pub(crate) fn back_up_or_restore(&mut self, at: usize) -> Option<()> {
        self.process(at)?;
        let at = self.everyone().find(|it| self.nodes[*it].backup.is_some()).unwrap_or(at);
        let lost = self.dice.one_in(5).then(Database::new);
        let Some(backup) = self.nodes[at].backup.take().or(lost) else {
            note!(self, at, "is backed up");
            self.nodes[at].backup = Some(self.nodes[at].database.backup());
            return Some(());
        };
        note!(self, at, "HAS ITS DATABASE RESTORED OR LOST");
        self.count("restores");
        self.stop(at);
        self.nodes[at].database = backup;
        self.start(at);
        self.oracle.restored(at, &self.nodes);
        Some(())
    }

    pub(crate) fn partition(&mut self, at: usize) -> Option<()> {
        let mend = self.nodes.iter().any(|node| node.side != 0) && !self.dice.one_in(3);
        for node in self.everyone() {
            self.nodes[node].side = usize::from(!mend && (node == at || self.dice.one_in(4)));
        }
        note!(self, at, "SIDES ARE {:?}", self.nodes.iter().map(|node| node.side).collect::<Vec<_>>());
        self.count("partitions");
        Some(())
    }

    pub(crate) fn set_clock(&mut self, at: usize) -> Option<()> {
        let skew = self.dice.choose([7, 3600, 40 * 86_400, 20 * 365 * 86_400]) * self.dice.choose([1, -1]);
        note!(self, at, "HAS A CLOCK THAT IS OFF BY {skew}s");
        self.nodes[at].skew = skew;
        Some(())
    }

    pub(crate) fn rot(&mut self, at: usize) -> Option<()> {
        let files = self.nodes[at].computer.hardware().disk.list();
        let file = self.dice.pick(files)?;
        let rotten = self.nodes[at].computer.hardware().disk.rot(file.number, self.dice.number() as u8)?;
        note!(self, at, "ROTS at {}", file.path);
        self.count("rots");
        self.oracle.rotted(at, &file, rotten);
        Some(())
    }

    pub(crate) fn fill_disk(&mut self, at: usize) -> Option<()> {
        let at = self.everyone().find(|it| self.nodes[*it].computer.hardware().full).unwrap_or(at);
        let full = !self.nodes[at].computer.hardware().full;
        note!(self, at, "{}", if full { "HAS A FULL DISK" } else { "has room again" });
        self.nodes[at].computer.hardware().full = full;
        Some(())
    }

    pub(crate) fn unplug_disk(&mut self, at: usize) -> Option<()> {
        let at = self.everyone().find(|it| self.nodes[*it].computer.hardware().missing).unwrap_or(at);
        let missing = !self.nodes[at].computer.hardware().missing;
        note!(self, at, "{}", if missing { "LOSES ITS DISK" } else { "has its disk back" });
        self.nodes[at].computer.hardware().missing = missing;
        self.process(at)?.tended = [0; 2];
        Some(())
    }

    fn publish_leftovers(&mut self, at: usize) -> Option<()> {
        self.catch_up(at)?;
        let (index, files) = (self.index(at)?, self.nodes[at].computer.hardware().disk.list());
        for file in files.into_iter().filter(|file| file.is_plain()) {
            let path = file.path.parse().ok()?;
            let past = read(&index, |view| view.find_past(&path, |past| past.kept));
            if let Some(past) = past.filter(|_| !read(&index, |view| view.slot(&path)).exists()) {
                let version = Version { modified: file.modified, ..past.version };
                change(&index, move |txn| txn.put(txn.slot(&path)?, &version, Replace::Nothing))?;
            }
        }
        Some(())
    }
}
