// A queue's messages or dead letters: the filter, the list, and what can be done to those chosen.

import { actionButtons } from "./actions.js";
import { get, PAGE_ROWS } from "./api.js";
import { CHANGED } from "./dialog.js";
import { badge, blank, button, form, h, href, table } from "./dom.js";
import { count, counted, relative, visible } from "./format.js";
import { live, refresh } from "./live.js";
import { openMessage } from "./message.js";
import { preview } from "./payload.js";

/** @typedef {import("./api.js").Message} Message */
/** @typedef {import("./api.js").Choice} Choice */

const FILTERS = { reason: "Reason or error contains", tenant: "Tenant", group: "Group", header: "Header, or name=value" };
const COLOURS = { ready: "blue", delayed: "violet", leased: "green", dead: "red" };

/**
 * A search for a page of rows. The server searches only briefly for each request, so each call goes on where the last has
 * ended. A finished search starts anew if it was short: a long one would keep the server reading for as long as the page is open.
 * @type {(choice: Choice) => (mustRestart: boolean) => Promise<import("./api.js").Pages["messages"] & {isDone: boolean}>}
 */
function search(choice) {
  const start = { rows: /** @type {Message[]} */ ([]), scanned: 0, after: choice.after ?? null, now: 0, isDone: false };
  let found = start;
  return async (mustRestart) => {
    if (mustRestart || (found.isDone && found.scanned < 100 * PAGE_ROWS)) found = start;
    if (found.isDone) return found;
    const before = found;
    const step = await get("messages", { ...choice, after: before.after });
    const rows = [...before.rows, ...step.rows];
    found = { ...step, rows, scanned: before.scanned + step.scanned, isDone: !step.after || rows.length >= PAGE_ROWS };
    return found;
  };
}

/** @type {(name: string, dead: boolean, query: URLSearchParams, queue: () => import("./api.js").Queue, signal: AbortSignal) => HTMLElement[]} */
export function messagesTab(name, dead, query, queue, signal) {
  const filter = Object.fromEntries(Object.keys(FILTERS).map((field) => [field, query.get(field) ?? ""]));
  const [isFiltered, after, tab] = [Object.values(filter).some(Boolean), query.get("after") ?? undefined, dead && "dead"];
  const [noun, next] = [dead ? "dead letter" : "message", search({ name, dead, ...filter, after })];
  const total = () => (dead ? queue().counts.dead : queue().counts.ready + queue().counts.delayed + queue().counts.leased);
  const link = (/** @type {import("./api.js").Query} */ more) => href("queue", { name, tab, ...filter, ...more });
  /** @type {Set<string>} */
  const selected = new Set();
  let mustRestart = false;
  // What a dialog has done may have changed any row.
  window.addEventListener(CHANGED, () => void (mustRestart = true), { signal });

  /** @type {(ids: string[], label: string) => HTMLElement} */
  const tick = (ids, label) => {
    const checked = ids.every((id) => selected.has(id));
    const onchange = () => (ids.forEach((id) => (checked ? selected.delete(id) : selected.add(id))), refresh());
    return h("input", { type: "checkbox", checked, onchange, "aria-label": label });
  };

  /** @type {(message: Message, now: number) => import("./dom.js").Child[]} */
  const cells = (message, now) => {
    const [reason, error] = [message.reason ?? "", message.last_error];
    return [
      queue().may_change && tick([message.id], `Select ${message.id}`),
      button(message.id, () => openMessage(name, message.id, queue().may_change), { class: "link code" }),
      dead
        ? h("a", { href: link({ reason: (error ?? reason).split("\n")[0]?.slice(0, 100) }), title: "Show those with this reason" }, visible(error ? `${error} (${reason})` : reason))
        : badge(COLOURS[message.state], message.until ? `${message.state}, ends ${relative(message.until, now)}` : message.state),
      relative(message.died_at ?? message.enqueued_at, now),
      String(message.attempts),
      visible(message.tenant),
      preview(message),
    ];
  };

  const load = () => {
    const loading = next(mustRestart);
    mustRestart = false;
    return loading;
  };
  const list = live(signal, load, ({ rows, scanned, after: more, now, isDone }) => {
    if (!isDone) setTimeout(refresh);
    const shown = rows.map((row) => row.id);
    for (const id of selected) if (!shown.includes(id)) selected.delete(id);
    const words = selected.size ? counted(selected.size, `selected ${noun}`) : isFiltered ? `every ${noun} that matches` : `all ${counted(total(), noun)}`;
    const subject = { choice: { name, dead, ...filter }, ids: selected.size ? [...selected] : undefined, total: total(), words };
    const columns = [
      { title: queue().may_change && tick(shown, "Select all on this page") },
      { title: "Id" },
      { title: dead ? "Reason" : "State", class: "cut" },
      { title: dead ? "Died" : "Enqueued", class: "wide-only" },
      { title: "Attempts", class: "number wide-only" },
      { title: "Tenant", class: "cut wide-only" },
      { title: "Payload", class: "cut" },
    ];
    const none = isFiltered ? `No ${noun} matches.` : after ? `There are no more ${noun}s.` : dead ? "No message has died." : "The queue is empty.";
    return [
      h("p", { class: "row" }, ...(rows.length && queue().may_change ? [h("span", { class: "muted" }, `With ${words}:`), ...actionButtons(dead, subject)] : [])),
      rows.length ? table(columns, rows.map((row) => ({ key: row.id, cells: cells(row, now) }))) : isDone && blank(none),
      !isDone && blank(`Searching… ${count(scanned)} of ${count(total())} looked at.`),
      h("p", { class: "row" }, after && h("a", { href: link({}) }, "← From the start"), isDone && more && h("a", { href: link({ after: more }), class: "end" }, "Next →")),
    ];
  });
  const fields = Object.entries(FILTERS).map(([field, label]) =>
    h("input", { name: field, value: filter[field], placeholder: label, "aria-label": label, type: "search", autocapitalize: "off" }),
  );
  const apply = (/** @type {Record<string, string>} */ values) => void (location.hash = link(values));
  return [form(apply, { class: "row", role: "search" }, ...fields, h("button", {}, "Filter"), isFiltered && h("a", { href: href("queue", { name, tab }) }, "Clear")), list];
}
