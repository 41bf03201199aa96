// The queue of uploads, and the tray that shows it.

import { is, post } from "../api.js";
import { describe } from "../dialogs.js";
import { $, h, paint } from "../dom.js";
import { action, bar, hint, iconButton, inset, name } from "../widgets.js";
import { files, percent, size, t } from "../words.js";
import { nameOf } from "./paths.js";
import { transfer } from "./transfer.js";

const AT_ONCE = 3;
const SHOWN_FAILURES = 20;

/** @typedef {import("./transfer.js").Transfer} Transfer */
/** A path below the place of the drop, and its file, or none for an empty folder. @typedef {[string, File | undefined]} Picked */

/** @type {(entry: FileSystemEntry) => AsyncGenerator<Picked>} */
async function* below(entry) {
  if (entry.isFile) {
    yield [
      entry.fullPath.slice(1),
      await new Promise((...ends) => /** @type {FileSystemFileEntry} */ (entry).file(...ends)),
    ];
    return;
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  /** A reader gives a hundred entries at a time. @type {() => Promise<FileSystemEntry[]>} */
  const some = () => new Promise((...ends) => reader.readEntries(...ends));
  let children = await some();
  if (children.length === 0) yield [entry.fullPath.slice(1), undefined];
  for (; children.length > 0; children = await some()) for (const child of children) yield* below(child);
}

/** Call it while the drop is being handled; afterwards the browser no longer tells. @type {(dropped: DataTransfer) => Promise<Picked[]>} */
export async function unpack(dropped) {
  const items = [...dropped.items].map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  /** @type {Picked[]} */
  const picked = [];
  for (const { entry, file } of items) {
    if (entry) for await (const one of below(entry)) picked.push(one);
    else if (file) picked.push([file.name, file]);
  }
  return picked;
}

const fresh = () => ({
  /** The next one last. @type {Transfer[]} */
  waiting: [],
  /** @type {Set<Transfer>} */
  active: new Set(),
  /** @type {[Transfer, unknown][]} */
  failed: [],
  count: 0,
  bytes: 0,
  ended: 0,
  endedBytes: 0,
  skipped: 0,
  stop: new AbortController(),
});

let round = fresh();
let onChange = () => {};

/** @type {(listener: () => void) => void} */
export function onUploaded(listener) {
  onChange = listener;
}

/** @type {(picked: Picked[], replace: boolean) => Promise<void>} */
export async function upload(picked, replace) {
  enqueue(picked.flatMap(([path, file]) => (file ? [{ path, file, replace, sent: 0, isStalled: false }] : [])));
  for (const [path, file] of picked) if (!file) await post("files/mkdir", { path, parents: true }).then(onChange);
}

/** @type {(uploads: Transfer[]) => void} */
function enqueue(uploads) {
  if (round.active.size === 0 && round.failed.length === 0) round = fresh();
  round.waiting = uploads.toReversed().concat(round.waiting);
  round.count += uploads.length;
  round.bytes += uploads.reduce((sum, it) => sum + it.file.size, 0);
  while (round.active.size < AT_ONCE && round.waiting.length > 0) work(round);
  draw();
}

/** @type {(own: typeof round) => Promise<void>} */
async function work(own) {
  for (let next = own.waiting.pop(); next && !own.stop.signal.aborted; next = own.waiting.pop()) {
    own.active.add(next);
    try {
      if (!(await transfer(next, own.stop.signal))) own.skipped += 1;
    } catch (error) {
      own.failed.push([next, error]);
      // The rest would fare the same, and can be tried again after a login in another tab.
      for (const rest of is(error, "unauthenticated") ? own.waiting.splice(0) : []) {
        own.failed.push([rest, error]);
        own.ended += 1;
      }
    }
    own.active.delete(next);
    own.ended += 1;
    own.endedBytes += next.file.size;
    onChange();
  }
  draw();
}

function dismiss() {
  round.stop.abort();
  round = fresh();
  draw();
}

function retry() {
  const again = round.failed.map(([upload]) => upload);
  round = fresh();
  enqueue(again);
}

function draw() {
  const { active, failed, count, bytes, ended, endedBytes, skipped } = round;
  const [isBusy, sent] = [active.size > 0, [...active].reduce((sum, it) => sum + it.sent, endedBytes)];
  const title = isBusy
    ? t("Uploading {0} of {1}", ended + 1, count)
    : t("Uploaded {0}", files(ended - skipped - failed.length));
  const lines = [
    [...active].map((it) => [
      name(nameOf(it.path)),
      hint(it.isStalled ? t("Waiting for the connection…") : percent(it.sent / it.file.size || 0)),
    ]),
    failed
      .slice(0, SHOWN_FAILURES)
      .map(([it, error]) => [h("div", {}, name(nameOf(it.path)), h("p", { class: "problem" }, describe(error)))]),
  ].flat();
  $("uploads").hidden = count === 0;
  paint(
    $("uploads"),
    h(
      "header",
      {},
      h("h2", {}, title),
      isBusy ? action(t("Cancel"), dismiss) : iconButton("close", t("Close"), dismiss),
    ),
    (isBusy || skipped > 0 || failed.length > 0) &&
      inset(
        isBusy && [bar(sent / bytes, t("Progress")), hint(`${size(sent)} / ${size(bytes)}`)],
        skipped > 0 && hint(t("Left out, because the name was taken: {0}", files(skipped))),
        lines.length > 0 &&
          h(
            "ul",
            { class: "lines", tabindex: 0, "aria-label": t("Uploads") },
            lines.map((line) => h("li", {}, line)),
          ),
        !isBusy && failed.length > 0 && action(t("Try {0} again", files(failed.length)), retry),
      ),
  );
}

setInterval(() => round.active.size > 0 && draw(), 250);
addEventListener("beforeunload", (event) => round.active.size > 0 && event.preventDefault());
