// All schedules.

import { get } from "./api.js";
import { blank, h, href, table } from "./dom.js";
import { date, duration, relative, visible } from "./format.js";
import { live } from "./live.js";
import { preview } from "./payload.js";

const COLUMNS = [{ title: "Schedule", class: "cut" }, { title: "Queue", class: "cut" }, { title: "When" }, { title: "Next tick", class: "cut" }, { title: "If missed", class: "wide-only" }, { title: "Payload", class: "cut wide-only" }];

/** @type {(query: URLSearchParams, signal: AbortSignal) => HTMLElement[]} */
export function schedulesPage(query, signal) {
  const after = query.get("after");
  const list = live(signal, () => get("schedules", { after }), (data) => {
    const rows = data.rows.map((it) => ({
      key: it.name,
      class: it.error !== null && "stuck",
      cells: [
        it.name,
        h("a", { href: href("queue", { name: it.queue }) }, it.queue),
        it.cron === null ? `every ${duration(it.every_ms ?? 0)}` : h("code", {}, visible(`${it.cron} ${it.zone ?? "UTC"}`)),
        it.error === null
          ? h("span", { title: it.next_at && date(it.next_at) }, it.next_at ? relative(it.next_at, data.now) : "never")
          : h("span", { class: "red", title: it.error }, visible(it.error)),
        it.missed,
        preview(it),
      ],
    }));
    return [
      rows.length ? table(COLUMNS, rows) : blank("There are no schedules for you to see. Make one with ", h("code", {}, "leaseq schedule"), "."),
      h("p", { class: "row" }, after && h("a", { href: href("schedules") }, "← From the start"), data.after && h("a", { href: href("schedules", { after: data.after }), class: "end" }, "Next →")),
    ];
  });
  return [h("h1", {}, "Schedules"), h("section", { class: "card" }, list)];
}
