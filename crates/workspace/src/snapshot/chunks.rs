//! Cutting bytes where their content says, so that an edit changes only the chunks around it.

use std::io::{self, Read};

use fastcdc::v2020::{FastCDC, Normalization};

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    min: usize,
    pub(super) average: usize,
    pub(super) max: usize,
}

pub(super) const FILE_CHUNKS: Sizes = Sizes { min: 16 << 10, average: 64 << 10, max: 256 << 10 };

/// Small, since every save rewrites at least one on each level.
pub(super) const MANIFEST_CHUNKS: Sizes = Sizes { min: 2 << 10, average: 8 << 10, max: 32 << 10 };

const WINDOW: usize = 2 << 20;

/// Cuts with a secret seed, so that the lengths of chunks do not give away a known file.
pub(super) struct Cutter {
    seed: u64,
    window: Vec<u8>,
}

impl Cutter {
    pub(super) fn new(seed: u64) -> Self {
        Self { seed, window: Vec::new() }
    }

    /// Gives each chunk of `source` to `each`. The outer error is the source's.
    pub(super) fn cut<T, E>(
        &mut self,
        mut source: impl Read,
        sizes: Sizes,
        mut each: impl FnMut(&[u8]) -> Result<T, E>,
    ) -> io::Result<Result<Vec<T>, E>> {
        let (mut results, Sizes { min, average, max }) = (Vec::new(), sizes);
        self.window.clear();
        loop {
            let room = WINDOW - self.window.len();
            let is_last = source.by_ref().take(room as u64).read_to_end(&mut self.window)? < room;
            let (window, level) = (&self.window, Normalization::Level1);
            let mut done = 0;
            for chunk in FastCDC::with_level_and_seed(window, min, average, max, level, self.seed) {
                // Where this chunk ends may depend on bytes that are still to come.
                if !is_last && window.len() - done < max {
                    break;
                }
                match each(&window[done..done + chunk.length]) {
                    Ok(result) => results.push(result),
                    Err(error) => return Ok(Err(error)),
                }
                done += chunk.length;
            }
            if is_last {
                return Ok(Ok(results));
            }
            self.window.drain(..done);
        }
    }
}
