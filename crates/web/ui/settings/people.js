// Users, groups, and what they may do in which folders.

import { call, get, post } from "../api.js";
import { ask } from "../dialogs.js";
import { h } from "../dom.js";
import { action, badge, name, none, snippet, table } from "../widgets.js";
import { t } from "../words.js";

/** @type {[string, string][]} */
const LEVELS = [
  ["write", t("Read and write")],
  ["read", t("Read only")],
  ["none", t("No access")],
];

/** @type {(groups: Group[], user?: User) => import("../dialogs.js").Field[]} */
const rights = (groups, user) => [
  { name: "admin", type: "checkbox", label: t("Administrator"), value: user?.admin },
  ...groups.map((it) => ({
    name: it.id,
    type: /** @type {const} */ ("checkbox"),
    label: t("In the group {0}", it.name),
    value: user?.groups.includes(it.name),
  })),
];

/** @type {(made?: {user: User, password: string | null}) => Promise<unknown>} */
const tellPassword = async (made) =>
  made?.password &&
  ask({
    title: t("The password of {0}", made.user.name),
    text: [h("p", {}, t("Copy it now. It is shown only this once.")), snippet(made.password)],
  });

/** @type {import("../dialogs.js").Field} */
const PASSWORD = {
  name: "password",
  label: t("Password"),
  type: "password",
  optional: true,
  hint: t("Leave it empty to have one made up."),
  limits: { minlength: 8, autocomplete: "new-password" },
};

/** @type {(groups: Group[]) => Promise<unknown>} */
export async function addUser(groups) {
  let made;
  await ask({
    title: t("Add a user"),
    fields: [{ name: "name", label: t("User name") }, PASSWORD, ...rights(groups)],
    confirm: t("Add"),
    async act(values) {
      const joined = groups.map((it) => it.id).filter((id) => values[id]);
      made = await post("users", {
        name: values.name,
        password: values.password || null,
        admin: Boolean(values.admin),
        groups: joined,
      });
    },
  });
  return tellPassword(made);
}

/** @type {(all: User[], groups: Group[]) => Child} */
export function users(all, groups) {
  const rows = all.map((user) => {
    const route = `users/${encodeURIComponent(user.id)}`;
    const change = () =>
      ask({
        title: user.name,
        fields: rights(groups, user),
        confirm: t("Save"),
        act(values) {
          const changed = groups
            .filter((it) => Boolean(values[it.id]) !== user.groups.includes(it.name))
            .map((it) => it.id);
          const [join, leave] = [changed.filter((id) => values[id]), changed.filter((id) => !values[id])];
          return call("PATCH", route, { body: { admin: Boolean(values.admin), join, leave } });
        },
      });
    const reset = async () => {
      let made;
      await ask({
        title: t("Reset the password of {0}?", user.name),
        text: t("They are logged out everywhere, and their app passwords and share links stop working."),
        fields: [PASSWORD],
        confirm: t("Reset password"),
        danger: true,
        async act({ password }) {
          made = await post(`${route}/password`, { password: password || null });
        },
      });
      return tellPassword(made);
    };
    const remove = () =>
      ask({
        title: t("Remove {0}?", user.name),
        text: t(
          "Their login, share links, hooks and jobs stop working for good. Their files stay on the disks, but nobody can open their private ones here.",
        ),
        confirm: t("Remove"),
        danger: true,
        act: () => call("DELETE", route),
      });
    const isOther = user.name !== document.body.dataset.user;
    return [
      [
        h("b", {}, name(user.name)),
        " ",
        user.admin && badge(t("Administrator"), "busy"),
        user.local && badge(t("This machine")),
      ],
      name(user.groups.join(", ") || "–"),
      [
        action(t("Change"), change),
        isOther && action(t("Reset password"), reset),
        isOther && user.id !== "admin" && action(t("Remove"), remove, true),
      ],
    ];
  });
  return table([t("Name"), t("Groups"), ""], rows);
}

