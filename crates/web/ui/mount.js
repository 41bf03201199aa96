import { hasCluster } from "./api.js";
import { h } from "./dom.js";
import { hint, snippet } from "./widgets.js";
import { t } from "./words.js";

/** The drive's WebDAV address, and a command that mounts it. @type {() => HTMLElement} */
export function mounting() {
  const url = new URL(`webdav/${hasCluster ? "cluster" : "user"}/`, location.href).href;
  return h(
    "div",
    { class: "stack" },
    snippet(url),
    hint(t("On a Linux desktop:")),
    snippet(`gio mount '${url.replace(/^http/, "dav").replaceAll("'", "%27")}'`),
  );
}
