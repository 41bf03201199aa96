import { call, get, post, send } from "./api.js";
import { ask, attempt, onClick } from "./dialogs.js";
import { $, h, paint } from "./dom.js";
import { live } from "./live.js";
import { mounting } from "./mount.js";
import { action, name, none, snippet, table, time } from "./widgets.js";
import { t } from "./words.js";

const refresh = live(["app-passwords"], 30_000, async () => {
  /** @type {{id: string, name: string, created: number}[]} */
  const passwords = await get("me/app-passwords");
  const rows = passwords.map((it) => [name(it.name), time(it.created), action(t("Revoke"), () => revoke(it), true)]);
  paint($("app-passwords"), rows.length > 0 ? table([t("Name"), t("Created"), ""], rows) : none(t("You have none.")));
});

/** @type {(password: {id: string, name: string}) => Promise<unknown>} */
function revoke({ id, name }) {
  return ask({
    title: t("Revoke {0}?", name),
    text: t("Whatever uses this password loses its access at once."),
    confirm: t("Revoke"),
    danger: true,
    act: () => call("DELETE", `me/app-passwords/${id}`).then(refresh),
  });
}

onClick("add-app-password", async () => {
  let password = "";
  await ask({
    title: t("New app password"),
    fields: [{ name: "name", label: t("What is it for?") }],
    confirm: t("Create"),
    async act(body) {
      password = (await post("me/app-passwords", body)).password;
      await refresh();
    },
  });
  if (password)
    await ask({
      title: t("New app password"),
      text: [h("p", {}, t("Copy it now. It is shown only this once.")), snippet(password)],
    });
});

onClick("change-password", () => {
  const limits = { minlength: 8, autocomplete: "new-password" };
  return ask({
    title: t("Change password"),
    text: t("You are then logged out everywhere. App passwords keep working."),
    fields: [
      { name: "current", label: t("Current password"), type: "password", limits: { autocomplete: "current-password" } },
      { name: "password", label: t("New password"), type: "password", limits, hint: t("At least 8 characters.") },
      { name: "again", label: t("New password again"), type: "password", limits },
    ],
    confirm: t("Change password"),
    async act({ current, password, again }) {
      if (password !== again) throw new Error(t("The two passwords differ."));
      await call("PUT", "me/password", { body: { current, password } });
      location.assign("login");
    },
  });
});

onClick("logout", async () => {
  await send("system/auth/logout", { method: "POST" });
  location.assign("login");
});

const language = /** @type {HTMLSelectElement} */ ($("language"));
language.onchange = () =>
  attempt(async () => {
    await call("PUT", "me/language", { body: { language: language.value || null } });
    location.reload();
  });

paint($("mount"), mounting());
