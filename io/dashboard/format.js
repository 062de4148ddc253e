// Numbers, times and users' text as people read them.

/** @type {[unit: string, size: number][]} */
export const TIME_UNITS = [["d", 86_400_000], ["h", 3_600_000], ["m", 60_000], ["s", 1000], ["ms", 1]];
/** @type {[unit: string, size: number][]} */
export const SIZE_UNITS = [["TiB", 2 ** 40], ["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 1024], ["B", 1]];

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
/** Controls, and the characters that reorder the text around them. */
const STEERING = /[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;

/** @type {(value: number) => string} */
export const count = (value) => Math.round(value).toLocaleString("en");

/** @type {(value: number) => string} */
export const compact = (value) => COMPACT.format(Math.round(value * 10) / 10);

/** @type {(value: number) => string} */
export const rate = (value) => `${compact(value)}/s`;

/** @type {(value: number, noun: string) => string} */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @type {(value: number, units: [string, number][]) => string} */
function rounded(value, units) {
  const [unit, size] = units.find(([, size]) => value >= size) ?? units.at(-1) ?? ["", 1];
  return `${Number((value / size).toFixed(value < 10 * size ? 1 : 0))} ${unit}`;
}

/** @type {(ms: number) => string} */
export const duration = (ms) => (ms > 0 ? rounded(ms, TIME_UNITS).replace(/ m$/, " min") : "0 s");

/** @type {(bytes: number) => string} */
export const size = (bytes) => rounded(bytes, SIZE_UNITS);

/** @type {(at: number, now: number) => string} */
export function relative(at, now) {
  if (Math.abs(at - now) < 1000) return "now";
  return at > now ? `in ${duration(at - now)}` : `${duration(now - at)} ago`;
}

/** @type {(at: number) => string} */
export const date = (at) => new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });

/** @type {(text: string | null | undefined, kept?: string) => string} Escapes what could pass for other text, except `kept`. */
export const visible = (text, kept = "") =>
  (text ?? "").replace(STEERING, (it) => {
    if (kept.includes(it)) return it;
    return it === "\n" ? "\\n" : `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });

/** @type {(error: unknown) => string} */
export const failure = (error) => `${visible(error instanceof Error ? error.message : String(error))}.`.replace(/^./, (it) => it.toUpperCase());
