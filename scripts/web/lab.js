// Real nodes on loopback, a browser, and a proxy that misbehaves on request.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { accessSync, constants, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { createRequire } from "node:module";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const PASSWORD = "correct horse battery";

/** Only a failing test waits this long. */
const PATIENCE_MS = 90_000;

const TIMINGS = [
  "heartbeat=300ms",
  "online_window=4s",
  "offline_window=6s",
  "lease=4s",
  "lease_renew=500ms",
  "settle=100ms",
  "plan=1s",
];
const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

export async function until(what, probe, patience = PATIENCE_MS) {
  for (const deadline = Date.now() + patience; ; ) {
    const value = await probe();
    if (value) return value;
    assert.ok(Date.now() < deadline, `timed out waiting until ${what}`);
    await new Promise((resume) => setTimeout(resume, 100));
  }
}

export function write(path, bytes) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, bytes);
  return path;
}

function findChromium() {
  const candidates = process.env.PATH.split(delimiter).flatMap((folder) =>
    ["chromium", "chromium-browser"].map((it) => join(folder, it)),
  );
  const isProgram = (path) => {
    try {
      accessSync(path, constants.X_OK);
      return true;
    } catch {
      return false;
    }
  };
  return (
    process.env.CHROMIUM ??
    candidates.find(isProgram) ??
    assert.fail("there is no chromium on PATH; install it, or set CHROMIUM")
  );
}

class Node {
  constructor(lab, name, flags) {
    Object.assign(this, { name, flags, data: lab.path(`${name}/data`), volume: lab.path(`${name}/volume`) });
  }

  async start() {
    const flags = [
      "--host=127.0.0.1",
      "--port=0",
      `--hostname=${this.name}`,
      "--stop-with-stdin",
      "--log=warn",
      ...TIMINGS.map((it) => `--timing=${it}`),
    ];
    const env = { PATH: process.env.PATH, COVEY_ADMIN_PASSWORD: PASSWORD };
    this.process = spawn(process.env.COVEY, ["--json", "--data", this.data, "serve", ...flags, ...this.flags], {
      env,
      stdio: ["pipe", "pipe", "inherit"],
    });
    for await (const line of createInterface(this.process.stdout))
      return Object.assign(this, { url: JSON.parse(line).page });
    assert.fail(`${this.name} did not start`);
  }

  async kill() {
    if (this.process.kill("SIGKILL")) await once(this.process, "exit");
  }

  cli(...words) {
    return execFileSync(process.env.COVEY, ["--data", this.data, ...words], {
      encoding: "utf8",
      maxBuffer: 1 << 28,
      stdio: "pipe",
    }).trim();
  }

  fetch(target, init = {}) {
    return fetch(this.url + target, {
      ...init,
      headers: { Authorization: `Basic ${btoa(`admin:${PASSWORD}`)}`, ...init.headers },
    });
  }

  async put(path, body) {
    const answer = await this.fetch(`api/v1/files/content?${new URLSearchParams({ path, parents: true })}`, {
      method: "PUT",
      body,
    });
    assert.ok(answer.ok, await answer.text());
  }

  async get(path) {
    const answer = await this.fetch(`api/v1/files/content?${new URLSearchParams({ path })}`);
    return answer.ok ? Buffer.from(await answer.arrayBuffer()) : undefined;
  }
}

export class Lab {
  folder = mkdtempSync(join(tmpdir(), "covey-web-"));
  nodes = [];
  proxies = [];
  /** What the pages have logged as errors, or fetched from elsewhere. */
  complaints = [];

  path(name) {
    return join(this.folder, name);
  }

  /** A node with a volume, unless other flags are given. */
  node(name, flags = ["--volume", this.path(`${name}/volume`)]) {
    this.nodes.push(new Node(this, name, flags));
    return this.nodes.at(-1).start();
  }

  /** A page in a browser profile of its own. */
  async page(options = {}) {
    this.browser ??= await chromium.launch({
      executablePath: findChromium(),
      args: ["--disable-gpu", "--disable-quic", "--autoplay-policy=no-user-gesture-required"],
    });
    const context = await this.browser.newContext({
      viewport: { width: 1280, height: 800 },
      locale: "en-US",
      ...options,
    });
    context.setDefaultTimeout(PATIENCE_MS);
    const page = await context.newPage();
    page.on(
      "console",
      (message) => message.type() === "error" && this.complaints.push(`${message.text()} ${message.location().url}`),
    );
    page.on("pageerror", (error) => this.complaints.push(error.stack));
    page.on("dialog", (dialog) => {
      this.complaints.push(`a ${dialog.type()} box: ${dialog.message()}`);
      dialog.accept();
    });
    page.on(
      "request",
      (it) =>
        new URL(it.url()).hostname === "127.0.0.1" || it.url().startsWith("data:") || this.complaints.push(it.url()),
    );
    return page;
  }

