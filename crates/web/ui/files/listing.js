// Reading a folder or a search a batch at a time, and keeping the items in order.

import { address, send } from "../api.js";
import { locale } from "../words.js";
import { driveOf, join, nameOf } from "./paths.js";

/** A search stops here, and asks for more letters. */
export const MAX_FOUND = 5000;

const collator = new Intl.Collator(locale, { numeric: true });

/** @typedef {(one: Item, other: Item) => number} Order */

/** Folders first, and then by `name`, `size` or `modified`; a leading minus turns that round. @type {(sort: string) => Order} */
export function orderBy(sort) {
  const [sign, key] = [sort.startsWith("-") ? -1 : 1, sort.replace("-", "")];
  return (one, other) => {
    const difference = key === "size" || key === "modified" ? one[key] - other[key] : 0;
    return Number(other.folder) - Number(one.folder) || sign * (difference || collator.compare(one.name, other.name));
  };
}

/** Sorting all of a huge folder again for each batch would stall the page. @type {(sorted: Item[], batch: Item[], order: Order) => Item[]} */
export function merge(sorted, batch, order) {
  const merged = [];
  let taken = 0;
  for (const item of batch.sort(order)) {
    let [low, high] = [taken, sorted.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (order(sorted[middle], item) <= 0) low = middle + 1;
      else high = middle;
    }
    while (taken < low) merged.push(sorted[taken++]);
    merged.push(item);
  }
  return merged.concat(sorted.slice(taken));
}

/** @typedef {{items: Item[], isWritable: boolean}} Batch */

/** @type {(folder: string, signal: AbortSignal) => AsyncGenerator<Batch>} */
export async function* read(folder, signal) {
  const answer = await send(address("api/v1/files/names", { path: folder }), { signal });
  const isWritable = answer.headers.get("X-Covey-Writable") === "true";
  const reader = answer.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader?.read(); piece?.value; piece = await reader?.read()) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) {
      /** @type {[string, number | null, number][]} */
      const rows = JSON.parse(line);
      const items = rows.map(([name, size, modified]) => ({
        name,
        path: join(folder, name),
        folder: size === null,
        size: size ?? 0,
        modified,
      }));
      yield { items, isWritable };
    }
  }
}

/** @type {(folder: string, name: string, signal: AbortSignal) => AsyncGenerator<Batch>} */
export async function* search(folder, name, signal) {
  /** @type {Page<Entry>} */
  let page = { entries: [], next: null };
  let found = 0;
  do {
    page = await (
      await send(address("api/v1/files/search", { path: folder, name, after: page.next }), { signal })
    ).json();
    found += page.entries.length;
    const items = page.entries.map((it) => ({
      ...it,
      name: nameOf(it.path),
      path: driveOf(folder) + it.path,
      modified: it.modified / 1e9,
    }));
    yield { items, isWritable: true };
  } while (page.next && found < MAX_FOUND);
}
