// Answers requests of the ABI from standard input, each behind its 32-bit length, with the host's own `Module`.
// crates/directory/tests/rules/wasm.rs is at the other end.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";

const contents = 'export * from "./module.ts"; export * from "./codec.ts";';
const stdin = { contents, resolveDir: join(import.meta.dirname, "../src") };
const [{ text }] = buildSync({ stdin, bundle: true, format: "esm", write: false }).outputFiles;
const { Module, Writer } = await import(`data:text/javascript,${encodeURIComponent(text)}`);

const module = new Module(new WebAssembly.Module(readFileSync(join(import.meta.dirname, "../covey.wasm"))), () => {
  throw new Error("an operation that needs no member has asked for a row");
});

let pending = Buffer.alloc(0);
process.stdin.on("data", (piece) => {
  pending = Buffer.concat([pending, piece]);
  // The other end sends its next request only after the reply.
  if (pending.length < 4 || pending.length < 4 + pending.readUInt32LE()) return;
  const reply = new Writer().blob(module.exchange(new Writer().raw(pending.subarray(4))));
  pending = Buffer.alloc(0);
  process.stdout.write(reply.copyTo(new Uint8Array(reply.length)));
});
