// This machine, the others, and coming and going.

import { call, get, post, system } from "../api.js";
import { ask } from "../dialogs.js";
import { h } from "../dom.js";
import { NODE_STATES, nodeState } from "../states.js";
import { action, badge, facts, hint, inset, name, none, snippet, table, time } from "../widgets.js";
import { date, files, size, t } from "../words.js";

const [MIB, HOUR] = [2 ** 20, 3600];

/** @type {(config: {name: string, url: string | null, tunnel_via: string | null}, status: Status) => Child} */
export function own({ name: label, url, tunnel_via }, { nodes }) {
  const test = async () => {
    const { latencyMs } = await system("cluster/testurl", { url: url ?? "" });
    await ask({ title: t("Test"), text: t("{0} answered in {1} ms.", url ?? "", latencyMs) });
  };
  return inset(
    facts([
      [t("Name"), name(label)],
      [t("Address"), url ? [url, " ", action(t("Test"), test)] : t("None. It is reached through a tunnel.")],
      [t("Tunnel host"), nodes.find((it) => it.id === tunnel_via)?.name],
      [t("Version"), nodes[0].version],
    ]),
  );
}

/** @type {(nodes: Member[]) => [string, string][]} */
export const choices = (nodes) => nodes.map((it) => [it.id, it.name]);

/** @type {(status: Status) => Promise<unknown>} */
export async function editOwn({ nodes }) {
  const config = await get("config");
  return ask({
    title: t("This machine"),
    fields: [
      { name: "name", label: t("Name"), value: config.name },
      {
        name: "url",
        label: t("Address"),
        value: config.url,
        optional: true,
        hint: t("Where the other machines reach this one. Leave it empty behind NAT."),
      },
      {
        name: "tunnel_via",
        label: t("Tunnel host"),
        value: config.tunnel_via,
        options: [["", t("Automatic")], ...choices(nodes.filter((it) => it.url && !it.local))],
      },
    ],
    confirm: t("Save"),
    act: (body) => call("PATCH", "config", { body }),
  });
}

/** @type {(status: Status) => Child} */
export function list({ nodes, volumes, cluster }) {
  const rows = nodes.map((node) => [
    [h("b", {}, name(node.name)), node.local && hint(t("This machine"))],
    nodeState(node.state),
    name(node.rules.site ?? "–"),
    [
      node.rules.bandwidth ? `${size(node.rules.bandwidth)}/s` : t("No limit"),
      node.rules.window && hint(node.rules.window),
    ],
    cluster && [
      action(t("Change"), () => edit(node)),
      !node.local && action(t("Remove"), () => remove(node, volumes), true),
    ],
  ]);
  return table([t("Name"), t("State"), t("Site"), t("Bandwidth"), ""], rows);
}

/** @type {(node: Member) => Promise<unknown>} */
function edit({ id, name: label, state, rules }) {
  const resting = ["maintenance", "draining"];
  const limits = { min: 0, step: "any" };
  return ask({
    title: label,
    fields: [
      {
        name: "state",
        label: t("State"),
        value: state,
        options: [
          ["normal", t("In service")],
          ...resting.map((it) => /** @type {[string, string]} */ ([it, NODE_STATES[it][0]])),
        ],
        hint: t("Draining moves every copy off it, as far as the others have room."),
      },
      {
        name: "site",
        label: t("Site"),
        value: rules.site,
        optional: true,
        hint: t("Where it stands, such as “home”. A folder can ask for copies at several sites."),
      },
      {
        name: "bandwidth",
        label: t("Bandwidth for copies, in MiB/s"),
        type: "number",
        value: rules.bandwidth && rules.bandwidth / MIB,
        optional: true,
        limits,
      },
    ],
    more: [
      {
        name: "window",
        label: t("Daily window for copies"),
        value: rules.window,
        optional: true,
        hint: t("Such as 22:00-06:00 in UTC, or 22:00-06:00+02:00."),
      },
      {
        name: "grace",
        label: t("Hours that it may be away before its copies are made again"),
        type: "number",
        value: rules.grace_seconds && rules.grace_seconds / HOUR,
        optional: true,
        limits,
      },
    ],
    confirm: t("Save"),
    async act({ state, site, bandwidth, window, grace }) {
      const body = {
        site: site.trim() || null,
        window: window.trim() || null,
        bandwidth: Math.round(Number(bandwidth) * MIB) || null,
        grace_seconds: grace ? Math.round(Number(grace) * HOUR) : null,
      };
      await call("PUT", `nodes/${id}/rules`, { body });
      await call("PUT", `nodes/${id}/state`, { body: { state } });
    },
  });
}

