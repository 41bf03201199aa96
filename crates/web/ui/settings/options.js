// What holds for the whole cluster.

import { call, system } from "../api.js";
import { ask } from "../dialogs.js";
import { h } from "../dom.js";
import { FACTORS } from "../states.js";
import { action, bar, inset, name } from "../widgets.js";
import { days, t } from "../words.js";
import { choices } from "./machines.js";

const DAY = 86_400;

/** @type {(status: Status, identity: {origin: string | null, origin_name: string | null}, retention: number, isGuarded: boolean) => Child} */
export function list({ nodes }, identity, retention, isGuarded) {
  /** @type {[string, string, Child, import("../dialogs.js").Field, (value: string) => unknown][]} */
  const options = [
    [
      t("Keep deleted and replaced files"),
      t("A shorter time destroys what is older than that, for good."),
      days(retention / DAY),
      { name: "value", label: t("Days"), type: "number", value: retention / DAY, limits: { min: 0, step: "any" } },
      (value) => call("PUT", "trash/retention", { body: { seconds: Math.round(Number(value) * DAY) } }),
    ],
    [
      t("Close nearly full disks"),
      t("Below 5 % free a disk takes no new files, until 7 % are free again."),
      isGuarded ? t("On") : t("Off"),
      { name: "value", label: t("On"), type: "checkbox", value: isGuarded },
      (value) => system("cluster/storage/autoreadonly", { enabled: String(Boolean(value)) }),
    ],
    [
      t("Identity origin"),
      t("The machine that judges passwords while it can be reached."),
      name(identity.origin_name ?? t("Each machine for itself")),
      {
        name: "value",
        label: t("Machine"),
        value: identity.origin,
        options: [["", t("Each machine for itself")], ...choices(nodes)],
      },
      (value) => call("PUT", "identity/origin", { body: { node: value || null } }),
    ],
  ];
  const lines = options.map(([title, text, shown, field, save]) => {
    const change = () => ask({ title, text, fields: [field], confirm: t("Save"), act: ({ value }) => save(value) });
    return h(
      "li",
      {},
      h("div", {}, title, h("p", { class: "hint" }, text)),
      h("b", {}, shown),
      action(t("Change"), change),
    );
  });
  return inset(h("ul", { class: "lines" }, lines));
}

/** @type {(set: Record<string, number>) => Child} */
export function weights(set) {
  const meters = FACTORS.map(([key, , label]) =>
    h(
      "div",
      { class: "meter" },
      h("p", { class: "row" }, h("span", {}, label), h("b", {}, set[key].toFixed(2))),
      bar(set[key], label),
    ),
  );
  return inset(h("div", { class: "weights" }, meters));
}

/** @type {(set: Record<string, number>) => Promise<unknown>} */
export const editWeights = (set) =>
  ask({
    title: t("Scheduling weights"),
    fields: FACTORS.filter(([key]) => key !== "diversity").map(([name, , label]) => ({
      name,
      label,
      type: "number",
      value: set[name],
      limits: { min: 0, max: 1, step: "any" },
    })),
    confirm: t("Save"),
    act: (values) => system("cluster/sched/weights", values),
  });

export const resetWeights = () =>
  ask({
    title: t("Scheduling weights"),
    text: t("Every weight goes back to its default, on all machines."),
    confirm: t("Use the defaults"),
    act: () => system("cluster/sched/weights", { reset: "true" }),
  });
