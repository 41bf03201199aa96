// The folders that hold the drive, and how many copies files get.

import { call, get, post } from "../api.js";
import { ask } from "../dialogs.js";
import { volumeState } from "../states.js";
import { action, hint, name, none, table } from "../widgets.js";
import { files, size, t } from "../words.js";

export const addVolume = () =>
  ask({
    title: t("Add a folder"),
    text: t(
      "The files in it appear on the shared drive and are copied to the other machines. New files of the drive are stored in it.",
    ),
    fields: [
      {
        name: "folder",
        label: t("Folder on this machine"),
        hint: t("A full path, such as /srv/covey. It is made if it is missing."),
      },
    ],
    confirm: t("Add"),
    act: ({ folder }) => post("volumes", { folder: folder.trim() }),
  });

/** @type {(all: Volume[]) => Child} */
export function volumes(all) {
  const rows = all.map((it) => [
    [name(it.folder), hint(name(it.node_name))],
    volumeState(it),
    [size(it.bytes), hint(t("{0} free of {1}", size(it.free), size(it.capacity)))],
    it.local && [
      it.missing ? action(t("Replace"), () => replace(it)) : action(t("Change"), () => change(it)),
      it.evacuating
        ? action(t("Stop emptying"), () => stopEmptying(it))
        : !it.missing && action(t("Empty"), () => evacuate(it)),
      action(t("Remove"), () => remove(it), true),
    ],
  ]);
  return rows.length > 0
    ? table([t("Folder"), t("State"), t("Stored"), ""], rows)
    : none(t("The drive has no storage yet"));
}

/** What is on a volume, counted afresh. @type {(volume: Volume) => Promise<[string, number]>} */
async function stakes({ id }) {
  const { remaining, bytes, sole_copies } = await get(`volumes/${id}/evacuation`);
  return [`${files(remaining)}, ${size(bytes)}`, sole_copies];
}

/** @type {(volume: Volume) => Promise<unknown>} */
const change = ({ id, folder, read_only }) =>
  ask({
    title: folder,
    fields: [{ name: "closed", type: "checkbox", label: t("Put no new files in it"), value: read_only }],
    confirm: t("Save"),
    act: ({ closed }) => call("PATCH", `volumes/${id}`, { body: { read_only: Boolean(closed) } }),
  });

/** @type {(volume: Volume) => Promise<unknown>} */
const evacuate = async (volume) =>
  ask({
    title: t("Empty {0}?", volume.folder),
    text: t(
      "Its copies ({0}) move to the other folders and are deleted from this one. Then it is no longer part of the drive.",
      (await stakes(volume))[0],
    ),
    confirm: t("Empty"),
    danger: true,
    act: () => post(`volumes/${volume.id}/evacuation`),
  });

/** @type {(volume: Volume) => Promise<unknown>} */
const stopEmptying = async (volume) =>
  ask({
    title: volume.folder,
    text: t("Still to move: {0}.", (await stakes(volume))[0]),
    confirm: t("Stop emptying"),
    act: () => call("DELETE", `volumes/${volume.id}/evacuation`),
  });

/** @type {(volume: Volume) => Promise<unknown>} */
const remove = async (volume) =>
  ask({
    title: t("Remove {0}?", volume.folder),
    text: t(
      "Its copies ({0}) stop counting, and stay on the disk. Files that are nowhere else: {1}.",
      ...(await stakes(volume)),
    ),
    fields: [{ name: "force", type: "checkbox", label: t("Even if it has the only copy of a file") }],
    confirm: t("Remove"),
    danger: true,
    act: ({ force }) => call("DELETE", `volumes/${volume.id}`, { query: { force: Boolean(force) } }),
  });

/** @type {(volume: Volume) => Promise<unknown>} */
const replace = async (volume) =>
  ask({
    title: t("Replace {0}?", volume.folder),
    text: t(
      "The old disk is given up, and its copies ({0}) are made again from the others. Files that are nowhere else: {1}.",
      ...(await stakes(volume)),
    ),
    fields: [{ name: "folder", label: t("Folder on the new disk"), value: volume.folder }],
    confirm: t("Replace"),
    danger: true,
    act: (body) => post(`volumes/${volume.id}/replace`, body),
  });

/** @typedef {Policy & {folder: string}} FolderPolicy */

/** @type {(all: {root: Policy, folders: FolderPolicy[]}) => Child} */
export function policies({ root, folders }) {
  const all = folders.some((it) => it.folder === "/") ? folders : [{ folder: "/", ...root }, ...folders];
  const rows = all.map((it) => [
    name(it.folder),
    it.copies,
    it.write_copies,
    it.sites,
    [
      action(t("Change"), () => setPolicy(it)),
      folders.includes(it) && action(t("Remove"), () => unsetPolicy(it), true),
    ],
  ]);
  return table([t("Folder"), t("Copies"), t("Before a write is answered"), t("Sites"), ""], rows);
}

/** @type {(policy?: FolderPolicy) => Promise<unknown>} */
export function setPolicy(
  { folder, copies, write_copies, sites } = { folder: "/", copies: 2, write_copies: 1, sites: 1 },
) {
  const limits = { min: 1, max: 16 };
  return ask({
    title: t("Copies"),
    text: t("With fewer copies than before, the spare ones are deleted from their disks."),
    fields: [
      { name: "path", label: t("Folder"), value: folder },
      { name: "copies", label: t("Copies"), type: "number", value: copies, limits },
      { name: "first", label: t("Before a write is answered"), type: "number", value: write_copies, limits },
      { name: "sites", label: t("Sites"), type: "number", value: sites, limits },
    ],
    confirm: t("Save"),
    act: ({ path, copies, first, sites }) =>
      call("PUT", "policies", {
        body: { path, copies: Number(copies), write_copies: Number(first), sites: Number(sites) },
      }),
  });
}

/** @type {(policy: FolderPolicy) => Promise<unknown>} */
const unsetPolicy = ({ folder }) =>
  ask({
    title: t("Remove the rule for {0}?", folder),
    text: t("Its files get as many copies as those of the folder above. Spare copies are deleted from their disks."),
    confirm: t("Remove"),
    danger: true,
    act: () => call("DELETE", "policies", { query: { path: folder } }),
  });
