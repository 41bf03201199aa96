//! The end of every run: the faults stop, and the cluster must put itself right with nobody's help.

use std::time::Duration;

use covey_index::{CopyState, Index};
use covey_model::Timing;

use crate::gossip::tree;
use crate::housekeeping::Wanted;
use crate::node::read;
use crate::oracle::{Breach, Promise, ensure};
use crate::world::World;

/// Far more than any cluster needs.
const ROUNDS: usize = 30;
/// The longest run of chores, each left by the last, that changes neither a row nor a file.
const CHORES_IN_A_ROW: usize = 3;
const STEPS_IN_A_ROUND: usize = 3000;

impl World {
    /// Clocks stay as wrong as they are.
    pub(crate) fn heal(&mut self) -> Result<(), Breach> {
        self.trace.line(format_args!("------- the faults end"));
        self.loss = None;
        for at in self.everyone() {
            self.nodes[at].side = 0;
            let mut hardware = self.nodes[at].computer.hardware();
            (hardware.fuse, hardware.full, hardware.missing) = (None, false, false);
            drop(hardware);
            match self.process(at) {
                Some(process) => process.tended = [0; 2],
                None => self.step(|world| world.start(at))?,
            }
        }
        let mut checked = false;
        for round in 0..ROUNDS {
            let before = self.fingerprint();
            self.now += Timing::default().lease_renew;
            self.work_off(STEPS_IN_A_ROUND)?;
            let thorough = std::mem::take(&mut checked) || round == 0;
            for at in self.everyone().filter(|_| thorough) {
                self.step(|world| world.rescan(at))?;
                self.step(|world| world.scrub(at))?;
                self.step(|world| world.begin_purge(at))?;
            }
            self.step(|world| world.lead(0))?;
            let idle = self.work_off(STEPS_IN_A_ROUND)?;
            if idle && self.fingerprint() == before && self.has_one_leader() {
                // The scheduled passes come round again only if something is still amiss.
                match self.check_convergence() {
                    Err(_) if !thorough => checked = true,
                    Err(_) if self.finish_chores()? => {}
                    verdict => return verdict,
                }
            }
        }
        ensure!(self.has_one_leader(), Promise::Converges, "the nodes do not agree on one leader");
        Err(Breach::new(
            Promise::Converges,
            format!("the cluster is still busy after {:?}", Duration::from_secs(self.now.as_secs())),
        ))
    }

    /// A real keeper wakes its scanner for each new chore, while here only a changed row does. Says
    /// whether anything came of them.
    fn finish_chores(&mut self) -> Result<bool, Breach> {
        let before = self.fingerprint();
        for at in self.everyone() {
            (0..CHORES_IN_A_ROW).try_for_each(|_| self.step(|world| world.do_chores(at)))?;
        }
        Ok(self.fingerprint() != before)
    }

    fn fingerprint(&self) -> Vec<impl PartialEq + use<>> {
        let of = |at| (self.index(at).map(|it| it.committed().head.digest), self.oracle.disk_changes(at));
        self.everyone().map(of).collect()
    }

    fn has_one_leader(&self) -> bool {
        let leader = |at: usize| self.nodes[at].process.as_ref().and_then(|it| it.lease.leader(self.now));
        self.everyone().any(|at| self.leads(at)) && self.everyone().all(|at| leader(at) == leader(0))
    }

    fn check_convergence(&self) -> Result<(), Breach> {
        let indexes: Vec<Index> = self.everyone().filter_map(|at| self.index(at)).collect();
        let (head, shown) = (indexes[0].committed().head, read(&indexes[0], tree));
        for (at, index) in indexes.iter().enumerate().skip(1) {
            let theirs = index.committed().head;
            let same =
                (theirs.digest, theirs.files, theirs.folders) == (head.digest, head.files, head.folders);
            ensure!(same && read(index, tree) == shown, Promise::Converges, "n0 and n{at} differ");
        }
        ensure!(head.contested == 0, Promise::Converges, "a conflict is unresolved");
        let wanted = read(&indexes[0], Wanted::all);
        self.oracle.check_outcome(&wanted)?;
        for at in self.everyone() {
            for file in self.oracle.files(at).iter().filter(|file| file.is_plain()) {
                let here = wanted.iter().find(|it| it.live && it.path.as_str() == file.path);
                let meant = here.map(|it| it.body.content.sha256);
                // A damaged copy stays for as long as there is no better.
                let fits = meant.is_some_and(|it| it == file.digest || !self.oracle.survives(it));
                ensure!(fits, Promise::PlainFiles, "n{at} has stray bytes at {}", file.path);
            }
        }
        wanted.iter().try_for_each(|wanted| self.check_copies(&indexes[0], wanted))
    }

    fn check_copies(&self, index: &Index, wanted: &Wanted) -> Result<(), Breach> {
        let Wanted { path, body, modified, live, copies } = wanted;
        let (digest, mut holders) = (body.content.sha256, Vec::new());
        for at in self.everyone() {
            let state =
                copies.iter().find(|copy| copy.volume == self.nodes[at].volume).map(|copy| copy.state);
            ensure!(state != Some(CopyState::Leaving), Promise::Converges, "{digest:.4} never leaves n{at}");
            if state == Some(CopyState::Held) {
                let mut good = self.oracle.files(at).iter().filter(|file| file.digest == digest);
                let there = good.any(|file| {
                    !live
                        || (file.path == path.as_str()
                            && (file.modified == *modified || self.oracle.was_touched(at, file)))
                });
                ensure!(
                    there,
                    Promise::PlainFiles,
                    "n{at} is said to hold {digest:.4} of {path}, but does not"
                );
                holders.push(at);
            }
        }
        // How the last copy went was judged when it did.
        if !self.oracle.can_be_found(*body) {
            return Ok(());
        }
        let Some(need) = self.need_of_live(index, *body) else {
            let readable = !holders.is_empty() || body.content.size == 0 || self.has_stand_in(index, wanted);
            ensure!(readable, Promise::Undoable, "{digest:.4} of {path} cannot be restored");
            return Ok(());
        };
        let due = usize::from(need.copies).min(self.nodes.len());
        let spread = need.sites < 2 || holders.iter().any(|at| at % 2 != holders[0] % 2);
        ensure!(
            holders.len() == due && spread,
            Promise::Converges,
            "{path} is on {holders:?} and needs {need:?}"
        );
        Ok(())
    }

    fn has_stand_in(&self, index: &Index, wanted: &Wanted) -> bool {
        read(index, |view| view.copies_of_content(wanted.body.content))
            .iter()
            .any(|it| it.state == CopyState::Held)
    }
}
