// The file manager: where the user is, and what the buttons and keys do there.

import { address, hasCluster, is, listen } from "./api.js";
import { ask, attempt, onClick } from "./dialogs.js";
import { $, h, icon, paint } from "./dom.js";
import * as actions from "./files/actions.js";
import { details } from "./files/details.js";
import { FileList } from "./files/list.js";
import { MAX_FOUND, merge, orderBy, read, search } from "./files/listing.js";
import { driveName, driveOf, join, namesOf, pageOf, parentOf, pathOf } from "./files/paths.js";
import { preview } from "./files/preview.js";
import { share } from "./files/sharing.js";
import { onUploaded, unpack, upload } from "./files/uploads.js";
import { live } from "./live.js";
import { empty, failure, name } from "./widgets.js";
import { plural, t } from "./words.js";

const input = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ ($(id));
const [sort, words] = [input("sort"), /** @type {HTMLInputElement} */ ($("search").querySelector("input"))];

let [folder, sought, isWritable, showsDetails] = ["", "", false, false];
let reading = new AbortController();

const list = new FileList($("list"), {
  open: (item) =>
    item.folder
      ? go(pageOf(item.path))
      : preview(
          list.items.filter((it) => !it.folder),
          item,
        ),
  select: drawSelection,
});

/** @type {(page: string, replace?: boolean) => void} */
function go(page, replace = false) {
  history[replace ? "replaceState" : "pushState"](null, "", page);
  arrive();
}

function arrive() {
  const query = new URLSearchParams(location.search);
  const path = query.get("path") ?? (hasCluster ? "cluster:/" : "user:/");
  const [drive, names] = [driveOf(path), namesOf(path)];
  [folder, sought] = [pathOf(drive, names), query.get("search") ?? ""];
  if (words.value.trim() !== sought) words.value = sought;
  const crumb = (/** @type {string} */ label, /** @type {number} */ depth) => [
    depth > 0 && icon("next"),
    h("a", { href: pageOf(pathOf(drive, names.slice(0, depth))) }, name(label)),
  ];
  paint($("crumbs"), [driveName(folder), ...names].map(crumb));
  $("crumbs").scrollLeft = $("crumbs").scrollWidth;
  for (const tab of document.querySelectorAll(".tabs [id]"))
    tab.ariaCurrent = `${tab.id}:` === `tab-${drive}` ? "page" : null;
  document.title = `${names.at(-1) ?? driveName(folder)} · Covey`;
  list.showsFolders = sought !== "";
  list.reset();
  load(true);
}

/** A first reading shows each batch as it comes. A later one keeps the old list until the new one is whole. @type {(isFirst?: boolean) => Promise<void>} */
async function load(isFirst = false) {
  reading.abort();
  reading = new AbortController();
  const [{ signal }, order] = [reading, orderBy(sort.value)];
  if (isFirst) drawList([], h("p", { class: "loading" }, t("Loading…")), true);
  try {
    /** @type {Item[]} */
    let items = [];
    for await (const batch of sought ? search(folder, sought, signal) : read(folder, signal)) {
      if (signal.aborted) return;
      [items, isWritable] = [merge(items, batch.items, order), batch.isWritable];
      if (isFirst && items.length > 0) drawList(items, null, true);
      // Lets the page be drawn between two batches that came together.
      if (batch.items.length >= 1000) await new Promise((resume) => setTimeout(resume));
    }
    if (signal.aborted) return;
    drawList(items, nothing(), false);
    list.select(list.selection);
  } catch (error) {
    if (signal.aborted) return;
    const isOutage = is(error, "unreachable") || error instanceof TypeError;
    if (isFirst || !isOutage)
      drawList(
        [],
        failure(error, () => load(true)),
        false,
      );
    if (isOutage) setTimeout(reloadSoon, 2500);
  } finally {
    // Which also says that no reading is under way.
    if (!signal.aborted) reading.abort();
  }
}

function nothing() {
  if (sought) return empty("search", t("No name here contains “{0}”", sought));
  if (isWritable) return empty("upload", t("This folder is empty"), t("Drop files or folders here, or choose Upload."));
  if (folder !== "cluster:/") return empty("folder", t("This folder is empty"));
  return empty(
    "folder",
    t("No folder is shared with you yet"),
    t("An administrator can give you access. “My files” is yours already."),
  );
}

/** @type {(items: Item[], otherwise: Child, isLoading: boolean) => void} */
function drawList(items, otherwise, isLoading) {
  const hadFocus = document.activeElement === $("list") || document.activeElement === document.body;
  list.items = items;
  $("list").hidden = items.length === 0;
  $("list").ariaBusy = String(isLoading);
  paint($("notice"), items.length === 0 && otherwise);
  const isCut = sought !== "" && items.length >= MAX_FOUND;
  paint($("count"), plural(items.length, "{0} item", "{0} items"), (isLoading || isCut) && "…");
  for (const id of ["upload", "upload-folder", "new-folder"]) $(id).hidden = !isWritable || sought !== "";
  $("read-only").hidden = isWritable || isLoading;
  list.draw();
  if (hadFocus) $("list").focus({ preventScroll: true });
}

function drawSelection() {
  const count = list.selected.size;
  [$("folder-tools").hidden, $("selection-tools").hidden] = [count > 0, count === 0];
  paint($("selected"), t("{0} selected", count));
  for (const id of ["share", "show-details"]) $(id).hidden = count !== 1;
  for (const id of ["move", "delete"]) $(id).hidden = !isWritable;
  $("rename").hidden = count !== 1 || !isWritable;
  Object.assign(input("select-all"), { checked: count > 0, indeterminate: count > 0 && count < list.items.length });
  refreshDetails();
}

