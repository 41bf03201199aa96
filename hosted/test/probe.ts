// The real Durable Object, on storage that a test can slow down and break through /probe/.

import worker, { Directory as Real } from "../src/index.ts";
import type { Env } from "../src/instance.ts";

type Fault = "hold" | "fail-sync" | "fail-write" | "bloat" | "rot";

export class Directory {
  #real: Real;
  #fault: Fault | undefined;
  #hasWritten = false;
  #release = () => {};
  #seen = { isHolding: false, statements: 0, requests: 0, alarms: [] as number[] };

  constructor({ storage }: DurableObjectState, env: Env) {
    const probed = {
      sql: { exec: (query: string, ...values: unknown[]) => this.#exec(storage.sql, query, values) },
      transactionSync: (run: () => unknown) => storage.transactionSync(run),
      setAlarm: (time: number) => {
        this.#seen.alarms.push(time);
        // The first one rings at once, which does no harm, so that a test need not wait for it.
        return storage.setAlarm(this.#seen.alarms.length === 1 ? Date.now() : time);
      },
      sync: () => this.#sync(storage),
    };
    this.#real = new Real({ storage: probed as unknown as DurableObjectStorage }, env);
  }

  fetch(request: Request): Promise<Response> | Response {
    const order = new URL(request.url).pathname.match(/^\/probe\/(.*)/)?.[1];
    if (order === undefined) {
      this.#seen.requests++;
      return this.#real.fetch(request);
    }
    if (order === "release") this.#release();
    else if (order !== "look") this.#fault = order as Fault;
    return Response.json(this.#seen);
  }

  alarm(): Promise<void> {
    return this.#real.alarm();
  }

  /** Each fault strikes once. */
  #strikes(fault: Fault): boolean {
    if (this.#fault !== fault) return false;
    this.#fault = undefined;
    return true;
  }

  #exec(sql: SqlStorage, query: string, values: unknown[]) {
    this.#seen.statements++;
    const cursor = sql.exec<{ value: ArrayBuffer }>(query, ...values);
    // Faults wait for the tests' one verb, so that none strikes what the member does unasked.
    if (query.startsWith("INSERT") && new TextDecoder().decode(values[1] as ArrayBuffer).includes("set_vault")) {
      this.#hasWritten = true;
      if (this.#strikes("fail-write")) throw new Error("the probe fails a write");
    }
    if (!query.startsWith("SELECT value") || !String(values[0]).includes("/authority/")) return cursor;
    const rows = cursor.toArray();
    if (rows[0] && this.#strikes("bloat")) rows[0].value = new ArrayBuffer(65 << 20);
    if (rows[0] && this.#strikes("rot")) new Uint8Array(rows[0].value)[0] ^= 1;
    return { toArray: () => rows };
  }

  async #sync(storage: DurableObjectStorage): Promise<void> {
    const hasWritten = this.#hasWritten;
    this.#hasWritten = false;
    if (hasWritten && this.#strikes("fail-sync")) throw new Error("the probe fails a sync");
    if (hasWritten && this.#strikes("hold")) {
      this.#seen.isHolding = true;
      await new Promise<void>((release) => {
        this.#release = release;
      });
      this.#seen.isHolding = false;
    }
    await storage.sync();
  }
}

export default worker;
