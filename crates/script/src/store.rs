//! `scripts.db`, which holds users' tables and endpoints. A node that runs no scripts never makes it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::{Connection, Transaction};
use tokio::sync::Mutex;

use crate::ScriptError;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA foreign_keys = ON;
    CREATE TABLE IF NOT EXISTS tables (
        id INTEGER PRIMARY KEY, account TEXT NOT NULL, name TEXT NOT NULL, bytes INTEGER NOT NULL,
        UNIQUE (account, name));
    CREATE TABLE IF NOT EXISTS items (
        owner INTEGER NOT NULL REFERENCES tables ON DELETE CASCADE, key TEXT NOT NULL, value TEXT NOT NULL,
        PRIMARY KEY (owner, key));
    CREATE TABLE IF NOT EXISTS endpoints (
        id TEXT PRIMARY KEY, account TEXT NOT NULL, user TEXT NOT NULL, delegated INTEGER NOT NULL,
        path TEXT NOT NULL);";

const FORMAT: u32 = 1;

pub(crate) struct Store {
    file: PathBuf,
    connection: Arc<Mutex<Option<Connection>>>,
}

impl Store {
    pub(crate) fn new(file: PathBuf) -> Self {
        Self { file, connection: Arc::default() }
    }

    /// Does `work` in one transaction, which is durable when this returns.
    pub(crate) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, ScriptError> {
        // Taken here, so that those who wait hold no thread.
        let (mut held, file) = (self.connection.clone().lock_owned().await, self.file.clone());
        let done = tokio::task::spawn_blocking(move || {
            let connection = held.take().map_or_else(|| open(&file), Ok)?;
            let transaction = held.insert(connection).transaction()?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        });
        done.await.map_err(|_| ScriptError::Stopping)?
    }
}

fn open(file: &Path) -> Result<Connection, ScriptError> {
    let connection = Connection::open(file)?;
    let found = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if found > FORMAT {
        return Err(ScriptError::NewerFormat { found, known: FORMAT });
    }
    connection.execute_batch(SCHEMA)?;
    if found == 0 {
        connection.pragma_update(None, "user_version", FORMAT)?;
    }
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_format_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("scripts.db");
        Connection::open(&file).unwrap().pragma_update(None, "user_version", FORMAT + 1).unwrap();
        let before = std::fs::read(&file).unwrap();
        assert!(matches!(open(&file), Err(ScriptError::NewerFormat { .. })));
        assert_eq!(std::fs::read(&file).unwrap(), before);
    }
}
