//! One folder on one disk, kept in step with the index.
