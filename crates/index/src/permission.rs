//! Who may read and write in which folders.

use std::collections::BTreeMap;

use covey_model::{DrivePath, Principal};
use serde::{Deserialize, Serialize};

use crate::row::Kind;
use crate::view::{blob, collect, latest};
use crate::{IndexError, Txn, View};

/// What someone may do in a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Not even see it.
    None,
    /// List and read.
    Read,
    /// Also create, change, move and delete.
    Write,
}

/// Whom a permission is for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// Every account of the cluster. Local-only ones are not among them.
    Everyone,
    /// The members of the group with this id.
    Group(String),
    /// The account with this id.
    User(String),
}

impl Subject {
    fn key(&self) -> String {
        match self {
            Self::Everyone => "everyone".to_owned(),
            Self::Group(id) => format!("group:{id}"),
            Self::User(id) => format!("user:{id}"),
        }
    }

    fn parse(key: &str) -> Option<Self> {
        match key.split_once(':') {
            Some(("group", id)) => Some(Self::Group(id.to_owned())),
            Some(("user", id)) => Some(Self::User(id.to_owned())),
            _ => (key == "everyone").then_some(Self::Everyone),
        }
    }

    /// How closely it names `who`, if it does at all.
    fn closeness(&self, who: &Principal) -> Option<u8> {
        match self {
            Self::Everyone => (!who.local).then_some(0),
            Self::Group(id) => who.groups.contains(id).then_some(1),
            Self::User(id) => (**id == *who.id).then_some(2),
        }
    }
}

/// Every permission that is set, by folder.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Permissions(pub BTreeMap<DrivePath, BTreeMap<Subject, Level>>);

impl Permissions {
    /// What `who` may do at `path`. The nearest folder with a permission that concerns them decides: one for
    /// the user before those for groups, of which the widest counts, and those before one for everyone.
    /// Without any, they may do nothing, so an index that is lost or rebuilt lets no one in.
    pub fn level(&self, who: &Principal, path: &DrivePath) -> Level {
        if who.admin {
            return Level::Write;
        }
        let set_at = |folder: &DrivePath| {
            let rules = self.0.get(folder)?.iter();
            rules.filter_map(|(subject, level)| Some((subject.closeness(who)?, *level))).max()
        };
        let nearest = set_at(path).or_else(|| path.ancestors().find_map(|folder| set_at(&folder)));
        nearest.map_or(Level::None, |(_, level)| level)
    }

    /// The levels that `who` has at `path` and at the folders below it that have permissions of their own.
    pub fn levels_within<'a>(
        &'a self,
        who: &'a Principal,
        path: &'a DrivePath,
    ) -> impl Iterator<Item = Level> + 'a {
        let folders = self.within(path).map(|(folder, _)| folder);
        std::iter::once(path).chain(folders).map(|folder| self.level(who, folder))
    }

    /// Whether any permission is set at or below `path`.
    pub fn any_within(&self, path: &DrivePath) -> bool {
        self.within(path).next().is_some()
    }

    fn within<'a>(
        &'a self,
        path: &'a DrivePath,
    ) -> impl Iterator<Item = (&'a DrivePath, &'a BTreeMap<Subject, Level>)> {
        let alike = self.0.range(path..).take_while(|(folder, _)| folder.as_str().starts_with(path.as_str()));
        alike.filter(|(folder, _)| folder.is_within(path))
    }

    fn rules_within(&self, path: &DrivePath) -> Vec<(DrivePath, Subject, Level)> {
        let rules =
            self.within(path).flat_map(|(folder, rules)| rules.iter().map(move |rule| (folder, rule)));
        rules.map(|(folder, (subject, level))| (folder.clone(), subject.clone(), *level)).collect()
    }
}

impl View<'_> {
    /// Every permission that is set. A level that a later release added reads as none.
    pub fn permissions(&self) -> Result<Permissions, IndexError> {
        let sql = "SELECT key, state FROM rows WHERE kind = ?1";
        let rules = collect(self.db(), sql, [Kind::PERMISSION.0], |row| {
            let key = str::from_utf8(blob(row, 0)?).ok().and_then(|key| key.split_once('\0'));
            let key = key.and_then(|(folder, subject)| folder.parse().ok().zip(Subject::parse(subject)));
            Ok(key.zip(latest::<Option<Level>>(row, 1)?.map_or(Some(Level::None), |(_, level)| level)))
        })?;
        let mut permissions = Permissions::default();
        for ((folder, subject), level) in rules {
            permissions.0.entry(folder).or_default().insert(subject, level);
        }
        Ok(permissions)
    }
}

impl Txn<'_> {
    /// Sets a permission, or with none lets the subject inherit again.
    pub fn set_permission(
        &mut self,
        folder: &DrivePath,
        subject: &Subject,
        level: Option<Level>,
    ) -> Result<(), IndexError> {
        self.set_latest(Kind::PERMISSION, format!("{folder}\0{}", subject.key()).into(), &level)
    }

    /// Sets the permissions at and below a folder under its new name as well; its history keeps the old one.
    /// Where other files are there already, `opening` is false, and only those go along that shut someone out.
    pub fn copy_permissions(
        &mut self,
        from: &DrivePath,
        to: &DrivePath,
        opening: bool,
    ) -> Result<(), IndexError> {
        let set = self.permissions()?;
        for (folder, subject, level) in set.rules_within(from) {
            if let Ok(renamed) = folder.rebase(from, to)
                && (opening || level == Level::None)
                && set.0.get(&renamed).and_then(|rules| rules.get(&subject)) != Some(&level)
            {
                self.set_permission(&renamed, &subject, Some(level))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_folder_decides_and_there_the_closest_subject() {
        let (group, user) = (|id: &str| Subject::Group(id.into()), Subject::User("ann".into()));
        let rules = [
            ("/a", vec![(Subject::Everyone, Level::Read)]),
            ("/a b", vec![(user.clone(), Level::Write)]),
            (
                "/a/groups",
                vec![(Subject::Everyone, Level::None), (group("x"), Level::Read), (group("y"), Level::Write)],
            ),
            ("/a/not-ann", vec![(group("x"), Level::Write), (user, Level::None)]),
            ("/a/others", vec![(group("z"), Level::None)]),
        ];
        let set =
            Permissions(rules.map(|(path, it)| (path.parse().unwrap(), it.into_iter().collect())).into());
        let ann = Principal { groups: ["x".to_owned(), "y".to_owned()].into(), ..Principal::named("ann") };
        let (bob, visitor) =
            (Principal::named("bob"), Principal { local: true, ..Principal::named("visitor") });
        for (path, levels) in [
            ("/", [Level::None; 3]),
            ("/a/deep/file", [Level::Read, Level::Read, Level::None]),
            ("/a/groups/file", [Level::Write, Level::None, Level::None]),
            ("/a/not-ann", [Level::None, Level::Read, Level::None]),
            ("/a/others/file", [Level::Read, Level::Read, Level::None]),
        ] {
            let path = path.parse().unwrap();
            assert_eq!([&ann, &bob, &visitor].map(|who| set.level(who, &path)), levels, "{path}");
            assert_eq!(set.level(&Principal::admin(), &path), Level::Write);
        }
        assert_eq!(set.levels_within(&ann, &"/a".parse().unwrap()).count(), 5);
    }
}
