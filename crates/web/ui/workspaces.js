import { call, get } from "./api.js";
import { ask } from "./dialogs.js";
import { $, h, icon, paint } from "./dom.js";
import { live } from "./live.js";
import { action, badge, bar, empty, hint, inset, name, none, short, snippet, table, time } from "./widgets.js";
import { explain, size, t } from "./words.js";

const MIB = 1 << 20;
const MAX_CEILING_MIB = 64;

const isAdmin = $("identities").dataset.admin === "true";

/** @type {Record<Directory["state"], [string, Tone]>} */
const VERDICTS = {
  safe: [t("Workspaces are available"), "good"],
  fragile: [t("Workspaces are available, but would pause if a voter failed"), "warn"],
  paused: [t("Workspaces are paused"), "bad"],
  joining: [t("This machine is still joining the directory"), "warn"],
  halted: [t("This machine has stopped serving workspaces"), "bad"],
};

// Each look wakes the voters, so it is not taken often.
const refresh = live(["verdict", "voters"], 10_000, async () => {
  /** @type {Directory} */
  const directory = await get("directory");
  paint($("verdict"), verdict(directory));
  paint($("identities"), identities(directory));
  paint($("voters"), voters(directory));
});

/** @type {(directory: Directory) => Child} */
function verdict({ state, summary }) {
  const [title, tone] = VERDICTS[state];
  const symbol = icon(tone === "good" ? "safe" : "warning");
  return h("div", { class: `verdict ${tone}` }, symbol, h("h2", {}, title), h("p", {}, explain(summary)));
}

/** @type {(directory: Directory) => Child} */
function voters({ members, leader, witness }) {
  const rows = members.map((it) => [
    [name(it.name), " ", it.witness && badge(t("Witness"))],
    it.role === "learner" ? t("Keeps a copy") : it.node === leader ? t("Votes and leads") : t("Votes"),
    it.reachable ? badge(t("Online"), "good") : badge(it.unusable ? t("No usable copy") : t("Not answering"), "bad"),
  ]);
  return [
    rows.length > 0 ? table([t("Machine"), t("Role"), t("State")], rows) : none(t("There are none.")),
    witness?.trouble && none(t("The witness at {0} cannot be reached: {1}", witness.url, explain(witness.trouble))),
  ];
}

/** @type {(directory: Directory) => Child} */
function identities({ identities, missing }) {
  if (!identities) return h("section", { class: "card" }, none(explain(missing ?? "")));
  if (identities.length > 0) return identities.map(card);
  const steps = h(
    "div",
    { class: "stack" },
    snippet(`covey --server ${new URL(".", location.href).href.replace(/\/$/, "")} device init`),
    snippet("covey workspace create NAME FOLDER"),
  );
  const how = h("p", {}, t("Run these on the computer that has the folder."));
  return h("section", { class: "card" }, empty("workspace", t("No workspaces yet"), how, steps));
}

/** @type {(identity: DirectoryIdentity) => Child} */
function card(identity) {
  const { id, account, state, bytes, ceiling, devices, workspaces, has_more } = identity;
  const share = bytes / ceiling;
  const title = h(
    "h2",
    {},
    account === null ? t("A removed account") : name(account),
    " ",
    state !== "active" &&
      badge({ frozen: t("Being replaced"), retired: t("Replaced"), away: t("At another relay") }[state], "warn"),
  );
  const canRise = isAdmin && state !== "retired" && ceiling < MAX_CEILING_MIB * MIB;
  const used = t("Records: {0} of {1}", size(bytes), size(ceiling));
  return h(
    "section",
    { class: "card" },
    h(
      "header",
      {},
      h("div", {}, title, h("p", {}, short(id))),
      canRise && action(t("Raise the ceiling"), () => raise(identity)),
    ),
    inset(h("div", { class: "stack" }, hint(used), bar(share, used, share >= 0.9 ? "bad" : ""))),
    workspaces.length > 0
      ? table([t("Workspace"), t("Held by"), t("Last saved")], workspaces.map(workspace))
      : none(t("No workspaces yet")),
    has_more && none(t("Only the first {0} are shown.", workspaces.length)),
    table([t("Device"), t("Paired"), t("Last seen")], devices.map(device)),
  );
}

/** @type {(workspace: Workspace) => Child[]} */
const workspace = ({ id, holder, saved, archived }) => [
  [short(id), " ", archived && badge(t("Archived"))],
  holder ? short(holder) : t("Nobody"),
  time(saved),
];

/** @type {(device: PairedDevice) => Child[]} */
const device = ({ id, platform, revoked, online, added, last_seen }) => [
  [short(id), " ", revoked && badge(t("Revoked"), "bad"), hint(name(platform))],
  time(added),
  online ? badge(t("Online"), "good") : time(last_seen),
];

/** @type {(identity: DirectoryIdentity) => Promise<boolean>} */
function raise({ id, ceiling }) {
  const least = Math.ceil(ceiling / MIB);
  return ask({
    title: t("Raise the ceiling"),
    text: t("It limits the records of devices and workspaces, not what is in the folders. It cannot be lowered again."),
    fields: [
      {
        name: "mebibytes",
        label: t("Ceiling in MiB"),
        type: "number",
        value: Math.min(least * 2, MAX_CEILING_MIB),
        limits: { min: least, max: MAX_CEILING_MIB },
      },
    ],
    confirm: t("Save"),
    act: ({ mebibytes }) =>
      call("PUT", `directory/identities/${id}/ceiling`, { body: { bytes: Number(mebibytes) * MIB } }).then(refresh),
  });
}
