// Keeping parts of a page up to date.

import { is } from "./api.js";
import { $, paint } from "./dom.js";
import { failure } from "./widgets.js";

/**
 * Runs `draw` now, and again every so often while the page is in sight. It fills the elements with these ids, which show
 * its failure unless they already show something and the node is merely out of reach. Gives a way to run it at once.
 * @type {(ids: string[], everyMs: number, draw: () => Promise<void>) => () => Promise<void>}
 */
export function live(ids, everyMs, draw) {
  let timer = 0;
  let hasDrawn = false;
  let latest = Promise.resolve();

  async function run() {
    clearTimeout(timer);
    let rest = everyMs;
    try {
      await draw();
      hasDrawn = true;
    } catch (error) {
      if (is(error, "unreachable")) rest = Math.min(rest, 3000);
      if (!hasDrawn || !is(error, "unreachable")) for (const id of ids) paint($(id), failure(error, refresh));
    }
    timer = setTimeout(() => document.hidden || refresh(), rest);
  }

  /** One at a time, so that an older answer never replaces a newer one. */
  function refresh() {
    latest = latest.then(run);
    return latest;
  }

  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
  return refresh;
}
