// The member's ordered map, as one table of the Durable Object's SQLite. Keys and values mean nothing here.

import { type Reader, Writer } from "./codec.ts";

const GET = 1;
const RANGE = 2;
const COMMIT = 3;

export class Table {
  #storage: DurableObjectStorage;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
    storage.sql.exec("CREATE TABLE IF NOT EXISTS pairs (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID");
  }

  answer(request: Reader): Writer {
    const operation = request.u32();
    if (operation === GET) return this.#get(request.text());
    if (operation === RANGE) return this.#range(request.text(), request.text(), request.u32());
    if (operation === COMMIT) return this.#storage.transactionSync(() => this.#commit(request));
    throw new Error(`the table has no operation ${operation}`);
  }

  #get(key: string): Writer {
    const [row] = this.#storage.sql
      .exec<{ value: ArrayBuffer }>("SELECT value FROM pairs WHERE key = ?", key)
      .toArray();
    return row ? new Writer().u32(1).blob(new Uint8Array(row.value)) : new Writer().u32(0);
  }

  #range(after: string, before: string, limit: number): Writer {
    const query = "SELECT key, value FROM pairs WHERE key > ? AND key < ? ORDER BY key LIMIT ?";
    const rows = this.#storage.sql.exec<{ key: string; value: ArrayBuffer }>(query, after, before, limit).toArray();
    const reply = new Writer().u32(rows.length);
    for (const { key, value } of rows) reply.blob(key).blob(new Uint8Array(value));
    return reply;
  }

  #commit(batch: Reader): Writer {
    const { sql } = this.#storage;
    batch.list(() => sql.exec("DELETE FROM pairs WHERE key >= ? AND key < ?", batch.text(), batch.text()));
    batch.list(() => {
      const key = batch.text();
      if (batch.u32()) sql.exec("INSERT OR REPLACE INTO pairs VALUES (?, ?)", key, batch.blob().slice().buffer);
      else sql.exec("DELETE FROM pairs WHERE key = ?", key);
    });
    return new Writer();
  }
}
