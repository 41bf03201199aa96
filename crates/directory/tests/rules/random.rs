//! Scripts drawn from a seed. They expect no particular answers, only what [`crate::audit`] asks of all.

mod runs;

use std::collections::BTreeSet;

use covey_directory::Code;

use crate::script::Script;
use crate::seam::{Evaluator, Native};
use crate::words::{Checked, Words, ensure};
use crate::world::Sent;

const DEVICES: [&str; 6] = ["alice", "bob", "carol", "dave", "alice", "bob"];
const KEYS: [&str; 7] = ["alice", "bob", "carol", "dave", "phrase", "effects", "anchor"];

/// SplitMix64, so that a seed means the same in every release.
struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % limit as u64) as usize
    }

    fn pick<'a>(&mut self, words: &[&'a str]) -> &'a str {
        words[self.below(words.len())]
    }

    /// `right`, or now and then one of the others.
    fn mostly(&mut self, right: &str, wrong: &[&str]) -> String {
        if self.below(6) == 0 { self.pick(wrong) } else { right }.to_owned()
    }

    /// The same for a line with many words that must all be right.
    fn rarely(&mut self, right: &str, wrong: &[&str]) -> String {
        if self.below(3) == 0 { self.mostly(right, wrong) } else { right.to_owned() }
    }
}

/// A field of a row as a script would write it, or `usual` without the row.
fn shown(script: &Script<'_>, row: &str, pointer: &str, usual: &str) -> Checked<String> {
    let row = script.look(row)?.unwrap_or_default();
    Ok(row.pointer(pointer).map_or_else(|| usual.into(), |value| script.world.names.show(value)))
}

/// A few lines that mostly make sense in the present state.
fn draw(dice: &mut Dice, script: &Script<'_>) -> Checked<Vec<String>> {
    let cell = dice.pick(&["a", "b", "c"]);
    let show = |pointer, usual| shown(script, &format!("cell:{cell}"), pointer, usual);
    let holder = dice.mostly(&show("/lease/device", "alice")?, &DEVICES);
    let fence = dice.mostly(&show("/lease/fence", "1")?, &["0", "1", "2", "max"]);
    let old = dice.mostly(&show("/head", "h0")?, &["h0", "h1"]);
    let saved = format!("h{} frames={}", dice.below(4), dice.pick(&["0", "0", "2", "9"]));
    let (who, key) = (dice.pick(&DEVICES), dice.pick(&KEYS));
    let (joiner, session) = (dice.mostly("carol", &KEYS), dice.pick(&["main", "x", "y"]));
    let upload = format!("effects upload {} {saved}", dice.mostly(&holder, &KEYS));
    let command = match dice.below(48) {
        0..3 => return Ok(vec![upload, format!("{holder} create {cell} {saved}")]),
        3..9 => return Ok(vec![upload, format!("{holder} publish {cell} {fence} {old} {saved}")]),
        9..12 => return Ok(vec![format!("wait {}", dice.pick(&["1s", "30s", "91s", "11m"]))]),
        12 => return Ok(vec![format!("clock {}-20s", script.world.clock)]),
        13 => return Ok(vec![format!("room {}", dice.pick(&["0", "100", "1MiB", "1MiB"]))]),
        14..20 => format!("{who} acquire {cell} {holder}:{fence} {}", dice.pick(&["", "force"])),
        20..23 => format!("{holder} heartbeat {cell} {fence}"),
        23..26 => format!("{holder} release {cell} {fence} {}", dice.pick(&["", "quiet"])),
        26 => format!("{who} {} {cell}", dice.pick(&["archive", "unarchive"])),
        27 => format!("{who} upsert {key} name={}", dice.pick(&["5", "300", "2KiB"])),
        28 => format!("{who} revoke {}", dice.pick(&["bob", "carol", "dave", "phrase", "effects"])),
        29 => format!("{who} vault {} {}", dice.pick(&["none", "v1"]), dice.pick(&["none", "v1", "v2"])),
        30..33 => format!("{who} {}", dice.pick(&["freeze", "thaw", "thaw", "thaw", "retire grace=1"])),
        33..35 => format!("effects admit {joiner}"),
        35..37 => format!("{who} approve {joiner} grant={}", dice.mostly("grant", &["0", "other"])),
        37 => format!("{who} deny {joiner}"),
        38..40 => {
            format!("effects complete {joiner} {}", dice.pick(&["approved", "approved gone", "denied"]))
        }
        40..42 => format!("effects renew {holder} {cell}:{fence} a:1"),
        42 => format!("phrase recover {key}"),
        43 => format!("{who} {} session={session}", dice.pick(&["seen", "thaw"])),
        44 => format!("{who} close session={}", dice.pick(&["x", "y"])),
        45 => format!("{who} seen {}", dice.pick(&["sequence=1", "ack=9", "skew=6m", "cluster=there"])),
        46 => format!("{key} {}", dice.pick(&["seen", "ceiling 9MiB", "found alice", "purge", "admit dave"])),
        _ => format!("{who} retire grace={}", dice.mostly("1", &["1h"])),
    };
    let is_in_v1 = ["acquire", "heartbeat", "release", "archive", "vault", "revoke"]
        .iter()
        .any(|it| command.contains(it));
    Ok(vec![if is_in_v1 && fence != "max" && dice.below(3) == 0 { command + " v1" } else { command }])
}