/** @type {(node: string, volumes: Volume[]) => string} */
function holdings(node, volumes) {
  const own = volumes.filter((it) => it.node === node);
  return `${files(own.reduce((sum, it) => sum + it.files, 0))}, ${size(own.reduce((sum, it) => sum + it.bytes, 0))}`;
}

/** @type {(node: Member, volumes: Volume[]) => Promise<unknown>} */
const remove = (node, volumes) =>
  ask({
    title: t("Remove {0}?", node.name),
    text: t(
      "Its copies ({0}) stop counting and are made again elsewhere. They stay on its disks, and it needs a new token to come back.",
      holdings(node.id, volumes),
    ),
    fields: [{ name: "force", type: "checkbox", label: t("Even if it has the only copy of a file") }],
    confirm: t("Remove"),
    danger: true,
    act: ({ force }) => call("DELETE", `nodes/${node.id}`, { query: { force: Boolean(force) } }),
  });

export async function addMachine() {
  const { token, expires } = await post("tokens");
  await ask({
    title: t("Add a machine"),
    wide: true,
    text: [
      h("p", {}, t("Run this on the other machine, with a folder of your choice:")),
      snippet(`covey serve --volume ~/Covey --join ${token}`),
      h("p", {}, t("If Covey already runs there, choose “Join another cluster” on its page and paste this token:")),
      snippet(token),
      hint(t("The token works once, until {0}. Whoever has it can read all your files.", date(expires))),
    ],
  });
}

/** @type {(all: {id: string, expires: number, used: boolean}[]) => Child} */
export function tokens(all) {
  const revoke = (/** @type {string} */ id) =>
    ask({
      title: t("Revoke {0}?", id),
      text: t("No machine can join with it any more."),
      confirm: t("Revoke"),
      danger: true,
      act: () => call("DELETE", `tokens/${id}`),
    });
  const rows = all.map((it) => [
    h("code", {}, it.id),
    time(it.expires),
    it.used ? badge(t("Used")) : badge(t("Unused"), "busy"),
    !it.used && action(t("Revoke"), () => revoke(it.id), true),
  ]);
  return rows.length > 0 ? table([t("Token"), t("Expires"), t("State"), ""], rows) : none(t("There are none."));
}

export const join = () =>
  ask({
    title: t("Join another cluster"),
    text: t(
      "The files in this machine's folders become part of that cluster's drive. Its accounts replace the ones here, so you log in again with them.",
    ),
    fields: [{ name: "token", label: t("Token") }],
    confirm: t("Join"),
    async act({ token }) {
      await post("cluster/join", { token: token.trim() });
      location.assign("login");
    },
  });

/** @type {(status: Status) => Child} */
export function membership({ cluster, nodes, volumes }) {
  const create = () =>
    ask({
      title: t("Found a cluster"),
      fields: [{ name: "name", label: t("Name") }],
      confirm: t("Create"),
      act: (body) => post("cluster", body).then(() => location.reload()),
    });
  const leave = () =>
    ask({
      title: t("Leave the cluster?"),
      text: t(
        "This machine first hands over what only it has, and then stops serving the shared drive. Its copies ({0}) stay on its disks.",
        holdings(nodes[0].id, volumes),
      ),
      fields: [{ name: "force", type: "checkbox", label: t("Leave without handing anything over") }],
      confirm: t("Leave"),
      danger: true,
      act: ({ force }) => post("cluster/leave", { force: Boolean(force) }).then(() => location.reload()),
    });
  const state = cluster ? t("This machine is a member of {0}.", cluster.name) : t("This machine is in no cluster");
  const actions = [
    !cluster && action(t("Found a cluster"), create),
    nodes.length === 1 && action(t("Join another cluster"), join),
    cluster && action(t("Leave"), leave, true),
  ];
  return inset(h("p", { class: "row" }, h("span", { class: "gap" }, state), actions));
}
