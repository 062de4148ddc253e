// All queues.

import { get } from "./api.js";
import { history, queueCharts, spark } from "./chart.js";
import { badge, blank, h, href, notice, number, pager, patch, searchBox, table, tiles } from "./dom.js";
import { compact, count, counted, duration, rate, size } from "./format.js";
import { live, refresh } from "./live.js";

/** @type {Record<import("./api.js").Trouble, [colour: string, title: string, cause: string]>} */
export const TROUBLES = {
  full: ["red", "Full", "The queue is at its cap, so puts are refused. Dead letters count towards the cap."],
  failing: ["red", "Failing", "Messages are delivered and come back, and none has been acknowledged for 30 s. Their last errors say why."],
  no_consumer: ["red", "Nobody receives", "Messages have been ready for over 30 s, and none is leased. Start a consumer, or see whether a retry holds up their group."],
  no_acks: ["red", "No acks", "Consumers hold leases and have acknowledged nothing for 30 s, while messages wait. They may hang, or be too few."],
  paused: ["red", "Paused", "Nothing is delivered until the queue is resumed."],
  behind: ["amber", "Behind", "Consumers are at work, but messages wait for over 30 s. Add consumers."],
  held_back: ["amber", "Held back", "Messages have waited for over 30 s behind a limit on leases or a rate."],
  paused_empty: ["amber", "Paused", "Nothing is delivered until the queue is resumed."],
  dead: ["amber", "Dead letters", "Some messages have failed for good, and wait to be redriven or discarded."],
};

/** @type {(counts: import("./api.js").Counts) => [string, string, (string | false)?][]} */
export const countTiles = (counts) => [
  ["Ready", count(counts.ready)],
  ["Delayed", count(counts.delayed)],
  ["Leased", count(counts.leased)],
  ["Dead", count(counts.dead), counts.dead > 0 && "red"],
  ["Oldest ready", duration(counts.age_ms)],
];

/** @type {(query: URLSearchParams, signal: AbortSignal) => HTMLElement[]} */
export function overviewPage(query, signal) {
  const view = { search: query.get("search") ?? "", sort: query.get("sort") ?? "", offset: Number(query.get("offset")) };
  const [joined, summary, subtitle] = [history(), h("div", { class: "stack" }), h("span", { class: "muted" })];
  /** @type {(title: string, sort: string, style?: string) => import("./dom.js").Column} */
  const column = (title, sort, style) => ({ title: h("a", { href: href("", { search: view.search, sort }) }, title), class: style, sorted: sort === view.sort });

  const list = live(signal, () => get("queues", view), (data) => {
    const { totals, stuck } = data;
    patch(subtitle, `${counted(data.queues, "queue")}${data.is_complete ? "" : " so far"}${data.disk_bytes === null ? "" : `, ${size(data.disk_bytes)} on disk`}${data.is_over_store ? "; rates are this server's" : ""}`);
    patch(
      summary,
      data.is_outdated && notice("red", "The store does not answer.", "These are the last counts that it gave."),
      stuck > 0 && notice("red", `${counted(stuck, "queue")} ${stuck === 1 ? "is" : "are"} stuck.`, "The column Status says why."),
      tiles([...countTiles(totals), ["Acked", rate(totals.out_rate)]]),
      queueCharts(joined(data.history)),
    );
    const columns = [
      column("Queue", "name", "cut"),
      column("Status", ""),
      column("Ready", "ready", "number"),
      { title: "Trend", class: "wide-only" },
      column("Delayed", "delayed", "number wide-only"),
      column("Leased", "leased", "number wide-only"),
      column("Dead", "dead", "number wide-only"),
      column("In/s", "in", "number wide-only"),
      column("Acked/s", "out", "number wide-only"),
      column("Oldest", "age", "number wide-only"),
    ];
    const rows = data.rows.map(({ name, counts, trouble, spark: depths }) => {
      const [colour, title] = trouble ? TROUBLES[trouble] : counts.in_rate + counts.out_rate + counts.ready + counts.leased ? ["green", "Active"] : ["muted", "Idle"];
      const link = h("a", { href: href("queue", { name, tab: trouble === "dead" && "dead" }) }, name);
      const numbers = [number(counts.delayed), number(counts.leased), number(counts.dead), number(counts.in_rate, compact), number(counts.out_rate, compact)];
      return { key: name, class: colour === "red" && "stuck", cells: [link, badge(colour, title), number(counts.ready), spark(depths), ...numbers, number(counts.age_ms, duration)] };
    });
    const none = data.queues ? blank("No queue has such a name.") : blank("There are no queues for you to see yet. Declare one with ", h("code", {}, "leaseq declare jobs"), ".");
    return [rows.length ? table(columns, rows) : none, pager(view.offset, data.matches, (offset) => href("", { ...view, offset }))];
  });
  const search = searchBox("queues", view.search, (text) => {
    Object.assign(view, { search: text, offset: 0 });
    window.history.replaceState(null, "", href("", view));
    refresh();
  });
  return [h("div", { class: "row" }, h("h1", {}, "Queues"), subtitle, search), summary, h("section", { class: "card" }, list)];
}
