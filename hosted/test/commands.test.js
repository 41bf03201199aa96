// The `covey` binary's own commands, with a hosted relay and no node at all.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { Lab, until, write } from "./lab.js";

/** The objects that a command has printed so far. */
function follow(context, device, ...words) {
  const [child, printed] = [device.spawn("--json", ...words), []];
  context.after(() => child.kill("SIGKILL"));
  createInterface(child.stdout).on("line", (line) => printed.push(JSON.parse(line)));
  return { printed, exit: once(child, "close") };
}

test("two devices pair, hand a workspace over, watch, rotate and revoke, across restarts", async (context) => {
  const lab = new Lab();
  context.after(() => lab.close());
  const [relay, desk, laptop] = [await lab.hosted("relay"), lab.device("desk"), lab.device("laptop")];
  const restart = () => relay.kill().then(() => relay.start());
  const [atDesk, onLaptop, photo] = [lab.path("desk/thesis"), lab.path("laptop/thesis"), randomBytes(12 << 20)];

  const guesser = lab.device("guesser", { COVEY_PASSWORD: "a guess" });
  assert.match((await guesser.attempt("--server", relay.url, "device", "init")).stderr, /password/);
  await desk.run("--server", relay.url, "device", "init", "--name", "desk");
  write(`${atDesk}/photo.raw`, photo);
  write(`${atDesk}/text.md`, "first");
  await desk.run("workspace", "create", "thesis", atDesk);

  const pairing = follow(context, laptop, "--server", relay.url, "device", "pair", "--name", "laptop");
  const { code, check } = await until("there is a code", () => pairing.printed[0]);
  await desk.run("device", "approve", code, "--check", check);
  assert.deepEqual(await pairing.exit, [0, null]);

  await restart();
  await desk.run("workspace", "release", "thesis");
  await laptop.run("workspace", "take", "thesis", onLaptop);
  assert.ok(photo.equals(readFileSync(`${onLaptop}/photo.raw`)));

  const watch = follow(context, laptop, "workspace", "watch", "thesis");
  const saves = () => watch.printed.filter((it) => it.changed).length;
  await until("it is watching", () => watch.printed[0]);
  write(`${onLaptop}/text.md`, "second");
  await until("the watch has saved", () => saves() === 1);
  await relay.kill();
  // With nothing to save, only the answer to a ping is a sign of life.
  const [since, devices] = [Date.now(), () => desk.json("device", "list")];
  const isSeen = (it) => it.name === "laptop" && it.last_seen / 1e6 > since;
  await relay.start();
  await until("its socket is back", async () => (await devices()).some(isSeen));
  write(`${onLaptop}/text.md`, "third");
  await until("it has saved again", () => saves() === 2);
  await desk.run("workspace", "take", "thesis", "--force");
  assert.equal(readFileSync(`${atDesk}/text.md`, "utf8"), "third");
  await watch.exit;

  await desk.run("device", "revoke", "laptop");
  assert.equal((await laptop.attempt("workspace", "list")).status, 5);
  await desk.run("device", "rotate", "--yes");
  await restart();
  await desk.run("workspace", "restore", "thesis", "--to", lab.path("copy"));
  assert.ok(photo.equals(readFileSync(lab.path("copy/photo.raw"))));
});

test("a worker is enrolled, and does a run before and after a restart", async (context) => {
  const lab = new Lab();
  context.after(() => lab.close());
  const [relay, desk, machine] = [await lab.hosted("relay"), lab.device("desk"), lab.device("machine")];
  await desk.run("--server", relay.url, "device", "init");
  write(lab.path("survey/count.txt"), "21");
  await desk.run("workspace", "create", "survey", lab.path("survey"));

  const enrolling = follow(context, machine, "--server", relay.url, "worker", "enroll");
  const { code, check } = await until("there is a code", () => enrolling.printed[0]);
  await desk.run("worker", "enroll", code, "--lend", "survey", "--check", check);
  assert.deepEqual(await enrolling.exit, [0, null]);
  follow(context, machine, "worker", "serve");
  await until("it is available", async () => (await desk.json("worker", "list"))[0].state === "available");

  const source = 'requirelib("filelib"); function run() { return 2 * Number(filelib.readFile("count.txt")); }';
  const run = async () => (await desk.json("workspace", "run", "survey", write(lab.path("double.js"), source))).at(-1);
  const first = await run();
  await relay.kill();
  await relay.start();
  for (const { state, output } of [first, await run()]) assert.deepEqual([state, output], ["ok", 42]);
});
