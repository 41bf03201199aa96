//! What can go wrong with the index.

use std::path::PathBuf;
use std::sync::Arc;

use rusqlite::ErrorCode;

/// A failure to read or change the index. One failed commit fails every change in it, hence `Clone`.
#[derive(Debug, Clone, thiserror::Error)]
pub enum IndexError {
    /// The database cannot grow.
    #[error("the disk that holds the node's data folder is full; free some space on it")]
    Full,
    /// The database is not what SQLite wrote.
    #[error(
        "the index is damaged ({0}); stop the node and move `index` out of its data folder, \
         and it is refilled from the other nodes and the volumes"
    )]
    Damaged(Arc<rusqlite::Error>),
    /// Any other failure of the database.
    #[error("the index database failed ({0}); check the disk that holds the node's data folder")]
    Database(Arc<rusqlite::Error>),
    /// SQLite undid a batch of changes after one of them failed.
    #[error("the change was undone because the index could not be written; check the data folder's disk")]
    Abandoned,
    /// A later release has written the database.
    #[error("{path} has format {found} and this release reads format {known}; run the newer Covey")]
    NewerFormat {
        /// The database file.
        path: PathBuf,
        /// Its format number.
        found: i64,
        /// Ours.
        known: i64,
    },
    /// Bytes that are not in the index's encoding.
    #[error("an index record cannot be decoded ({0}); run the same release of Covey on every node")]
    Undecodable(Arc<rmp_serde::decode::Error>),
    /// The writing thread could not be started.
    #[error("the index cannot start its thread ({0}); raise the limit on processes")]
    Thread(Arc<std::io::Error>),
    /// The index has been closed.
    #[error("the node is stopping; try again when it is back")]
    Closed,
}

impl From<rusqlite::Error> for IndexError {
    fn from(cause: rusqlite::Error) -> Self {
        match cause.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(cause.into()),
            _ => Self::Database(cause.into()),
        }
    }
}
