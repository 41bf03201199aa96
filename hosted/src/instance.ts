// One life of the member: a queue of inputs, one step at a time, and the outputs of each once it is durable.

import { runOn } from "./bucket.ts";
import { decoder, encoder } from "./codec.ts";
import type { Errand, Input, Output } from "./events.ts";
import { Exchange, REFUSALS, response } from "./exchange.ts";
import { Module } from "./module.ts";
import { Table } from "./table.ts";

const CREATE = 1;
const STEP = 3;

const MAX_REQUESTS = 512;
const MAX_HEAD_BYTES = 16 << 10;
/** Of the refused requests whose bodies are still being discarded. Further ones are answered at once. */
const MAX_DRAINING = 512;
/** A socket that has twice its limit in the queue is closed. Each message counts as this much at least. */
const LEAST_MESSAGE_BYTES = 256;
/** Of the inputs of one step, unless there is only one. */
const STEP_BYTES = 1 << 20;

const NOTHING: Uint8Array = new Uint8Array();

export interface Env {
  DIRECTORY: DurableObjectNamespace;
  FRAMES: R2Bucket;
  COVEY_ADMIN_PASSWORD?: string;
}

interface Socket {
  wire: WebSocket;
  /** Of one message. */
  limit: number;
  /** Its share of the queue. The module bounds the sockets, and its own errands. */
  queued: number;
}

const weight = (message: Uint8Array) => Math.max(message.length, LEAST_MESSAGE_BYTES);

export class Instance {
  /** Gone once it has stopped. */
  #module: Module | undefined;
  #storage: DurableObjectStorage;
  #bucket: R2Bucket;
  #queue: [json: Uint8Array, blob: Uint8Array, from?: Socket][] = [];
  #stepping: Promise<void> | undefined;
  #timer: ReturnType<typeof setTimeout> | null = null;
  #lastId = 0;
  #exchanges = new Map<number, Exchange>();
  #draining = 0;
  #sockets = new Map<number, Socket>();

