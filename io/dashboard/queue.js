// One queue: its state, what can be done to all of it, and its tabs.

import { get, post } from "./api.js";
import { history, queueCharts } from "./chart.js";
import { ask, toast } from "./dialog.js";
import { badge, blank, button, h, href, notice, number, patch, table, tiles } from "./dom.js";
import { count, counted, failure, relative, size, visible } from "./format.js";
import { live, refresh } from "./live.js";
import { messagesTab } from "./messages.js";
import { countTiles, TROUBLES } from "./overview.js";
import { settingsTab } from "./settings.js";

/** @typedef {import("./api.js").Queue} Queue */

/** The queue of the page that was left last, until the next page has been built. */
let leftQueue = "";

/** @type {(name: string, change: "purge" | "drop", queue: Queue) => void} */
function destroy(name, change, { counts }) {
  const [verb, held] = [change === "purge" ? "Purge" : "Drop", counted(counts.ready + counts.delayed + counts.leased + counts.dead, "message")];
  const effect = `This removes ${change === "drop" ? "the queue and " : ""}all that it holds, leased and dead messages too: ${held} now. It cannot be undone.`;
  const field = h("label", {}, "Type the queue's name to go ahead", h("input", { name: "name", required: true, autocomplete: "off", autocapitalize: "off" }));
  ask({ title: `${verb} ${name}?`, verb, isDestructive: true, body: [h("p", {}, effect), field] }, async (fields) => {
    if (fields.name?.trim() !== name) throw new Error("that is not the queue's name");
    const removed = counted((await post("change", { name, change })).count ?? 0, "message");
    if (change === "purge") return `Purged ${removed}.`;
    location.hash = href("");
    return `Dropped ${name}, with ${removed}.`;
  });
}

/** @type {(name: string, queue: Queue) => HTMLElement[]} */
function controls(name, queue) {
  const [change, label] = queue.is_paused ? /** @type {const} */ (["resume", "Resume"]) : /** @type {const} */ (["pause", "Pause"]);
  const toggle = () => void post("change", { name, change }).then(() => toast(`${label}d ${name}.`), (error) => toast(failure(error))).finally(refresh);
  return [
    button(label, toggle, { class: queue.is_paused && "primary", "data-key": "toggle" }),
    button("Purge…", () => destroy(name, "purge", queue)),
    button("Drop…", () => destroy(name, "drop", queue), { class: "engine-only" }),
  ];
}

/** @type {(name: string, queue: Queue) => import("./dom.js").Child[]} */
function tenants(name, queue) {
  if (!queue.tenants) return [blank("No message has a tenant.")];
  const columns = [{ title: "Tenant", class: "cut" }, ...["Messages", "Ready", "Leased"].map((title) => ({ title, class: "number" })), { title: "Limit" }];
  const rows = queue.largest_tenants.map((it) => ({
    key: it.name,
    cells: [h("a", { href: href("queue", { name, tenant: it.name }) }, visible(it.name)), number(it.messages), number(it.ready), number(it.leased), it.is_at_limit && badge("amber", "At its limit")],
  }));
  return [table(columns, rows), h("p", { class: "row muted" }, `The ${rows.length} largest of ${count(queue.tenants)}. Limits hold back ${counted(queue.held_back, "message")}.`)];
}

/** @type {(data: import("./api.js").Pages["consumers"]) => import("./dom.js").Child[]} */
function consumers({ connections, holders, unseen_leases, now }) {
  const named = (/** @type {string} */ name) => (name ? visible(name) : h("span", { class: "muted" }, "no name"));
  const holding = holders.map((it) => ({ key: it.name, cells: [named(it.name), number(it.leases), relative(it.until, now)] }));
  const asking = connections.map((it, index) => ({ key: String(index), cells: [named(it.name), it.user, it.peer ?? "Unix socket", number(it.gets)] }));
  return [
    h("h2", { class: "row" }, "Who holds leases"),
    holding.length ? table([{ title: "Consumer", class: "cut" }, { title: "Leases", class: "number" }, { title: "The first ends" }], holding) : !unseen_leases && blank("Nobody."),
    unseen_leases > 0 && h("p", { class: "row muted" }, `Not shown: ${counted(unseen_leases, "lease")} far down the queue.`),
    h("h2", { class: "row" }, "Connections that last asked this queue"),
    asking.length ? table([{ title: "Consumer", class: "cut" }, { title: "User" }, { title: "From" }, { title: "Requests", class: "number" }], asking) : blank("None."),
  ];
}

/** @type {(query: URLSearchParams, signal: AbortSignal) => HTMLElement[]} */
export function queuePage(query, signal) {
  const [name, tab] = [query.get("name") ?? "", query.get("tab") ?? ""];
  const [joined, buttons, about] = [history(), h("div", { class: "row end" }), h("span", { class: "muted" })];
  const [tabs, tenantList] = [h("nav", { "aria-label": "Parts of the queue" }), h("div", { class: "stack" })];
  const card = h("section", { class: "card", hidden: true }, tabs);
  /** @type {Queue} */
  let latest;
  const isSameQueue = leftQueue === name;
  signal.addEventListener("abort", () => {
    leftQueue = name;
    queueMicrotask(() => (leftQueue = ""));
  });

  /** @type {() => HTMLElement[]} */
  const body = () => {
    if (tab === "settings") return [settingsTab(name, latest)];
    if (tab === "tenants") return [tenantList];
    if (!latest.may_read) return [blank("You have no right to read this queue's messages.")];
    if (tab === "consumers") return [live(signal, () => get("consumers", { name }), consumers)];
    return messagesTab(name, tab === "dead", query, () => latest, signal);
  };

  const summary = live(signal, () => get("queue", { name }), (queue) => {
    const { counts, trouble, settings } = (latest = queue);
    const titles = { "": "Messages", dead: `Dead letters${counts.dead ? ` (${count(counts.dead)})` : ""}`, tenants: "Tenants", consumers: "Consumers", settings: "Settings" };
    patch(tabs, ...Object.entries(titles).map(([key, title]) => h("a", { href: href("queue", { name, tab: key }), "aria-current": key === tab && "page" }, title)));
    patch(buttons, ...(queue.may_change ? controls(name, queue) : []));
    patch(about, visible([settings.description, settings.owner].filter(Boolean).join(" · ")));
    patch(tenantList, ...tenants(name, queue));
    if (card.hidden) {
      card.append(...body());
      card.hidden = false;
      // After a change of tab or filter, the keyboard and the screen go on from the tabs.
      const current = tabs.querySelector("[aria-current]");
      if (isSameQueue && current instanceof HTMLElement) queueMicrotask(() => current.focus());
    }
    const [colour, title, cause] = trouble ? TROUBLES[trouble] : [];
    return [colour && notice(colour, `${title}.`, cause ?? ""), tiles([...countTiles(counts), ["Payloads", size(queue.bytes)]]), queueCharts(joined(queue.history))];
  });
  return [h("div", { class: "row" }, h("h1", {}, visible(name)), about, buttons), summary, card];
}
