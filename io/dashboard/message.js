// One message, opened.

import { actionButtons } from "./actions.js";
import { get, post, wholePayload } from "./api.js";
import { ask, open, toast } from "./dialog.js";
import { blank, button, h, notice } from "./dom.js";
import { date, failure, visible } from "./format.js";
import { headerValue, payloadView } from "./payload.js";

/** @typedef {import("./api.js").Message} Message */

/** @type {(pairs: [string, string | false | 0 | null | undefined][]) => HTMLElement} */
export const facts = (pairs) => h("dl", { class: "facts" }, ...pairs.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : [])));

/** @type {(name: string, id: string) => Promise<void>} */
async function download(name, id) {
  const url = URL.createObjectURL(await wholePayload(name, id));
  h("a", { href: url, download: `${name}-${id}.bin` }).click();
  URL.revokeObjectURL(url);
}

/** @type {(name: string, message: Message) => void} */
function edit(name, { id, payload }) {
  const editor = h("textarea", { name: "payload", class: "code", spellcheck: "false", "aria-label": "Payload" }, payload);
  // A text area turns every line end into LF.
  const hasCrlf = payload?.includes("\r\n");
  const body = [h("p", {}, "The message is discarded, and in the same step a copy with this payload is enqueued."), editor];
  ask({ title: "Edit and replay", verb: "Replay", isWide: true, body }, async () => {
    const text = hasCrlf ? editor.value.replaceAll("\n", "\r\n") : editor.value;
    return `Replayed as ${(await post("change", { name, change: { edit: { id, payload: text } } })).id}.`;
  });
}

/** @type {(name: string, message: Message, mayChange: boolean) => import("./dom.js").Child[]} */
function describe(name, message, mayChange) {
  const { id, state, until, headers } = message;
  const mayEdit = mayChange && state !== "leased" && message.payload !== null && !message.is_cut;
  return [
    facts([
      ["State", until ? `${state} until ${date(until)}` : state],
      ["Consumer", visible(message.consumer)],
      ["Died", message.died_at && date(message.died_at)],
      ["Reason", visible(message.reason, "\n")],
      ["Last error", visible(message.last_error, "\n")],
      ["Enqueued", date(message.enqueued_at)],
      ["Expires", message.expires_at && date(message.expires_at)],
      ["Attempts", String(message.attempts)],
      ["Priority", message.priority && String(message.priority)],
      ["Tenant", visible(message.tenant)],
      ["Group", visible(message.group)],
      ["Dedupe key", visible(message.dedupe_key)],
    ]),
    headers.length && h("h2", {}, "Headers"),
    headers.length && facts(headers.map((header) => [visible(header.name), headerValue(header) || " "])),
    ...payloadView(message),
    h(
      "p",
      { class: "row" },
      button("Download", () => void download(name, id).catch((error) => toast(failure(error)))),
      h("span", { class: "end" }),
      mayEdit && button("Edit and replay…", () => edit(name, message), { class: "engine-only" }),
      ...(mayChange ? actionButtons(state === "dead", { choice: { name }, ids: [id], total: 1, words: "this message" }) : []),
    ),
  ];
}

/** @type {(title: string, content: Promise<import("./dom.js").Child[]>) => Promise<void>} */
export async function openDetails(title, content) {
  const waiting = blank("Loading…");
  const head = h("div", { class: "row" }, h("h2", {}, title), button("Close", () => dialog.close(), { class: "end" }));
  const dialog = open(title, true, h("div", { class: "stack" }, head, waiting));
  const children = await content.catch((error) => [notice("red", failure(error), "")]);
  waiting.replaceWith(...children.flatMap((child) => child || []));
}

/** @type {(name: string, id: string, mayChange: boolean) => void} */
export function openMessage(name, id, mayChange) {
  void openDetails(`Message ${id}`, get("message", { name, id }).then((message) => describe(name, message, mayChange)));
}
