// The small v1 client against a native relay and a hosted one.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { ok, randomHex, send } from "./client.js";
import { Lab, PASSWORD } from "./lab.js";
import { certify, client, found, newKey } from "./v1-client.js";

const lab = new Lab();
after(() => lab.close());

for (const kind of /** @type {const} */ (["node", "hosted"])) {
  test(`rule 81: a v1 client pairs, hands a cell over and stages 1 MiB on a ${kind} relay`, async () => {
    const relay = await lab[kind](kind);
    const [root, key] = [newKey(), newKey()];
    const desk = await found(relay.url, `admin:${PASSWORD}`, root, newKey());
    const applicant = JSON.stringify({ key: key.hex, exchange: randomHex(), platform: "node" });
    const { code } = ok(await send(relay.url, "POST", "/v1/link/requests", { body: applicant }));
    const approval = { certificate: certify(root, "device", key), grant: btoa("grant") };
    await desk.call("POST", `/v1/dir/requests/${code}/approve`, approval);
    const laptop = client(relay.url, root, key);
    await laptop.call("PUT", `/v1/dir/devices/${laptop.id}`, { platform: "plan9" });

    const [cell, first, second] = ["/v1/dir/cells/thesis", randomHex(), randomHex()];
    assert.equal((await desk.call("POST", cell, { head: first })).cell.fence, 1);
    await assert.rejects(laptop.call("POST", `${cell}/acquire`, { force: true }), /lease_held/);
    const take = laptop.prepare("POST", `${cell}/acquire`, { expected: { device: desk.id, fence: 1 }, force: true });
    const taken = await take();
    assert.deepEqual([taken.cell.device, taken.cell.fence], [laptop.id, 2]);
    await assert.rejects(desk.call("POST", `${cell}/heartbeat`, { fence: 1 }), /fence_stale/);

    const publish = (hints) => ({ fence: 2, old_head: first, head: second, frames: Array(hints).fill(randomHex()) });
    await assert.rejects(laptop.call("POST", `${cell}/publish`, publish(15_700)), /size/);
    await laptop.call("POST", `${cell}/publish`, publish(15_600));
    await relay.kill();
    await relay.start();
    assert.deepEqual(await take(), taken);
    const { head, frames, lease } = (await desk.call("GET", cell)).cell;
    assert.deepEqual([head, frames.length, lease.fence], [second, 512, 2]);

    await desk.call("POST", `/v1/dir/devices/${laptop.id}/revoke`);
    await assert.rejects(laptop.call("POST", `${cell}/release`, { fence: 2 }), /revoked/);
    assert.equal((await desk.call("POST", "/v1/identity/rotation", { step: "freeze" })).state, "frozen");
    await assert.rejects(desk.call("POST", `${cell}/archive`), /rotated/);
  });
}