  constructor(compiled: WebAssembly.Module, storage: DurableObjectStorage, env: Env) {
    [this.#storage, this.#bucket] = [storage, env.FRAMES];
    try {
      const [table, entropy] = [new Table(storage), crypto.getRandomValues(new Uint8Array(32))];
      this.#module = new Module(compiled, (request) => table.answer(request));
      this.#module.call(CREATE, (request) => request.blob(entropy).blob(env.COVEY_ADMIN_PASSWORD ?? ""));
    } catch (cause) {
      this.#stop(cause);
    }
  }

  get hasStopped(): boolean {
    return !this.#module;
  }

  async serve(request: Request): Promise<Response> {
    const [url, id, exchange] = [new URL(request.url), ++this.#lastId, new Exchange(request)];
    const input: Input = {
      is: "request",
      id,
      method: request.method,
      target: request.url.slice(url.origin.length),
      headers: [...request.headers],
      address: request.headers.get("cf-connecting-ip") ?? "",
      tls: url.protocol === "https:",
    };
    if (this.hasStopped) exchange.respond(REFUSALS.stopped());
    else if (this.#exchanges.size >= MAX_REQUESTS) exchange.respond(REFUSALS.busy());
    else if (JSON.stringify(input).length > MAX_HEAD_BYTES) exchange.respond(REFUSALS.longHead());
    else {
      this.#exchanges.set(id, exchange);
      this.#push(input);
    }
    const response = await exchange.response.finally(() => this.#exchanges.delete(id));
    if (this.#draining < MAX_DRAINING) {
      this.#draining++;
      await exchange.drain();
      this.#draining--;
    }
    return response;
  }

  /** Fails if the instance stops, so that the alarm rings again. */
  async ring(): Promise<void> {
    this.#push({ is: "alarm" });
    await this.#stepping;
    if (this.hasStopped) throw new Error("the hosted member has stopped");
  }

  #push(input: Input, blob = NOTHING, from?: Socket): void {
    if (this.hasStopped) return;
    this.#queue.push([encoder.encode(JSON.stringify(input)), blob, from]);
    if (from) from.queued += weight(blob);
    this.#wake();
  }

  #wake(): void {
    this.#stepping ??= this.#run().catch((cause) => this.#stop(cause));
  }

  /** The only caller of `#release`. It holds the outputs, and the next step, until the writes are durable. */
  async #run(): Promise<void> {
    do {
      const { wakeAt, outputs } = this.#step();
      await this.#storage.sync();
      for (const [output, blob] of outputs) this.#release(output, blob);
      clearTimeout(this.#timer);
      if (wakeAt) this.#timer = setTimeout(() => this.#wake(), wakeAt - Date.now());
    } while (this.#queue.length > 0);
    this.#stepping = undefined;
  }

  #step(): { wakeAt: number; outputs: [Output, Uint8Array][] } {
    if (!this.#module) throw new Error("a stopped instance has been woken");
    let [count, bytes] = [0, 0];
    for (const [json, blob] of this.#queue) {
      if (count > 0 && bytes + json.length + blob.length > STEP_BYTES) break;
      [count, bytes] = [count + 1, bytes + json.length + blob.length];
    }
    const reply = this.#module.call(STEP, (request) => {
      request.u64(Date.now()).u32(count);
      for (const [json, blob, from] of this.#queue.splice(0, count)) {
        request.blob(json).blob(blob);
        if (from) from.queued -= weight(blob);
      }
    });
    return { wakeAt: reply.u64(), outputs: reply.list(() => [JSON.parse(reply.text()), reply.blob()]) };
  }

  #release(output: Output, blob: Uint8Array): void {
    switch (output.is) {
      case "respond":
        this.#exchanges.get(output.id)?.respond(response(output.status, "application/json", blob));
        break;
      case "stream":
        this.#exchanges.get(output.id)?.respond(this.#stream(output.key, output.offset, output.length));
        break;
      case "accept":
        this.#accept(output.id, output.limit);
        break;
      case "widen": {
        const socket = this.#sockets.get(output.id);
        if (socket) socket.limit = output.limit;
        break;
      }
      case "send":
        this.#send(output.id, output.text ? decoder.decode(blob) : blob);
        break;
      case "close":
        this.#close(output.id, output.code, output.reason);
        break;
      case "errand":
        this.#runErrand(output.errand, blob).then(
          ([result, blob]) => this.#push({ is: "done", ticket: output.ticket, result }, blob),
          (cause) => this.#push({ is: "failed", ticket: output.ticket, cause: String(cause) }),
        );
        break;
      case "alarm":
        this.#storage.setAlarm(output.at).catch((cause) => console.error(`the alarm cannot be set: ${cause}`));
        break;
    }
  }

  async #runErrand(errand: Errand, blob: Uint8Array): Promise<[result: unknown, blob?: Uint8Array]> {
    if (errand.is !== "read_body") return [await runOn(this.#bucket, errand, blob)];
    const body = await this.#exchanges.get(errand.id)?.read(errand.limit, errand.millis);
    return [body !== undefined, body];
  }

  async #stream(key: string, offset: number, length: number): Promise<Response> {
    if (length === 0) return response(200, "application/octet-stream", null);
    const object = await this.#bucket.get(key, { range: { offset, length } }).catch(() => null);
    return object ? response(200, "application/octet-stream", object.body) : REFUSALS.bucket();
  }

  #accept(id: number, limit: number): void {
    const { 0: theirs, 1: wire } = new WebSocketPair();
    const socket = { wire, limit, queued: 0 };
    wire.binaryType = "arraybuffer";
    wire.accept();
    wire.addEventListener("message", ({ data }) => {
      const text = typeof data === "string";
      const message = text ? encoder.encode(data) : new Uint8Array(data);
      if (message.length > socket.limit) this.#close(id, 1009, "size");
      else if (socket.queued >= 2 * socket.limit) this.#close(id, 1013, "unavailable");
      else if (this.#sockets.has(id)) this.#push({ is: "message", id, text }, message, socket);
    });
    wire.addEventListener("close", () => this.#close(id, 1000, ""));
    wire.addEventListener("error", () => this.#close(id, 1011, ""));
    this.#sockets.set(id, socket);
    this.#exchanges.get(id)?.respond(new Response(null, { status: 101, webSocket: theirs }));
  }

  #send(id: number, message: string | Uint8Array): void {
    try {
      this.#sockets.get(id)?.wire.send(message);
    } catch {
      this.#close(id, 1011, "");
    }
  }

  #close(id: number, code: number, reason: string): void {
    const socket = this.#sockets.get(id);
    if (!socket) return;
    this.#sockets.delete(id);
    this.#push({ is: "closed", id });
    try {
      socket.wire.close(code, reason);
    } catch {
      // The other end was quicker.
    }
  }

  /** As in a crash: the table has whole batches only, and nothing that was held back gets out. */
  #stop(cause: unknown): void {
    console.error(`the hosted member has stopped, and the next request opens it again: ${cause}`);
    [this.#module, this.#queue] = [undefined, []];
    clearTimeout(this.#timer);
    for (const exchange of this.#exchanges.values()) exchange.respond(REFUSALS.stopped());
    for (const id of this.#sockets.keys()) this.#close(id, 1013, "unavailable");
  }
}
