//! Bringing the maps' pairs together, in key order and on disk, for the reducer to page through.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use covey_index::job::{Job, Output, Role};
use covey_index::{IndexError, Txn};
use covey_model::{Digest, JobId, NodeId};
use covey_script::Group;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use rusqlite::{Connection, params};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_blocking;

use crate::attempt::Halt;
use crate::dataset::map_id;
use crate::jobs::Shared;
use crate::life::{self, Setback};
use crate::{JobError, pairs, wire};

const FETCHES_AT_ONCE: usize = 8;
const PAGE_BYTES: usize = 1 << 20;

/// Where one map left its pairs.
#[derive(Debug, Clone)]
struct Partial {
    number: u32,
    node: NodeId,
    digest: Digest,
    bytes: u64,
}

/// Every group, by key and then in the order of the maps.
#[derive(Clone)]
pub(crate) struct Groups(Arc<(Mutex<Connection>, NamedTempFile)>);

/// Reads the pairs of each of the parent's maps, once. Maps whose pairs cannot be had are reopened.
pub(crate) async fn gather(shared: &Shared, parent: &Job) -> Result<Groups, Halt> {
    let (id, limit) = (parent.spec.id, shared.config.map_limit);
    let maps = if let Role::MapReduce { maps, .. } = parent.spec.role { maps } else { 0 };
    let find = shared.drive.index().read(move |view| {
        let partial = |number| Ok(view.job(map_id(id, number))?.and_then(|map| Partial::of(number, &map)));
        (1..=maps).map(partial).collect::<Result<Option<Vec<_>>, IndexError>>()
    });
    let partials =
        find.await?.ok_or_else(|| Halt::SetBack(Setback::Returned("a map has yet to end".to_owned())))?;
    if partials.iter().map(|it| it.bytes).sum::<u64>() > limit {
        return Err(JobError::TooManyPairs(limit).into());
    }

    let folder = shared.config.folder_of(id);
    let (groups, silent) = (Groups::create(&folder).await?, Mutex::new(BTreeMap::new()));
    let take = async |partial: Partial| {
        let known = silent.lock().get(&partial.node).cloned();
        let loss = match known {
            Some(why) => Some(why),
            None => take_in(shared, id, &partial, &groups, &silent).await?,
        };
        Ok::<_, JobError>(loss.map(|why| (partial, why)))
    };
    let mut takes = stream::iter(partials)
        .filter(|it| std::future::ready(it.bytes > 0))
        .map(take)
        .buffer_unordered(FETCHES_AT_ONCE);
    let mut lost = Vec::new();
    while let Some(taken) = takes.next().await {
        lost.extend(taken?);
    }
    drop(takes);
    let Some((_, why)) = lost.first().cloned() else { return Ok(groups) };
    while !lost.is_empty() {
        lost = shared.drive.index().write(move |txn| reopen_some(txn, id, lost)).await?;
    }
    Err(Halt::SetBack(Setback::Returned(format!("some maps run again: {why}"))))
}

impl Partial {
    fn of(number: u32, map: &Job) -> Option<Self> {
        let Output::Pairs { digest, bytes } = *map.state.output.as_ref()? else { return None };
        Some(Self { number, node: map.node()?.clone(), digest, bytes })
    }
}

/// Adds one map's pairs to `groups`, or says why they are lost. `silent` learns of nodes that do not answer.
async fn take_in(
    shared: &Shared,
    parent: JobId,
    partial: &Partial,
    groups: &Groups,
    silent: &Mutex<BTreeMap<NodeId, String>>,
) -> Result<Option<String>, JobError> {
    let folder = shared.config.folder_of(parent);
    if partial.node == *shared.drive.membership().id() {
        return groups.add(partial, &folder.join(partial.digest.to_string())).await;
    }
    let copy = pairs::scratch_file(&folder).await?;
    let mut file = tokio::fs::File::create(copy.path()).await.map_err(JobError::scratch(&folder))?;
    for offset in (0..partial.bytes).step_by(wire::PAIRS_BYTES) {
        match wire::pairs(shared, &partial.node, parent, partial.digest, offset).await {
            Ok(bytes) => file.write_all(&bytes).await.map_err(JobError::scratch(&folder))?,
            Err(error) => {
                let why = format!("its pairs cannot be fetched: {error}");
                silent.lock().extend(error.is_silence().then(|| (partial.node.clone(), why.clone())));
                return Ok(Some(why));
            }
        }
    }
    file.flush().await.map_err(JobError::scratch(&folder))?;
    let loss = groups.add(partial, copy.path()).await;
    spawn_blocking(move || drop(copy)).await?;
    loss
}

/// Gives back those that the change had no room for.
fn reopen_some(
    txn: &mut Txn<'_>,
    parent: JobId,
    mut lost: Vec<(Partial, String)>,
) -> Result<Vec<(Partial, String)>, IndexError> {
    while txn.has_room()
        && let Some((partial, why)) = lost.pop()
    {
        if let Some(map) = txn.job(map_id(parent, partial.number))?.filter(|it| it.state.output.is_some()) {
            life::record(txn, &life::reopen(map, &why, txn.now()))?;
        }
    }
    Ok(lost)
}

impl Groups {
    async fn create(folder: &Path) -> Result<Self, JobError> {
        let file = pairs::scratch_file(folder).await?;
        let create = move || {
            let db = Connection::open(file.path())?;
            db.execute_batch(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -8192;
                 CREATE TABLE groups (key TEXT, part INTEGER, list TEXT, UNIQUE (key, part));",
            )?;
            Ok(Self(Arc::new((Mutex::new(db), file))))
        };
        spawn_blocking(create).await?
    }

    /// Says why, if the file cannot be read.
    async fn add(&self, partial: &Partial, file: &Path) -> Result<Option<String>, JobError> {
        let (groups, file, Partial { number, node, digest, .. }) =
            (self.clone(), file.to_owned(), partial.clone());
        let add = move || {
            let batches = match pairs::read(&file, digest) {
                Ok(batches) => batches,
                Err(cause) => return Ok(Some(format!("its pairs on node {node} are lost: {cause}"))),
            };
            let (mut db, mut part) = (groups.0.0.lock(), i64::from(number) << 32);
            let batch_of_rows = db.transaction()?;
            for batch in batches {
                let mut insert = batch_of_rows.prepare_cached("INSERT INTO groups VALUES (?1, ?2, ?3)")?;
                for (key, values) in batch.map_err(JobError::scratch(&file))? {
                    part += 1;
                    insert.execute(params![key, part, values])?;
                }
            }
            Ok(batch_of_rows.commit().map(|()| None)?)
        };
        spawn_blocking(add).await?
    }

    pub(crate) async fn after(&self, after: Option<(String, u64)>) -> Result<Vec<Group>, JobError> {
        let (groups, (key, part)) = (self.clone(), after.unwrap_or_default());
        let page = move || {
            let db = groups.0.0.lock();
            let mut select =
                db.prepare_cached("SELECT * FROM groups WHERE (key, part) > (?1, ?2) ORDER BY 1, 2")?;
            let (mut rows, mut page, mut bytes) =
                (select.query(params![key, part.cast_signed()])?, Vec::new(), 0);
            while bytes < PAGE_BYTES
                && let Some(row) = rows.next()?
            {
                let group = Group {
                    key: row.get(0)?,
                    part: row.get::<_, i64>(1)?.cast_unsigned(),
                    values: row.get(2)?,
                };
                bytes += size_of::<Group>() + group.key.len() + group.values.len();
                page.push(group);
            }
            Ok(page)
        };
        spawn_blocking(page).await?
    }
}
