// What only the hosted member has: its durability gate, its way of stopping, and its one password.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { basic, Device, ok, randomHex, refused, send } from "./client.js";
import { Lab, PASSWORD, until } from "./lab.js";

const lab = new Lab();
let relay;
before(async () => {
  relay = await lab.hosted("relay", { main: join(import.meta.dirname, "probe.ts") });
});
after(() => lab.close());

const probe = async (order) => ok(await send(relay.url, "GET", `/probe/${order}`));
const setVault = () => ({ set_vault: { old: null, new: randomHex() } });

/** A watch whose first renewal is in the log, so that it has nothing more to do. */
async function settledWatch(device) {
  await device.create("held");
  const expiry = async () => (await device.read("/v1/dir/cells/held")).cell.lease.expires;
  const [first, watch] = [await expiry(), await device.watch("held:1")];
  await until("the lease is renewed", async () => (await expiry()) > first);
  return watch;
}

test("rule_22_nothing_leaves_and_no_step_begins_before_the_writes_are_durable", async () => {
  const device = await Device.found(relay.url);
  const [watch, change, answered] = [await settledWatch(device), setVault(), []];
  const told = watch.versions.length;
  await probe("hold");
  const write = device.command(change).finally(() => answered.push("write"));
  await until("the sync is held", async () => (await probe("look")).isHolding);

  const { statements, requests } = await probe("look");
  const read = device.read("/v1/dir/list").finally(() => answered.push("read"));
  const info = send(relay.url, "GET", "/v2/cluster/info").finally(() => answered.push("info"));
  await until("both have arrived", async () => (await probe("look")).requests === requests + 2);
  // Whatever had been let out would be here long before so many round trips are over.
  for (let trip = 0; trip < 20; trip++) assert.equal((await probe("look")).statements, statements);
  assert.deepEqual([answered, watch.versions.length], [[], told]);

  await probe("release");
  const [{ version }, listing] = await Promise.all([write, read, info]);
  assert.equal(listing.vault, change.set_vault.new);
  await until("the watch is told", () => watch.versions.includes(Number(version)));
  watch.socket.close();
});

const FAULTS = {
  "fail-sync": "a sync that fails",
  "fail-write": "a write that fails",
  bloat: "more memory than the module may have",
  rot: "a row that fails its checksum",
};
for (const [fault, title] of Object.entries(FAULTS)) {
  test(`${title} stops the instance without a verdict, and the next request opens it again`, async () => {
    const device = await Device.found(relay.url);
    const [watch, change] = [await settledWatch(device), setVault()];
    const { version } = await device.read("/v2/me");
    await probe(fault);
    refused(await device.post(device.sign(change)), 503, "unavailable");
    assert.deepEqual(await until("the watch is closed", () => watch.closed), [1013, "unavailable"]);
    assert.equal(watch.versions.at(-1), version);

    if (fault === "fail-write") assert.equal((await device.read("/v1/dir/list")).vault, null);
    assert.equal((await device.command(change)).version, `${version + 1}`);
    const { vault, cells } = await device.read("/v1/dir/list");
    assert.deepEqual([vault, cells.length], [change.set_vault.new, 1]);
  });
}

test("every answer that was given survives kill -9 in the midst of writing", async () => {
  const device = await Device.found(relay.url);
  for (let round = 0; round < 3; round++) {
    const goal = device.sequence + 10;
    const writing = (async () => {
      for (;;) await device.command({ seen: {} });
    })().catch((error) => error);
    await until("some are answered", () => device.sequence >= goal);
    await relay.kill();
    await writing;
    await relay.start();
    const { sequence } = await device.read("/v2/sessions/main");
    assert.ok([0, 1].includes(sequence - device.sequence), `${device.sequence} answered, and ${sequence} kept`);
  }
});