const refreshDetails = live(["details"], 3000, async () => {
  const shown = () => (showsDetails && list.selected.size === 1 ? list.selection[0] : undefined);
  const item = shown();
  if (!item) $("details").hidden = true;
  else {
    const content = await details(item, { close: toggleDetails, changed: load }).finally(() => {
      $("details").hidden = !shown();
    });
    paint($("details"), content);
  }
});

function toggleDetails() {
  showsDetails = !showsDetails;
  $("show-details").ariaPressed = String(showsDetails);
  if (!showsDetails) $("list").focus();
  return refreshDetails();
}

/** Changes come in bursts, and a huge folder takes a while to read. */
let reloadTimer = 0;
function reloadSoon() {
  reloadTimer ||= setTimeout(
    () => {
      reloadTimer = 0;
      if (reading.signal.aborted) load();
      else reloadSoon();
    },
    500 + list.items.length / 10,
  );
}

/** @type {(picked: import("./files/uploads.js").Picked[]) => Promise<void>} */
async function receive(picked) {
  const [target, here] = [folder, new Set(list.items.map((it) => it.name))];
  const taken = [...new Set(picked.map(([path]) => path.split("/")[0].normalize()))].filter((it) => here.has(it));
  let replace = false;
  const isWanted =
    taken.length === 0 ||
    (await ask({
      title: t("Some names are taken"),
      text: h("p", {}, name(taken.slice(0, 5).join(", ")), taken.length > 5 && "…"),
      fields: [
        {
          name: "replace",
          label: t("Files that are already here"),
          options: [
            ["", t("Keep them, and upload the rest")],
            ["yes", t("Replace them, and keep the old versions")],
          ],
        },
      ],
      confirm: t("Upload"),
      act(values) {
        replace = values.replace === "yes";
      },
    }));
  if (isWanted)
    await upload(
      picked.map(([path, file]) => [join(target, path), file]),
      replace,
    );
}

/** Runs a change on the selection, and then shows what came of it. @type {(change: (items: Item[]) => Promise<unknown>) => () => Promise<unknown>} */
const changing = (change) => () => change(list.selection).finally(load);

onClick(
  "new-folder",
  changing(() => actions.makeFolder(folder)),
);
onClick(
  "rename",
  changing(([item]) => actions.rename(item)),
);
onClick(
  "move",
  changing((items) => actions.move(items, folder)),
);
onClick(
  "copy",
  changing((items) => actions.copy(items, folder)),
);
onClick(
  "delete",
  changing((items) => actions.remove(items, load)),
);
onClick("share", () => share(list.selection[0]).then(refreshDetails));
onClick("download", () =>
  actions.download(list.selection, folder, !sought && list.selected.size === list.items.length),
);
onClick("show-details", toggleDetails);
onClick("deselect", () => list.select([]));
onClick("upload", () => $("pick-files").click());
onClick("upload-folder", () => $("pick-folder").click());
input("select-all").onchange = () => list.select(input("select-all").checked ? list.items : []);

for (const picker of [input("pick-files"), input("pick-folder")]) {
  picker.onchange = () => {
    const files = [...(picker.files ?? [])];
    picker.value = "";
    attempt(() => receive(files.map((file) => [file.webkitRelativePath || file.name, file])));
  };
}

document.addEventListener("dragover", (event) => {
  if (!event.dataTransfer?.types.includes("Files")) return;
  event.preventDefault();
  if (!document.body.classList.toggle("dropping", !$("upload").hidden)) event.dataTransfer.dropEffect = "none";
});
document.addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dropping"));
document.addEventListener("drop", (event) => {
  const dropped = event.dataTransfer;
  if (!dropped?.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.remove("dropping");
  if (!$("upload").hidden) attempt(async () => receive(await unpack(dropped)));
});

$("list").addEventListener("keydown", ({ key }) => {
  const button = { Delete: $("delete"), F2: $("rename"), i: $("show-details") }[key];
  if (button && !button.hidden && list.selected.size > 0) button.click();
  else if (key === "Backspace") go(pageOf(parentOf(folder)));
});

// Going from folder to folder keeps the page, and with it the uploads.
document.addEventListener("click", (event) => {
  const link = /** @type {Element} */ (event.target).closest(".crumbs a, .tabs a[id]");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  go(link.getAttribute("href") ?? "files");
});

let searchTimer = 0;
$("search").onsubmit = (event) => event.preventDefault();
words.oninput = () => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(
    () => go(address("files", { path: folder, search: words.value.trim() || undefined }), sought !== ""),
    250,
  );
};

sort.value = localStorage.getItem("sort") ?? "name";
sort.onchange = () => {
  localStorage.setItem("sort", sort.value);
  load(true);
};

/** @type {(isGrid: boolean) => void} */
function setGrid(isGrid) {
  localStorage.setItem("grid", String(isGrid));
  $("grid").ariaPressed = String(isGrid);
  list.grid = isGrid;
}
onClick("grid", () => setGrid($("grid").ariaPressed !== "true"));
setGrid(localStorage.getItem("grid") === "true");

/** Whether a change at this path shows in the list: it is in the folder, or below a child that is not listed yet. @type {(path?: string) => boolean} */
function concerns(path) {
  const top = join(folder, "");
  if (!`cluster:${path}`.startsWith(top)) return false;
  const [child, ...deeper] = `cluster:${path}`.slice(top.length).split("/");
  return sought !== "" || deeper.length === 0 || !list.items.some((it) => it.name === child);
}

if (hasCluster)
  listen(
    "file.*",
    (event) => reloadTimer === 0 && (concerns(event.path) || concerns(event.data?.from)) && reloadSoon(),
  );
onUploaded(reloadSoon);
addEventListener("popstate", arrive);
arrive();
