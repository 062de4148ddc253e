// Dialogs, and the line that tells what has been done.

import { button, form, h, notice, patch } from "./dom.js";
import { failure } from "./format.js";
import { refresh } from "./live.js";

/** @typedef {import("./dom.js").Child} Child */

/** Fired on `window` after a dialog's work, whether that succeeded or not. */
export const CHANGED = "leaseq-changed";
const TOAST_MS = 6000;
let toastTimer = 0;

/** @type {(text: string) => void} */
export function toast(text) {
  const line = document.getElementById("toast");
  line?.replaceChildren(text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => line?.replaceChildren(), TOAST_MS);
}

/** @type {(title: string, isWide: boolean, content: HTMLElement) => HTMLDialogElement} */
export function open(title, isWide, content) {
  const dialog = h("dialog", { class: isWide && "wide", "aria-label": title }, content);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeAll() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/**
 * Asks, and then runs `work`, whose answer is shown as done. A failure stays in the dialog. Going back has the focus unless
 * there is a field, so that a stray Enter destroys nothing.
 * @param {{title: string, verb: string, isDestructive?: boolean, isWide?: boolean, body: Child[]}} question
 * @param {(fields: Record<string, string>, status: HTMLElement, closed: AbortSignal) => Promise<string>} work
 */
export function ask({ title, verb, isDestructive, isWide = false, body }, work) {
  const [status, closed] = [h("div", { role: "status" }), new AbortController()];
  const submit = h("button", { class: isDestructive ? "danger" : "primary" }, verb);
  const back = button("Go back", () => dialog.close(), { class: "end" });
  /** @type {(fields: Record<string, string>) => Promise<void>} */
  const run = async (fields) => {
    [submit.disabled, back.textContent] = [true, "Stop"];
    try {
      toast(await work(fields, status, closed.signal));
      if (!closed.signal.aborted) closeAll();
    } catch (error) {
      if (closed.signal.aborted) toast(failure(error));
      patch(status, notice("red", failure(error), ""));
      [submit.disabled, back.textContent] = [false, "Go back"];
    }
    window.dispatchEvent(new Event(CHANGED));
    refresh();
  };
  const dialog = open(title, isWide, form(run, { class: "stack" }, h("h2", {}, title), ...body, status, h("p", { class: "row" }, back, submit)));
  dialog.addEventListener("close", () => closed.abort());
}
