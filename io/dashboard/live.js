// A part of a page that keeps itself fresh, and shows its own loading and error states.

import { blank, h, notice, patch } from "./dom.js";
import { failure } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

const INTERVAL_MS = 2000;
/** Fired on `window` to have every part load again at once. */
const REFRESH = "leaseq-refresh";

export const refresh = () => void window.dispatchEvent(new Event(REFRESH));
document.addEventListener("visibilitychange", refresh);

/**
 * Loads until `signal` ends it. After a failure the last data stay, under a notice.
 * @type {<T>(signal: AbortSignal, load: () => Promise<T>, render: (data: T) => Child[]) => HTMLElement}
 */
export function live(signal, load, render) {
  const element = h("div", { class: "stack", "aria-busy": "true" }, blank("Loading…"));
  const alert = h("div", { role: "alert" });
  let [timer, newest, hasData] = [0, 0, false];
  const update = async () => {
    clearTimeout(timer);
    if (signal.aborted || (document.hidden && hasData)) return;
    const number = ++newest;
    try {
      const data = await load();
      if (number !== newest || signal.aborted) return;
      alert.remove();
      patch(element, ...render(data));
      hasData = true;
    } catch (error) {
      if (number !== newest) return;
      patch(alert, notice("red", failure(error), hasData ? "What is shown may be out of date. Trying again…" : "Trying again…"));
      if (!hasData) element.replaceChildren(alert);
      else if (!alert.isConnected) element.prepend(alert);
    }
    element.removeAttribute("aria-busy");
    timer = setTimeout(update, INTERVAL_MS);
  };
  window.addEventListener(REFRESH, update, { signal });
  void update();
  return element;
}
