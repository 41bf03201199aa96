// The words and colours for the states that the node names.

import { h } from "./dom.js";
import { badge, bar, hint, name } from "./widgets.js";
import { explain, locale, t } from "./words.js";

/** @type {Record<string, [string, Tone]>} */
export const NODE_STATES = {
  online: [t("Online"), "good"],
  degraded: [t("Under strain"), "warn"],
  unknown: [t("Not answering"), "warn"],
  offline: [t("Offline"), "bad"],
  maintenance: [t("In maintenance"), "warn"],
  draining: [t("Draining"), "warn"],
};

/** @type {Record<string, [string, Tone]>} */
const COPY_STATES = {
  verified: [t("Verified"), "good"],
  offline: [t("Offline"), "warn"],
  missing: [t("Missing"), "bad"],
  damaged: [t("Damaged"), "bad"],
};

/** @type {Record<string, [string, Tone]>} */
const WORK_STATES = {
  queued: [t("Queued"), ""],
  scheduled: [t("Scheduled"), "busy"],
  running: [t("Running"), "busy"],
  succeeded: [t("Succeeded"), "good"],
  failed: [t("Failed"), "bad"],
  cancelled: [t("Cancelled"), ""],
};

/** @type {Record<string, [string, Tone]>} */
const RUN_STATES = {
  ...WORK_STATES,
  pending: [t("Waiting for its worker"), ""],
  expired: [t("Never started"), "warn"],
  incomplete: [t("Incomplete"), "warn"],
};

/** @type {(states: Record<string, [string, Tone]>) => (state: string) => HTMLElement} */
const badgeOf = (states) => (state) => badge(...(states[state] ?? [state, ""]));

export const nodeState = badgeOf(NODE_STATES);
export const copyState = badgeOf(COPY_STATES);
export const workState = badgeOf(WORK_STATES);
export const runState = badgeOf(RUN_STATES);

/** @type {(volume: Volume) => Child} */
export function volumeState(volume) {
  if (!volume.online) return badge(t("Offline"), "bad");
  if (volume.missing) return badge(t("Missing"), "bad");
  if (volume.damaged > 0) return badge(t("Damaged"), "bad");
  if (volume.evacuating) return badge(t("Being emptied"), "busy");
  if (volume.low_space) return badge(t("Nearly full"), "warn");
  return volume.read_only ? badge(t("Read only")) : badge(t("In order"), "good");
}

/** The scorer's factors: the name of each one's weight, its own name, and its label. */
export const FACTORS = [
  ["locality", "locality", t("Has the data")],
  ["cpu", "cpu free", t("Free processor")],
  ["memory", "memory free", t("Free memory")],
  ["disk", "disk free", t("Free disk")],
  ["preferred", "preferred features", t("Wanted features")],
  ["diversity", "site diversity", t("Far from other copies")],
  ["queue", "queue depth", t("Waiting work")],
  ["latency", "network distance", t("Network distance")],
  ["degraded", "degraded", t("Under strain")],
];

const points = new Intl.NumberFormat(locale, {
  minimumFractionDigits: 2,
  maximumFractionDigits: 2,
  signDisplay: "exceptZero",
});

/** Each node's score, with a bar for each factor. All bars have one scale. @type {(standings: Standing[]) => HTMLElement} */
export function ranking(standings) {
  const longest = Math.max(0.01, ...standings.flatMap((it) => it.factors.map((factor) => Math.abs(factor.points))));
  const row = (/** @type {Factor} */ factor) => {
    const label = FACTORS.find(([, own]) => own === factor.name)?.[2] ?? factor.name;
    const length = Math.abs(factor.points) / longest;
    return [
      h("span", {}, label),
      bar(length, label, factor.points < 0 ? "bad" : ""),
      h("span", {}, points.format(factor.points)),
    ];
  };
  const node = (/** @type {Standing} */ it) =>
    h(
      "div",
      {},
      h("p", { class: "row" }, h("b", {}, name(it.name)), badge(points.format(it.score), it.refusal ? "" : "good")),
      it.refusal && hint(explain(it.refusal)),
      h("div", { class: "factors" }, it.factors.map(row)),
    );
  return h("div", { class: "ranking" }, standings.map(node));
}
