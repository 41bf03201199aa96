import { get, post, system } from "./api.js";
import { onClick, toast } from "./dialogs.js";
import { $, paint } from "./dom.js";
import { live } from "./live.js";
import * as machines from "./settings/machines.js";
import * as options from "./settings/options.js";
import * as people from "./settings/people.js";
import * as storage from "./settings/storage.js";
import { none } from "./widgets.js";
import { t } from "./words.js";

const OF_A_CLUSTER = ["tokens", "volumes", "policies", "permissions", "options", "weights"];

/** @type {{status?: Status, users: User[], groups: Group[], weights: Record<string, number>}} */
const known = { users: [], groups: [], weights: {} };

const refresh = live(["machine", "nodes", "users", "groups", "membership", ...OF_A_CLUSTER], 5000, async () => {
  const [status, config, users, groups] = await Promise.all(
    ["status", "config", "users", "groups"].map((route) => get(route)),
  );
  Object.assign(known, { status, users, groups });
  paint($("machine"), machines.own(config, status));
  paint($("nodes"), machines.list(status));
  paint($("membership"), machines.membership(status));
  paint($("users"), people.users(users, groups));
  paint($("groups"), people.groups(groups));
  if (!status.cluster) {
    for (const id of OF_A_CLUSTER) paint($(id), none(t("This machine is in no cluster")));
    return;
  }
  const [tokens, policies, permissions, identity, retention, guard, weights] = await Promise.all([
    ...["tokens", "policies", "permissions", "identity", "trash/retention"].map((route) => get(route)),
    system("cluster/storage/autoreadonly"),
    system("cluster/sched/weights"),
  ]);
  known.weights = weights;
  paint($("tokens"), machines.tokens(tokens));
  paint($("volumes"), storage.volumes(status.volumes));
  paint($("policies"), storage.policies(policies));
  paint($("permissions"), people.permissions(permissions));
  paint($("options"), options.list(status, identity, retention.seconds, guard.enabled));
  paint($("weights"), options.weights(weights));
});

// Every change here is made in a dialog.
document.addEventListener("close", refresh, { capture: true });

onClick("edit-node", () => known.status && machines.editOwn(known.status));
onClick("add-machine", machines.addMachine);
onClick("add-volume", storage.addVolume);
onClick("add-policy", () => storage.setPolicy());
onClick("add-user", () => people.addUser(known.groups));
onClick("add-group", people.addGroup);
onClick("add-permission", () => people.setPermission(known.users, known.groups));
onClick("edit-weights", () => options.editWeights(known.weights));
onClick("reset-weights", options.resetWeights);
onClick("rescan", async () => {
  toast(t("Looking through this machine's folders…"));
  /** @type {{adopted: number}[]} */
  const scans = await post("rescan");
  toast(
    t(
      "New files found: {0}",
      scans.reduce((sum, it) => sum + it.adopted, 0),
    ),
  );
  await refresh();
});
