#!/usr/bin/env node
// Runs the hosted member on this machine, under miniflare and on loopback only. See docs/hosted.md.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { build } from "esbuild";
import { Miniflare } from "miniflare";

const HERE = import.meta.dirname;
const MODULE = join(HERE, "covey.wasm");
const USAGE = "usage: COVEY_ADMIN_PASSWORD=… node hosted/serve.js [--data DIR] [--port N]";

/** @param {string} message @returns {never} */
function quit(message) {
  console.error(message);
  process.exit(2);
}

function readFlags() {
  try {
    return parseArgs({
      options: {
        data: { type: "string", default: join(HERE, "data") },
        port: { type: "string", default: "8787" },
        main: { type: "string", default: join(HERE, "src/index.ts") },
        "stop-with-stdin": { type: "boolean", default: false },
      },
    }).values;
  } catch (error) {
    return quit(`${error instanceof Error ? error.message : error}\n${USAGE}`);
  }
}

/** One script, which imports the module from beside it. @param {string} main */
async function bundle(main) {
  const { outputFiles } = await build({
    entryPoints: [main],
    bundle: true,
    format: "esm",
    write: false,
    external: ["*.wasm"],
  });
  return outputFiles[0].text;
}

const flags = readFlags();
if (!/^\d{1,5}$/.test(flags.port) || Number(flags.port) > 65535) quit(`${flags.port} is not a port\n${USAGE}`);
if (!existsSync(MODULE)) quit(`${MODULE} is missing; run scripts/build-hosted`);
const password = process.env.COVEY_ADMIN_PASSWORD;
if (!password) console.error("COVEY_ADMIN_PASSWORD is not set, so every request will be refused");

const settings = readFileSync(join(HERE, "wrangler.toml"), "utf8");
const miniflare = new Miniflare({
  host: "127.0.0.1",
  port: Number(flags.port),
  // Otherwise miniflare fetches a sample of `request.cf` from Cloudflare.
  cf: false,
  compatibilityDate: settings.match(/^compatibility_date = "(.*)"/m)?.[1],
  modulesRoot: HERE,
  modules: [
    { type: "ESModule", path: join(HERE, "src/index.js"), contents: await bundle(flags.main) },
    { type: "CompiledWasm", path: MODULE },
  ],
  bindings: password ? { COVEY_ADMIN_PASSWORD: password } : {},
  durableObjects: { DIRECTORY: { className: "Directory", useSQLite: true } },
  durableObjectsPersist: join(flags.data, "objects"),
  r2Buckets: ["FRAMES"],
  r2Persist: join(flags.data, "bucket"),
});
const url = await miniflare.ready.catch(async (error) => {
  await miniflare.dispose().catch(() => {});
  return quit(`the hosted member cannot start: ${error.message}`);
});
console.log(url.origin);

if (flags["stop-with-stdin"]) {
  process.stdin.on("end", () => miniflare.dispose().finally(() => process.exit())).resume();
}
