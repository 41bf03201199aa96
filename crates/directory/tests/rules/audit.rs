//! What must hold for every command of every script, whatever else the script expects.

mod runs;

use std::collections::BTreeMap;

use covey_directory::limits::{
    LIVE_SESSIONS, RETAINED_SESSIONS, SESSION_RESERVE_BYTES, WORKER_SESSIONS, WORKERS,
};
use covey_directory::{Cell, Code, Device, Evaluated, Identity, Join, Role, RowSet};

pub(crate) use self::runs::confined;
use crate::rows::{Authority, Session, decode, family};
use crate::words::{Checked, ensure};

pub(crate) type Store = BTreeMap<String, Vec<u8>>;

/// The families that count against a ceiling.
const COUNTED: [&str; 11] =
    ["device", "cell", "hint", "join", "outbox", "receipt", "worker", "grant", "run", "slot", "queue"];

/// 12 bytes, and the row's family, name and value.
pub(crate) fn cost(key: &str, value: &[u8]) -> u64 {
    let name = key.splitn(3, '/').nth(2).unwrap_or_default();
    (12 + family(key).len() + name.len() + value.len()) as u64
}

pub(crate) fn under<'a>(store: &'a Store, prefix: &str) -> Vec<(&'a String, &'a Vec<u8>)> {
    store.range(prefix.to_owned()..).take_while(|(key, _)| key.starts_with(prefix)).collect()
}

/// Checks one command's writes against the rows that it was given.
pub(crate) fn step(rows: &RowSet, evaluated: &Evaluated, is_purge: bool) -> Checked {
    let Evaluated { answer, writes, .. } = evaluated;
    ensure(answer.code == Code::Ok || answer.recorded || writes.is_empty(), || {
        "a refusal that was not recorded wrote rows".into()
    })?;
    for (key, new) in writes {
        let Some(old) = rows.get(key) else {
            ensure(is_purge && new.is_none(), || format!("{key} was written and not declared"))?;
            continue;
        };
        match (old, new) {
            (_, None) => {
                let may_go = is_purge || ["receipt", "outbox", "hint", "queue"].contains(&family(key));
                ensure(may_go, || format!("{key} was deleted"))?;
            }
            (Some(old), Some(new)) => only_forwards(key, old, new)?,
            (None, Some(_)) => {}
        }
        if answer.code != Code::Ok {
            let is_kept = only_sessions_differ(key, old.as_deref(), new.as_deref())?;
            ensure(is_kept, || format!("a refusal changed {key}"))?;
        }
    }
    Ok(())
}

fn only_forwards(key: &str, old: &[u8], new: &[u8]) -> Checked {
    let holds = match family(key) {
        "cell" => {
            let (old, new) = (decode::<Cell>(old)?, decode::<Cell>(new)?);
            let is_same_holder = new.lease.holder() == old.lease.holder();
            let stays_released = old.lease.expires != 0 || (new.lease.expires == 0 && new.head == old.head);
            let was_taken = old.lease.fence.checked_add(1) == Some(new.lease.fence) && new.head == old.head;
            (is_same_holder && stays_released) || was_taken
        }
        "identity" => {
            let (old, new) = (decode::<Identity>(old)?, decode::<Identity>(new)?);
            let retire_at = |identity: &Identity| identity.rotation.as_ref().and_then(|it| it.retire_at);
            let stays_retired = retire_at(&old).is_none() || retire_at(&old) == retire_at(&new);
            let rises = new.version >= old.version && new.ceiling >= old.ceiling;
            rises && stays_retired && (new.root, &new.account) == (old.root, &old.account)
        }
        "authority" => {
            let (old, new) = (decode::<Authority>(old)?, decode::<Authority>(new)?);
            new.role == old.role && new.revoked >= old.revoked
        }
        "device" => decode::<Device>(new)?.revoked >= decode::<Device>(old)?.revoked,
        "session" => {
            let (old, new) = (decode::<Session>(old)?, decode::<Session>(new)?);
            old.last.is_some() && new.sequence == old.sequence + 1
        }
        "join" => {
            let (old, new) = (decode::<Join>(old)?, decode::<Join>(new)?);
            let is_kept = old.decision.is_none() || new.decision == old.decision;
            is_kept && (old.outcome.is_none() || new.outcome == old.outcome)
        }
        "run" => runs::run_goes_forwards(&decode(old)?, &decode(new)?),
        "worker" => runs::worker_goes_forwards(&decode(old)?, &decode(new)?),
        "grant" => false,
        _ => true,
    };
    ensure(holds, || format!("{key} went backwards"))
}

fn only_sessions_differ(key: &str, old: Option<&[u8]>, new: Option<&[u8]>) -> Checked<bool> {
    Ok(match (family(key), old, new) {
        ("session" | "recent", _, Some(_)) => true,
        ("identity", Some(old), Some(new)) => {
            let uncounted = |row| Identity { live_sessions: 0, retained_sessions: 0, ..row };
            uncounted(decode(old)?) == uncounted(decode(new)?)
        }
        ("authority", Some(old), Some(new)) => {
            decode::<Authority>(old)?.revoked == decode::<Authority>(new)?.revoked
        }
        _ => false,
    })
}

/// Counts every identity's rows afresh, and compares that with its own figures.
pub(crate) fn books(store: &Store, now: u64) -> Checked {
    for (_, value) in under(store, "identity/") {
        let identity: Identity = decode(value)?;
        // Nobody keeps the books of an identity that is being purged.
        if !identity.is_gone(now) {
            recount(store, &identity)?;
            runs::recount(store, identity.root.identity())?;
        }
    }
    Ok(())
}

fn recount(store: &Store, identity: &Identity) -> Checked {
    let id = identity.root.identity();
    let rows = |family: &str| under(store, &format!("{family}/{id}/"));
    let bytes: u64 = COUNTED.into_iter().flat_map(rows).map(|(key, value)| cost(key, value)).sum();
    let (mut live, mut retained) = (0, 0);
    for (key, value) in rows("authority") {
        let authority: Authority = decode(value)?;
        let (mut open, mut ids) = (0, 0);
        for (key, value) in under(store, &format!("{}/", key.replacen("authority", "session", 1))) {
            ensure(cost(key, value) <= SESSION_RESERVE_BYTES, || format!("{key} outgrew its reserve"))?;
            open += u32::from(!authority.revoked && decode::<Session>(value)?.last.is_some());
            ids += 1;
        }
        let (open, own) = if authority.role == Role::Worker { (0, ids) } else { (open, 0) };
        let agrees = (open, own) == (authority.live_sessions, authority.worker_sessions);
        ensure(agrees && own <= WORKER_SESSIONS, || format!("{key} miscounts its sessions"))?;
        (live, retained) = (live + open, retained + ids - own);
    }
    let counted = (bytes, rows("device").len() as u32, live, retained);
    // A script may set the count to its limit.
    let workers = rows("worker").len() as u32;
    ensure([workers, WORKERS].contains(&identity.workers), || format!("there are {workers} workers"))?;
    let kept = (identity.bytes, identity.devices, identity.live_sessions, identity.retained_sessions);
    ensure(counted == kept && live <= LIVE_SESSIONS && counted.3 <= RETAINED_SESSIONS, || {
        format!("bytes, devices, live and retained sessions are {counted:?}, and on the books {kept:?}")
    })
}
