import { address, call, get, post } from "./api.js";
import { ask } from "./dialogs.js";
import { $, h, paint } from "./dom.js";
import { nameOf, parentOf } from "./files/paths.js";
import { live } from "./live.js";
import { action, empty, hint, name, table, time } from "./widgets.js";
import { size, t } from "./words.js";

const refresh = live(["conflicts"], 10_000, async () => {
  /** @type {Page<Entry>} */
  const { entries } = await get("conflicts", { limit: 200 });
  const nothing = empty("conflict", t("There are no conflicts"));
  paint(
    $("conflicts"),
    entries.length > 0 ? table([t("The other version"), t("Size"), t("Modified"), ""], entries.map(row)) : nothing,
  );
});

/** @type {(entry: Entry) => Child[]} */
function row({ path, size: bytes, modified, author }) {
  const original = path.replace(/ \(conflict \d{4}-\d\d-\d\d [0-9a-f]+\)(?=(\.[^./]*)?$)/, "");
  const prefer = () =>
    ask({
      title: t("Use this version?"),
      text: t("It replaces {0}, which is kept as an earlier version.", original),
      confirm: t("Use this one"),
      async act() {
        // A folder can win over a file, and is not to be replaced by it.
        const stat = await get("files/stat", { path: original }).catch(() => undefined);
        await post("files/move", { from: path, to: original, overwrite: stat?.entry.folder === false });
        await refresh();
      },
    });
  const discard = () =>
    ask({
      title: t("Discard this version?"),
      text: t("{0} goes to the trash, and {1} stays as it is.", nameOf(path), nameOf(original)),
      confirm: t("Discard"),
      danger: true,
      act: () => call("DELETE", "files", { query: { path } }).then(refresh),
    });
  const both = address("files", { path: parentOf(path), search: nameOf(original).replace(/\.[^.]*$/, "") });
  return [
    [h("a", { href: both }, name(nameOf(path))), hint(name(parentOf(path)), " ", name(author))],
    size(bytes),
    time(modified),
    [action(t("Use this one"), prefer), action(t("Discard"), discard, true)],
  ];
}
