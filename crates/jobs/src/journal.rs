//! An attempt's log and progress.

use std::collections::VecDeque;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const MAX_LINES: usize = 200;
const MAX_BYTES: usize = 128 << 10;

/// A journal at one moment.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Page {
    /// The latest lines.
    pub(crate) lines: VecDeque<String>,
    /// How many there have been.
    pub(crate) count: u64,
    pub(crate) progress: f64,
}

#[derive(Debug, Default)]
pub(crate) struct Journal(Mutex<Page>);

impl Journal {
    pub(crate) fn log(&self, line: String) {
        let page = &mut *self.0.lock();
        page.lines.push_back(line);
        page.count += 1;
        while page.lines.len() > MAX_LINES || page.lines.iter().map(String::len).sum::<usize>() > MAX_BYTES {
            page.lines.pop_front();
        }
    }

    pub(crate) fn set_progress(&self, share: f64) {
        self.0.lock().progress = if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) };
    }

    pub(crate) fn progress(&self) -> f64 {
        self.0.lock().progress
    }

    pub(crate) fn page(&self) -> Page {
        self.0.lock().clone()
    }
}
