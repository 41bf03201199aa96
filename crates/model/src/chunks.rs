//! Chunk digests, which let any part of a file be checked without reading the rest.
//!
//! A file is cut into chunks of [`CHUNK_BYTES`]; an empty file has one empty chunk. The chunks' digests
//! are grouped in pages of [`PAGE_CHUNKS`], each page is hashed, and the hash of the pages' hashes is the
//! root that the index holds. With two levels a reader holds one page, whatever the size of the file.

use serde::{Deserialize, Serialize};

/// The size of every chunk but a file's last. Part of the stored format.
pub const CHUNK_BYTES: usize = 1 << 20;

/// The number of chunk digests in every page but a file's last. Part of the stored format.
pub const PAGE_CHUNKS: usize = 1024;

/// A BLAKE3 digest of a chunk, of a page, or of all pages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ChunkHash(#[serde(with = "serde_bytes")] pub [u8; 32]);

impl ChunkHash {
    /// The digest of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    /// The root of a file that consists of the one chunk with this digest.
    pub fn as_only_chunk(self) -> Self {
        Self::of(&Self::of(&self.0).0)
    }
}

/// Builds a file's root from its chunk digests, in order.
#[derive(Debug, Clone, Default)]
pub struct ChunkTree {
    page: Vec<u8>,
    page_hashes: Vec<u8>,
}

impl ChunkTree {
    /// Adds the next chunk's digest.
    pub fn push(&mut self, chunk: ChunkHash) {
        self.page.extend(chunk.0);
        if self.page.len() == PAGE_CHUNKS * 32 {
            self.close_page();
        }
    }

    /// The root, and the pages' hashes laid end to end.
    pub fn finish(mut self) -> (ChunkHash, Vec<u8>) {
        if self.page.is_empty() && self.page_hashes.is_empty() {
            self.push(ChunkHash::of(&[]));
        }
        if !self.page.is_empty() {
            self.close_page();
        }
        (ChunkHash::of(&self.page_hashes), self.page_hashes)
    }

    fn close_page(&mut self) {
        self.page_hashes.extend(ChunkHash::of(&self.page).0);
        self.page.clear();
    }
}
