// A client of the directory, written from docs/directory-protocol.md with nothing but Node's own cryptography.

import assert from "node:assert/strict";
import { createHash, generateKeyPairSync, randomBytes, sign } from "node:crypto";
import { once } from "node:events";
import WebSocket from "ws";
import { PASSWORD } from "./lab.js";

export const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
export const randomHex = (bytes = 32) => randomBytes(bytes).toString("hex");
/** The directory cannot tell sealed bytes from others. */
export const sealed = (text) => Buffer.from(text).toString("base64");
export const basic = (password, name = "admin") => ({ authorization: `Basic ${sealed(`${name}:${password}`)}` });

export function canonical(value) {
  const sorted = (object) => Object.fromEntries(Object.entries(object).sort(([a], [b]) => (a < b ? -1 : 1)));
  return JSON.stringify(value, (_, it) => (it?.constructor === Object ? sorted(it) : it));
}

export class Key {
  #pair = generateKeyPairSync("ed25519");
  hex = this.#pair.publicKey.export({ type: "spki", format: "der" }).subarray(-32).toString("hex");
  /** What follows `id_` or `dev_`. */
  digest = sha256(Buffer.from(this.hex, "hex")).slice(0, 32);

  sign(text) {
    return sign(null, Buffer.from(text), this.#pair.privateKey).toString("hex");
  }

  /** @param {"device" | "recovery" | "worker"} purpose @param {Key} key */
  certify(purpose, key) {
    return { key: key.hex, signature: this.sign(`covey ${purpose} 1\n${key.hex}`) };
  }
}

/** One request, as it is given. */
export async function send(url, method, target, { body = undefined, headers = {} } = {}) {
  const response = await fetch(url + target, /** @type {RequestInit} */ ({ method, body, headers, duplex: "half" }));
  const bytes = Buffer.from(await response.arrayBuffer());
  const json = response.headers.get("content-type") === "application/json" ? JSON.parse(`${bytes}`) : undefined;
  return { status: response.status, headers: response.headers, bytes, json };
}

export function ok({ status, json, bytes }) {
  assert.equal(status, 200, `${bytes.subarray(0, 500)}`);
  return json ?? bytes;
}

export function refused({ status, json }, expectedStatus, code) {
  assert.deepEqual([status, json?.err], [expectedStatus, code], json?.message);
  assert.ok(json.message);
}

/** A key under a root key, with one session. Whether it is enrolled is the directory's to say. */
export class Device {
  key = new Key();
  id = `dev_${this.key.digest}`;
  session = "main";
  sequence = 0;

  /** @param {string} url @param {string} cluster @param {Key} root @param {"device" | "worker"} purpose */
  constructor(url, cluster, root, purpose = "device") {
    this.url = url;
    this.cluster = cluster;
    this.root = root;
    this.identity = `id_${root.digest}`;
    this.certificate = root.certify(purpose, this.key);
  }

  /** The first device of an identity that has not been founded. */
  static async stranger(url) {
    return new Device(url, ok(await send(url, "GET", "/v2/cluster/info")).cluster, new Key());
  }

  /** The first device of a new identity. */
  static async found(url) {
    const device = await Device.stranger(url);
    assert.equal(ok(await device.sendGenesis(basic(PASSWORD))).code, "ok");
    return device;
  }

  sendGenesis(headers) {
    const devices = [{ certificate: this.certificate, name: sealed("first"), platform: "node" }];
    const body = JSON.stringify({ root: this.root.hex, recovery: this.root.certify("recovery", new Key()), devices });
    return send(this.url, "POST", "/v2/identities", { body, headers });
  }

  proof(method, target, bodyHash = sha256(""), time = Date.now()) {
    return {
      "x-covey-root": this.root.hex,
      "x-covey-certificate": `${this.certificate.key}.${this.certificate.signature}`,
      "x-covey-time": `${time}`,
      "x-covey-signature": this.key.sign(`covey request 1\n${method}\n${target}\n${time}\n${bodyHash}`),
    };
  }

  request(method, target, body = undefined) {
    return send(this.url, method, target, { body, headers: this.proof(method, target, sha256(body ?? "")) });
  }

  async read(target) {
    return ok(await this.request("GET", target));
  }

