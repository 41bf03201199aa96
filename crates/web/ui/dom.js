// Building and updating elements. Text only ever becomes a text node, and the page's policy forbids anything else.

const SVG = "http://www.w3.org/2000/svg";

/** @type {(id: string) => HTMLElement} */
export function $(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** @type {(children: Child[]) => (Node | string)[]} */
function flatten(children) {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return flatten(child);
    if (child === false || child === null || child === undefined || child === "") return [];
    return [typeof child === "number" ? String(child) : child];
  });
}

/** @typedef {Record<string, string | number | boolean | undefined | null | Record<string, string> | ((event: any) => unknown)>} Attributes */

/** @type {<E extends HTMLElement | SVGElement>(element: E, attributes: Attributes, children: Child[]) => E} */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === undefined || value === null) continue;
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (typeof value === "object")
      for (const [key, text] of Object.entries(value)) element.style.setProperty(key, text);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...flatten(children));
  return element;
}

/** @type {<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, attributes?: Attributes, ...children: Child[]) => HTMLElementTagNameMap[Tag]} */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS(SVG, tag), attributes, children);

/** @type {(name: string) => SVGElement} */
export const icon = (name) =>
  svg("svg", { class: "icon", "aria-hidden": "true" }, svg("use", { href: `#icon-${name}` }));

/**
 * Makes `children` the content of `parent`, and keeps the elements that are there, with their focus and scrolling.
 * @type {(parent: Element, ...children: Child[]) => void}
 */
export function paint(parent, ...children) {
  const wanted = flatten(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  wanted.forEach((child, at) => {
    const old = parent.childNodes[at];
    if (!old) parent.append(child);
    else if (old.nodeName !== child.nodeName) old.replaceWith(child);
    else if (!(old instanceof Element)) old.nodeValue === child.nodeValue || old.replaceWith(child);
    else update(/** @type {HTMLElement} */ (old), /** @type {HTMLElement} */ (child));
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @type {(old: HTMLElement, fresh: HTMLElement) => void} */
function update(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  old.onclick = fresh.onclick;
  paint(old, [...fresh.childNodes]);
}
