import { hasCluster } from "../api.js";
import { ask } from "../dialogs.js";
import { h, icon, paint } from "../dom.js";
import { action, failure } from "../widgets.js";
import { t } from "../words.js";
import { merge, orderBy, read } from "./listing.js";
import { driveName, namesOf, parentOf } from "./paths.js";

/** A folder with more folders than this in it offers only the first. */
const MAX_SHOWN = 2000;

/** Lets the user walk to a folder. @type {(title: string, confirm: string, start: string) => Promise<string | undefined>} */
export async function pickFolder(title, confirm, start) {
  const [place, list] = [h("p", { "aria-live": "polite" }), h("div", { class: "picker" })];
  let [folder, reading] = [start, new AbortController()];

  /** @type {(symbol: string, label: string, path: string) => Child} */
  const step = (symbol, label, path) =>
    h(
      "button",
      { type: "button", class: "quiet", onclick: () => enter(path) },
      icon(symbol),
      h("bdi", { class: "name" }, label),
    );

  /** @type {(path: string) => Promise<void>} */
  async function enter(path) {
    reading.abort();
    [folder, reading] = [path, new AbortController()];
    const { signal } = reading;
    paint(place, h("b", {}, [driveName(path), ...namesOf(path)].join(" / ")));
    const up = () => namesOf(path).length > 0 && step("up", t("Up"), parentOf(path));
    paint(list, up(), h("p", { class: "loading" }, t("Loading…")));
    try {
      /** @type {Item[]} */
      let folders = [];
      for await (const { items } of read(path, signal))
        folders = merge(
          folders,
          items.filter((it) => it.folder),
          orderBy("name"),
        );
      if (!signal.aborted)
        paint(
          list,
          up(),
          folders.slice(0, MAX_SHOWN).map((it) => step("folder", it.name, it.path)),
        );
    } catch (error) {
      if (!signal.aborted)
        paint(
          list,
          failure(error, () => enter(path)),
        );
    }
  }

  enter(start);
  const drives =
    hasCluster &&
    h(
      "p",
      {},
      ["cluster:/", "user:/"].map((top) => action(driveName(top), () => enter(top))),
    );
  const isChosen = await ask({ title, text: [drives, place, list], confirm });
  reading.abort();
  return isChosen ? folder : undefined;
}
