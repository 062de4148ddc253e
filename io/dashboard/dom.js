// Building elements. A string always becomes a text node, so nothing from a message can become markup.

import { PAGE_ROWS, queryText } from "./api.js";
import { count } from "./format.js";

/** @typedef {Node | string | null | undefined | false | 0} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => void)>} Attributes */
/** @typedef {{title: Child, class?: string, sorted?: boolean}} Column */

const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit", "onpointermove", "onpointerleave"];

/** @type {<E extends Element>(element: E, attributes: Attributes, children: Child[]) => E} */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value || value === 0) element.setAttribute(name, String(value));
  }
  element.append(...children.flatMap((child) => child || []));
  return element;
}

/** @type {<T extends keyof HTMLElementTagNameMap>(tag: T, attributes?: Attributes, ...children: Child[]) => HTMLElementTagNameMap[T]} */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Makes `parent` hold `children`, and keeps the nodes that it can, so that a refresh disturbs neither the focus, a selection
 * nor a click. A node whose `data-key` differs is replaced: the focus must not pass to another message's button.
 * @type {(parent: Element, ...children: Child[]) => void}
 */
export function patch(parent, ...children) {
  const wanted = children.flatMap((child) => (typeof child === "string" ? new Text(child) : child || []));
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old !== node && !patchNode(old, node)) old.replaceWith(node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @type {(old: ChildNode, node: Node) => boolean} */
function patchNode(old, node) {
  if (!(old instanceof Element && node instanceof Element)) return old.isEqualNode(node);
  if (old.tagName !== node.tagName || old.getAttribute("data-key") !== node.getAttribute("data-key")) return false;
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of HANDLERS) Reflect.set(old, name, Reflect.get(node, name));
  if (old instanceof HTMLInputElement && node instanceof HTMLInputElement) old.checked = node.checked;
  patch(old, ...node.childNodes);
  return true;
}

/** @type {(page: string, query?: import("./api.js").Query) => string} */
export const href = (page, query = {}) => `#${page}?${queryText(query)}`.replace(/\?$/, "");

/** @type {(label: string, onclick: () => void, attributes?: Attributes) => HTMLButtonElement} */
export const button = (label, onclick, attributes = {}) => h("button", { type: "button", onclick, "data-key": label, ...attributes }, label);

/** @type {(onSubmit: (fields: Record<string, string>) => void, attributes: Attributes, ...children: Child[]) => HTMLFormElement} */
export function form(onSubmit, attributes, ...children) {
  const element = h("form", attributes, ...children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    onSubmit(Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value)])));
  });
  return element;
}

/** @type {(...children: Child[]) => HTMLElement} */
export const blank = (...children) => h("p", { class: "blank" }, ...children);

/** @type {(colour: string, text: string) => HTMLElement} */
export const badge = (colour, text) => h("span", { class: `badge ${colour}` }, text);

/** @type {(colour: string, title: string, text: string) => HTMLElement} */
export const notice = (colour, title, text) => h("p", { class: `notice ${colour}` }, h("b", {}, `${title} `), h("span", {}, text));

/** @type {(value: number, format?: (value: number) => string) => HTMLElement} */
export const number = (value, format = count) => h("span", { class: !value && "zero" }, format(value));

/** @type {(pairs: [label: string, value: string, colour?: string | false][]) => HTMLElement} */
export const tiles = (pairs) =>
  h("dl", { class: "tiles" }, ...pairs.map(([label, value, colour]) => h("div", { class: "card" }, h("dt", {}, label), h("dd", { class: colour }, value))));

/** @type {(columns: Column[], rows: {key: string, class?: string | false, cells: Child[]}[]) => HTMLElement} */
export function table(columns, rows) {
  const head = columns.map((it) => h("th", { class: it.class, scope: "col", "aria-sort": it.sorted && "other" }, it.title));
  const body = rows.map((row) =>
    h("tr", { "data-key": row.key, class: row.class }, ...row.cells.map((cell, index) => h("td", { class: columns[index]?.class }, cell))),
  );
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, ...head)), h("tbody", {}, ...body)));
}

/** @type {(offset: number, total: number, link: (offset: number) => string) => HTMLElement | false} */
export const pager = (offset, total, link) =>
  (total > PAGE_ROWS || offset > 0) &&
  h(
    "p",
    { class: "row" },
    h("span", { class: "muted" }, `${count(Math.min(offset + 1, total))}–${count(Math.min(offset + PAGE_ROWS, total))} of ${count(total)}`),
    h("span", { class: "end" }),
    offset > 0 && h("a", { href: link(Math.max(0, offset - PAGE_ROWS)) }, "← Previous"),
    offset + PAGE_ROWS < total && h("a", { href: link(offset + PAGE_ROWS) }, "Next →"),
  );

/** @type {(what: string, value: string, onSearch: (text: string) => void) => HTMLElement} */
export function searchBox(what, value, onSearch) {
  const box = h("input", { type: "search", class: "end", value, placeholder: `Search ${what}  /`, "aria-label": `Search ${what}` });
  box.addEventListener("input", () => onSearch(box.value.trim().toLowerCase()));
  return box;
}
