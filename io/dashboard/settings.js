// The form of a queue's settings. It sends only those that were changed.

import { post } from "./api.js";
import { ask, toast } from "./dialog.js";
import { form, h, notice, patch } from "./dom.js";
import { failure, SIZE_UNITS, TIME_UNITS } from "./format.js";
import { facts } from "./message.js";

/** @typedef {import("./api.js").Setting} Setting */
/** @typedef {"text" | "queue" | "count" | "time" | "size" | "rate" | "flag"} Kind */

/** @type {[key: string, label: string, kind: Kind, ifEmpty?: string][]} A field with no `ifEmpty` must be filled in. */
const FIELDS = [
  ["description", "Description", "text", "none"],
  ["owner", "Owner", "text", "none"],
  ["max_attempts", "Attempts", "count", "unlimited"],
  ["visibility_ms", "Visibility", "time"],
  ["dedupe_window_ms", "Dedupe window", "time"],
  ["ttl_ms", "Time to live", "time", "for ever"],
  ["max_messages", "Most messages", "count", "no cap"],
  ["max_bytes", "Most payload bytes", "size", "no cap"],
  ["max_leased", "Most leases", "count", "no limit"],
  ["max_leased_per_tenant", "Most leases of a tenant", "count", "no limit"],
  ["rate_limit", "Rate", "rate", "no limit"],
  ["rate_limit_per_tenant", "Rate of a tenant", "rate", "no limit"],
  ["dead_letter_to", "Move dead letters to", "queue", "no other queue"],
  ["discard_dead_after_ms", "Discard dead letters after", "time", "never"],
  ["discard_expired", "Discard expired messages", "flag"],
  ["discard_oldest_when_full", "Discard the oldest when full", "flag"],
];
/** @type {Partial<Record<Kind, string>>} */
const EXAMPLES = { count: "100", time: "30s or 2h", size: "64MiB", rate: "10/s or 500/5m" };

/** @type {(value: number, units: [string, number][]) => string} In the largest unit that is exact. */
function exact(value, units) {
  const [unit, size] = units.find(([unit, size]) => (value ? value % size === 0 : unit === "s")) ?? ["", 1];
  return `${value / size}${unit}`;
}

/** @type {(text: string, units: [string, number][]) => number} */
function amount(text, units) {
  const [, digits, unit] = /^(\d+(?:\.\d+)?)\s*(\w*)$/.exec(text) ?? [];
  return Math.round(Number(digits) * (units.find(([name]) => name === unit)?.[1] ?? NaN));
}

/** @type {(value: Setting | undefined, kind: Kind) => string} */
function shown(value, kind) {
  if (value === null || value === undefined || value === false) return "";
  if (typeof value === "object") return `${value.count}/${exact(value.period_ms, TIME_UNITS).replace(/^1(?=\D)/, "")}`;
  if (typeof value === "number" && kind !== "count") return exact(value, kind === "time" ? TIME_UNITS : SIZE_UNITS);
  return value === true ? "on" : String(value);
}

/** @type {(text: string, label: string, kind: Kind) => Setting} */
function parsed(text, label, kind) {
  if (kind === "flag") return Boolean(text);
  if (kind === "text") return text;
  if (kind === "queue" || !text) return text || null;
  /** @type {(value: number) => number} */
  const checked = (value) => {
    if (Number.isSafeInteger(value)) return value;
    throw new Error(`write “${label}” like ${EXAMPLES[kind]}`);
  };
  const whole = (/** @type {string} */ digits) => checked(/^\d+$/.test(digits) ? Number(digits) : NaN);
  if (kind === "count") return whole(text);
  if (kind !== "rate") return checked(amount(text, kind === "time" ? TIME_UNITS : [...SIZE_UNITS, ["", 1]]));
  const [, count = "", period = ""] = /^(\d+)\s*\/\s*(.+)$/.exec(text) ?? [];
  return { count: whole(count), period_ms: checked(amount(period.replace(/^(?=\D)/, "1"), TIME_UNITS)) };
}

/** @type {(name: string, queue: import("./api.js").Queue) => HTMLElement} */
export function settingsTab(name, { settings, may_change }) {
  const inputs = FIELDS.map(([key, label, kind, ifEmpty]) => {
    const value = shown(settings[key], kind);
    const input = kind === "flag" ? { type: "checkbox", checked: Boolean(value) } : { value, placeholder: ifEmpty, required: !ifEmpty, autocapitalize: "off" };
    return h("label", {}, h("span", {}, label), h("input", { name: key, ...input }), EXAMPLES[kind] && kind !== "count" && h("small", {}, `such as ${EXAMPLES[kind]}`));
  });
  const fields = h("fieldset", { class: "fields pad", disabled: !may_change }, ...inputs);
  const status = h("div", { role: "alert" });
  /** @type {() => Record<string, string>} As the fields have them, since a field drops the line ends of its value. */
  const texts = () => Object.fromEntries([...fields.querySelectorAll("input")].map((it) => [it.name, it.type === "checkbox" ? (it.checked ? "on" : "") : it.value.trim()]));
  let saved = texts();

  const save = () => {
    const wanted = texts();
    const changed = FIELDS.filter(([key]) => wanted[key] !== saved[key]);
    patch(status);
    if (!changed.length) return toast("No setting has changed.");
    try {
      const alter = changed.map(([key, label, kind]) => ({ [key]: parsed(wanted[key] ?? "", label, kind) }));
      const isDestructive = changed.some(([key]) => key.startsWith("discard") && wanted[key]);
      const list = facts(changed.map(([key, label, , ifEmpty = "off"]) => [label, `${saved[key] || ifEmpty} → ${wanted[key] || ifEmpty}`]));
      const body = [list, isDestructive && h("p", {}, "Messages that a discard setting covers are removed for good, those already there too.")];
      ask({ title: `Change the settings of ${name}?`, verb: "Change", isDestructive, body }, async () => {
        await post("change", { name, change: { alter } });
        saved = wanted;
        return "Changed the settings.";
      });
    } catch (error) {
      patch(status, notice("red", failure(error), ""));
    }
  };
  return form(save, {}, fields, may_change && h("div", { class: "row pad" }, h("button", { class: "primary" }, "Save…"), status));
}
