import { address, call, get, listen, post } from "./api.js";
import { ask, onClick } from "./dialogs.js";
import { $, h, paint } from "./dom.js";
import { details, jobTable } from "./jobs/details.js";
import { runTable } from "./jobs/runs.js";
import { submit } from "./jobs/submit.js";
import { live } from "./live.js";
import { action, empty, hint, inset, name, none, table, time } from "./widgets.js";
import { clock, date, explain, t } from "./words.js";

const SHOWN_EVENTS = 100;

const chosen = () => new URLSearchParams(location.search).get("job");

/** @type {(id?: string) => Promise<void>} */
async function choose(id) {
  history.pushState(null, "", address("jobs", { job: id }));
  await refreshJob();
  if (id) $("job").focus();
}

const refreshJobs = live(["jobs"], 2000, async () => {
  /** @type {Job[]} */
  const jobs = await get("jobs", { limit: 50 });
  paint($("jobs"), jobs.length > 0 ? jobTable(jobs, choose) : empty("jobs", t("No jobs yet")));
});

// Each look wakes the directory's voters, so it is not taken often.
live(["runs"], 10_000, async () => {
  /** @type {Runs} */
  const found = await get("runs");
  $("worker-runs").hidden = found.runs.length === 0 && found.missing === null;
  paint($("runs"), runTable(found));
});

/** A job that has ended, and whose log is here, need not be asked for again. */
let settled = "";

const refreshJob = live(["job"], 700, async () => {
  const id = chosen();
  $("job").hidden = !id;
  if (!id || id === settled) return;
  const route = `jobs/${encodeURIComponent(id)}`;
  /** @type {Job} */
  const job = await get(route);
  const isParent = job.kind === "mapreduce";
  const [children, standings] = await Promise.all([
    isParent ? get("jobs", { parent: id }) : [],
    isParent ? [] : get(`${route}/ranking`),
  ]);
  const log = $("job").querySelector(".log pre");
  const isAtEnd = !log || log.scrollHeight - log.scrollTop - log.clientHeight < 8;
  paint($("job"), details(job, children, standings, choose));
  if (isAtEnd) $("job").querySelector(".log pre")?.scrollTo(0, 1e9);
  settled = job.finished !== null && job.status !== "cancelled" && job.log !== null ? id : "";
});

addEventListener("popstate", refreshJob);

onClick("submit", async () => {
  const id = await submit();
  if (id) await Promise.all([choose(id), refreshJobs()]);
});

const refreshHooks = live(["hooks"], 5000, async () => {
  /** @type {Hook[]} */
  const hooks = await get("hooks");
  const remove = (/** @type {Hook} */ { id, script, types }) =>
    ask({
      title: t("Remove {0}?", script),
      text: t("It no longer runs for {0}. The script itself stays.", types.join(", ")),
      confirm: t("Remove"),
      danger: true,
      act: () => call("DELETE", `hooks/${id}`).then(refreshHooks),
    });
  const rows = hooks.map((hook) => [
    name(hook.script),
    h("code", {}, hook.types.join(", ")),
    hook.runs,
    [
      time(hook.last_run),
      hook.last_error && hint(explain(hook.last_error)),
      hook.last_miss !== null && hint(t("It missed events before {0}.", date(hook.last_miss))),
    ],
    action(t("Remove"), () => remove(hook), true),
  ]);
  paint(
    $("hooks"),
    rows.length > 0
      ? table([t("Script"), t("Events"), t("Runs"), t("Last run"), ""], rows)
      : none(t("There are none.")),
  );
});

onClick("add-hook", () =>
  ask({
    title: t("Add a hook"),
    fields: [
      { name: "script", label: t("Script"), hint: t("Its path, such as user:/hooks/new_photo.agi.") },
      {
        name: "types",
        label: t("Events"),
        value: "file.created",
        hint: t("With commas between them, such as file.created, job.*"),
      },
    ],
    confirm: t("Add"),
    act: ({ script, types }) => post("hooks", { script, types: [types] }).then(refreshHooks),
  }),
);

/** The newest first. @type {ClusterEvent[]} */
let events = [];
let isDue = false;

/** @type {(heard: ClusterEvent[]) => void} */
function showEvents(heard) {
  const fresh = heard.filter((event) => events.every((it) => it.id !== event.id)).reverse();
  events = [...fresh, ...events].sort((one, other) => other.time - one.time).slice(0, SHOWN_EVENTS);
  if (isDue) return;
  isDue = true;
  setTimeout(() => {
    isDue = false;
    const lines = events.map((it) =>
      h(
        "li",
        {},
        h(
          "span",
          {},
          h("code", {}, it.type),
          " ",
          name(it.path ?? String(it.data?.name ?? (it.type.startsWith("node.") ? it.node : ""))),
        ),
        hint(name(it.user ?? ""), " ", clock(it.time)),
      ),
    );
    const feed = h("ul", { class: "lines feed", tabindex: 0, "aria-label": t("Live events") }, lines);
    paint($("events"), lines.length > 0 ? inset(feed) : none(t("Nothing has happened lately.")));
  }, 200);
}

listen("*", (event) => showEvents([event]));
live(["events"], 60_000, async () => showEvents((await get("events")).events));
