// A whole client of the directory's v1 API. It keeps two keys, and no other state.

import { createHash, generateKeyPairSync, sign } from "node:crypto";

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

export function newKey() {
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const hex = publicKey.export({ type: "spki", format: "der" }).subarray(-32).toString("hex");
  return { hex, sign: (text) => sign(null, Buffer.from(text), privateKey).toString("hex") };
}

export const certify = (root, purpose, { hex }) => ({ key: hex, signature: root.sign(`covey ${purpose} 1\n${hex}`) });

export function client(url, root, key) {
  /** Signs a request, which can then be sent any number of times. */
  function prepare(method, path, json = undefined) {
    const [body, time] = [json && JSON.stringify(json), Date.now()];
    const headers = {
      "x-covey-root": root.hex,
      "x-covey-certificate": `${key.hex}.${certify(root, "device", key).signature}`,
      "x-covey-time": `${time}`,
      "x-covey-signature": key.sign(`covey request 1\n${method}\n${path}\n${time}\n${sha256(body ?? "")}`),
    };
    return async () => {
      const answer = await (await fetch(url + path, { method, headers, body })).json();
      if (answer.err) throw new Error(`${answer.err}: ${answer.message}`);
      return answer;
    };
  }
  const id = `dev_${sha256(Buffer.from(key.hex, "hex")).slice(0, 32)}`;
  return { id, prepare, call: (method, path, json = undefined) => prepare(method, path, json)() };
}

/** Founds an identity under an account, with `key` as its first device. */
export async function found(url, login, root, key) {
  const devices = [{ certificate: certify(root, "device", key), name: "", platform: "node" }];
  const body = JSON.stringify({ root: root.hex, recovery: certify(root, "recovery", newKey()), devices });
  const headers = { authorization: `Basic ${btoa(login)}` };
  const answer = await (await fetch(`${url}/v2/identities`, { method: "POST", headers, body })).json();
  if (answer.code !== "ok") throw new Error(answer.message ?? answer.code);
  return client(url, root, key);
}
