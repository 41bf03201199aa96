// Asking and telling: forms in a dialog, and short notices.

import { $, h, icon } from "./dom.js";
import { explain, t } from "./words.js";

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {"text" | "password" | "number" | "checkbox" | "code"} [type]
 * @property {string | number | boolean | null} [value]
 * @property {[string, string][]} [options] Values and labels, which make it a list.
 * @property {string} [hint]
 * @property {boolean} [optional]
 * @property {Record<string, string | number>} [limits] Further attributes of its input.
 *
 * @typedef {object} Question
 * @property {string} title
 * @property {Child} [text]
 * @property {Field[]} [fields]
 * @property {Field[]} [more] Fields that are folded away.
 * @property {string} [confirm] Without it the dialog only tells.
 * @property {boolean} [danger]
 * @property {boolean} [wide]
 * @property {(values: Record<string, string>) => unknown} [act] If it throws, the dialog stays and says why.
 */

/** @type {(error: unknown) => string} */
export const describe = (error) => explain(error instanceof Error ? error.message : String(error));

/** @type {(field: Field) => HTMLElement} */
function control({ name, label, type = "text", value, options, hint, optional, limits }) {
  if (type === "checkbox")
    return h("label", { class: "choice" }, h("input", { type, name, checked: value === true }), label);
  const common = {
    name,
    required: !optional,
    spellcheck: "false",
    autocapitalize: "none",
    autocomplete: "off",
    ...limits,
  };
  const input = options
    ? h(
        "select",
        { name },
        options.map(([key, text]) => h("option", { value: key, selected: key === value }, text)),
      )
    : type === "code"
      ? h("textarea", { rows: 8, ...common }, String(value ?? ""))
      : h("input", { type, value: String(value ?? ""), ...common });
  return h("label", {}, label, input, hint && h("span", { class: "hint" }, hint));
}

/** Shows a dialog that is removed when it closes. @type {(dialog: HTMLDialogElement) => Promise<void>} */
export function show(dialog) {
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((closed) => dialog.addEventListener("close", () => closed(dialog.remove())));
}

/** Says whether the user confirmed, and that was carried out. @type {(question: Question) => Promise<boolean>} */
export async function ask({ title, text, fields = [], more = [], confirm, danger, wide, act }) {
  const problem = h("p", { class: "problem", role: "alert", hidden: true });
  const yes = h("button", { class: danger ? "primary danger" : "primary" }, confirm);
  // What cannot be undone is never one stray Enter away.
  const autofocus = danger || !confirm;
  const no = h(
    "button",
    { type: "button", autofocus, onclick: () => dialog.close() },
    confirm ? t("Cancel") : t("Close"),
  );
  const form = h(
    "form",
    { class: "form" },
    h("h2", {}, title),
    typeof text === "string" ? h("p", {}, text) : text,
    fields.map(control),
    more.length > 0 &&
      h("details", {}, h("summary", {}, t("More options")), h("div", { class: "form" }, more.map(control))),
    problem,
    h("footer", {}, no, confirm && yes),
  );
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title, class: wide && "wide" }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    yes.disabled = true;
    try {
      await act?.(Object.fromEntries([...new FormData(form)].map(([key, value]) => [key, String(value)])));
      dialog.close("done");
    } catch (error) {
      if (!dialog.open) toast(describe(error), { bad: true });
      Object.assign(problem, { hidden: false, textContent: describe(error) });
      yes.disabled = false;
    }
  };
  const closed = show(dialog);
  const first = form.querySelector("input");
  // For a name, all but its extension.
  if (first?.type === "text" && first === document.activeElement)
    first.setSelectionRange(0, first.value.replace(/(?<=.)\.\w{1,5}$/, "").length);
  await closed;
  return dialog.returnValue === "done";
}

/** @type {(text: string, options?: {bad?: boolean, undo?: () => unknown}) => void} */
export function toast(text, { bad, undo } = {}) {
  /** @type {(label: Child, act?: () => unknown, name?: string) => HTMLElement} */
  const button = (label, act, name) => {
    const onclick = () => {
      notice.remove();
      if (act) attempt(act);
    };
    return h("button", { type: "button", class: "quiet", "aria-label": name, onclick }, label);
  };
  /** @type {HTMLElement} */
  const notice = h(
    "div",
    { class: bad ? "toast bad" : "toast" },
    h("span", {}, text),
    undo && button(t("Undo"), undo),
    button(icon("close"), undefined, t("Close")),
  );
  $("toasts").append(notice);
  if ($("toasts").children.length > 3) $("toasts").firstChild?.remove();
  setTimeout(() => notice.remove(), bad || undo ? 20_000 : 4000);
}

/** Does something, and tells if it fails. @type {(act: () => unknown) => Promise<void>} */
export async function attempt(act) {
  try {
    await act();
  } catch (error) {
    toast(describe(error), { bad: true });
  }
}

/** Gives a button of the page its work, if the page has it for this user. @type {(id: string, act: () => unknown) => void} */
export function onClick(id, act) {
  const button = document.getElementById(id);
  let isAtWork = false;
  button?.addEventListener("click", async () => {
    if (isAtWork) return;
    isAtWork = true;
    await attempt(act);
    isAtWork = false;
  });
}
