// Hosted members and native nodes, each a process of its own on loopback, in one scratch folder.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";

export const PASSWORD = "correct horse battery";

/** Only a failing test waits this long. */
const PATIENCE_MS = 90_000;
const SERVE = join(import.meta.dirname, "../serve.js");
const TIMINGS = [
  "heartbeat=300ms",
  "online_window=4s",
  "offline_window=6s",
  "lease=4s",
  "lease_renew=500ms",
  "settle=100ms",
  "plan=1s",
];

const binary = () => process.env.COVEY ?? assert.fail("set COVEY to the binary, or run scripts/test-hosted");

/**
 * Polls until `probe` gives something truthy, and gives that.
 * @template T @param {string} what @param {() => T | Promise<T>} probe @returns {Promise<NonNullable<T>>}
 */
export async function until(what, probe, patience = PATIENCE_MS) {
  for (const deadline = Date.now() + patience; ; ) {
    const value = await probe();
    if (value) return value;
    assert.ok(Date.now() < deadline, `timed out waiting until ${what}`);
    await new Promise((resume) => setTimeout(resume, 50));
  }
}

/** @param {string} path @param {string | Uint8Array} bytes */
export function write(path, bytes) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, bytes);
  return path;
}

/** @param {number} port @returns {Promise<boolean>} */
function isClosed(port) {
  return new Promise((tell) => {
    const socket = connect(port, "127.0.0.1", () => {
      socket.destroy();
      tell(false);
    }).on("error", () => tell(true));
  });
}

/** A server that comes back on the port that it first had. */
class Server {
  /** Without a slash at its end. */
  url = "";
  port = 0;
  /** @type {import("node:child_process").ChildProcess | undefined} */
  process;

  /**
   * @param {string} program @param {string[]} words @param {Record<string, string | undefined>} env
   * @param {(line: string) => string} urlIn
   */
  async launch(program, words, env, urlIn) {
    // In a group of its own, so that one signal reaches the runtime that miniflare starts.
    const child = spawn(program, [...words, `--port=${this.port}`, "--stop-with-stdin"], {
      env: { PATH: process.env.PATH, TMPDIR: process.env.TMPDIR, ...env },
      stdio: ["pipe", "pipe", "inherit"],
      detached: true,
    });
    this.process = child;
    const lines = createInterface(child.stdout);
    const [first] = await Promise.race([once(lines, "line"), once(lines, "close")]);
    const url = new URL(urlIn(first ?? assert.fail(`${program} did not start`)));
    lines.on("line", (line) => console.error(line));
    [this.url, this.port] = [url.origin, Number(url.port)];
    return this;
  }

  /** As `kill -9` does. `start` brings it back. */
  async kill() {
    const child = this.process;
    this.process = undefined;
    if (!child?.pid || child.exitCode !== null || child.signalCode !== null) return;
    process.kill(-child.pid, "SIGKILL");
    await once(child, "exit");
    await until("its port is free", () => isClosed(this.port));
  }
}

export class Hosted extends Server {
  /** @param {string} data @param {{ password?: string, main?: string }} options */
  constructor(data, { password = PASSWORD, main }) {
    super();
    this.data = data;
    this.password = password;
    this.flags = main ? [`--main=${main}`] : [];
  }

  start() {
    // Miniflare leaves a folder behind when it is killed.
    const env = { COVEY_ADMIN_PASSWORD: this.password, TMPDIR: dirname(write(join(this.data, "tmp/.keep"), "")) };
    return this.launch(process.execPath, [SERVE, `--data=${this.data}`, ...this.flags], env, (line) => line);
  }
}

/** The `covey` binary with one data folder: a device's, or a node's. */
export class Covey {
  /** @param {string} data @param {Record<string, string>} env */
  constructor(data, env = {}) {
    this.words = ["--data", data];
    this.env = { PATH: process.env.PATH, COVEY_USER: "admin", COVEY_PASSWORD: PASSWORD, ...env };
  }

  /** @param {string[]} words @returns {Promise<{ status: unknown, stdout: string, stderr: string }>} */
  attempt(...words) {
    return new Promise((done) => {
      const options = { env: this.env, timeout: PATIENCE_MS, maxBuffer: 1 << 28 };
      const child = execFile(binary(), [...this.words, ...words], options, (error, stdout, stderr) =>
        done({ status: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
      );
      child.stdin?.end();
    });
  }

  /** What a command prints. It must succeed. @param {string[]} words */
  async run(...words) {
    const { status, stdout, stderr } = await this.attempt(...words);
    assert.equal(status, 0, `covey ${words.join(" ")}: ${stderr}`);
    return stdout.trim();
  }

  /** The objects that it prints with `--json`. @param {string[]} words @returns {Promise<any[]>} */
  async json(...words) {
    const lines = (await this.run("--json", ...words)).split("\n");
    return lines.filter(Boolean).map((line) => JSON.parse(line));
  }

  /** A command that goes on. The caller ends it. @param {string[]} words */
  spawn(...words) {
    return spawn(binary(), [...this.words, ...words], { env: this.env, stdio: ["ignore", "pipe", "inherit"] });
  }
}

export class Node extends Server {
  /** @param {string} data @param {string[]} flags */
  constructor(data, flags) {
    super();
    this.data = data;
    this.flags = flags;
    this.covey = new Covey(data);
  }

  start() {
    const timings = TIMINGS.map((it) => `--timing=${it}`);
    const words = ["--json", "--data", this.data, "serve", "--host=127.0.0.1", "--log=warn", ...timings, ...this.flags];
    return this.launch(binary(), words, { COVEY_ADMIN_PASSWORD: PASSWORD }, (line) => JSON.parse(line).page);
  }
}

export class Lab {
  folder = mkdtempSync(join(tmpdir(), "covey-hosted-"));
  /** @type {Server[]} */
  servers = [];

  /** @param {string} name */
  path(name) {
    return join(this.folder, name);
  }

  /** @param {string} name @param {{ password?: string, main?: string }} options */
  hosted(name, options = {}) {
    const hosted = new Hosted(this.path(name), options);
    this.servers.push(hosted);
    return hosted.start();
  }

  /** A node with a volume, unless other flags are given. @param {string} name */
  node(name, flags = ["--volume", this.path(`${name}/volume`)]) {
    const node = new Node(this.path(`${name}/data`), [`--hostname=${name}`, ...flags]);
    this.servers.push(node);
    return node.start();
  }

  /** A computer that runs no node. @param {string} name @param {Record<string, string>} env */
  device(name, env = {}) {
    return new Covey(this.path(`${name}/state`), env);
  }

  async close() {
    await Promise.all(this.servers.map((server) => server.kill()));
    rmSync(this.folder, { recursive: true, force: true });
  }
}
