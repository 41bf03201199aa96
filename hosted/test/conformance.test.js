// docs/directory-protocol.md, checked against a native node and the hosted relay with the same requests.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { afterEach, beforeEach, describe, test } from "node:test";
import { basic, Device, ok, randomHex, refused, sealed, send, sha256 } from "./client.js";
import { Lab, PASSWORD, until } from "./lab.js";

const FRAME_BYTES = 8 << 20;

/** @param {Device} device @param {string} cell */
const leaseOf = async (device, cell) => (await device.read(`/v1/dir/cells/${cell}`)).cell.lease;

for (const kind of /** @type {const} */ (["node", "hosted"])) {
  describe(kind, () => {
    let lab, relay;
    beforeEach(async () => {
      lab = new Lab();
      relay = await lab[kind]("relay");
    });
    afterEach(() => lab.close());

    test("a genesis takes the account's password, and enrolls its device and nobody else", async () => {
      const device = await Device.stranger(relay.url);
      assert.deepEqual(ok(await send(relay.url, "GET", "/v2/cluster/info")), { cluster: device.cluster, schema: 2 });
      for (const headers of [{}, basic("a guess"), basic(PASSWORD, "nobody")]) {
        refused(await device.sendGenesis(headers), 401, "unauthorized");
      }
      refused(await device.request("GET", "/v2/me"), 401, "unauthorized");
      assert.equal(ok(await device.sendGenesis(basic(PASSWORD))).code, "ok");

      const [me, listing] = [await device.read("/v2/me"), await device.read("/v1/dir/list")];
      assert.deepEqual([me.role, me.store, me.rotated], ["personal", device.identity, false]);
      assert.deepEqual([listing.devices.map((it) => it.id), listing.cells], [[device.id], []]);
      assert.equal((await device.read("/v1/identity/rotation")).state, "active");
      assert.ok(Array.isArray((await device.read("/v2/cluster/doors")).doors));

      const certified = new Device(relay.url, device.cluster, device.root);
      refused(await certified.request("GET", "/v1/dir/list"), 401, "unauthorized");
      refused(await certified.post(certified.sign({ seen: {} })), 401, "unauthorized");
    });

    test("a retry gets the first answer, also after a crash, and a session cannot skip or reopen", async () => {
      const device = await Device.found(relay.url);
      const change = { set_vault: { old: null, new: randomHex() } };
      const first = await device.command(change);
      await relay.kill();
      await relay.start();
      assert.deepEqual(ok(await device.post(device.sign(change, { sequence: 1 }))), first);
      assert.equal((await device.read("/v1/dir/list")).vault, change.set_vault.new);
      for (const sequence of [1, 3]) {
        assert.equal(ok(await device.post(device.sign({ seen: {} }, { sequence }))).code, "conflict");
      }
      await device.command(change, "cas");
      await device.command({ close_session: {} });
      assert.deepEqual(await device.read("/v2/sessions/main"), { sequence: 3, closed: true });
      await device.command({ seen: {} }, "conflict");
    });

    test("rule_23_signed_bytes_arrive_unchanged", async () => {
      const device = await Device.found(relay.url);
      const command = device.sign({ seen: {} });
      for (const respelt of [`${command}\n`, `\ufeff${command}`, command.replace(",", ", ")]) {
        refused(await device.post(respelt), 400, "bad_request");
      }
      refused(await device.post(command.replace('"main"', '"mine"')), 401, "unauthorized");
      refused(await device.post(device.sign({ seen: {} }, { cluster: "another" })), 401, "unauthorized");
      assert.equal(ok(await device.post(command)).code, "ok");

      const target = "/v1/dir/list?z=%7e+%2F&after=%61";
      const headers = device.proof("GET", target);
      ok(await send(relay.url, "GET", target, { headers }));
      refused(await send(relay.url, "GET", target.replace("%61", "a"), { headers }), 401, "unauthorized");
    });

    test("one device holds a lease, and a fence that was overtaken writes nothing", async () => {
      const desk = await Device.found(relay.url);
      const [laptop, head, cell] = [await desk.pair(), await desk.create("thesis"), "thesis"];
      const expected = { device: desk.id, fence: "1" };
      const publish = async (device, fence, old_head, code) =>
        device.command({ publish: { cell, fence, old_head, saved: await device.upload(cell), title: "" } }, code);
      await desk.command({ heartbeat: { cell, fence: "1" } });
      await laptop.command({ acquire: { cell, expected, force: false } }, "lease_held");
      assert.equal((await laptop.command({ acquire: { cell, expected, force: true } })).cell.fence, "2");
      await publish(desk, "1", head, "fence_stale");
      await publish(laptop, "2", randomHex(), "head_moved");
      const published = await publish(laptop, "2", head, "ok");
      assert.equal((await desk.read("/v1/dir/cells/thesis")).cell.head, published.cell.head);
      await laptop.command({ release: { cell, fence: "2", quiet: false } });
      await laptop.command({ heartbeat: { cell, fence: "2" } }, "fence_stale");
      assert.equal((await leaseOf(desk, cell)).expires, 0);
    });

    test("of many devices that race for a lease, one gets it", async () => {
      const desk = await Device.found(relay.url);
      await desk.create("prize");
      const rivals = [await desk.pair(), await desk.pair(), await desk.pair(), await desk.pair()];
      const acquire = { cell: "prize", expected: { device: desk.id, fence: "1" }, force: true };
      const answers = await Promise.all(rivals.map(async (it) => ok(await it.post(it.sign({ acquire }))).code));
      assert.deepEqual(answers.toSorted(), ["lease_held", "lease_held", "lease_held", "ok"]);
      assert.equal((await leaseOf(desk, "prize")).device, rivals[answers.indexOf("ok")].id);
    });

    test("a frame is written once, read in ranges, and seen by its own identity only", async () => {
      const [device, other] = [await Device.found(relay.url), await Device.found(relay.url)];
      const [rid, bytes] = [randomHex(), randomBytes(1000)];
      const frame = `/v2/frames/shelf/${rid}`;
      refused(await device.putFrame("shelf", rid, bytes, sha256("others")), 400, "bad_request");
      refused(await device.putFrame("shelf", rid, Buffer.alloc(0)), 400, "bad_request");
      refused(await device.request("GET", frame), 404, "not_found");
      assert.deepEqual(ok(await device.putFrame("shelf", rid, bytes)), {});
      assert.deepEqual(ok(await device.putFrame("shelf", rid, bytes)), {});
      refused(await device.putFrame("shelf", rid, randomBytes(1000)), 409, "exists");

      assert.deepEqual(await device.read(frame), bytes);
      for (const [from, to] of [
        [10, 20],
        [990, 5000],
        [7, 7],
        [2000, 3000],
      ]) {
        assert.deepEqual(await device.read(`${frame}?from=${from}&to=${to}`), bytes.subarray(from, to));
      }
      refused(await device.request("GET", `${frame}?from=2&to=1`), 400, "bad_request");
      refused(await other.request("GET", frame), 404, "not_found");
      refused(await send(relay.url, "GET", frame), 401, "unauthorized");

      const [contested, versions] = [randomHex(), [1, 2, 3, 4].map(() => randomBytes(100))];
      const puts = await Promise.all(versions.map((it) => device.putFrame("shelf", contested, it)));
      const statuses = puts.map((it) => it.status);
      assert.deepEqual(statuses.toSorted(), [200, 409, 409, 409]);
      assert.deepEqual(await device.read(`/v2/frames/shelf/${contested}`), versions[statuses.indexOf(200)]);
    });

    test("many frames of the greatest size go up at once, and a longer one does not", async () => {
      const device = await Device.found(relay.url);
      const sizes = [0, 1, 2, 3, 4, 5, 6, 7, 8].map((place) => FRAME_BYTES - (place % 3) * 1_234_567);
      const frames = sizes.map((size) => ({ rid: randomHex(), bytes: randomBytes(size) }));
      await Promise.all(frames.map(async ({ rid, bytes }) => ok(await device.putFrame("shelf", rid, bytes))));
      for (const { rid, bytes } of frames) assert.ok(bytes.equals(await device.read(`/v2/frames/shelf/${rid}`)));
      refused(await device.putFrame("shelf", randomHex(), randomBytes(FRAME_BYTES + 1)), 413, "size");
    });

    test("rule_34_a_receipt_follows_its_frames_and_a_cell_its_receipt", async () => {
      const device = await Device.found(relay.url);
      const frames = Array.from({ length: 8 }, () => randomHex());
      const saved = { head: randomHex(), rid: randomHex(), frames, size: "9", class: "folder" };
      const ask = (saved) => device.request("POST", "/v2/receipts", JSON.stringify({ shelf: "shelf", saved }));
      const create = { cell: "cell", parent: null, shelf: "shelf", title: sealed("t"), keys: sealed("k"), saved };
      for (const rid of [saved.rid, ...frames]) {
        refused(await ask(saved), 404, "not_found");
        ok(await device.putFrame("shelf", rid, randomBytes(9)));
      }
      await device.command({ create }, "bad_request");
      refused(await ask({ ...saved, frames: Array(513).fill(saved.rid) }), 400, "bad_request");
      assert.equal(ok(await ask(saved)).code, "ok");
      await device.command({ create });
      assert.deepEqual((await device.read("/v1/dir/cells/cell")).cell.frames, frames);
    });

    test("a request to pair goes to one identity, and its poll ends with the first decision", async () => {
      const [desk, other] = [await Device.found(relay.url), await Device.found(relay.url)];
      const { device, code, check } = await desk.applicant();
      const poll = async (code, wait) => ok(await send(relay.url, "GET", `/v1/link/requests/${code}?wait=${wait}`));
      const approve = { code, certificate: device.certificate, grant: sealed("the keys") };
      assert.equal((await poll(code, 50)).decision, null);
      const decided = poll(code, 25_000);
      await desk.command({ approve }, "request_gone");
      assert.equal(ok(await desk.request("POST", `/v2/joins/${code}`)).check, check);
      refused(await other.request("POST", `/v2/joins/${code}`), 409, "already_decided");
      await desk.command({ approve });
      const approved = { root: desk.root.hex, certificate: device.certificate, grant: approve.grant };
      assert.deepEqual((await decided).decision, { approved });
      await desk.command({ deny: { code } }, "already_decided");
      assert.equal((await device.read("/v1/dir/list")).devices.length, 2);

      const unwanted = await desk.applicant();
      ok(await desk.request("POST", `/v2/joins/${unwanted.code}`));
      await desk.command({ deny: { code: unwanted.code } });
      assert.deepEqual((await poll(unwanted.code, 25_000)).decision, { denied: {} });
      refused(await unwanted.device.request("GET", "/v2/me"), 401, "unauthorized");
      refused(await send(relay.url, "GET", "/v1/link/requests/00000000"), 404, "gone");
    });

    test("a revoked device loses its reads, its writes, its frames and its watch", async () => {
      const desk = await Device.found(relay.url);
      const stolen = await desk.pair();
      const [{ rid }, watch] = [await stolen.upload("shelf"), await stolen.watch()];
      await desk.command({ revoke: { device: desk.id } }, "self_revoke");
      await desk.command({ revoke: { device: stolen.id } });
      refused(await stolen.post(stolen.sign({ seen: {} })), 401, "revoked");
      refused(await stolen.request("GET", "/v1/dir/list"), 401, "revoked");
      refused(await stolen.request("GET", `/v2/frames/shelf/${rid}`), 401, "revoked");
      refused(await stolen.putFrame("shelf", randomHex(), randomBytes(1 << 20)), 401, "revoked");
      assert.deepEqual(await until("the watch is closed", () => watch.closed), [1008, "revoked"]);
      await assert.rejects(stolen.watch(), /401/);
    });

    test("a watch tells of changes, and only an answer to its ping renews a lease", async () => {
      const desk = await Device.found(relay.url);
      await desk.create("quiet");
      await desk.create("held");
      const [quiet, held] = [await leaseOf(desk, "quiet"), await leaseOf(desk, "held")];
      const mute = await desk.watch("quiet:1", { mute: true });
      await until("it is pinged", () => mute.pings);
      mute.socket.pong("a guess");
      mute.socket.send(JSON.stringify({ ping: "a guess" }));
      const watch = await desk.watch("held:1");
      await until("the lease is renewed", async () => (await leaseOf(desk, "held")).expires > held.expires);
      assert.equal(watch.versions[0], (await desk.read("/v2/me")).version);
      assert.ok((await desk.read("/v1/dir/presence")).devices[0].online);

      const { version } = await desk.command({ archive: { cell: "held", archived: true } });
      await until("both are told", () => [watch, mute].every((it) => it.versions.includes(Number(version))));
      assert.deepEqual(await leaseOf(desk, "quiet"), quiet);
      watch.socket.send("x".repeat(2000));
      await until("a long message ends it", () => watch.closed);
      mute.socket.close();
      refused(await desk.request("GET", "/v1/dir/watch"), 400, "bad_request");
    });

    test("a device has 32 watches, and one that it closes makes room", async () => {
      const device = await Device.found(relay.url);
      const watches = await Promise.all(Array.from({ length: 32 }, () => device.watch()));
      await assert.rejects(device.watch(), /429/);
      watches.pop().socket.close();
      watches.push(await until("there is room", () => device.watch().catch(() => undefined)));
      for (const { socket } of watches) socket.close();
    });

    test("a frozen identity is read-only until it is thawed", async () => {
      const device = await Device.found(relay.url);
      const { rid } = await device.upload("shelf");
      await device.command({ freeze: {} });
      assert.equal((await device.read("/v1/identity/rotation")).state, "frozen");
      assert.equal((await device.read(`/v2/frames/shelf/${rid}`)).length, 9);
      refused(await device.putFrame("shelf", randomHex(), randomBytes(9)), 410, "rotated");
      await device.command({ set_vault: { old: null, new: rid } }, "rotated");
      await device.command({ thaw: { successor: null } });
      await device.command({ set_vault: { old: null, new: rid } });
    });

    test("what is malformed, late or too large is refused with its code", async () => {
      const device = await Device.found(relay.url);
      const late = device.proof("GET", "/v2/me", sha256(""), Date.now() - 6 * 60_000);
      refused(await send(relay.url, "GET", "/v2/me", { headers: late }), 401, "skew");
      refused(
        await send(relay.url, "GET", "/v2/me", { headers: { ...late, "x-covey-root": "é" } }),
        401,
        "unauthorized",
      );
      refused(await device.request("GET", "/v2/nothing"), 404, "not_found");
      refused(await device.request("DELETE", "/v2/me"), 404, "not_found");
      refused(await device.request("GET", "/v1/dir/cells/absent"), 404, "not_found");
      refused(await device.request("GET", `/v1/dir/cells/${"c".repeat(65)}`), 400, "bad_request");
      refused(await device.request("GET", "/v2/frames/..%2Fshelf/00"), 400, "bad_request");
      for (const body of [undefined, "{}", randomBytes(100)]) refused(await device.post(body), 400, "bad_request");
      refused(await device.post("x".repeat((64 << 10) + 1)), 413, "size");
      // Without a declared length.
      refused(await device.post(new Blob(["x".repeat(1 << 20)]).stream()), 413, "size");
      assert.equal(ok(await device.post(new Blob([device.sign({ seen: {} })]).stream())).code, "ok");
      const { headers } = await device.request("GET", "/v2/me");
      assert.deepEqual([headers.get("cache-control"), headers.get("x-content-type-options")], ["no-store", "nosniff"]);
    });

    /** A run on `child` that its worker has claimed at fence 2. */
    async function claimedRun() {
      const owner = await Device.found(relay.url);
      await owner.create("lent");
      const [head, worker] = [await owner.create("child", "lent"), await owner.enroll("lent")];
      await worker.command({ register: { incarnation: "1", nonce: randomHex(), caps: [] } });
      await worker.command({ beat: { incarnation: "1" } });
      const run = { id: "run", revision: "1", cell: "child", target: worker.id, incarnation: "1" };
      const [expected, expires] = [{ device: owner.id, fence: "1" }, `${Date.now() + 600_000}`];
      const order = { run, parent: "lent", expected, expires, payload: sealed("script") };
      const watch = await worker.watch();
      const { version } = await owner.command({ assign: { order } });
      await until("the worker is told", () => watch.versions.includes(Number(version)));
      watch.socket.close();
      assert.deepEqual((await worker.read("/v2/runs")).runs[0].order, order);
      assert.equal((await worker.read("/v2/runs/run")).may_execute, false);
      assert.equal((await worker.command({ claim: { run } })).cell.fence, "2");
      assert.equal((await worker.read("/v2/runs/run")).may_execute, true);
      return { owner, worker, order, run, head };
    }

    test("a worker claims, publishes and finishes its run, and reaches nothing else", async () => {
      const { owner, worker, run, head } = await claimedRun();
      const [parent, secret] = [await owner.read("/v1/dir/cells/lent"), await owner.upload("private")];
      assert.deepEqual((await worker.read("/v2/worker")).grants, { lent: sealed("grant") });
      for (const target of ["/v1/dir/list", "/v1/dir/cells/lent", "/v2/workers", `/v2/frames/private/${secret.rid}`]) {
        refused(await worker.request("GET", target), 401, "unauthorized");
      }
      await worker.command({ claim: { run } }, "conflict");
      const saved = await worker.upload("lent", "child");
      await worker.command({ publish: { cell: "child", fence: "2", old_head: head, saved, title: "" } });
      const report = { head: saved.head, ending: "ok", outcome: sealed("done") };
      await worker.command({ finish: { run, fence: "2", report } });

      const seen = await owner.read("/v2/runs/run");
      assert.deepEqual([seen.run.status, seen.run.report, seen.may_execute], ["finished", report, false]);
      assert.deepEqual((await owner.read("/v1/dir/cells/lent")).cell, parent.cell);
      assert.equal((await owner.read("/v2/workers")).workers[0].id, worker.id);
      assert.deepEqual((await worker.read("/v2/runs")).runs, []);
    });

    test("rule_60_a_workers_read_sees_whatever_was_answered_before_it", async () => {
      const mayExecute = async ({ worker }) => (await worker.read("/v2/runs/run")).may_execute;
      const cancelled = await claimedRun();
      await cancelled.owner.command({ cancel: { run: cancelled.run } });
      assert.equal(await mayExecute(cancelled), false);

      const displaced = await claimedRun();
      const expected = { device: displaced.worker.id, fence: "2" };
      await displaced.owner.command({ acquire: { cell: "child", expected, force: true } });
      assert.equal(await mayExecute(displaced), false);

      // The first read of a member that has just started must wait for its log, too.
      const revoked = await claimedRun();
      await revoked.owner.command({ revoke: { device: revoked.worker.id } });
      await relay.kill();
      await relay.start();
      refused(await revoked.worker.request("GET", "/v2/runs/run"), 401, "revoked");
    });
  });
}
