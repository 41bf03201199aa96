//! A file system in memory that knows what a power cut would take from it.
//!
//! A file's bytes and date are durable once the file is synced, and a change of names once every folder
//! that it touched is. A power cut undoes any choice of the other changes, short of one that a
//! surviving change builds on. A rename is undone whole or not at all.

use std::collections::BTreeMap;

use covey_model::{Digest, RESERVED_NAME, Time};
use covey_volume::{Found, Seen, Stat};

use crate::dice::Dice;

pub(crate) type Number = usize;
pub(crate) const ROOT: Number = 0;

#[derive(Clone)]
pub(crate) struct Data {
    pub(crate) bytes: Vec<u8>,
    pub(crate) digest: Digest,
    pub(crate) modified: Time,
}

impl Data {
    pub(crate) fn new(bytes: Vec<u8>, modified: Time) -> Self {
        let digest = Digest::of(&bytes);
        Self { bytes, digest, modified }
    }
}

enum Inode {
    Folder(BTreeMap<String, Number>, Time),
    File { data: Data, synced: Option<Data>, changed: Time },
}

/// One name in one folder, and what it stood for before a change.
struct Undo(Number, String, Option<Number>);

struct Change {
    undo: Vec<Undo>,
    subject: Number,
    unsynced: Vec<Number>,
}

impl Change {
    fn builds_on(&self, earlier: &Self) -> bool {
        let same_name = |a: &Undo| earlier.undo.iter().any(|b| (a.0, &a.1) == (b.0, &b.1));
        let within = |change: &Self, folder| change.undo.iter().any(|undo| undo.0 == folder);
        self.undo.iter().any(same_name) || within(self, earlier.subject) || within(earlier, self.subject)
    }
}

/// A whole file, as a listing of the disk shows it.
#[derive(Clone, PartialEq)]
pub(crate) struct Listed {
    pub(crate) path: String,
    pub(crate) number: Number,
    pub(crate) digest: Digest,
    pub(crate) modified: Time,
}

impl Listed {
    /// Whether it is among the user's files, and not in Covey's own folder.
    pub(crate) fn is_plain(&self) -> bool {
        !self.path[1..].starts_with(RESERVED_NAME)
    }
}

pub(crate) struct Disk {
    inodes: Vec<Inode>,
    journal: Vec<Change>,
    /// Grows with every change but those to drafts.
    pub(crate) changes: u64,
}

impl Disk {
    pub(crate) fn new() -> Self {
        Self {
            inodes: vec![Inode::Folder(BTreeMap::new(), Time::default())],
            journal: Vec::new(),
            changes: 0,
        }
    }

    pub(crate) fn names(&self, folder: Number) -> Option<&BTreeMap<String, Number>> {
        if let Inode::Folder(names, _) = &self.inodes[folder] { Some(names) } else { None }
    }

    pub(crate) fn data(&self, file: Number) -> Option<&Data> {
        if let Inode::File { data, .. } = &self.inodes[file] { Some(data) } else { None }
    }

    pub(crate) fn find(&self, folder: Number, name: &str) -> Option<Number> {
        self.names(folder)?.get(name).copied()
    }

    pub(crate) fn resolve(&self, path: &str) -> Option<Number> {
        path.split('/').filter(|name| !name.is_empty()).try_fold(ROOT, |folder, name| self.find(folder, name))
    }

    pub(crate) fn look(&self, number: Number) -> Found {
        match &self.inodes[number] {
            Inode::Folder(_, made) => Found::Folder(*made),
            Inode::File { data, changed, .. } => {
                let stat = Stat { size: data.bytes.len() as u64, modified: data.modified };
                Found::File(Seen { stat, inode: number as u64, changed: *changed })
            }
        }
    }

    pub(crate) fn make_folder(&mut self, folder: Number, name: &str, now: Time) -> Number {
        self.create(folder, name, Inode::Folder(BTreeMap::new(), now))
    }

    pub(crate) fn make_file(&mut self, folder: Number, name: &str, now: Time) -> Number {
        self.create(
            folder,
            name,
            Inode::File { data: Data::new(Vec::new(), now), synced: None, changed: now },
        )
    }

    fn create(&mut self, folder: Number, name: &str, inode: Inode) -> Number {
        let number = self.inodes.len();
        self.inodes.push(inode);
        self.change(number, &[(folder, name, Some(number))]);
        number
    }

    pub(crate) fn remove(&mut self, folder: Number, name: &str) {
        if let Some(number) = self.find(folder, name) {
            self.change(number, &[(folder, name, None)]);
        }
    }

    pub(crate) fn rename(&mut self, from: (Number, &str), to: (Number, &str), now: Time) {
        let Some(number) = self.find(from.0, from.1) else { return };
        self.change(number, &[(from.0, from.1, None), (to.0, to.1, Some(number))]);
        if let Inode::File { changed, .. } = &mut self.inodes[number] {
            *changed = now;
        }
    }

