// Redriving, moving, discarding and cancelling messages.

import { post } from "./api.js";
import { ask } from "./dialog.js";
import { button, h, patch } from "./dom.js";
import { count, counted } from "./format.js";

/** @typedef {"redrive" | "move" | "discard" | "cancel"} Verb */
/**
 * Which messages: `ids`, or else all that `choice` chooses among `total`. `words` names them in a question.
 * @typedef {{choice: import("./api.js").Choice, ids?: string[], total: number, words: string}} Subject
 */

/** @type {Record<Verb, {label: string, past: string, effect: string}>} */
const VERBS = {
  redrive: { label: "Redrive", past: "Redrove", effect: "A dead letter becomes ready again, with its attempts reset." },
  move: { label: "Move", past: "Moved", effect: "A message starts there with no attempts spent. One that is leased, or whose dedupe key is taken there, stays." },
  discard: { label: "Discard", past: "Discarded", effect: "This cannot be undone. A message that is leased stays." },
  cancel: { label: "Cancel", past: "Cancelled", effect: "This cannot be undone. A leased message goes too, and a worker interrupts its job." },
};

/** @type {(verb: Verb, subject: Subject) => void} */
function confirm(verb, { choice, ids, total, words }) {
  const { label, past, effect } = VERBS[verb];
  const target = verb === "move" && h("label", {}, "To the queue", h("input", { name: "target", required: true, autocapitalize: "off" }));
  const isDestructive = verb === "discard" || verb === "cancel";
  const question = { title: `${label} ${words}?`, verb: verb === "cancel" ? "Cancel for good" : label, isDestructive, body: [h("p", {}, effect), target] };
  ask(question, async (fields, status, closed) => {
    const action = verb === "move" ? { move_to: fields.target?.trim() ?? "" } : verb;
    /** @type {{after?: string | null, before?: number}} */
    let cursor = {};
    let [done, left, scanned] = [0, 0, 0];
    do {
      const step = await post("apply", { action, ids, choice: { ...choice, after: cursor.after ?? "" }, before: cursor.before }).catch(
        (/** @type {Error} */ error) => ({ done: 0, left: 0, scanned: 0, after: null, error: error.message }),
      );
      [done, left, scanned, cursor] = [done + step.done, left + step.left, scanned + step.scanned, step];
      if (step.error) throw new Error(done ? `${step.error} (${past.toLowerCase()} ${count(done)} before that)` : step.error);
      patch(status, h("progress", { value: scanned, max: Math.max(total, scanned) }), h("p", {}, `${past} ${count(done)} so far…`));
    } while (cursor.after && !closed.aborted);
    left = ids ? ids.length - done : left;
    const rest = left ? ` ${count(left)} more ${left === 1 ? "was" : "were"} leased, gone or a duplicate.` : "";
    return `${cursor.after ? "Stopped. " : ""}${past} ${counted(done, "message")}.${rest}`;
  });
}

/** @type {(isDead: boolean, subject: Subject) => HTMLElement[]} */
export function actionButtons(isDead, subject) {
  /** @type {Verb[]} */
  const verbs = isDead ? ["redrive", "move", "discard"] : ["move", "discard", "cancel"];
  return verbs.map((verb) => button(`${VERBS[verb].label}…`, () => confirm(verb, subject), { class: verb === "move" && "engine-only" }));
}
