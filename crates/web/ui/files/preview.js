// Showing a file in place. Its bytes go only into a picture, a player or a text node, so nothing in it can run.

import { send } from "../api.js";
import { show } from "../dialogs.js";
import { h, icon } from "../dom.js";
import { block, empty, failure, iconButton } from "../widgets.js";
import { size, t } from "../words.js";
import { contentOf, kindOf } from "./paths.js";

const TEXT_BYTES = 512 << 10;

/** @type {(item: Item) => Promise<string>} */
async function textOf({ path, size: bytes }) {
  if (bytes === 0) return "";
  const answer = await send(contentOf(path), { headers: { Range: `bytes=0-${TEXT_BYTES - 1}` } });
  return (
    (await answer.text()) +
    (bytes > TEXT_BYTES ? `\n\n${t("The rest is not shown. Download the file to read it.")}` : "")
  );
}

/** Shows `first`, and lets the user leaf through the other files. @type {(files: Item[], first: Item) => Promise<void>} */
export function preview(files, first) {
  let at = files.indexOf(first);
  const [title, stage] = [h("h2", { class: "name" }), h("div", { class: "stage" })];
  const download = h(
    "a",
    { class: "button quiet", "aria-label": t("Download"), title: t("Download") },
    icon("download"),
  );
  const [previous, next] = [
    iconButton("previous", t("Previous"), () => turn(-1)),
    iconButton("next", t("Next"), () => turn(1)),
  ];
  const close = Object.assign(
    iconButton("close", t("Close"), () => dialog.close()),
    { autofocus: true },
  );
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { class: "preview", "aria-label": t("Preview") },
    h("header", {}, title, previous, next, download, close),
    stage,
  );

  /** @type {(step: number) => Promise<void>} */
  async function turn(step) {
    at = (at + step + files.length) % files.length;
    const [item, src] = [files[at], contentOf(files[at].path)];
    const display = (/** @type {Node} */ content) => item === files[at] && stage.replaceChildren(content);
    const kind = kindOf(item);
    const giveUp = () =>
      display(
        empty(
          kind,
          t("There is no preview of this file"),
          size(item.size),
          h("a", { class: "button", href: src, download: item.name }, t("Download")),
        ),
      );
    title.textContent = item.name;
    Object.assign(download, { href: src, download: item.name });
    if (kind === "image") display(h("img", { class: "media", src, alt: item.name, onerror: giveUp }));
    else if (kind === "video" || kind === "audio")
      display(h(kind, { class: "media", src, controls: true, autoplay: true, playsinline: true, onerror: giveUp }));
    else if (kind !== "text") giveUp();
    else {
      display(h("p", { class: "loading" }, t("Loading…")));
      display(
        await textOf(item).then(
          (text) => block(text, item.name),
          (error) => failure(error, () => turn(0)),
        ),
      );
    }
  }

  previous.hidden = next.hidden = files.length < 2;
  dialog.onkeydown = ({ key, target }) => {
    // In a player, the arrows seek.
    if (!(target instanceof HTMLMediaElement) && (key === "ArrowLeft" || key === "ArrowRight"))
      turn(key === "ArrowLeft" ? -1 : 1);
  };
  turn(0);
  return show(dialog);
}
