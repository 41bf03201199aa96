// The runs on workers.

import { h } from "../dom.js";
import { runState } from "../states.js";
import { hint, name, none, short, table, time } from "../widgets.js";
import { t } from "../words.js";

/** @type {(found: Runs) => Child} */
export function runTable({ runs, has_more, missing }) {
  if (missing !== null) return none(t("Runs cannot be listed while workspaces are paused."));
  const rows = runs.map((run) => [
    [h("code", {}, run.id), hint(run.account === null ? t("A removed account") : name(run.account))],
    runState(run.state),
    short(run.workspace),
    short(run.worker),
    time(run.ended ?? run.started ?? run.assigned),
  ]);
  return [
    table(["ID", t("State"), t("Workspace"), t("Worker"), t("Last change")], rows),
    has_more && none(t("Only the first {0} are shown.", runs.length)),
  ];
}
