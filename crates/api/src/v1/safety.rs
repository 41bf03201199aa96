//! "Is everything safe?", as a pure function of what the node knows.
//!
//! A danger is a file with less protection than its policy asks, or a reason not to know. Whatever else
//! wants a person is a warning.

use std::time::Duration;

use covey_model::{DrivePath, Time};
use covey_replication::Shortfall;

use super::wire::{self, Finding};

/// What the verdict rests on.
pub(super) struct Facts<'a> {
    /// None outside a cluster.
    pub(super) index: Option<&'a wire::Index>,
    pub(super) copies: &'a covey_replication::Safety,
    pub(super) nodes: &'a [wire::Node],
    pub(super) volumes: &'a [wire::Volume],
    /// Of clocks, clones and links, each with its remedy.
    pub(super) warnings: &'a [String],
    pub(super) now: Time,
    /// Every byte should have been checked within this time.
    pub(super) check_within: Duration,
}

pub(super) fn judge(facts: &Facts<'_>) -> wire::Safety {
    let mut verdict = Verdict::default();
    verdict.judge_files(facts);
    facts.volumes.iter().for_each(|volume| verdict.judge_volume(volume, facts));
    verdict.judge_nodes(facts);
    let Verdict { dangers, mut findings } = verdict;
    findings.sort_by_key(|finding| !finding.danger);
    let mut summary = match facts.index {
        _ if !dangers.is_empty() => format!("NOT SAFE: {}", dangers.join(", ")),
        None => "This node is in no cluster, so it has no shared drive to keep safe".to_owned(),
        Some(_) => "Safe: every file has its copies".to_owned(),
    };
    match findings.iter().filter(|finding| !finding.danger).count() {
        0 => {}
        warnings => summary += &format!("; {}", count(warnings as u64, "warning", "warnings")),
    }
    // None is less than any time, so one volume that was never checked makes the whole unknown.
    let oldest_check = facts.volumes.iter().map(|volume| volume.oldest_check).min().flatten();
    wire::Safety { safe: dangers.is_empty(), summary: summary + ".", oldest_check, findings }
}

#[derive(Default)]
struct Verdict {
    /// In a few words each, for the summary.
    dangers: Vec<String>,
    findings: Vec<Finding>,
}

impl Verdict {
    fn find(&mut self, kind: &str, danger: bool, message: String, examples: Vec<DrivePath>) {
        self.findings.push(Finding { kind: kind.to_owned(), danger, message, examples });
    }

    fn warn(&mut self, kind: &str, message: String) {
        self.find(kind, false, message, Vec::new());
    }

    fn alarm(&mut self, kind: &str, what: String, remedy: &str) {
        self.find(kind, true, format!("{what}; {remedy}"), Vec::new());
        self.dangers.push(what);
    }

    fn judge_files(&mut self, facts: &Facts<'_>) {
        let (Some(index), copies) = (facts.index, facts.copies) else { return };
        let files = |number| count(number, "file is", "files are");
        if copies.no_sound_copy > 0 {
            self.dangers.push(format!("{} without a sound copy", files(copies.no_sound_copy)));
        }
        if copies.short_files > copies.no_sound_copy {
            self.dangers
                .push(format!("{} short of copies", files(copies.short_files - copies.no_sound_copy)));
        }
        for shortage in &copies.shortages {
            let message = format!("{} short of copies: {}", files(shortage.files), shortage.reason);
            self.find(shortage.reason.code(), true, message, shortage.examples.clone());
        }
        let damaged = copies.damaged_copies.max(facts.volumes.iter().map(|volume| volume.damaged).sum());
        if damaged > 0 {
            let what = format!("{} damaged", count(damaged, "copy is", "copies are"));
            let remedy = "Covey repairs a copy from a sound one, and keeps it where there is none; \
                          `covey volume` shows which disk to test";
            self.alarm("damaged", what, remedy);
        }
        if !index.caught_up {
            let remedy = "wait a moment, and if this lasts check that the other nodes can be reached";
            self.alarm("catching_up", "this node has yet to hear what it missed".to_owned(), remedy);
        }
        if index.conflicts > 0 {
            let conflicts = count(index.conflicts, "conflict copy is", "conflict copies are");
            self.warn(
                "conflicts",
                format!("{conflicts} kept beside the winner; `covey conflicts` lists them"),
            );
        }
        let lacks_nodes = copies.shortages.iter().any(|it| it.reason == Shortfall::TooFewNodes);
        let on_one_node = facts.volumes.chunk_by(|one, next| one.node == next.node).count() == 1;
        if index.files > 0 && on_one_node && !lacks_nodes {
            let message = "only one node has a volume, so no file has a second copy; \
                           `covey token` lets another machine join";
            self.warn("one_node", message.to_owned());
        }
    }