    fn change(&mut self, subject: Number, names: &[(Number, &str, Option<Number>)]) {
        let undo =
            names.iter().map(|&(folder, name, to)| Undo(folder, name.into(), self.set(folder, name, to)));
        let undo = undo.collect();
        self.journal.push(Change { undo, subject, unsynced: names.iter().map(|name| name.0).collect() });
    }

    fn set(&mut self, folder: Number, name: &str, to: Option<Number>) -> Option<Number> {
        self.changes += u64::from(!name.ends_with(".part"));
        let Inode::Folder(names, _) = &mut self.inodes[folder] else { return None };
        match to {
            Some(number) => names.insert(name.to_owned(), number),
            None => names.remove(name),
        }
    }

    pub(crate) fn write(&mut self, file: Number, now: Time, change: impl FnOnce(&mut Data)) {
        if let Inode::File { data, synced, changed } = &mut self.inodes[file] {
            synced.get_or_insert_with(|| data.clone());
            change(data);
            *changed = now;
        }
    }

    /// Changes a file's bytes behind the file system's back, and returns their new digest.
    pub(crate) fn rot(&mut self, file: Number, noise: u8) -> Option<Digest> {
        let Inode::File { data, synced, .. } = &mut self.inodes[file] else { return None };
        *data.bytes.first_mut()? = 0x80 | noise;
        (data.digest, *synced) = (Digest::of(&data.bytes), None);
        self.changes += 1;
        Some(data.digest)
    }

    pub(crate) fn sync(&mut self, number: Number) {
        match &mut self.inodes[number] {
            Inode::File { synced, .. } => *synced = None,
            Inode::Folder(..) => {
                self.journal.iter_mut().for_each(|change| change.unsynced.retain(|folder| *folder != number));
                let durable = self.journal.iter().take_while(|change| change.unsynced.is_empty()).count();
                self.journal.drain(..durable);
            }
        }
    }

    /// What the system does by itself within half a minute.
    pub(crate) fn sync_all(&mut self) {
        self.journal.clear();
        (0..self.inodes.len()).for_each(|number| self.sync(number));
        self.changes += 1;
    }

    pub(crate) fn cut_power(&mut self, dice: &mut Dice) {
        let mut kept: Vec<Change> = Vec::new();
        while let Some(change) = self.journal.pop() {
            if change.unsynced.is_empty() || kept.iter().any(|it| it.builds_on(&change)) || dice.one_in(3) {
                kept.push(change);
            } else {
                change
                    .undo
                    .iter()
                    .rev()
                    .for_each(|Undo(folder, name, was)| _ = self.set(*folder, name, *was));
            }
        }
        for inode in &mut self.inodes {
            if let Inode::File { data, synced, .. } = inode
                && let Some(old) = synced.take().filter(|_| !dice.one_in(3))
            {
                *data = old;
            }
        }
        self.changes += 1;
    }

    /// The user's files and Covey's whole bodies.
    pub(crate) fn list(&self) -> Vec<Listed> {
        let (mut files, mut folders) = (Vec::new(), vec![(String::new(), ROOT)]);
        while let Some((parent, folder)) = folders.pop() {
            for (name, &number) in self.names(folder).into_iter().flatten() {
                let path = || [&parent, "/", name].concat();
                match self.data(number) {
                    None => folders.push((path(), number)),
                    Some(_) if name.ends_with(".part") || parent.ends_with(RESERVED_NAME) => {}
                    Some(&Data { digest, modified, .. }) => {
                        files.push(Listed { path: path(), number, digest, modified })
                    }
                }
            }
        }
        files
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn after_power_cuts(work: impl Fn(&mut Disk)) -> Vec<String> {
        let outcome = |seed| {
            let mut disk = Disk::new();
            let file = disk.make_file(ROOT, "a", Time::default());
            disk.write(file, Time::default(), |data| data.bytes = b"new".to_vec());
            work(&mut disk);
            disk.cut_power(&mut Dice::new(seed));
            let size = disk.data(file).unwrap().bytes.len();
            disk.list().iter().map(|it| format!("{} {size}", it.path)).collect::<String>()
        };
        (0..200).map(outcome).collect::<BTreeSet<_>>().into_iter().collect()
    }

    #[test]
    fn a_power_cut_takes_only_what_was_not_synced() {
        assert_eq!(after_power_cuts(|_| {}), ["", "/a 0", "/a 3"]);
        assert_eq!(after_power_cuts(|disk| disk.sync(ROOT)), ["/a 0", "/a 3"]);
        let rename = |disk: &mut Disk| {
            disk.sync_all();
            let folder = disk.make_folder(ROOT, "d", Time::default());
            disk.rename((ROOT, "a"), (folder, "b"), Time::default());
        };
        assert_eq!(after_power_cuts(rename), ["/a 3", "/d/b 3"]);
    }
}
