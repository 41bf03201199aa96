//! The key-value tables of scripts. Each account has its own, on each node.

use rusqlite::{OptionalExtension, Transaction, params};
use serde_json::{Map, Value};

use crate::wire::Args;

pub(crate) const FUNCTIONS: [&str; 7] = [
    "newDBTableIfNotExists",
    "DBTableExists",
    "dropDBTable",
    "writeDBItem",
    "deleteDBItem",
    "readDBItem",
    "listDBTable",
];

/// ArozOS keeps its own data under these names, with this spelling, and scripts expect to be refused them.
const RESERVED: [&str; 4] = ["auth", "permisson", "register", "desktop"];

const MAX_TABLES: i64 = 256;
const MAX_NAME_BYTES: usize = 255;
/// In all of an account's tables. `listDBTable` holds a whole table in memory.
const MAX_BYTES: i64 = 16 << 20;
/// What an item costs beyond its key and value.
const ITEM_BYTES: i64 = 32;

/// The result of one of [`FUNCTIONS`], or the limit that it met.
pub(crate) fn call(
    db: &Transaction<'_>,
    account: &str,
    function: &str,
    args: &Args,
) -> rusqlite::Result<Result<Value, String>> {
    let (name, key, value) = (args.text(0), args.text(1), args.text(2));
    let total = |of: &str| {
        let sql = format!("SELECT coalesce({of}, 0) FROM tables WHERE account = ?");
        db.query_row(&sql, [account], |row| row.get::<_, i64>(0))
    };
    let find = "SELECT id FROM tables WHERE account = ? AND name = ?";
    let Some(table) = db.query_row(find, [account, name], |row| row.get::<_, i64>(0)).optional()? else {
        let is_usable = (1..=MAX_NAME_BYTES).contains(&name.len()) && !RESERVED.contains(&name);
        if function != "newDBTableIfNotExists" || !is_usable {
            return Ok(Ok(false.into()));
        } else if total("count(*)")? >= MAX_TABLES {
            return Ok(Err(format!("an account may have {MAX_TABLES} tables on a node; drop some")));
        }
        db.execute("INSERT INTO tables (account, name, bytes) VALUES (?, ?, 0)", [account, name])?;
        return Ok(Ok(true.into()));
    };
    let read = "SELECT value FROM items WHERE owner = ? AND key = ?";
    let held = db.query_row(read, params![table, key], |row| row.get::<_, String>(0)).optional()?;
    let cost = |value: Option<&str>| value.map_or(0, |value| (key.len() + value.len()) as i64 + ITEM_BYTES);
    let charge = |bytes: i64| db.execute("UPDATE tables SET bytes = bytes + ? WHERE id = ?", [bytes, table]);
    match function {
        "readDBItem" => return Ok(Ok(held.unwrap_or_default().into())),
        "listDBTable" => {
            let mut list = db.prepare("SELECT key, value FROM items WHERE owner = ?")?;
            let items = list.query_map([table], |row| Ok((row.get(0)?, Value::String(row.get(1)?))))?;
            return Ok(Ok(items.collect::<Result<Map<_, _>, _>>()?.into()));
        }
        "writeDBItem" => {
            let growth = cost(Some(value)) - cost(held.as_deref());
            if total("sum(bytes)")? + growth > MAX_BYTES {
                let limit = MAX_BYTES >> 20;
                return Ok(Err(format!("an account's tables may hold {limit} MiB on a node; use files")));
            }
            db.execute("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", params![table, key, value])?;
            charge(growth)?;
        }
        "deleteDBItem" => {
            db.execute("DELETE FROM items WHERE owner = ? AND key = ?", params![table, key])?;
            charge(-cost(held.as_deref()))?;
        }
        "dropDBTable" => drop(db.execute("DELETE FROM tables WHERE id = ?", [table])?),
        _ => {}
    }
    Ok(Ok(true.into()))
}
