import { call, get, hasCluster } from "./api.js";
import { ask, onClick, toast } from "./dialogs.js";
import { $, h, icon, paint } from "./dom.js";
import { restore } from "./files/actions.js";
import { driveName, kindOf, nameOf, namesOf, parentOf } from "./files/paths.js";
import { live } from "./live.js";
import { action, hint, inset, name, none, table, time } from "./widgets.js";
import { days, files, size, t } from "./words.js";

const PAGE = 100;

live(["retention"], 60_000, async () => {
  const { seconds } = await get("trash/retention");
  paint($("retention"), t("Deleted files are kept for {0}.", days(seconds / 86_400)));
});

for (const id of hasCluster ? ["cluster", "user"] : ["user"]) {
  const top = `${id}:/`;
  /** The folder whose deleted files are shown, and the `after` of each page on the way to this one. */
  let [folder, trail] = [top, /** @type {string[]} */ ([])];

  /** @type {(path: string, afters?: string[]) => Promise<void>} */
  const turn = (path, afters = []) => {
    [folder, trail] = [path, afters];
    return refresh();
  };

  /** @type {(old: OldEntry) => Child[]} */
  const row = ({ entry, ended }) => {
    const [path, label] = [`${id}:${entry.path}`, nameOf(entry.path)];
    const bringBack = async () => {
      await restore(path);
      toast(t("Restored {0}.", label));
      await refresh();
    };
    return [
      h(
        "div",
        { class: "row" },
        icon(kindOf({ name: label, folder: entry.folder })),
        h("div", { class: "gap" }, name(label), hint(name(`/${namesOf(parentOf(path)).join("/")}`))),
      ),
      !entry.folder && size(entry.size),
      time(ended),
      [entry.folder && path !== folder && action(t("Look inside"), () => turn(path)), action(t("Restore"), bringBack)],
    ];
  };

  const refresh = live([id], 10_000, async () => {
    /** @type {Page<OldEntry>} */
    const { entries, next } = await get("trash", { path: folder, after: trail.at(-1), limit: PAGE });
    const turns = [
      folder !== top && action(t("Show all of the trash"), () => turn(top)),
      trail.length > 0 && action(t("Previous"), () => turn(folder, trail.slice(0, -1))),
      next && action(t("Next"), () => turn(folder, [...trail, next])),
    ];
    const content =
      entries.length > 0
        ? table([t("Name"), t("Size"), t("Deleted"), ""], entries.map(row))
        : none(t("The trash is empty."));
    paint($(id), content, turns.some(Boolean) && inset(h("p", { class: "row" }, turns)));
  });

  onClick(`empty-${id}`, async () => {
    const doomed = await get("trash/size", { path: top });
    await ask({
      title: t("Empty the trash of “{0}”?", driveName(top)),
      text: t(
        "This destroys {0} ({1}) for good, with their earlier versions.",
        files(doomed.files),
        size(doomed.bytes),
      ),
      confirm: t("Empty"),
      danger: true,
      act: () => call("DELETE", "trash", { query: { path: top } }).then(() => turn(top)),
    });
  });
}