  /** Fails on a complaint that the test has not provoked on purpose. */
  expectQuiet(provoked = /^$/) {
    assert.deepEqual(
      this.complaints.splice(0).filter((it) => !provoked.test(it)),
      [],
    );
  }

  /** A proxy below /covey/ that refuses bodies over `cap`, and drops each request for which `cuts` holds partway. */
  async proxy(node, { cap, cuts }) {
    const { port } = new URL(node.url);
    const seen = { bodyBytes: 0, cached: [] };
    const inner = (url) => url.replace(/^\/covey/, "");
    const server = createServer((asked, answer) => {
      const length = Number(asked.headers["content-length"] ?? 0);
      if (length > cap)
        return asked
          .resume()
          .on("end", () => answer.writeHead(413, { "Content-Type": "text/html" }).end("<h1>413</h1>"));
      const passed = request(
        { host: "127.0.0.1", port, method: asked.method, path: inner(asked.url), headers: asked.headers },
        (reply) => {
          if (!/private|no-store/.test(reply.headers["cache-control"])) seen.cached.push(inner(asked.url));
          reply.pipe(answer.writeHead(reply.statusCode, reply.headers));
        },
      );
      passed.on("error", () => answer.destroy());
      asked.on("data", (piece) => (seen.bodyBytes += piece.length));
      if (!cuts(asked)) return asked.pipe(passed);
      asked.once("data", (piece) =>
        passed.write(piece.subarray(0, 1000), () => [passed, asked.socket].map((it) => it.destroy())),
      );
    });
    server.on("upgrade", (asked, socket) => {
      const passed = connect(port, "127.0.0.1");
      const headers = Object.entries(asked.headers).map(([name, value]) => `${name}: ${value}\r\n`);
      passed.write(`GET ${inner(asked.url)} HTTP/1.1\r\n${headers.join("")}\r\n`);
      for (const [from, to] of [
        [socket, passed],
        [passed, socket],
      ])
        from.on("error", () => to.destroy()).pipe(to);
    });
    this.proxies.push(server.listen(0, "127.0.0.1"));
    await once(server, "listening");
    return { url: `http://127.0.0.1:${server.address().port}/covey/`, seen };
  }

  async close() {
    await this.browser?.close();
    for (const server of this.proxies) server.close().closeAllConnections();
    await Promise.all(this.nodes.map((node) => node.kill()));
    rmSync(this.folder, { recursive: true });
  }
}

export async function logIn(page, { url }, user = "admin", password = PASSWORD) {
  await page.goto(url);
  await page.locator("[name=username]").fill(user);
  await page.locator("[name=password]").fill(password);
  await page.keyboard.press("Enter");
  await page.locator(".rail").waitFor();
  return page;
}

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });

/** Fills in the open dialog by its labels, and confirms it. */
export async function answer(page, confirm, values = {}) {
  const dialog = await page.locator("dialog[open]").last().elementHandle();
  const scope = page.locator("dialog[open]").last();
  for (const [label, value] of Object.entries(values)) {
    const field = scope.getByLabel(new RegExp(`^${label}`)).first();
    if (typeof value === "boolean") await field.setChecked(value);
    else if (await field.evaluate((it) => it.tagName === "SELECT")) await field.selectOption({ label: value });
    else await field.fill(value);
  }
  await button(scope, confirm).click();
  await dialog.waitForElementState("hidden");
}

/** Fails on a serious or critical finding, or if the page scrolls sideways. With SHOTS set, also saves a picture there. */
export async function audit(page, name) {
  await page.waitForFunction(() => [...document.querySelectorAll(".loading")].every((it) => !it.checkVisibility()));
  await page.evaluate(AXE);
  const { violations } = await page.evaluate(() => axe.run({ preload: false }));
  const serious = violations.filter((it) => ["serious", "critical"].includes(it.impact));
  if (process.env.SHOTS)
    await page.screenshot({ path: join(process.env.SHOTS, `${name}.png`), fullPage: true, caret: "initial" });
  assert.deepEqual(
    serious.map((it) => `${it.id}: ${it.nodes.map((node) => `${node.target} ${node.failureSummary}`)}`),
    [],
    name,
  );
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is too wide`);
}
