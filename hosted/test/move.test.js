// `covey directory move`, from a node to a hosted relay and on to another node.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { Lab, write } from "./lab.js";

const lab = new Lab();
after(() => lab.close());

test("rule 24: an identity moves with its frames, past a crash, and its other devices follow", async () => {
  const [home, hosted, next] = await Promise.all([lab.node("home"), lab.hosted("hosted"), lab.node("next")]);
  const [desk, laptop, bulk] = [lab.device("desk"), lab.device("laptop"), randomBytes(9 << 20)];
  write(lab.path("desk/thesis/bulk"), bulk);
  await desk.run("--server", home.url, "device", "init");
  await desk.run("workspace", "create", "thesis", lab.path("desk/thesis"));
  const pairing = laptop.spawn("--json", "--server", home.url, "device", "pair");
  const [paired, [line]] = [once(pairing, "exit"), await once(createInterface(pairing.stdout), "line")];
  await desk.run("device", "approve", JSON.parse(line).code, "--yes");
  assert.deepEqual(await paired, [0, null]);

  const guessing = await lab.device("desk", { COVEY_PASSWORD: "a guess" }).attempt("directory", "move", hosted.url);
  assert.match(guessing.stderr, /password/);
  assert.notEqual((await desk.attempt("directory", "move", hosted.url)).status, 0, "nobody has agreed");
  write(lab.path("desk/thesis/note"), "first");
  await desk.run("workspace", "save", "thesis");

  const doomed = lab.device("desk", { COVEY_CRASH_AT: "imported a parcel" });
  assert.equal((await doomed.attempt("directory", "move", hosted.url, "--yes")).status, "SIGKILL");
  write(lab.path("desk/thesis/note"), "second");
  assert.match((await desk.attempt("workspace", "save", "thesis")).stderr, /covey directory move/);
  await hosted.kill();
  await hosted.start();
  assert.equal((await desk.json("directory", "move", hosted.url))[0].moved.workspaces, 1);
  await desk.run("workspace", "save", "thesis");
  await desk.run("directory", "move", next.url, "--yes");

  await laptop.run("workspace", "list");
  await Promise.all([home.kill(), hosted.kill()]);
  await laptop.run("workspace", "take", "thesis", lab.path("laptop/thesis"), "--force");
  assert.equal(readFileSync(lab.path("laptop/thesis/note"), "utf8"), "second");
  assert.ok(readFileSync(lab.path("laptop/thesis/bulk")).equals(bulk));
  assert.equal((await laptop.json("workspace", "log", "thesis")).length, 3);
});
