import { get, post, system } from "./api.js";
import { map } from "./cluster/map.js";
import { copying, figures, machines, matrix, storage, verdict } from "./cluster/panels.js";
import { onClick, toast } from "./dialogs.js";
import { $, h, paint } from "./dom.js";
import { live } from "./live.js";
import { ranking } from "./states.js";
import { badge, inset, none } from "./widgets.js";
import { explain, t } from "./words.js";

const refresh = live(["safety"], 2000, async () => {
  /** @type {[Status, Machine[]]} */
  const [status, details] = await Promise.all([get("status"), system("cluster/nodes")]);
  paint($("cluster-name"), status.cluster?.name);
  paint($("safety"), verdict(status));
  paint($("figures"), figures(status));
  paint($("map"), map(status.nodes, details));
  paint($("volumes"), storage(status.volumes));
  paint($("nodes"), machines(status, details));
  if (!status.cluster) {
    for (const id of ["replication", "matrix", "scores"]) paint($(id), none(t("This machine is in no cluster")));
    return;
  }
  /** @type {[Replication, Scheduling]} */
  const [replication, scheduling] = await Promise.all([system("cluster/repl/status"), system("cluster/sched/status")]);
  paint($("replication"), copying(replication, status.nodes));
  paint($("matrix"), matrix(status.nodes, scheduling.matrix));
  paint($("scores"), inset(ranking(scheduling.nodes.map((it) => ({ ...it, refusal: it.reason })))));
});

onClick("doctor", async () => {
  paint($("checks"), h("p", { class: "loading" }, t("Checking…")));
  /** @type {{message: string, remedy: string | null}[]} */
  const checks = await post("doctor").finally(() => paint($("checks")));
  const lines = checks.map(({ message, remedy }) =>
    h(
      "li",
      {},
      h("div", {}, explain(message), remedy && h("p", { class: "hint" }, explain(remedy))),
      remedy ? badge(t("Problem"), "bad") : badge(t("In order"), "good"),
    ),
  );
  paint($("checks"), inset(h("ul", { class: "lines" }, lines)));
});

onClick("plan", async () => {
  await system("cluster/repl/plan", {});
  toast(t("Every file is being looked at again."));
});

onClick("verify", async () => {
  toast(t("Reading every copy on this machine. This can take hours."));
  const { checked, stale } = await post("verify");
  toast(t("Copies checked: {0}. Damaged or gone: {1}.", checked, stale), { bad: stale > 0 });
  await refresh();
});