/** @type {(value?: boolean) => import("../dialogs.js").Field} */
const mayScript = (value) => ({ name: "scripts", type: "checkbox", label: t("May run scripts and jobs"), value });

export const addGroup = () =>
  ask({
    title: t("Add a group"),
    fields: [{ name: "name", label: t("Name") }, mayScript()],
    confirm: t("Add"),
    act: ({ name, scripts }) => post("groups", { name, scripts: Boolean(scripts) }),
  });

/** @type {(all: Group[]) => Child} */
export function groups(all) {
  const rows = all.map((group) => {
    const [route, members] = [`groups/${encodeURIComponent(group.id)}`, group.members.join(", ") || "–"];
    const change = () =>
      ask({
        title: group.name,
        fields: [mayScript(group.scripts)],
        confirm: t("Save"),
        act: ({ scripts }) => call("PATCH", route, { body: { scripts: Boolean(scripts) } }),
      });
    const remove = async () => {
      /** @type {Permission[]} */
      const set = document.body.dataset.cluster === "true" ? await get("permissions") : [];
      const folders = set.filter((it) => it.subject === `group:${group.name}`).map((it) => it.folder);
      const text = t(
        "Its members ({0}) are no longer bound by its permissions, in these folders: {1}",
        members,
        folders.join(", ") || "–",
      );
      return ask({
        title: t("Remove {0}?", group.name),
        text,
        confirm: t("Remove"),
        danger: true,
        act: () => call("DELETE", route),
      });
    };
    return [
      [h("b", {}, name(group.name)), " ", group.scripts && badge(t("May run scripts and jobs"), "busy")],
      name(members),
      [action(t("Change"), change), action(t("Remove"), remove, true)],
    ];
  });
  return rows.length > 0 ? table([t("Name"), t("Members"), ""], rows) : none(t("There are none."));
}

/** @type {(subject: string) => string} */
function whom(subject) {
  const [, kind, label] = /^(user|group):(.*)$/s.exec(subject) ?? [];
  return kind === "group" ? t("The group {0}", label) : (label ?? t("Everyone"));
}

/** @type {(users: User[], groups: Group[]) => Promise<unknown>} */
export function setPermission(users, groups) {
  /** @type {[string, string][]} */
  const subjects = [["everyone", t("Everyone")]];
  for (const { id, name } of groups) subjects.push([`group:${id}`, t("The group {0}", name)]);
  for (const { id, name, admin } of users) if (!admin) subjects.push([`user:${id}`, name]);
  return ask({
    title: t("Add a permission"),
    fields: [
      {
        name: "path",
        label: t("Folder"),
        hint: t("A folder of the shared drive, such as /Photos. It is made if it is missing."),
      },
      { name: "subject", label: t("For"), options: subjects },
      { name: "level", label: t("Access"), options: LEVELS },
    ],
    confirm: t("Save"),
    act: (body) => call("PUT", "permissions", { body }),
  });
}

/** @type {(all: Permission[]) => Child} */
export function permissions(all) {
  const rows = all.map(({ folder: path, subject, level }) => {
    const change = () =>
      ask({
        title: `${path} · ${whom(subject)}`,
        fields: [{ name: "level", label: t("Access"), options: LEVELS, value: level }],
        confirm: t("Save"),
        act: ({ level }) => call("PUT", "permissions", { body: { path, subject, level } }),
      });
    const remove = () =>
      ask({
        title: t("Remove the rule for {0}?", path),
        text: t(
          "{0} then has the access there that the other permissions give, which may be more or less.",
          whom(subject),
        ),
        confirm: t("Remove"),
        danger: true,
        act: () => call("DELETE", "permissions", { query: { path, subject } }),
      });
    const access = LEVELS.find(([key]) => key === level)?.[1];
    return [name(path), name(whom(subject)), access, [action(t("Change"), change), action(t("Remove"), remove, true)]];
  });
  return rows.length > 0 ? table([t("Folder"), t("For"), t("Access"), ""], rows) : none(t("There are none."));
}
