// Two native nodes and a hosted witness. The tests go on from one another.

import assert from "node:assert/strict";
import { createPrivateKey, createPublicKey, randomBytes, sign } from "node:crypto";
import { on, once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { WebSocket } from "ws";
import { Device, ok, refused } from "./client.js";
import { Covey, Lab, PASSWORD, until, write } from "./lab.js";

const lab = new Lab();
after(() => lab.close());

/** @type {import("./lab.js").Node} */
let attic;
/** @type {import("./lab.js").Node} */
let desk;
/** @type {import("./lab.js").Hosted} */
let witness;
const laptop = lab.device("laptop");
let phrase = "";
let readers = 0;

/** @param {import("./lab.js").Node} node */
const status = async (node) => (await node.covey.json("directory", "status"))[0];

/** @param {import("./lab.js").Node} node */
const add = (node, password = PASSWORD, hosted = witness) =>
  new Covey(node.data, { COVEY_WITNESS_PASSWORD: password }).attempt("directory", "witness", "add", hosted.url);

/** Until a node can use the bucket. @param {import("./lab.js").Node} node */
const reaches = (node) => until("the witness answers", async () => (await status(node)).witness?.trouble === null);

/** Until a node goes on with only the witness. @param {import("./lab.js").Node} node */
async function leads(node) {
  await reaches(node);
  await until("it leads", async () => ![null, "witness"].includes((await status(node)).leader));
}

/** Until both nodes say that any machine can be lost, and one of them leads. */
async function whole() {
  for (const node of [attic, desk]) {
    await reaches(node);
    await until("three machines vote", async () => {
      const { survives_loss, leader } = await status(node);
      return survives_loss && leader && leader !== "witness";
    });
  }
}

/** Saves bytes that nobody has seen before, and gives them. @param {import("./lab.js").Node} node */
async function save(node) {
  const bytes = randomBytes(1_500_000);
  write(lab.path("thesis/draft"), bytes);
  await laptop.run("--server", node.url, "workspace", "save", "thesis");
  return bytes;
}

/** Whether a device that has nothing yet gets these bytes. @param {import("./lab.js").Node} node @param {Buffer} bytes */
async function assertReadable(node, bytes) {
  const name = `reader${++readers}`;
  const reader = lab.device(name, { COVEY_PHRASE: phrase });
  await reader.run("--server", node.url, "device", "recover");
  await reader.run("workspace", "restore", "thesis", "--to", lab.path(`${name}/copy`));
  assert.ok(bytes.equals(readFileSync(lab.path(`${name}/copy/draft`))), "other bytes came back");
}

/** The files below a folder that are big enough to be the frame of a save. @param {string} folder */
function framesIn(folder) {
  const paths = readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => join(folder, name));
  const isFrame = (/** @type {string} */ path) => (statSync(path, { throwIfNoEntry: false })?.size ?? 0) > 1_400_000;
  return paths.filter((path) => /[0-9a-f]{64}/.test(path) && !path.includes(".sqlite") && isFrame(path));
}

/** Overwrites some bytes near the end of each of these files. @param {string[]} paths */
function damage(paths) {
  assert.ok(paths.length > 0, "there is nothing to damage");
  for (const path of paths) {
    const bytes = readFileSync(path);
    write(path, bytes.fill(0, bytes.length - 100_000, bytes.length - 99_000));
  }
}

const dial = () => new WebSocket(`${witness.url.replace("http", "ws")}/witness/line`);

