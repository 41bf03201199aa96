//! Drawn lines about workers and runs.

use super::{Dice, shown};
use crate::script::Script;
use crate::words::Checked;

const WORKERS: [&str; 3] = ["lab", "lab", "rig"];

/// A few lines that mostly take the latest run of one child of `notes` a step further.
pub(super) fn draw(dice: &mut Dice, script: &Script<'_>) -> Checked<Vec<String>> {
    let usual = dice.pick(&["job", "job", "task"]);
    let (cell_row, slot) = (format!("cell:{usual}"), format!("slot:{usual}"));
    let cell = dice.rarely(usual, &["notes", "a", "task"]);
    let holder = shown(script, &cell_row, "/lease/device", "alice")?;
    let fence = dice.rarely(&shown(script, &cell_row, "/lease/fence", "1")?, &["1", "2", "max"]);
    let head = dice.rarely(&shown(script, &cell_row, "/head", "h1")?, &["h1", "h2"]);

    let (id, target) = (shown(script, &slot, "/run/id", "r0")?, shown(script, &slot, "/run/target", "lab")?);
    let revision = dice.rarely(&shown(script, &slot, "/run/revision", "1")?, &["1", "2"]);
    let incarnation = shown(script, &slot, "/run/incarnation", "1")?;
    let run = format!("{id} {cell} {target} revision={revision} incarnation={incarnation}");
    let who = dice.rarely(&target, &["lab", "rig", "alice"]);

    let other = dice.pick(&WORKERS);
    let current =
        dice.rarely(&shown(script, &format!("worker:{other}"), "/incarnation", "1")?, &["0", "1", "2"]);
    let next = |number: &str| number.parse::<u64>().map_or(1, |number| number + 1);
    let beat = format!("{other} beat {current}");
    let parent = dice.rarely("notes", &["job", "a"]);
    let order = format!("{cell} {other} incarnation={current} {parent} {holder}:{fence}");
    let assign = format!("alice assign r{} {order}", dice.below(30));
    let saved = format!("h{} frames={}", dice.below(4), dice.pick(&["0", "3"]));

    let status = shown(script, &format!("run:{id}"), "/status", "finished")?;
    Ok(match (dice.below(32), status.as_str()) {
        (0, _) | (16.., "finished" | "cancelled") => vec![beat, assign],
        (1, _) | (16.., "pending") => vec![beat, format!("{who} claim {run}")],
        (2, _) | (16..26, _) => vec![
            format!("effects upload {target} {saved} cell={cell}"),
            format!("{who} publish {cell} {fence} {head} {saved}"),
        ],
        (3, _) | (26.., _) => vec![format!("{who} finish {run} {fence} {head}")],
        (4..6, _) => {
            vec![beat, format!("alice reassign {id} {order} revision={} from={target}", next(&revision))]
        }
        (6..8, _) => vec![format!("alice cancel {run}")],
        (8, _) => vec![format!("{other} register {}", next(&current))],
        (9, _) => vec![format!("{other} {} {current}", dice.pick(&["drain", "undrain", "undrain"]))],
        (10, _) => vec![format!("{who} {} {cell} {fence}", dice.pick(&["heartbeat", "release"]))],
        (11, _) => vec![format!("effects renew {target} {cell}:{fence} notes:1")],
        (12, _) => vec![format!("{} acquire {cell} {holder}:{fence} force", dice.pick(&["alice", "lab"]))],
        (13, _) => vec![format!("{other} close session=s{}", dice.below(3))],
        (14, _) => vec![format!("alice enroll {} notes", dice.pick(&["lab", "carol"]))],
        _ => vec![format!("alice revoke {}", dice.rarely("nobody", &["rig", "rig", "lab"]))],
    })
}
