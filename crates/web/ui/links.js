import { get } from "./api.js";
import { $, paint } from "./dom.js";
import { nameOf } from "./files/paths.js";
import { revoke, showLink } from "./files/sharing.js";
import { live } from "./live.js";
import { action, empty, hint, name, table, time } from "./widgets.js";
import { t } from "./words.js";

const refresh = live(["links"], 10_000, async () => {
  /** @type {Share[]} */
  const shares = await get("shares");
  /** @type {Child[][]} */
  const rows = shares.map((it) => [
    [name(nameOf(it.path)), hint(name(it.path))],
    name(it.owner),
    it.works ? time(it.expires) : hint(t("This link leads nowhere")),
    [action(t("Show"), () => showLink(it)), action(t("Revoke"), () => revoke(it).then(refresh), true)],
  ]);
  const nothing = empty("link", t("Nothing is shared"), t("Select a file or folder, and choose Share."));
  paint($("links"), rows.length > 0 ? table([t("Name"), t("Shared by"), t("Expires"), ""], rows) : nothing);
});