/** Whether the witness lets in the node key with this seed. @param {Buffer} seed @param {string} cluster */
async function isWelcome(seed, cluster) {
  const der = Buffer.concat([Buffer.from("302e020100300506032b657004220420", "hex"), seed]);
  const key = createPrivateKey({ key: der, format: "der", type: "pkcs8" });
  const socket = dial();
  const messages = on(socket, "message", { signal: AbortSignal.timeout(60_000) });
  /** @returns {Promise<Buffer>} */
  const next = async () => (await messages.next()).value[0];

  const text = `covey witness\nhello\n${(await next()).subarray(-32).toString("hex")}\n${cluster}`;
  // MessagePack for { Hello: { key, signature } }.
  const hello = [
    Buffer.from("\x81\xa5Hello\x82\xa3key\xc4\x20", "latin1"),
    createPublicKey(key).export({ format: "der", type: "spki" }).subarray(-32),
    Buffer.from("\xa9signature\xc4\x40", "latin1"),
    sign(null, Buffer.from(text), key),
  ];
  socket.send(Buffer.concat(hello));
  const answer = (await next()).toString("latin1");
  socket.close();
  assert.match(answer, /Welcome|unauthorized/);
  return answer.includes("Welcome");
}

before(async () => {
  [attic, witness] = await Promise.all([lab.node("attic"), lab.hosted("witness")]);
  desk = await lab.node("desk", ["--volume", lab.path("desk/volume"), "--join", await attic.covey.run("token")]);
  [{ phrase }] = await laptop.json("--server", attic.url, "device", "init");
  write(lab.path("thesis/title"), "On flocks");
  await laptop.run("workspace", "create", "thesis", lab.path("thesis"));
});

