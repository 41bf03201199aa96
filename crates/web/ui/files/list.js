// The list or grid of files, with its selection. Only what is in sight is in the page, so any length scrolls alike.

import { h, icon } from "../dom.js";
import { date, size } from "../words.js";
import { kindOf, namesOf, parentOf, thumbnailOf } from "./paths.js";

const [ROW_HEIGHT, TILE_HEIGHT, TILE_WIDTH, SPARE_ROWS] = [48, 168, 156, 6];

/** A thumbnail is asked for once its item has been in sight this long. */
const LINGER_MS = 80;

export class FileList {
  /** @type {Item[]} */
  items = [];
  /** By path. @type {Set<string>} */
  selected = new Set();
  showsFolders = false;
  #isGrid = false;
  #active = 0;
  #anchor = 0;
  #canvas = h("div", { role: "presentation" });
  /** @type {Map<Item, HTMLElement>} */
  #drawn = new Map();
  #element;
  #listeners;

  /** @param {HTMLElement} element @param {{open: (item: Item) => void, select: () => void}} listeners */
  constructor(element, listeners) {
    this.#element = element;
    this.#listeners = listeners;
    element.append(this.#canvas);
    element.addEventListener("scroll", () => this.draw(), { passive: true });
    element.addEventListener("click", (event) => this.#click(event));
    element.addEventListener("keydown", (event) => this.#key(event));
    new ResizeObserver(() => this.draw()).observe(element);
  }

  /** @param {boolean} isGrid */
  set grid(isGrid) {
    this.#isGrid = isGrid;
    this.#element.parentElement?.classList.toggle("tiles", isGrid);
    this.draw();
  }

  get selection() {
    return this.selected.size > 0 ? this.items.filter((item) => this.selected.has(item.path)) : [];
  }

  reset() {
    this.items = [];
    this.#active = this.#anchor = this.#element.scrollTop = 0;
    this.select([]);
  }

  /** @param {Item[]} items */
  select(items) {
    this.selected = new Set(items.map((item) => item.path));
    this.draw();
    this.#listeners.select();
  }

  get #layout() {
    const columns = this.#isGrid ? Math.max(2, Math.floor(this.#element.clientWidth / TILE_WIDTH)) : 1;
    return { columns, height: this.#isGrid ? TILE_HEIGHT : ROW_HEIGHT };
  }

  draw() {
    const [{ columns, height }, { scrollTop, clientHeight }] = [this.#layout, this.#element];
    this.#canvas.style.height = `${Math.ceil(this.items.length / columns) * height}px`;
    const spare = this.#isGrid ? 1 : SPARE_ROWS;
    const first = Math.max(0, Math.floor(scrollTop / height) - spare) * columns;
    const shown = this.items.slice(first, (Math.ceil((scrollTop + clientHeight) / height) + spare) * columns);
    const before = this.#drawn;
    this.#drawn = new Map(shown.map((item) => [item, before.get(item) ?? this.#row(item)]));
    for (const [item, row] of before) if (!this.#drawn.has(item)) row.remove();
    this.#element.removeAttribute("aria-activedescendant");
    /** @type {Element | null} */
    let place = this.#canvas.firstElementChild;
    for (const [offset, [item, row]] of [...this.#drawn].entries()) {
      const at = first + offset;
      const [left, top] = [`${((at % columns) * 100) / columns}%`, `${Math.floor(at / columns) * height}px`];
      Object.assign(row.style, { left, top, width: `${100 / columns}%`, height: `${height}px` });
      Object.assign(row, {
        id: `item-${at}`,
        ariaPosInSet: at + 1,
        ariaSetSize: this.items.length,
        ariaSelected: this.selected.has(item.path),
      });
      if (row.classList.toggle("active", at === this.#active))
        this.#element.setAttribute("aria-activedescendant", row.id);
      if (row === place) place = row.nextElementSibling;
      else this.#canvas.insertBefore(row, place);
    }
  }

  /** @param {Item} item */
  #row(item) {
    const [picture, thumbnail] = [h("span", { class: "picture" }, icon(kindOf(item))), thumbnailOf(item)];
    if (thumbnail) {
      /** @type {HTMLImageElement} */
      const image = h("img", { alt: "", onload: () => picture.replaceChildren(image) });
      setTimeout(() => picture.isConnected && image.setAttribute("src", thumbnail), LINGER_MS);
    }
    const folder = this.showsFolders && h("small", {}, `/${namesOf(parentOf(item.path)).join("/")}`);
    return h(
      "div",
      { class: "entry", role: "option", title: item.name },
      h("span", { class: "tick" }, icon("check")),
      picture,
      h("span", { class: "name" }, h("bdi", {}, item.name), folder),
      h("span", { class: "size" }, !item.folder && size(item.size)),
      // A folder's date says little, and one that was never made by hand has none.
      h("span", { class: "date" }, !item.folder && date(item.modified * 1e9)),
    );
  }

  /** @param {MouseEvent} event */
  #click(event) {
    const target = /** @type {Element} */ (event.target);
    const row = target.closest(".entry");
    if (!row) return;
    this.#active = Number(row.ariaPosInSet) - 1;
    if (event.shiftKey) this.#selectRange();
    else if (event.ctrlKey || event.metaKey || target.closest(".tick")) this.#toggle();
    else this.#listeners.open(this.items[this.#active]);
  }

  #toggle() {
    this.#anchor = this.#active;
    const path = this.items[this.#active]?.path;
    if (path && !this.selected.delete(path)) this.selected.add(path);
    this.draw();
    this.#listeners.select();
  }

  #selectRange() {
    this.select(this.items.slice(Math.min(this.#anchor, this.#active), Math.max(this.#anchor, this.#active) + 1));
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const { columns, height } = this.#layout;
    const page = Math.max(1, Math.floor(this.#element.clientHeight / height)) * columns;
    /** @type {Record<string, number>} */
    const steps = {
      ArrowDown: columns,
      ArrowUp: -columns,
      ArrowRight: 1,
      ArrowLeft: -1,
      PageDown: page,
      PageUp: -page,
      End: Infinity,
      Home: -Infinity,
    };
    if (event.altKey) return;
    if (event.key in steps) {
      this.#active = Math.max(0, Math.min(this.items.length - 1, this.#active + steps[event.key]));
      const top = Math.floor(this.#active / columns) * height;
      this.#element.scrollTop = Math.min(
        top,
        Math.max(this.#element.scrollTop, top + height - this.#element.clientHeight),
      );
      if (event.shiftKey) this.#selectRange();
      else this.#anchor = this.#active;
      this.draw();
    } else if (event.key === " ") this.#toggle();
    else if (event.key === "Enter" && this.items[this.#active]) this.#listeners.open(this.items[this.#active]);
    else if (event.key === "a" && (event.ctrlKey || event.metaKey)) this.select(this.items);
    else if (event.key === "Escape") this.select([]);
    else return;
    event.preventDefault();
  }
}
