// All streams, and one with its followers and events.

import { get } from "./api.js";
import { chart, history, spark } from "./chart.js";
import { badge, blank, button, h, href, notice, number, pager, searchBox, table, tiles } from "./dom.js";
import { compact, count, date, duration, rate, size, visible } from "./format.js";
import { live, refresh } from "./live.js";
import { facts, openDetails } from "./message.js";
import { headerValue, payloadView, preview } from "./payload.js";

/** @type {(titles: string[], style?: string) => import("./dom.js").Column[]} */
const numeric = (titles, style = "") => titles.map((title) => ({ title, class: `number ${style}` }));

/** @type {(query: URLSearchParams, signal: AbortSignal) => HTMLElement[]} */
export function streamsPage(query, signal) {
  const view = { search: query.get("search") ?? "", offset: Number(query.get("offset")) };
  const list = live(signal, () => get("streams", view), (data) => {
    const columns = [{ title: "Stream", class: "cut" }, ...numeric(["Events", "Largest lag"]), { title: "Trend", class: "wide-only" }, ...numeric(["In/s", "Payloads", "Named followers", "Live"], "wide-only")];
    const rows = data.rows.map(({ name, counts, spark: lags }) => ({
      key: name,
      class: counts.missed > 0 && "stuck",
      cells: [
        h("a", { href: href("stream", { name }) }, name),
        number(counts.events),
        counts.missed ? badge("red", "Missed events") : number(counts.lag),
        spark(lags),
        number(counts.in_rate, compact),
        number(counts.bytes, size),
        number(counts.named_followers),
        number(counts.live_followers),
      ],
    }));
    const none = view.search ? blank("No stream has such a name.") : blank("There are no streams for you to see yet. Declare one with ", h("code", {}, "leaseq stream declare audit"), ".");
    return [rows.length ? table(columns, rows) : data.is_complete ? none : blank("Loading…"), pager(view.offset, data.matches, (offset) => href("streams", { ...view, offset }))];
  });
  const search = searchBox("streams", view.search, (text) => {
    Object.assign(view, { search: text, offset: 0 });
    window.history.replaceState(null, "", href("streams", view));
    refresh();
  });
  return [h("div", { class: "row" }, h("h1", {}, "Streams"), search), h("section", { class: "card" }, list)];
}

/** @type {(event: import("./api.js").StreamEvent) => void} */
function openEvent(event) {
  const headers = facts(event.headers.map((header) => [visible(header.name), headerValue(header) || " "]));
  const content = [facts([["Appended", date(event.appended_at)]]), event.headers.length && h("h2", {}, "Headers"), event.headers.length && headers, ...payloadView(event)];
  void openDetails(`Event ${event.seq}`, Promise.resolve(content));
}

/** @type {(query: URLSearchParams, signal: AbortSignal) => HTMLElement[]} */
export function streamPage(query, signal) {
  const [name, before, joined] = [query.get("name") ?? "", query.get("before"), history()];
  const load = async () => {
    const stream = await get("stream", { name });
    return { stream, events: stream.may_read ? await get("events", { name, before }) : null };
  };
  const page = live(signal, load, ({ stream: { counts, followers, settings, history: samples }, events }) => {
    const all = joined(samples);
    const kept = [settings.max_age_ms && duration(settings.max_age_ms), settings.max_bytes && size(settings.max_bytes)].filter(Boolean).join(", ");
    const followerRows = followers.map((it) => ({ key: it.name, class: it.missed > 0 && "stuck", cells: [visible(it.name), number(it.seq), number(it.lag), number(it.missed)] }));
    const eventRows = (events?.rows ?? []).map((it) => ({
      key: String(it.seq),
      cells: [button(String(it.seq), () => openEvent(it), { class: "link code" }), date(it.appended_at), preview(it)],
    }));
    return [
      counts.missed > 0 && notice("red", "Missed events.", "Retention has removed events that a follower had not committed, so it cannot resume where it was."),
      tiles([["Events", count(counts.events)], ["Newest", count(counts.tip)], ["Payloads", size(counts.bytes)], ["Keeps", kept || "all"], ["Live followers", count(counts.live_followers)]]),
      h("div", { class: "charts" }, chart("Depth", all, [["events", 1, "blue"]]), chart("Rate", all, [["in", 2, "green"]], rate), chart("Lag", all, [["largest", 0, "amber"]])),
      h(
        "section",
        { class: "card" },
        h("h2", { class: "row" }, "Followers", counts.named_followers > followers.length && h("small", {}, `the ${followers.length} furthest behind of ${count(counts.named_followers)}`)),
        followers.length ? table([{ title: "Follower", class: "cut" }, ...numeric(["Position", "Lag", "Missed"])], followerRows) : blank("No follower has committed a position."),
      ),
      h(
        "section",
        { class: "card" },
        h("h2", { class: "row" }, "Events"),
        eventRows.length
          ? table([{ title: "Sequence" }, { title: "Appended", class: "wide-only" }, { title: "Payload", class: "cut" }], eventRows)
          : blank(events ? "There are no events." : "You have no right to read this stream's events."),
        (before || events?.before) &&
          h("p", { class: "row" }, before && h("a", { href: href("stream", { name }) }, "← Newest"), events?.before && h("a", { href: href("stream", { name, before: events.before }), class: "end" }, "Older →")),
      ),
    ];
  });
  return [h("h1", {}, visible(name)), page];
}