test("the right password makes an empty hosted member the third vote of one cluster", async () => {
  assert.match((await add(attic, "a guess")).stderr, /refuses this password/);
  assert.deepEqual(await attic.covey.json("directory", "witness", "list"), []);
  assert.equal((await status(attic)).survives_loss, false);

  assert.equal((await add(attic)).stderr, "");
  await whole();
  const listed = await desk.covey.json("directory", "witness", "list");
  assert.deepEqual(listed, [{ url: witness.url, role: "voter", trouble: null }]);
  assert.match(await desk.covey.run("directory", "status"), /survive the loss of any one machine/);

  const stranger = await lab.node("stranger", []);
  assert.match((await add(stranger)).stderr, /another cluster's witness/);
  await stranger.kill();
  assert.equal((await fetch(`${witness.url}/witness/frames`)).status, 401);
  assert.match(await (await fetch(`${witness.url}/v2/cluster/info`)).text(), /serves no devices/);
});

test("a socket that has proved nothing gets no pong and may send little", async () => {
  for (const [message, code] of /** @type {const} */ ([
    ["ping", 1000],
    [Buffer.alloc(1025), 1009],
  ])) {
    const [socket, texts] = [dial(), []];
    socket.on("message", (bytes, isBinary) => isBinary || texts.push(`${bytes}`));
    await once(socket, "open");
    socket.send(message);
    const [closedWith] = await once(socket, "close", { signal: AbortSignal.timeout(60_000) });
    assert.deepEqual([closedWith, texts], [code, []]);
  }
});

test("saves go on after any one of the three is killed", async () => {
  for (const [victim, survivor] of /** @type {const} */ ([
    [attic, desk],
    [witness, attic],
    [desk, attic],
  ])) {
    await victim.kill();
    await assertReadable(survivor, await save(survivor));
    assert.equal((await status(survivor)).state, "fragile");
    await victim.start();
    await whole();
  }
});

test("a restarted witness still has the save and the frames that only it and a dead node had", async () => {
  await desk.kill();
  const bytes = await save(attic);
  await Promise.all([attic.kill(), witness.kill()]);
  await witness.start();
  await desk.start();
  await leads(desk);
  await assertReadable(desk, bytes);
  await attic.start();
  await whole();
});

test("frames that only the bucket has keep their names, and the sound ones come home unasked", async () => {
  const device = await Device.found(attic.url);
  const [rotten, sound] = ["0", "f"].map((digit) => ({ rid: digit.repeat(64), bytes: randomBytes(1_500_000) }));
  const copies = (folder, { bytes }) => framesIn(folder).filter((path) => bytes.equals(readFileSync(path)));
  const comesHome = (frame) => until("desk has it", () => copies(lab.path("desk/volume"), frame).length > 0);
  await desk.kill();
  await leads(attic);
  for (const { rid, bytes } of [rotten, sound]) ok(await device.putFrame("shelf", rid, bytes));
  await attic.kill();
  // This one cannot come home, so only the bucket can say that its name is taken.
  damage(copies(witness.data, rotten));
  await desk.start();
  await leads(desk);
  await comesHome(sound);
  device.url = desk.url;
  refused(await device.putFrame("shelf", rotten.rid, randomBytes(9)), 409, "exists");

  await attic.start();
  await whole();
  await comesHome(rotten);
  assert.ok(rotten.bytes.equals(await device.read(`/v2/frames/shelf/${rotten.rid}`)));
});

test("a third node takes the witness's vote, and is refused there once it has been removed", async () => {
  const pi = await lab.node("pi", ["--join", await attic.covey.run("token")]);
  await until("the witness is a learner", async () => (await status(attic)).witness.role === "learner");
  const seed = Buffer.from(readFileSync(join(pi.data, "node.key"), "utf8").trim(), "hex");
  const { cluster } = /** @type {any} */ (await (await fetch(`${attic.url}/v2/cluster/info`)).json());
  await pi.kill();
  assert.deepEqual([await isWelcome(seed, cluster), await isWelcome(randomBytes(32), cluster)], [true, false]);

  await until("the witness stands in", async () => (await status(attic)).witness.role === "voter");
  await attic.covey.run("node", "remove", "pi");
  await until("the witness has heard", async () => !(await isWelcome(seed, cluster)));
  await witness.kill();
  await witness.start();
  assert.equal(await isWelcome(seed, cluster), false);
  await whole();
});

test("a witness that is out of reach goes only by force, and can be added again", async () => {
  await witness.kill();
  assert.match((await attic.covey.attempt("directory", "witness", "remove")).stderr, /only copy.*--force/);
  assert.deepEqual(await attic.covey.json("directory", "witness", "remove", "--force"), [{ released: false }]);
  await save(attic);
  await witness.start();
  assert.equal((await add(desk)).stderr, "");
  await whole();
});

test("removing the witness first brings its vote home, and the frames that only it has", async () => {
  await desk.kill();
  const bytes = await save(attic);
  await attic.kill();
  await desk.start();
  await leads(desk);
  assert.deepEqual(await desk.covey.json("directory", "witness", "remove"), [{ released: true }]);
  assert.equal((await fetch(`${witness.url}/v2/cluster/info`)).status, 200, "it is a relay on its own again");
  await witness.kill();
  await assertReadable(desk, bytes);
});

test("beside a lone volume the bucket gets every new frame, and stands in for a damaged one if it is sound", async () => {
  const [shed, bucket] = await Promise.all([lab.node("shed"), lab.hosted("bucket")]);
  const tablet = lab.device("tablet");
  [{ phrase }] = await tablet.json("--server", shed.url, "device", "init");
  assert.equal((await add(shed, PASSWORD, bucket)).stderr, "");
  await reaches(shed);
  const bytes = randomBytes(1_500_000);
  write(lab.path("notes/draft"), bytes);
  await tablet.run("workspace", "create", "thesis", lab.path("notes"));

  await shed.kill();
  damage(framesIn(lab.path("shed/volume")));
  await shed.start();
  await reaches(shed);
  await assertReadable(shed, bytes);

  await Promise.all([shed.kill(), bucket.kill()]);
  damage(framesIn(bucket.data));
  // The node may have mended its copy by now.
  for (const path of framesIn(lab.path("shed/volume"))) damage([path]);
  await bucket.start();
  await shed.start();
  await reaches(shed);
  assert.match((await shed.covey.attempt("directory", "witness", "remove")).stderr, /copy of a frame is damaged/);

  await bucket.kill();
  write(lab.path("notes/draft"), "more");
  assert.match((await tablet.attempt("workspace", "save", "thesis")).stderr, /on one and the witness/);
});
