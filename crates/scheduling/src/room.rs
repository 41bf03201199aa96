//! Whether a disk can take a file.

/// What a volume keeps in hand beyond the file and a tenth of it.
const MARGIN_BYTES: u64 = 64 << 20;

/// Whether `free` bytes are comfortably enough for a file of `size`.
pub fn has_room(free: u64, size: u64) -> bool {
    free >= size.saturating_add(size / 10).saturating_add(MARGIN_BYTES)
}

/// `free` as a share of `total`, if that is known.
pub fn free_share(free: u64, total: u64) -> Option<f64> {
    (total > 0).then(|| free as f64 / total as f64)
}