/// Runs one drawn line, and gives the code of a command.
fn play(dice: &mut Dice, script: &mut Script<'_>, line: &str) -> Checked<Option<Code>> {
    let mut words = Words::new(line);
    let who = words.next()?;
    if ["given", "wait", "clock", "room"].contains(&who) {
        return script.line(line).map(|()| None);
    }
    let sent = script.world.compose(who, &mut words)?;
    ensure(script.world.needs_only_declared_rows(&sent), || "an undeclared row made a difference".into())?;
    refuse_mutant(dice, script, &sent)?;
    script.line(&format!("{line} => anything"))?;
    let first = script.outcome.clone()?.answer;
    // A close leaves no answer to give again.
    if dice.below(3) == 0 && !line.contains("close") {
        script.line("resend => same")?;
        script.line("writes nothing")?;
    }
    Ok(Some(first.code))
}

/// No change to a command's bytes leaves a command that does anything.
fn refuse_mutant(dice: &mut Dice, script: &mut Script<'_>, sent: &Sent) -> Checked {
    let (mut mutant, place) = (sent.clone(), dice.below(sent.bytes.len()));
    match dice.below(4) {
        0 => mutant.bytes.truncate(place),
        1 => drop(mutant.bytes.remove(place)),
        2 => mutant.bytes.insert(place, b"\"{}[],:0a\\ "[dice.below(11)]),
        _ => mutant.bytes[place] ^= 1 << dice.below(8),
    }
    let is_refused = match script.world.submit(&mutant, None)? {
        Ok(evaluated) => evaluated.answer.code == Code::Unauthorized && evaluated.writes.is_empty(),
        Err(why) => why == "malformed",
    };
    ensure(is_refused, || format!("this was taken: {}", String::from_utf8_lossy(&mutant.bytes)))
}

/// Plays `steps` draws. An odd seed begins with a loan, and half of its draws are about workers. `codes` gets
/// each code that came, and also each signer and verb with its code.
pub(crate) fn history(
    evaluator: &dyn Evaluator,
    seed: u64,
    steps: usize,
    log: &mut Vec<String>,
    codes: &mut BTreeSet<String>,
) -> Checked {
    let (mut dice, mut script, has_workers) = (Dice(seed), Script::new(evaluator), seed % 2 == 1);
    let mut lines = vec![if has_workers { "given a-loan" } else { "anchor found alice bob" }.to_owned()];
    for _ in 0..steps {
        for line in lines {
            log.push(line.clone());
            if let Some(code) = play(&mut dice, &mut script, &line)? {
                let deed: Vec<_> = line.split(' ').take(2).collect();
                codes.extend([format!("{code:?}"), format!("{}: {code:?}", deed.join(" "))]);
            }
        }
        let next = if has_workers && dice.below(2) == 0 { runs::draw } else { draw };
        lines = next(&mut dice, &script)?;
    }
    Ok(())
}

#[test]
fn random_commands_keep_every_invariant() {
    let seeds = std::env::var("COVEY_RULES_SEEDS").map_or(32, |count| count.parse().unwrap());
    let mut codes = BTreeSet::new();
    for seed in 0..seeds {
        let mut log = Vec::new();
        if let Err(why) = history(&Native, seed, 120, &mut log, &mut codes) {
            panic!("{}\n\nseed {seed}, at the last of these lines: {why}", log.join("\n"));
        }
    }
    let owners = ["assign", "reassign", "cancel"].map(|verb| format!("alice {verb}: Ok"));
    let workers = ["register", "claim", "publish", "finish"].map(|verb| format!("lab {verb}: Ok"));
    for deed in owners.iter().chain(&workers) {
        assert!(codes.contains(deed), "no history has {deed}");
    }
    codes.retain(|code| !code.contains(':'));
    // All that the evaluator can answer, so the histories do reach its rules.
    let all = "AlreadyDecided BadGrace BadRequest Capacity Cas Conflict Exists FenceStale HeadMoved LeaseHeld \
               NotFound Ok RequestGone Revoked Rotated RotationStep SelfRevoke Unauthorized";
    assert_eq!(Vec::from_iter(codes).join(" "), all);
}
