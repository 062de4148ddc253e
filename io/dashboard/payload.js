// Showing payloads and headers, which may be any bytes.

import { h } from "./dom.js";
import { size, visible } from "./format.js";

/** @typedef {import("./api.js").Payload} Payload */

const DUMPED_BYTES = 4096;
/** Indenting deeper would take memory in proportion to the square of the length. */
const DEEPEST = 32;

/** @type {(base64: string | undefined) => number[]} */
const bytesOf = (base64) => Array.from(atob(base64 ?? ""), (it) => it.charCodeAt(0));

/** @type {(bytes: number[]) => string} */
const hex = (bytes) => bytes.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");

/** @type {(payload: Payload) => HTMLElement} */
export function preview({ payload, payload_base64, payload_bytes }) {
  if (payload) return h("code", {}, visible(payload));
  return h("span", { class: "muted" }, payload === "" ? "empty" : `binary, ${size(payload_bytes)}: ${hex(bytesOf(payload_base64).slice(0, 8))}`);
}

/** @type {(header: import("./api.js").Header) => string} */
export const headerValue = ({ value, value_base64 }) => (value === null ? `binary: ${hex(bytesOf(value_base64))}` : visible(value));

/**
 * Indents JSON token by token, since parsing would round large numbers and drop repeated keys. `null` if it is not JSON.
 * @type {(text: string) => (Node | string)[] | null}
 */
function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  const tokens = text.match(/"(?:[^"\\]|\\.)*"|[{[]\s*[}\]]|[{}[\],:]|[^\s{}[\],:"]+/g) ?? [];
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, DEEPEST))}`;
  return tokens.map((token, index) => {
    if (token === "{" || token === "[") return (depth++, token + line());
    if (token === "}" || token === "]") return (depth--, line() + token);
    if (token === "," || token === ":") return token + (token === "," ? line() : " ");
    const colour = tokens[index + 1] === ":" ? "blue" : token.startsWith('"') ? "green" : "violet";
    return h("span", { class: colour }, visible(token, "\n"));
  });
}

/** @type {(bytes: number[]) => string} */
function dump(bytes) {
  const lines = [];
  for (let offset = 0; offset < bytes.length; offset += 16) {
    const row = bytes.slice(offset, offset + 16);
    const text = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    lines.push(`${offset.toString(16).padStart(4, "0")}  ${hex(row).padEnd(47)}  ${text}`);
  }
  return lines.join("\n");
}

/** @type {(payload: Payload) => HTMLElement[]} */
export function payloadView({ payload, payload_base64, payload_bytes, is_cut }) {
  const json = payload === null || is_cut ? null : indented(payload);
  const kind = json ? "JSON" : payload === null ? "binary" : "text";
  const block = h("pre", { class: payload === null && "hex", tabindex: 0, "aria-label": "Payload" });
  // One by one, since there may be more tokens than a call takes arguments.
  for (const part of json ?? [payload === null ? dump(bytesOf(payload_base64).slice(0, DUMPED_BYTES)) : visible(payload, "\n\t")]) block.append(part);
  const isPart = is_cut || (payload === null && payload_bytes > DUMPED_BYTES);
  return [h("h2", {}, "Payload ", h("small", {}, `${kind}, ${size(payload_bytes)}${isPart ? ", of which this is the start" : ""}`)), block];
}
