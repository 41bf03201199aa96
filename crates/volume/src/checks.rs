//! When each body on a volume was last checked. Like the rest of the ledger, this stays on its node.
//!
//! Bodies go by their birth here, which keeps the rows small; the few that share one are checked together.
//! They are enrolled when a pass begins, so writing a file costs nothing extra.

use covey_index::{IndexError, Txn, View, blob, collect, decode};
use covey_model::{Body, Time};
use rusqlite::params;

use crate::decide::Line;
use crate::ledger::{Ledger, PAGE};

/// Ordered as they are due.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Check {
    pub(crate) time: Time,
    pub(crate) born: i64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Schedule {
    /// A body that is not enrolled has arrived since, and was checked on arriving.
    pub(crate) enrolled: Time,
    /// When the last scheduled pass that reached its end began.
    pub(crate) passed: Time,
    /// Every byte has been checked since.
    pub(crate) oldest: Time,
    pub(crate) newest: Time,
}

impl Ledger {
    pub(crate) fn schedule(self, view: View<'_>) -> Result<Schedule, IndexError> {
        let sql = "SELECT enrolled, passed,
                       min(enrolled, coalesce((SELECT min(checked) FROM checks WHERE volume = ?1), enrolled)),
                       coalesce((SELECT max(checked) FROM checks WHERE volume = ?1), enrolled)
                   FROM volumes WHERE number = ?1";
        let times = view.db().query_row(sql, [self.0], |row| <(i64, i64, i64, i64)>::try_from(row))?;
        let [enrolled, passed, oldest, newest] = <[i64; 4]>::from(times).map(Time::from_nanos);
        Ok(Schedule { enrolled, passed, oldest, newest })
    }

    /// Dates after `horizon` are from a clock that was wrong, and become `due` instead.
    pub(crate) fn set_enrolled(
        self,
        txn: &Txn<'_>,
        now: Time,
        horizon: Time,
        due: Time,
    ) -> Result<(), IndexError> {
        txn.db().execute("UPDATE volumes SET enrolled = ?2 WHERE number = ?1", [self.0, now.nanos()])?;
        let sql = "UPDATE checks SET checked = ?3 WHERE volume = ?1 AND checked > ?2";
        txn.db().execute(sql, [self.0, horizon.nanos(), due.nanos()])?;
        Ok(())
    }

    pub(crate) fn set_passed(self, txn: &Txn<'_>, began: Time) -> Result<(), IndexError> {
        txn.db().execute("UPDATE volumes SET passed = ?2 WHERE number = ?1", [self.0, began.nanos()])?;
        Ok(())
    }

    /// The next births of plain files that are not enrolled.
    pub(crate) fn unenrolled(self, view: View<'_>, after: i64) -> Result<Vec<i64>, IndexError> {
        let sql = "SELECT DISTINCT born FROM ledger INDEXED BY ledger_by_born WHERE volume = ?1 AND born > ?2
                   AND NOT EXISTS (SELECT 1 FROM checks WHERE volume = ?1 AND born = ledger.born)
                   ORDER BY born LIMIT +?3";
        collect(view.db(), sql, params![self.0, after, PAGE], |row| Ok(Some(row.get(0)?)))
    }

    pub(crate) fn enrol(self, txn: &Txn<'_>, births: &[i64], checked: Time) -> Result<(), IndexError> {
        let sql = "INSERT OR IGNORE INTO checks (volume, born, checked) VALUES (?1, ?2, ?3)";
        let mut insert = txn.db().prepare_cached(sql)?;
        Ok(births.iter().try_for_each(|born| insert.execute([self.0, *born, checked.nanos()]).map(drop))?)
    }

    /// The next checks that were made no later than `until`.
    pub(crate) fn checks_after(
        self,
        view: View<'_>,
        after: Check,
        until: Time,
    ) -> Result<Vec<Check>, IndexError> {
        let sql = "SELECT checked, born FROM checks WHERE volume = ?1 AND (checked, born) > (?2, ?3)
                   AND checked <= ?4 ORDER BY checked, born LIMIT +?5";
        collect(view.db(), sql, params![self.0, after.time.nanos(), after.born, until.nanos(), PAGE], |row| {
            Ok(Some(Check { time: Time::from_nanos(row.get(0)?), born: row.get(1)? }))
        })
    }

    /// Notes a check, or with none that the volume has no such body any more.
    pub(crate) fn set_check(self, txn: &Txn<'_>, born: i64, checked: Option<Time>) -> Result<(), IndexError> {
        let run =
            |sql, values: &[i64]| txn.db().prepare_cached(sql)?.execute(rusqlite::params_from_iter(values));
        match checked {
            Some(time) => run(
                "UPDATE checks SET checked = ?3 WHERE volume = ?1 AND born = ?2",
                &[self.0, born, time.nanos()],
            ),
            None => run("DELETE FROM checks WHERE volume = ?1 AND born = ?2", &[self.0, born]),
        }?;
        Ok(())
    }

    /// The bodies of the plain files with this birth.
    pub(crate) fn bodies_born(self, view: View<'_>, born: i64) -> Result<Vec<Body>, IndexError> {
        let sql = "SELECT line FROM ledger INDEXED BY ledger_by_born WHERE volume = ?1 AND born = ?2";
        collect(view.db(), sql, [self.0, born], |row| Ok(Some(decode::<Line>(blob(row, 0)?)?.body)))
    }
}