  /** The text of a command, by default the next of the session. */
  sign(change, { sequence = this.sequence + 1, now = Date.now(), cluster = this.cluster } = {}) {
    const { identity, session } = this;
    const fields = { schema: "2", cluster, identity, actor: this.key.hex, session, sequence: `${sequence}`, change };
    const [digest, ack] = [sha256(canonical(fields)), `${sequence - 1}`];
    const signature = this.key.sign(`covey command 2\n${digest}\n${ack}\n${now}`);
    return canonical({ ...fields, digest, ack, now: `${now}`, signature });
  }

  post(body) {
    return send(this.url, "POST", "/v2/cluster/api", { body });
  }

  /** The answer to the next command, which must have this code. */
  async command(change, code = "ok") {
    const answer = ok(await this.post(this.sign(change)));
    if (answer.recorded) this.sequence += 1;
    assert.equal(answer.code, code, canonical(change));
    return answer;
  }

  putFrame(shelf, rid, bytes, hash = sha256(bytes)) {
    const target = `/v2/frames/${shelf}/${rid}?sha256=${hash}`;
    return send(this.url, "PUT", target, { body: bytes, headers: this.proof("PUT", target, hash) });
  }

  /** Uploads a snapshot of one frame and gets its receipt: as a worker, for the `cell` that it has claimed. */
  async upload(shelf, cell = undefined) {
    const saved = { head: randomHex(), rid: randomHex(), frames: [], size: "9", class: "folder" };
    ok(await this.putFrame(shelf, saved.rid, randomBytes(9)));
    const [route, place] = cell ? ["/v2/worker/receipts", { cell }] : ["/v2/receipts", { shelf }];
    assert.equal(ok(await this.request("POST", route, JSON.stringify({ ...place, saved }))).code, "ok");
    return saved;
  }

  /** Makes a cell, which it then holds at fence 1, and gives its head. A child is on its parent's shelf. */
  async create(cell, parent = null) {
    const [shelf, saved] = [parent ?? cell, await this.upload(parent ?? cell)];
    await this.command({ create: { cell, parent, shelf, title: sealed(cell), keys: sealed("keys"), saved } });
    return saved.head;
  }

  /** A new key under the same root, whose request to pair waits. */
  async applicant(platform = "node") {
    const device = new Device(this.url, this.cluster, this.root, platform === "worker" ? "worker" : "device");
    const body = JSON.stringify({ key: device.key.hex, exchange: randomHex(), platform });
    return { device, ...ok(await send(this.url, "POST", "/v1/link/requests", { body })) };
  }

  /** A second device of this identity. */
  async pair() {
    const { device, code } = await this.applicant();
    ok(await this.request("POST", `/v2/joins/${code}`));
    await this.command({ approve: { code, certificate: device.certificate, grant: sealed("grant") } });
    return device;
  }

  /** A worker to which `cell` is lent for an hour. */
  async enroll(cell) {
    const [{ device, code }, grants] = [await this.applicant("worker"), { [cell]: sealed("grant") }];
    const validity = { from: `${Date.now() - 60_000}`, until: `${Date.now() + 3_600_000}` };
    const { identity, cluster } = this;
    const loan = { identity, cluster, ...validity, cells: [cell], grants: sha256(canonical(grants)) };
    const signature = this.root.sign(`covey loan 1\n${device.key.hex}\n${sha256(canonical(loan))}`);
    const certificate = { badge: device.certificate, loan, signature };
    ok(await this.request("POST", `/v2/joins/${code}`));
    await this.command({ enroll_worker: { code, certificate, name: sealed("lab"), grants } });
    return device;
  }

  /** An open watch, which answers pings of either kind unless it is `mute`. Throws the status of a refusal. */
  async watch(holds = "", { mute = false } = {}) {
    const target = `/v1/dir/watch?holds=${holds}`;
    const socket = new WebSocket(this.url + target, { headers: this.proof("GET", target), autoPong: !mute });
    const watch = { socket, versions: [], pings: 0, closed: undefined };
    socket.on("ping", () => watch.pings++);
    socket.on("message", (message) => {
      const { version, ping } = JSON.parse(`${message}`);
      watch.versions.push(version);
      if (ping) watch.pings++;
      if (ping && !mute) socket.send(`${message}`);
    });
    socket.on("close", (code, reason) => {
      watch.closed = [code, `${reason}`];
    });
    await once(socket, "open");
    socket.on("error", () => {});
    return watch;
  }
}