test("long headers and too many requests are refused, and the member goes on", async () => {
  const info = (headers) => send(relay.url, "GET", "/v2/cluster/info", { headers });
  refused(await info({ one: "x".repeat(9000), two: "x".repeat(9000) }), 413, "size");

  const stalled = [];
  for (let count = 0; count < 512; count++) {
    const socket = connect(relay.port, "127.0.0.1").on("error", () => {});
    await once(socket, "connect");
    socket.write("POST /v2/cluster/api HTTP/1.1\r\nHost: relay\r\nContent-Length: 9\r\n\r\n{");
    stalled.push(socket);
  }
  await until("it is full", async () => (await info({})).status === 429);
  for (const socket of stalled) socket.destroy();
  await until("it has room again", async () => (await info({})).status === 200);
});

test("refused requests whose bodies stall take no room from others", async () => {
  const [{ requests }, stalled] = [await probe("look"), []];
  for (let count = 0; count < 520; count++) {
    const socket = connect(relay.port, "127.0.0.1").on("error", () => {});
    await once(socket, "connect");
    socket.write("POST /witness/release HTTP/1.1\r\nHost: relay\r\nContent-Length: 9\r\n\r\n{");
    stalled.push(socket);
  }
  await until("all have arrived", async () => (await probe("look")).requests >= requests + stalled.length);
  ok(await send(relay.url, "GET", "/v2/cluster/info"));
  for (const socket of stalled) socket.destroy();
});

test("a socket that outruns the steps is closed, and no other", async () => {
  const device = await Device.found(relay.url);
  const [loud, quiet] = [await settledWatch(device), await device.watch()];
  await probe("hold");
  const write = device.command(setVault());
  await until("the sync is held", async () => (await probe("look")).isHolding);
  for (let count = 0; count < 20; count++) loud.socket.send("{}");
  assert.deepEqual(await until("it is closed", () => loud.closed), [1013, "unavailable"]);
  quiet.socket.send("{}");
  await probe("release");
  const { version } = await write;
  await until("the other is told", () => quiet.versions.includes(Number(version)));
  quiet.socket.close();
});

test("the password raises an identity's ceiling, and a device's proof does not", async () => {
  const device = await Device.found(relay.url);
  const body = JSON.stringify({ identity: device.identity, bytes: 16 << 20 });
  refused(await device.request("POST", "/admin/ceiling", body), 401, "unauthorized");
  assert.equal(ok(await send(relay.url, "POST", "/admin/ceiling", { body, headers: basic(PASSWORD) })).code, "ok");
  assert.equal((await device.read("/v1/dir/list")).ceiling, 16 << 20);
});

test("a retired identity sets the alarm for its purge, and an alarm that rings early is set again", async () => {
  const [device, grace] = [await Device.found(relay.url), 3_600_000];
  await device.command({ freeze: {} });
  const { now } = await device.command({ retire: { successor: null, grace: `${grace}`, grants: {} } });
  await until("it is set twice", async () => (await probe("look")).alarms.length >= 2);
  for (const time of (await probe("look")).alarms) assert.equal(time, Number(now) + grace);
});

test("ten wrong passwords shut an address out, also across a restart", async () => {
  const device = await Device.stranger(relay.url);
  // Cloudflare sets this header itself. Miniflare takes the client's word.
  const from = (address, password) => device.sendGenesis({ ...basic(password), "cf-connecting-ip": address });
  for (let guess = 0; guess < 10; guess++) refused(await from(`2001:db8::${guess}`, `${guess}`), 401, "unauthorized");
  await relay.kill();
  await relay.start();
  refused(await from("2001:db8::ff", PASSWORD), 429, "too_many");
  assert.equal(ok(await from("2001:db8:1::1", PASSWORD)).code, "ok");
});

test("without its secret it refuses everything", async () => {
  const { url } = await lab.hosted("unset", { password: "" });
  for (const route of ["GET /v2/cluster/info", "POST /v2/identities", "POST /witness/adopt", "GET /healthz"]) {
    const [method, target] = route.split(" ");
    const answer = await send(url, method, target, { headers: basic("") });
    refused(answer, 503, "unavailable");
    assert.match(answer.json.message, /COVEY_ADMIN_PASSWORD/);
  }
});
