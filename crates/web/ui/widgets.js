// The pieces that the pages are made of.

import { attempt, describe, toast } from "./dialogs.js";
import { h, icon } from "./dom.js";
import { date, t } from "./words.js";

/** Someone else's text, which must not turn the text around it. @type {(text: string) => HTMLElement} */
export const name = (text) => h("bdi", {}, text);

/** @type {(...children: Child[]) => HTMLElement} */
export const hint = (...children) => h("span", { class: "hint" }, children);

/** @type {(nanoseconds: number | null) => Child} */
export const time = (nanoseconds) => (nanoseconds === null ? "" : h("time", {}, date(nanoseconds)));

/** @type {(text: string, tone?: Tone) => HTMLElement} */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** A small button in a row. What goes wrong is told. @type {(label: string, act: () => unknown, danger?: boolean) => HTMLElement} */
export const action = (label, act, danger = false) =>
  h("button", { type: "button", class: danger ? "quiet danger" : "quiet", onclick: () => attempt(act) }, label);

/** @type {(symbol: string, label: string, act: () => unknown) => HTMLButtonElement} */
export const iconButton = (symbol, label, act) =>
  h(
    "button",
    { type: "button", class: "quiet", "aria-label": label, title: label, onclick: () => attempt(act) },
    icon(symbol),
  );

/** @type {(share: number, label: string, tone?: Tone) => HTMLElement} */
export function bar(share, label, tone = "") {
  const value = Math.round(Math.min(1, Math.max(0, share || 0)) * 100);
  const attributes = { class: `bar ${tone}`, role: "progressbar", "aria-label": label, "aria-valuenow": value };
  return h("span", attributes, h("span", { style: { width: `${value}%` } }));
}

/** @type {(symbol: string, title: string, ...rest: Child[]) => HTMLElement} */
export const empty = (symbol, title, ...rest) => h("div", { class: "empty" }, icon(symbol), h("b", {}, title), rest);

/** @type {(error: unknown, retry: () => unknown) => HTMLElement} */
export const failure = (error, retry) =>
  empty("warning", t("That did not work"), h("p", {}, describe(error)), action(t("Try again"), retry));

/** @type {(text: string) => HTMLElement} */
export const none = (text) => h("p", { class: "none" }, text);

/** @type {(...children: Child[]) => HTMLElement} */
export const inset = (...children) => h("div", { class: "inset" }, children);

/** Labelled values. Those that are empty are left out. @type {(pairs: [string, Child][]) => HTMLElement} */
export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs.map(([label, value]) => Boolean(value) && [h("dt", {}, label), h("dd", {}, value)]),
  );

/** A column without a heading holds the row's actions. @type {(headings: string[], rows: Child[][]) => HTMLElement} */
export function table(headings, rows) {
  /** @type {(content: Child, at: number) => HTMLElement} */
  const cell = (content, at) =>
    h("td", { "data-label": headings[at], class: !headings[at] && "actions" }, h("div", {}, content));
  const heading = (/** @type {string} */ text) =>
    h("th", { scope: "col" }, text || h("span", { class: "unseen" }, t("Actions")));
  return h(
    "table",
    { class: "table" },
    h("thead", {}, h("tr", {}, headings.map(heading))),
    h(
      "tbody",
      {},
      rows.map((row) => h("tr", {}, row.map(cell))),
    ),
  );
}

/** Text to paste elsewhere. @type {(text: string) => HTMLElement} */
export function snippet(text) {
  /** @type {(event: MouseEvent & {currentTarget: HTMLElement}) => Promise<void>} */
  async function copy({ currentTarget }) {
    getSelection()?.selectAllChildren(/** @type {Element} */ (currentTarget.previousElementSibling));
    // The clipboard's own interface is missing on a page that came over plain HTTP.
    if (!document.execCommand("copy")) return;
    toast(t("Copied"));
  }
  const button = h(
    "button",
    {
      type: "button",
      class: "quiet",
      "aria-label": t("Copy to the clipboard"),
      title: t("Copy to the clipboard"),
      onclick: copy,
    },
    icon("copy"),
  );
  return h("div", { class: "snippet" }, h("code", {}, text), button);
}

/** Text of any length, which the keyboard can scroll. @type {(text: string, label: string) => HTMLElement} */
export const block = (text, label) => h("pre", { tabindex: 0, role: "region", "aria-label": label }, text);

/** Enough of an id to tell it from the others. @type {(id: string) => HTMLElement} */
export const short = (id) => h("code", { title: id }, id.slice(0, id.indexOf("_") + 13));