    fn judge_volume(&mut self, volume: &wire::Volume, facts: &Facts<'_>) {
        let wire::Volume { folder, node_name, .. } = volume;
        let (name, id) = (format!("{folder} on {node_name}"), volume.id.to_string());
        if !volume.online {
            return;
        } else if volume.missing {
            let remedy =
                format!("mount it again or, for a new disk, run `covey volume replace {id:.8}` there");
            return self.alarm("missing_volume", format!("the volume {name} is missing"), &remedy);
        }
        if volume.low_space {
            let remedy = "free some space, run `covey trash empty`, or add a volume";
            self.warn("low_space", format!("{name} is nearly full and takes no new files; {remedy}"));
        }
        let unchecked = volume.oldest_check.filter(|time| *time < facts.now).map(|it| it.distance(facts.now));
        if let Some(age) = unchecked.filter(|age| *age > facts.check_within) {
            let days = count(age.as_secs() / 86_400, "day", "days");
            self.warn(
                "check_overdue",
                format!("part of {name} is unchecked for {days}; run `covey verify` there"),
            );
        }
    }

    fn judge_nodes(&mut self, facts: &Facts<'_>) {
        for wire::Node { name, .. } in facts.nodes.iter().filter(|node| node.state == "offline") {
            let remedy = "start it or, if it is gone for good, run `covey node remove`";
            self.warn("offline_node", format!("{name} is offline; {remedy}"));
        }
        if !facts.copies.purge_waits_for.is_empty() {
            let nodes = facts.copies.purge_waits_for.join(", ");
            self.warn("purge_waits", format!("expired history takes up space until {nodes} can be reached"));
        }
        for warning in facts.warnings {
            self.warn(
                if warning.starts_with("clock skew") { "clock_skew" } else { "member" },
                warning.clone(),
            );
        }
    }
}

fn count(number: u64, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

#[cfg(test)]
mod tests {
    use covey_replication::{Safety, Shortage};
    use serde_json::{Value, json};

    use super::*;

    const DAY: i64 = 86_400;

    fn volume(node: &str, changes: Value) -> wire::Volume {
        let mut volume = json!({
            "id": "00000000-0000-0000-0000-000000000001", "name": "", "node": node, "node_name": node,
            "folder": "/disk", "local": false, "online": true, "missing": false, "read_only": false,
            "low_space": false, "evacuating": false, "capacity": 0, "free": 0, "files": 0, "bytes": 0,
            "damaged": 0, "oldest_check": Time::from_seconds(99 * DAY), "problems": [],
        });
        volume.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        serde_json::from_value(volume).unwrap()
    }

    /// Of two volumes, the second with these changes.
    fn verdict(changes: Value, copies: &Safety, warnings: &[String]) -> wire::Safety {
        let index = json!({
            "digest": "", "files": 5, "folders": 0, "bytes": 0, "short_files": copies.short_files,
            "conflicts": 0, "pending": 0, "caught_up": true,
        });
        judge(&Facts {
            index: Some(&serde_json::from_value(index).unwrap()),
            copies,
            nodes: &[],
            volumes: &[volume("a", json!({})), volume("b", changes)],
            warnings,
            now: Time::from_seconds(100 * DAY),
            check_within: Duration::from_secs(30 * 86_400),
        })
    }

    #[test]
    fn a_volume_can_be_a_danger_or_a_warning() {
        let cases = [
            (json!({}), true, None),
            (json!({ "missing": true }), false, Some("missing_volume")),
            (json!({ "damaged": 1 }), false, Some("damaged")),
            (json!({ "low_space": true }), true, Some("low_space")),
            (json!({ "oldest_check": Time::from_seconds(60 * DAY) }), true, Some("check_overdue")),
            (json!({ "oldest_check": Time::from_seconds(465 * DAY) }), true, None),
            (json!({ "node": "a" }), true, Some("one_node")),
        ];
        for (changes, safe, kind) in cases {
            let verdict = verdict(changes.clone(), &Safety::default(), &[]);
            let kinds: Vec<_> = verdict.findings.iter().map(|finding| finding.kind.as_str()).collect();
            assert_eq!((verdict.safe, kinds), (safe, Vec::from_iter(kind)), "{changes}");
        }
        assert_eq!(verdict(json!({ "oldest_check": null }), &Safety::default(), &[]).oldest_check, None);
    }

    #[test]
    fn the_summary_has_every_danger_and_counts_the_warnings() {
        let shortage = |reason, files| Shortage { reason, files, examples: Vec::new() };
        let shortages = vec![shortage(Shortfall::NoSoundCopy, 1), shortage(Shortfall::NoRoom, 2)];
        let copies = Safety { short_files: 3, no_sound_copy: 1, shortages, ..Safety::default() };
        let verdict = verdict(json!({ "missing": true }), &copies, &["clock skew: b".to_owned()]);
        assert_eq!(
            verdict.summary,
            "NOT SAFE: 1 file is without a sound copy, 2 files are short of copies, \
             the volume /disk on b is missing; 1 warning."
        );
        assert_eq!(verdict.findings.last().unwrap().kind, "clock_skew");
    }
}
