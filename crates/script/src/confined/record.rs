//! What a confined script said and asked for, within bounds.

use std::collections::VecDeque;

use serde_json::{Value, json};

use crate::wire::{self, Args, Fault, MAX_LINE_BYTES};

const MAX_LOG_BYTES: usize = 1 << 20;
const MAX_CALLS_BYTES: usize = 4 << 20;

/// The latest lines of a run's log, and the first of its calls.
#[derive(Debug, Default)]
pub struct Record {
    log: VecDeque<String>,
    /// The earlier lines, for which there was no room.
    dropped_lines: u64,
    calls: String,
    /// The later calls, for which there was no room.
    dropped_calls: u64,
    log_bytes: usize,
}

impl Record {
    /// The lines of `job.log` and `console`.
    pub fn log(&self) -> String {
        let gap =
            (self.dropped_lines > 0).then(|| format!("({} earlier lines were not kept)", self.dropped_lines));
        gap.iter().chain(&self.log).flat_map(|line| [line, "\n"]).collect()
    }

    /// A line of JSON for each call, `{call, args, error?}`, without the contents of files. A last line
    /// `{dropped}` counts those for which there was no room.
    pub fn calls(&self) -> String {
        let gap = (self.dropped_calls > 0).then(|| format!("{}\n", json!({ "dropped": self.dropped_calls })));
        self.calls.clone() + &gap.unwrap_or_default()
    }

    pub(super) fn note(&mut self, line: Vec<u8>) {
        // An empty line takes memory too.
        let cost = |line: &String| line.len() + size_of::<String>();
        let line = wire::cut(wire::text(line), MAX_LINE_BYTES);
        self.log_bytes += cost(&line);
        self.log.push_back(line);
        while self.log_bytes > MAX_LOG_BYTES
            && let Some(oldest) = self.log.pop_front()
        {
            self.log_bytes -= cost(&oldest);
            self.dropped_lines += 1;
        }
    }

    pub(super) fn call(&mut self, name: &str, args: &[u8], fault: Option<&Fault>) {
        if self.calls.len() >= MAX_CALLS_BYTES {
            self.dropped_calls += 1;
            return;
        }
        let args = match Args::parse(args) {
            Ok(Args(parsed)) if args.len() <= MAX_LINE_BYTES => Value::Array(parsed),
            _ => wire::cut(wire::text(args.to_vec()), MAX_LINE_BYTES).into(),
        };
        let mut call = json!({ "call": name, "args": args });
        if let Some(fault) = fault {
            call["error"] = wire::cut(fault.message.clone(), MAX_LINE_BYTES).into();
        }
        self.calls += &call.to_string();
        self.calls.push('\n');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_counted_and_not_kept() {
        let (mut record, args) = (Record::default(), json!(["x".repeat(5000)]).to_string());
        for number in 0..2000 {
            record.note(format!("{number:1000}").into_bytes());
            record.call("stat", args.as_bytes(), None);
        }
        assert_eq!(record.log.back().unwrap().trim(), "1999");
        assert_eq!(record.log.len() as u64 + record.dropped_lines, 2000);
        assert_eq!(record.calls.lines().count() as u64 + record.dropped_calls, 2000);
        assert!(record.dropped_lines > 0 && record.calls.len() < MAX_CALLS_BYTES + 2 * MAX_LINE_BYTES);
    }
}
