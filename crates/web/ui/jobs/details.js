// Jobs in a list, and one job in full.

import { address, post } from "../api.js";
import { ask } from "../dialogs.js";
import { h } from "../dom.js";
import { ranking, workState } from "../states.js";
import { action, bar, block, facts, hint, iconButton, inset, name, table, time } from "../widgets.js";
import { explain, number, percent, t } from "../words.js";

/** The page shows no more of an output than this. */
const SHOWN_CHARACTERS = 100_000;

/** @typedef {(id?: string) => unknown} Choose */

/** @type {(id: string, label: Child, choose: Choose) => Child} */
function link(id, label, choose) {
  const onclick = (/** @type {MouseEvent} */ event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    choose(id);
  };
  return h("a", { href: address("jobs", { job: id }), onclick }, label);
}

/** @type {(jobs: Job[], choose: Choose) => Child} */
export function jobTable(jobs, choose) {
  const rows = jobs.map((job) => [
    [link(job.id, name(job.name), choose), hint(name(job.owner))],
    [
      workState(job.status),
      job.status === "running" && ` ${percent(job.progress)}`,
      job.reason && hint(explain(job.reason)),
    ],
    job.node_name && name(job.node_name),
    time(job.created),
  ]);
  return table([t("Name"), t("State"), t("Machine"), t("Submitted")], rows);
}

/** @type {(job: Job) => Promise<unknown>} */
const cancel = (job) =>
  ask({
    title: t("Stop {0}?", job.name),
    text: t("It ends at once, with any parts that it has. What it has written so far stays."),
    confirm: t("Stop the job"),
    danger: true,
    act: () => post(`jobs/${job.id}/cancel`),
  });

/** @type {(job: Job, children: Job[], standings: Standing[], choose: Choose) => Child} */
export function details(job, children, standings, choose) {
  /** Always one element, so that the parts keep their places while the job goes on. @type {(kind: string, title: string, content: Child) => Child} */
  const part = (kind, title, content) =>
    h("div", { class: `stack ${kind}`, hidden: !content }, h("h3", {}, title), content);
  const isOver = job.finished !== null;
  const output = job.status === "succeeded" && JSON.stringify(job.output, null, 2);
  const log =
    job.log === null
      ? hint(t("The log is on a machine that cannot be reached."))
      : job.log.length > 0 && block(job.log.join("\n"), t("Log"));
  const took = job.started !== null && job.finished !== null && `${number((job.finished - job.started) / 1e9)} s`;
  const whole =
    output &&
    output.length > SHOWN_CHARACTERS &&
    h("a", { href: `api/v1/jobs/${job.id}`, download: `${job.id}.json` }, t("Download"));
  return [
    h(
      "header",
      {},
      h("h2", {}, name(job.name), " ", workState(job.status)),
      h("span", {}, !isOver && action(t("Stop the job"), () => cancel(job), true)),
      iconButton("close", t("Close"), () => choose()),
    ),
    inset(
      h("div", { hidden: isOver }, bar(job.progress, t("Progress"))),
      facts([
        [t("Waiting because"), job.reason && explain(job.reason)],
        [t("Part of"), job.parent && link(job.parent, job.parent, choose)],
        [t("Script"), name(job.script)],
        [t("Machine"), job.node_name && name(job.node_name)],
        [t("Submitted"), time(job.created)],
        [t("Took"), took],
        [t("Attempts"), job.attempts > 1 && job.attempts],
      ]),
      part(
        "error",
        t("Error"),
        job.error && [h("p", { class: "problem" }, explain(job.error)), job.stack && block(job.stack, t("Error"))],
      ),
      part("output", t("Output"), output && [block(output.slice(0, SHOWN_CHARACTERS), t("Output")), whole]),
      part("log", t("Log"), log),
      part("why", t("How the machines stand for this job now"), standings.length > 0 && ranking(standings)),
    ),
    children.length > 0 && jobTable(children, choose),
  ];
}
