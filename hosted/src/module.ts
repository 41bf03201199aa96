// One instance of the WebAssembly module, and the little of WASI that Rust's standard library asks for.

import { decoder, Reader, Writer } from "./codec.ts";

const VERSION = 1;
const NOT_SUPPORTED = 58;

interface Exports {
  memory: WebAssembly.Memory;
  _initialize?(): void;
  covey_version(): number;
  covey_alloc(length: number): number;
  covey_call(): number;
  covey_result(): number;
  covey_free(): void;
}

/** Once any call has thrown, the instance is in no known state and must be let go. */
export class Module {
  #exports: Exports;

  /** `table` answers the member's requests for rows. */
  constructor(compiled: WebAssembly.Module, table: (request: Reader) => Writer) {
    let reply = new Writer();
    const covey = {
      table: (address: number, length: number) => {
        reply = table(new Reader(this.#memory(address, length)));
        return reply.length;
      },
      table_reply: (address: number) => {
        reply.copyTo(this.#memory(address, reply.length));
        reply = new Writer();
      },
    };
    const instance = new WebAssembly.Instance(compiled, { covey, wasi_snapshot_preview1: this.#wasi(compiled) });
    this.#exports = instance.exports as unknown as Exports;
    this.#exports._initialize?.();
    if (this.#exports.covey_version() !== VERSION) throw new Error("the module is of another release than its host");
  }

  /** The result of an operation, whose arguments `fill` writes. */
  call(operation: number, fill: (request: Writer) => void): Reader {
    const request = new Writer().u32(VERSION).u32(operation);
    fill(request);
    const reply = new Reader(this.exchange(request));
    const [version, error] = [reply.u32(), reply.text()];
    if (version !== VERSION || error) throw new Error(error);
    return reply;
  }

  /** The whole reply to a whole request. */
  exchange(request: Writer): Uint8Array {
    const address = this.#exports.covey_alloc(request.length);
    if (address === 0) throw new Error(`the module takes no request of ${request.length} bytes`);
    request.copyTo(this.#memory(address, request.length));
    const length = this.#exports.covey_call();
    const reply = this.#memory(this.#exports.covey_result(), length).slice();
    this.#exports.covey_free();
    return reply;
  }

  /** Good until the module runs again, since its memory may grow. */
  #memory(address: number, length: number): Uint8Array {
    return new Uint8Array(this.#exports.memory.buffer, address, length);
  }

  /** No files, no clock and no environment. What it prints, which is only ever its last words, is logged. */
  #wasi(compiled: WebAssembly.Module): WebAssembly.ModuleImports {
    const store = (address: number, number: number) => new Writer().u32(number).copyTo(this.#memory(address, 4));
    const refused = WebAssembly.Module.imports(compiled).map(({ name }) => [name, () => NOT_SUPPORTED]);
    return {
      ...Object.fromEntries(refused),
      random_get: (address: number, length: number) => {
        this.#memory(address, length).set(crypto.getRandomValues(new Uint8Array(length)));
        return 0;
      },
      environ_get: () => 0,
      environ_sizes_get: (count: number, bytes: number) => {
        store(count, 0);
        store(bytes, 0);
        return 0;
      },
      fd_write: (_file: number, vectors: number, count: number, written: number) => {
        const [list, all] = [new Reader(this.#memory(vectors, count * 8)), new Writer()];
        for (let left = count; left > 0; left--) all.raw(this.#memory(list.u32(), list.u32()));
        console.error(decoder.decode(all.copyTo(new Uint8Array(all.length))).trim());
        store(written, all.length);
        return 0;
      },
      proc_exit: (status: number) => {
        throw new Error(`the module has exited with ${status}`);
      },
    };
  }
}
