//! Keeps every file at its policy's number of copies.
