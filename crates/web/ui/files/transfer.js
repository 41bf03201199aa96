// Sending one file, in pieces that suit the line and any proxy on it, and going on from where a connection broke.

import { address, call, get, is, pause, post, send } from "../api.js";

const [SMALLEST_PIECE, FIRST_PIECE] = [32 << 10, 1 << 20];
let [piece, largestPiece] = [FIRST_PIECE, 32 << 20];

/** A piece that takes longer is given up, and the next one is smaller. */
const PIECE_LIMIT_MS = 120_000;

/** With pauses of up to ten seconds, this is about ten minutes without a byte getting through. */
const MAX_FAILURES = 64;

/**
 * @typedef {object} Transfer
 * @property {File} file
 * @property {string} path
 * @property {boolean} replace
 * @property {number} sent
 * @property {boolean} isStalled
 * @property {string} [id] The node's name for it, once it goes in pieces.
 */

/** Says whether the file was written, and not left out because its name is taken. @type {(transfer: Transfer, signal: AbortSignal) => Promise<boolean>} */
export async function transfer(upload, signal) {
  for (let [failures, furthest] = [0, 0]; ; failures += 1) {
    try {
      await attempt(upload, signal);
      return true;
    } catch (error) {
      if (signal.aborted && upload.id) call("DELETE", `uploads/${upload.id}`).catch(() => undefined);
      if (is(error, "precondition")) return failures > 0 && (await hasArrived(upload));
      if (upload.sent > furthest) [failures, furthest] = [0, upload.sent];
      const isTooLarge = is(error, "too_large") && piece > SMALLEST_PIECE;
      const isPassing = is(error, "unreachable", "wrong_offset", "too_many") || (is(error, "not_found") && upload.id);
      if (signal.aborted || failures >= MAX_FAILURES || !(isTooLarge || isPassing)) throw error;
      piece = Math.max(SMALLEST_PIECE, piece / 2);
      if (isTooLarge) largestPiece = piece;
      upload.isStalled = !isTooLarge;
      if (upload.isStalled) await pause(Math.min(10_000, 250 * 2 ** failures));
    }
  }
}

/** The node counts nanoseconds in 64 bits, and Windows' blank date is in 1601. @type {(file: File) => number} */
const modifiedOf = (file) => Math.max(-9e12, Math.min(9e12, file.lastModified));

/** Whether an earlier try, whose answer was lost, has put the file there. @type {(transfer: Transfer) => Promise<boolean>} */
async function hasArrived({ path, file }) {
  /** @type {Stat} */
  const { entry } = await get("files/stat", { path });
  return entry.size === file.size && Math.round(entry.modified / 1e6) === modifiedOf(file);
}

/** @type {(transfer: Transfer, signal: AbortSignal) => Promise<void>} */
async function attempt(upload, signal) {
  const { file, path } = upload;
  const about = { path, modified: modifiedOf(file) * 1e6, parents: true };
  /** @type {Record<string, string>} */
  const headers = upload.replace ? {} : { "If-None-Match": "*" };
  const limited = () => AbortSignal.any([signal, AbortSignal.timeout(PIECE_LIMIT_MS)]);
  // Read here, so that a file that has changed or gone is told from a broken line.
  const bytes = (/** @type {number} */ from) => file.slice(from, from + piece).arrayBuffer();
  if (file.size <= Math.min(piece, FIRST_PIECE)) {
    await send(address("api/v1/files/content", about), {
      method: "PUT",
      headers,
      body: await bytes(0),
      signal: limited(),
    });
    return;
  }
  // Beginning again with the same values gives the same upload, at its offset.
  let { id, offset } = await call("POST", "uploads", { headers, body: { ...about, size: file.size } });
  Object.assign(upload, { id, sent: offset, isStalled: false });
  while (offset < file.size) {
    const began = performance.now();
    const answer = await send(address(`api/v1/uploads/${id}`, { offset }), {
      method: "PATCH",
      body: await bytes(offset),
      signal: limited(),
    });
    upload.sent = offset = (await answer.json()).offset;
    const took = performance.now() - began;
    if (took < 700) piece = Math.min(largestPiece, piece * 2);
    else if (took > 5000) piece = Math.max(SMALLEST_PIECE, piece / 2);
  }
  await post(`uploads/${id}/finish`);
}
