import { system } from "./api.js";
import { describe } from "./dialogs.js";
import { $ } from "./dom.js";

const form = /** @type {HTMLFormElement} */ ($("login"));

form.onsubmit = async (event) => {
  event.preventDefault();
  try {
    await system("auth/login", Object.fromEntries([...new FormData(form)].map(([key, value]) => [key, String(value)])));
    // Only to one of the pages, whatever the link says.
    const wanted = new URLSearchParams(location.search).get("redirect") ?? "";
    location.replace(/^[a-z]+(\?|$)/.test(wanted) ? wanted : "./");
  } catch (error) {
    Object.assign(form.querySelector(".problem") ?? {}, { hidden: false, textContent: describe(error) });
  }
};
