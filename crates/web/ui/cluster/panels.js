// The parts of the cluster page, each drawn from what the node last said.

import { post } from "../api.js";
import { toast } from "../dialogs.js";
import { h, icon } from "../dom.js";
import { nodeState, volumeState, workState } from "../states.js";
import { action, badge, bar, empty, hint, inset, name, table } from "../widgets.js";
import { date, explain, files, number, percent, size, t } from "../words.js";
import { routeName } from "./map.js";

/** Where a finding is put right. @type {Record<string, [string, string]>} */
const REMEDIES = {
  conflicts: ["conflicts", t("Conflicts")],
  one_node: ["start", t("Add a machine")],
  too_few_nodes: ["start", t("Add a machine")],
  too_few_sites: ["settings#nodes-section", t("Machines")],
  offline_node: ["settings#nodes-section", t("Machines")],
  no_room: ["settings#volumes-section", t("Storage folders")],
  low_space: ["settings#volumes-section", t("Storage folders")],
  closed: ["settings#volumes-section", t("Storage folders")],
  missing_volume: ["settings#volumes-section", t("Storage folders")],
};

/** @type {(status: Status) => Child} */
export function verdict({ safety, cluster, volumes }) {
  /** @type {(tone: Tone, title: string, ...rest: Child[]) => Child} */
  const box = (tone, title, ...rest) =>
    h("div", { class: `verdict ${tone}` }, icon(tone === "good" ? "safe" : "warning"), h("h2", {}, title), rest);
  const link = (/** @type {string} */ href, /** @type {string} */ label) => h("p", {}, h("a", { href }, label));
  if (!cluster)
    return box("warn", t("This machine is in no cluster"), link("settings#membership-section", t("Membership")));
  if (volumes.length === 0) return box("warn", t("The drive has no storage yet"), link("start", t("Add a folder")));
  const findings = safety.findings.map(({ kind, message, examples }) =>
    h(
      "li",
      {},
      explain(message),
      examples.length > 0 && h("p", { class: "hint" }, name(examples.join(", "))),
      REMEDIES[kind] && link(...REMEDIES[kind]),
    ),
  );
  const list = h("ul", {}, findings);
  if (safety.findings.some((it) => it.danger && it.kind !== "copying"))
    return box("bad", t("Not everything is safe"), list);
  if (!safety.safe) return box("warn", t("Copies are being made"), list);
  if (findings.length > 0) return box("warn", t("Every file has its copies, but something needs a look"), list);
  const checked =
    safety.oldest_check === null ? "" : t("Every byte has been checked since {0}.", date(safety.oldest_check));
  return box("good", t("Everything is safe"), h("p", {}, t("Every file has its copies."), " ", checked));
}

/** @type {(status: Status) => Child} */
export function figures({ index, nodes, volumes }) {
  const online = nodes.filter((it) => it.state !== "offline" && it.state !== "unknown");
  const free = volumes.filter((it) => it.online && !it.missing).reduce((sum, it) => sum + it.free, 0);
  const all = [
    [t("Files"), number(index?.files ?? 0)],
    [t("Stored"), size(index?.bytes ?? 0)],
    [t("Free on all disks"), size(free)],
    [t("Machines online"), `${online.length} / ${nodes.length}`],
  ];
  return all.map(([label, value]) => h("div", { class: "card" }, h("dt", {}, label), h("dd", {}, value)));
}

/** @type {(volumes: Volume[]) => Child} */
export function storage(volumes) {
  const meter = (/** @type {Volume} */ it) =>
    h(
      "div",
      { class: "meter" },
      h(
        "p",
        { class: "row" },
        h("span", {}, h("b", {}, name(it.node_name)), " ", hint(name(it.name))),
        volumeState(it),
      ),
      bar(1 - it.free / it.capacity, t("Disk in use"), it.low_space ? "bad" : ""),
      h(
        "p",
        { class: "row hint" },
        h("span", {}, files(it.files), " · ", size(it.bytes)),
        h("span", {}, t("{0} free of {1}", size(it.free), size(it.capacity))),
      ),
    );
  return volumes.length > 0 ? inset(volumes.map(meter)) : empty("machine", t("The drive has no storage yet"));
}

