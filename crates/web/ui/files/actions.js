// What can be done with the selected files.

import { address, call, is, post } from "../api.js";
import { ask, describe, toast } from "../dialogs.js";
import { h } from "../dom.js";
import { explain, files, plural, t } from "../words.js";
import { contentOf, driveOf, join, nameOf, parentOf } from "./paths.js";
import { pickFolder } from "./picker.js";

/** Servers and proxies refuse a longer address. */
const MAX_ADDRESS = 7000;

/** @type {(items: Item[]) => string} */
const called = (items) => (items.length === 1 ? items[0].name : plural(items.length, "{0} item", "{0} items"));

/** @type {(name: string) => string} */
function checked(name) {
  if (name.includes("/")) throw new Error(t("A name cannot contain a slash."));
  return name.trim();
}

/** Does something with each item, tells what failed, and gives those that it was done with. @type {(items: Item[], act: (item: Item) => Promise<unknown>) => Promise<Item[]>} */
async function each(items, act) {
  /** @type {Item[]} */
  const done = [];
  let problem;
  const slow = setTimeout(() => toast(t("Working on {0}…", called(items))), 1000);
  for (const item of items) {
    try {
      await act(item);
      done.push(item);
    } catch (error) {
      problem ??= error;
      if (is(error, "unreachable", "unauthenticated")) break;
    }
  }
  clearTimeout(slow);
  // A proxy may cut a long copy off, and the node goes on with it.
  if (is(problem, "unreachable")) toast(t("The machine may still be working on it."), { bad: true });
  const left = items.length - done.length;
  if (problem)
    toast(left > 1 ? t("{0} Items not done: {1}.", describe(problem), left) : describe(problem), { bad: true });
  return done;
}

/** @type {(folder: string) => Promise<unknown>} */
export const makeFolder = (folder) =>
  ask({
    title: t("New folder"),
    fields: [{ name: "name", label: t("Name") }],
    confirm: t("Create"),
    act: ({ name }) => post("files/mkdir", { path: join(folder, checked(name)) }),
  });

/** @type {(item: Item) => Promise<unknown>} */
export const rename = (item) =>
  ask({
    title: t("Rename"),
    fields: [{ name: "name", label: t("Name"), value: item.name }],
    confirm: t("Rename"),
    act: ({ name }) =>
      name !== item.name && post("files/move", { from: item.path, to: join(parentOf(item.path), checked(name)) }),
  });

/** @type {(items: Item[], from: string) => Promise<void>} */
export async function move(items, from) {
  const folder = await pickFolder(t("Move {0}", called(items)), t("Move here"), from);
  if (!folder) return;
  const isLeaving = driveOf(folder) === "user:" && driveOf(from) !== "user:";
  const text = t(
    "They are then kept on this machine only, without their earlier versions. The shared drive's trash keeps them for a while.",
  );
  if (isLeaving && !(await ask({ title: t("Move {0}", called(items)), text, confirm: t("Move") }))) return;
  const elsewhere = items.filter((item) => parentOf(item.path) !== folder);
  const moved = await each(elsewhere, (item) => post("files/move", { from: item.path, to: join(folder, item.name) }));
  if (moved.length > 0) toast(t("Moved {0} to {1}.", called(moved), nameOf(folder)));
}

/** @type {(items: Item[], from: string) => Promise<void>} */
export async function copy(items, from) {
  const folder = await pickFolder(t("Copy {0}", called(items)), t("Copy here"), from);
  if (!folder) return;
  const copied = await each(items, (item) => {
    const [, stem, extension = ""] = /^(.+?)(\.\w{1,5})?$/s.exec(item.name) ?? [];
    const name = parentOf(item.path) === folder ? t("{0} (copy)", stem) + extension : item.name;
    return post("files/copy", { from: item.path, to: join(folder, name) });
  });
  if (copied.length > 0) toast(t("Copied {0} to {1}.", called(copied), nameOf(folder)));
}

/** Brings back what was deleted, or an earlier version. @type {(path: string, version?: string) => Promise<void>} */
export async function restore(path, version) {
  /** @type {Restored} */
  const { failed, unchanged, problems } = await post("restore", { path, version, keep: !version });
  if (failed > 0) throw new Error(t("{0} Items not done: {1}.", explain(problems[0] ?? ""), failed));
  if (unchanged > 0 && !version) throw new Error(t("Left out, because the name was taken: {0}", files(unchanged)));
}

/** @type {(items: Item[], refresh: () => unknown) => Promise<void>} */
export async function remove(items, refresh) {
  const gone = await each(items, ({ path }) => call("DELETE", "files", { query: { path, recursive: true } }));
  const undo = () => each(gone, (item) => restore(item.path)).then(refresh);
  if (gone.length > 0) toast(t("Moved {0} to the trash.", called(gone)), { undo });
}

/** One file as it is, and anything else as a zip. @type {(items: Item[], folder: string, isAll: boolean) => void} */
export function download(items, folder, isAll) {
  const [first] = items;
  const names = items.map((item) => item.path.slice(folder.length).replace(/^\//, ""));
  const zip =
    items.length === 1 ? { path: first.path } : { path: folder, only: isAll ? undefined : JSON.stringify(names) };
  const isPlain = items.length === 1 && !first.folder;
  const href = isPlain ? contentOf(first.path) : address("api/v1/files/zip", zip);
  if (href.length > MAX_ADDRESS) throw new Error(t("That is too many for one download. Select fewer, or all."));
  h("a", { href, download: isPlain ? first.name : "" }).click();
}
