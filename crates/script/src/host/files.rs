//! The drive, as the few calls that `filelib` and `imagelib` are made of.

use std::collections::BTreeMap;

use covey_drive::{Condition, Download, DriveError, Entry, ErrorKind, MoveOptions, Upload, WriteOptions};
use covey_model::{DrivePath, Vpath};
use futures_util::TryStreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Answer, plain};
use crate::Caller;
use crate::wire::{Args, Fault};

/// Each holds a few chunks. Beyond this the one that has waited longest is closed.
const MAX_OPEN: usize = 8;
const PAGE: usize = 1000;

/// What a run is in the middle of. The locks only make it `Sync`.
#[derive(Default)]
pub(super) struct Files {
    /// Each with the bytes that it has still to give.
    reads: Mutex<BTreeMap<u64, (Download, u64)>>,
    handles: u64,
    write: Mutex<Option<Upload>>,
}

impl Files {
    pub(super) async fn call(&mut self, caller: &Caller, name: &str, args: &Args, data: Vec<u8>) -> Answer {
        let (drive, who) = (&caller.scripts.0.drive, &caller.who);
        if matches!(name, "next" | "close") {
            let closed = || Fault::file(format!("a script may read {MAX_OPEN} files at once"));
            let (download, left) = self.reads.get_mut().remove(&args.count(0)).ok_or_else(closed)?;
            return if name == "next" { self.next(download, left).await } else { plain(true) };
        }
        let at = caller.resolve(args.text(0))?;
        match name {
            "resolve" => plain(at.to_string()),
            "stat" => match drive.stat(who, &at).await {
                Err(error) if error.kind() == ErrorKind::NotFound => plain(Value::Null),
                found => plain(describe(&at, &found?)),
            },
            "list" | "walk" => {
                let after: Option<DrivePath> = args.text(1).parse::<Vpath>().ok().map(|it| it.path);
                let after = after.filter(|after| !after.is_root());
                let page = match name {
                    "list" => drive.list(who, &at, after.as_ref().map(DrivePath::name), PAGE).await?,
                    _ => drive.walk(who, &at, after.as_ref(), PAGE).await?,
                };
                let entries: Vec<_> = page.iter().map(|entry| describe(&at, entry)).collect();
                plain(json!({ "entries": entries, "more": page.len() == PAGE }))
            }
            "open" => {
                let entry = drive.stat(who, &at).await?;
                let start = args.count(1).min(entry.size());
                let length = args.count(2).min(entry.size() - start);
                self.next(drive.read(who, at.space, &entry, start..start + length).await?, length).await
            }
            "write" => self.write(caller, &at, args.count(1), args.count(2), data).await,
            "mkdir" => plain(drive.make_folder(who, &at, true).await.map(|_| true)?),
            "remove" => plain(drive.remove(who, &at, false, Condition::default()).await.map(|()| true)?),
            "rename" | "copy" => {
                let to = caller.resolve(args.text(1))?;
                let options = MoveOptions { overwrite: args.count(2) == 1, ..MoveOptions::default() };
                match name {
                    "rename" => drive.rename(who, &at, &to, options).await?,
                    _ => drive.copy(who, &at, &to, options).await?,
                };
                plain(true)
            }
            _ => Err(Fault::new("TypeError", format!("the node has no function {name:?}"))),
        }
    }

    /// A piece, how much is left after it, and the handle to ask for that with.
    async fn next(&mut self, mut download: Download, left: u64) -> Answer {
        let piece = match download.try_next().await? {
            None if left > 0 => return Err(Fault::file("the file ended early; read it again")),
            piece => piece.unwrap_or_default(),
        };
        let (left, reads) = (left.saturating_sub(piece.len() as u64), self.reads.get_mut());
        self.handles += 1;
        if left > 0 {
            if reads.len() >= MAX_OPEN {
                reads.pop_first();
            }
            reads.insert(self.handles, (download, left));
        }
        Ok((json!([self.handles, left]).to_string(), piece))
    }

    /// Takes the piece at `offset` of a file of `size` bytes, and publishes the file with its last piece.
    async fn write(&mut self, caller: &Caller, at: &Vpath, size: u64, offset: u64, piece: Vec<u8>) -> Answer {
        let mut upload = match self.write.get_mut().take() {
            _ if offset == 0 => begin_write(caller, at, size).await?,
            Some(upload) if upload.received() == offset => upload,
            _ => return Err(DriveError::Interrupted(at.clone()).into()),
        };
        upload.write(piece.into()).await?;
        if upload.received() == size {
            upload.finish().await?;
        } else {
            *self.write.get_mut() = Some(upload);
        }
        plain(true)
    }
}

pub(super) async fn begin_write(caller: &Caller, at: &Vpath, size: u64) -> Result<Upload, DriveError> {
    let options = WriteOptions { size: Some(size), make_parents: true, ..WriteOptions::default() };
    caller.scripts.0.drive.write(&caller.who(), at, options).await
}

fn describe(on: &Vpath, entry: &Entry) -> Value {
    let path = on.with_path(entry.path.clone()).to_string();
    json!({ "path": path, "size": entry.size(), "time": entry.modified.seconds(), "folder": entry.is_folder() })
}
