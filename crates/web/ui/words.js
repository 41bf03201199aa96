// The user's language. A text's key is its English wording, in which {0}, {1}, … stand for values.

import { translator } from "./messages.js";

export const locale = document.documentElement.lang;

/** @type {{page: Record<string, string>, node: Record<string, string>}} */
const words =
  locale === "en-US"
    ? { page: {}, node: {} }
    : await fetch(`ui/words/${locale.toLowerCase()}.json`).then((it) => it.json());

/** @type {(key: string, ...values: (string | number)[]) => string} */
export function t(key, ...values) {
  const spell = (/** @type {string | number} */ value) => (typeof value === "number" ? number(value) : value);
  return (words.page[key] ?? key).replace(/\{(\d)\}/g, (_, at) => spell(values[at]));
}

/** Picks by English's rule. None of the other languages has a plural. @type {(count: number, one: string, many: string) => string} */
export const plural = (count, one, many) => t(count === 1 ? one : many, count);

const translate = translator(words.node);

/** One of the node's own messages, as a sentence in the user's language. @type {(message: string) => string} */
export function explain(message) {
  // A path keeps its spelling.
  return translate(message).replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
}

const numbers = new Intl.NumberFormat(locale, { maximumFractionDigits: 1 });
const percents = new Intl.NumberFormat(locale, { style: "percent" });
const dates = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });
const clocks = new Intl.DateTimeFormat(locale, { timeStyle: "medium" });

/** @type {(value: number) => string} */
export const number = (value) => numbers.format(value);

/** @type {(share: number) => string} */
export const percent = (share) => percents.format(share);

/** @type {(nanoseconds: number) => string} */
export const date = (nanoseconds) => dates.format(nanoseconds / 1e6);

/** @type {(seconds: number) => string} */
export const clock = (seconds) => clocks.format(seconds * 1e3);

/** @type {(bytes: number) => string} */
export function size(bytes) {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${number(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/** @type {(count: number) => string} */
export const files = (count) => plural(count, "{0} file", "{0} files");

/** @type {(count: number) => string} */
export const days = (count) => plural(count, "{0} day", "{0} days");