/** @type {(node: Member) => Promise<void>} */
async function probe(node) {
  const { error, latency_ms } = await post(`nodes/${node.id}/probe`);
  toast(error ? explain(error) : t("{0} answered in {1} ms.", node.name, latency_ms), { bad: Boolean(error) });
}

/** @type {(status: Status, details: Machine[]) => Child} */
export function machines({ nodes, index }, details) {
  const rows = nodes.map((node) => {
    const { capabilities: can, health } = details.find((it) => it.id === node.id) ?? {};
    const isHeard = node.state !== "offline" && node.state !== "unknown";
    /** @type {(share: number, label: string) => Child} */
    const load = (share, label) => isHeard && [bar(share, label, share > 0.9 ? "warn" : ""), hint(percent(share || 0))];
    return [
      [
        h("b", {}, name(node.name)),
        " ",
        node.id === index?.leader && badge(t("Leader")),
        hint(can && `${can.os} ${can.arch} · ${node.version}`),
      ],
      [nodeState(node.state), !isHeard && node.last_seen !== null && hint(t("Last heard {0}", date(node.last_seen)))],
      [routeName(node), !node.local && isHeard && node.latency_ms !== null && hint(`${number(node.latency_ms)} ms`)],
      health && load(health.cpuUsage / 100, t("Processor")),
      health && load(health.ramUsed / health.ramTotal, t("Memory")),
      !node.local && action(t("Probe"), () => probe(node)),
    ];
  });
  return table([t("Name"), t("State"), t("Route"), t("Processor"), t("Memory"), ""], rows);
}

/** @type {(replication: Replication, nodes: Member[]) => Child} */
export function copying({ files: total, underReplicated, isLeader, leaderName, tasks, history }, nodes) {
  const done = Math.max(0, total - underReplicated);
  const rows = [...tasks.slice(0, 6), ...history.filter((it) => it.error).slice(0, 3)].map((task) => [
    name(task.path),
    size(task.size),
    name(nodes.find((it) => it.id === task.targetNode)?.name ?? task.targetNode),
    [workState(task.state), task.error && hint(explain(task.error))],
  ]);
  return [
    inset(
      h(
        "div",
        { class: "meter" },
        t("Files with all their copies: {0} of {1}", done, total),
        bar(total > 0 ? done / total : 1, t("Copying")),
      ),
      !isLeader &&
        underReplicated > 0 &&
        leaderName &&
        hint(t("The page of {0} lists the copies that are under way.", leaderName)),
    ),
    rows.length > 0 && table([t("File"), t("Size"), t("To"), t("State")], rows),
  ];
}

/** @type {(nodes: Member[], times: Scheduling["matrix"]) => Child} */
export function matrix(nodes, times) {
  /** From cool at a millisecond to hot at a third of a second. @type {(from: Member, to: Member) => Child} */
  const cell = (from, to) => {
    const time = from === to ? undefined : times[from.id]?.[to.id];
    if (time === undefined) return h("td", {}, from === to ? "" : "–");
    const heat = Math.min(1, Math.max(0, Math.log10(time) / 2.5));
    return h("td", { class: "measured", style: { "--heat": heat.toFixed(2) } }, number(time));
  };
  const head = h(
    "tr",
    {},
    h("td"),
    nodes.map((it) => h("th", { scope: "col" }, it.name)),
  );
  const rows = nodes.map((from) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, from.name),
      nodes.map((to) => cell(from, to)),
    ),
  );
  const grid = h("table", { class: "matrix" }, h("thead", {}, head), h("tbody", {}, rows));
  return inset(h("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": t("Latency") }, grid));
}
