// Links that let someone without an account read a file or folder.

import { address, call, post } from "../api.js";
import { ask } from "../dialogs.js";
import { h } from "../dom.js";
import { hint, snippet } from "../widgets.js";
import { date, days, t } from "../words.js";
import { nameOf } from "./paths.js";

/** @type {(share: Share) => Promise<unknown>} */
export const showLink = ({ token, path, expires }) =>
  ask({
    title: t("Link to {0}", nameOf(path)),
    text: [
      snippet(new URL(address("share", { token }), location.href).href),
      hint(t("It works until {0}.", date(expires))),
    ],
  });

/** @type {(item: Item) => Promise<void>} */
export async function share({ path, name, folder }) {
  let made;
  await ask({
    title: t("Share {0}", name),
    text: h(
      "p",
      {},
      folder
        ? t("Anyone who has the link can read all that you can read in this folder, also what is added later.")
        : t("Anyone who has the link can read this file."),
    ),
    fields: [
      {
        name: "days",
        label: t("It expires after"),
        value: "7",
        options: [1, 7, 30, 365].map((it) => [String(it), days(it)]),
      },
    ],
    confirm: t("Create the link"),
    async act({ days }) {
      made = await post("shares", { path, seconds: Number(days) * 86_400 });
    },
  });
  if (made) await showLink(made);
}

/** @type {(share: Share) => Promise<unknown>} */
export const revoke = ({ token, path }) =>
  ask({
    title: t("Revoke the link to {0}?", nameOf(path)),
    text: t("It stops working for everyone who has it. The files stay."),
    confirm: t("Revoke"),
    danger: true,
    act: () => call("DELETE", `shares/${token}`),
  });
