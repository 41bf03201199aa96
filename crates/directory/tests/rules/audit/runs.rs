//! What must hold for workers and runs.

use std::collections::BTreeSet;

use covey_directory::{Cell, Command, DeviceId, IdentityId, Role, RowSet, Run, RunStatus, Worker};

use super::{Store, under};
use crate::rows::{Authority, Slot, decode, family};
use crate::words::{Checked, ensure};

/// No revision is claimed twice, and a run that has ended stays as it is.
pub(super) fn run_goes_forwards(old: &Run, new: &Run) -> bool {
    use RunStatus::{Cancelled, Claimed, Finished, Pending};
    let (was, is) = (&old.order, &new.order);
    let is_next = is.run.revision == was.run.revision + 1 && is.run.cell == was.run.cell;
    match (old.status, new.status) {
        (Pending | Claimed, Pending) => is_next && is.parent == was.parent && new.fence.is_none(),
        (Pending, Claimed) => is == was && new.fence == was.expected.fence.checked_add(1),
        (Pending | Claimed, Cancelled) | (Claimed, Finished) => is == was && new.fence == old.fence,
        _ => false,
    }
}

pub(super) fn worker_goes_forwards(old: &Worker, new: &Worker) -> bool {
    let is_same_loan = (&new.certificate, &new.shelves) == (&old.certificate, &old.shelves);
    is_same_loan
        && new.revoked >= old.revoked
        && matches!(new.incarnation.checked_sub(old.incarnation), Some(0 | 1))
}

/// Checks what a worker's command is about to write: its own rows, and those of a child that was assigned to it.
pub(crate) fn confined(store: &Store, command: &Command, actor: DeviceId, writes: &RowSet) -> Checked {
    let id = command.identity;
    let row = |family: &str, name: &str| store.get(&format!("{family}/{id}/{name}"));
    let Some(worker) = row("worker", &actor.to_string()) else { return Ok(()) };
    let lent = decode::<Worker>(worker)?.certificate.loan.cells;
    for (key, new) in writes {
        let name = key.splitn(3, '/').nth(2).unwrap_or_default();
        let is_allowed = match family(key) {
            "identity" => true,
            "authority" | "session" | "worker" | "queue" => name.starts_with(&actor.to_string()),
            "run" => decode::<Run>(row("run", name).ok_or("a worker made a run")?)?.order.run.target == actor,
            "cell" | "hint" | "slot" => {
                let slot: Slot = decode(row("slot", name).ok_or("a worker wrote a cell that has no run")?)?;
                let old: Cell = decode(row("cell", name).ok_or("a worker made a cell")?)?;
                let new = new.as_ref().filter(|_| family(key) == "cell").map(|it| decode::<Cell>(it));
                let moves_head = new.transpose()?.is_some_and(|new| new.head != old.head);
                let is_child = !lent.contains(name) && old.parent.is_some_and(|it| lent.contains(&it));
                is_child && slot.run.target == actor && (slot.hold.is_some() || !moves_head)
            }
            _ => false,
        };
        ensure(is_allowed, || format!("a worker wrote {key}"))?;
    }
    Ok(())
}

/// Each active run has its cell's slot and a place in its worker's queue, and nothing else has either.
pub(super) fn recount(store: &Store, id: IdentityId) -> Checked {
    let rows = |family: &str| under(store, &format!("{family}/{id}/"));
    let (mut slots, mut queue) = (Vec::new(), BTreeSet::new());
    for (_, value) in rows("run") {
        let run: Run = decode(value)?;
        if run.is_active() {
            queue.insert(format!("queue/{id}/{}/{}", run.order.run.target, run.order.run.id));
            slots.push((format!("slot/{id}/{}", run.order.run.cell), run.order.run, run.fence));
        }
    }
    slots.sort_by(|one, other| one.0.cmp(&other.0));
    let mut kept = Vec::new();
    for (key, value) in rows("slot") {
        match decode(value)? {
            Slot { run, active: true, hold, .. } => kept.push((key.clone(), run, hold)),
            Slot { hold, receipt, .. } => {
                ensure(hold.is_none() && receipt.is_none(), || format!("{key} outlasts its run"))?;
            }
        }
    }
    ensure(slots == kept, || format!("the active runs are {slots:?}, and the slots {kept:?}"))?;
    ensure(rows("queue").into_iter().map(|it| it.0).eq(&queue), || format!("the queues are not {queue:?}"))?;
    for (key, value) in rows("authority") {
        let Authority { role, revoked, .. } = decode(value)?;
        let worker = store.get(&key.replacen("authority", "worker", 1)).map(|it| decode::<Worker>(it));
        let agrees = worker.transpose()?.map(|it| it.revoked) == (role == Role::Worker).then_some(revoked);
        ensure(agrees, || format!("{key} and its worker differ"))?;
    }
    Ok(())
}
