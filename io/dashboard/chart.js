// Line charts.

import { h, patch, svg } from "./dom.js";
import { compact, duration, rate } from "./format.js";

/** @typedef {import("./api.js").Sample} Sample */
/** @typedef {[label: string, index: number, colour: string]} Line */

const [WIDTH, HEIGHT, LEFT, BOTTOM] = [360, 118, 42, 100];
const LEAST_SPAN_MS = 60_000;
const KEPT_SAMPLES = 900;

/** @type {() => (samples: Sample[]) => Sample[]} Joins the server's samples to those that this page has had before. */
export function history() {
  /** @type {Sample[]} */
  let all = [];
  return (samples) => {
    const first = samples[0]?.[0] ?? Infinity;
    all = [...all.filter(([at]) => at < first), ...samples].filter(([at]) => at > 0).slice(-KEPT_SAMPLES);
    return all;
  };
}

/** @type {(most: number) => number} The least of 2, 4, 10, 20, 40 and so on that is no less, so that its half is round too. */
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return power * ([2, 4, 10].find((step) => step * power >= most) ?? 10);
}

/** @type {(title: string, samples: Sample[], lines: Line[], format?: (value: number) => string, unit?: number) => HTMLElement} */
export function chart(title, samples, lines, format = compact, unit = 1) {
  const end = samples.at(-1)?.[0] ?? 0;
  const span = Math.max(end - (samples[0]?.[0] ?? 0), LEAST_SPAN_MS);
  const top = unit * ceiling(Math.max(0, ...samples.flatMap(([, values]) => lines.map(([, index]) => values[index] ?? 0))) / unit);
  const x = (/** @type {number} */ at) => WIDTH - ((end - at) / span) * (WIDTH - LEFT);
  const y = (/** @type {number} */ value) => BOTTOM - (value / top) * (BOTTOM - 6);
  const legend = (/** @type {Sample | undefined} */ sample) => [
    h("b", {}, sample && sample[0] < end ? `${duration(end - sample[0])} ago` : title),
    ...lines.map(([label, index, colour]) => h("span", { class: colour }, `${label} ${format(sample?.[1][index] ?? 0)}`)),
  ];
  /** @type {(event: Event) => void} */
  const point = (event) => {
    if (!(event instanceof PointerEvent && event.currentTarget instanceof Element)) return;
    const [box, caption] = [event.currentTarget.getBoundingClientRect(), event.currentTarget.previousElementSibling];
    const pointed = event.type === "pointermove" && samples.find(([at]) => x(at) >= ((event.clientX - box.left) / box.width) * WIDTH);
    if (caption) patch(caption, ...legend(pointed || samples.at(-1)));
  };
  const grid = [0, top / 2, top].flatMap((value) => [
    svg("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 5, y: y(value) + 3, "text-anchor": "end" }, format(value)),
  ]);
  const curves = lines.toReversed().map(([, index, colour]) => {
    const points = samples.map(([at, values]) => `${x(at).toFixed(1)},${y(values[index] ?? 0).toFixed(1)}`);
    const area = `${x(samples[0]?.[0] ?? end)},${BOTTOM} ${points.join(" ")} ${WIDTH},${BOTTOM}`;
    return svg("g", { class: colour }, svg("polygon", { points: area }), svg("polyline", { points: [...points, ...points.slice(-1)].join(" ") }));
  });
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title} over the last ${duration(span)}`, onpointermove: point, onpointerleave: point },
    ...grid,
    ...curves,
    svg("text", { x: LEFT, y: HEIGHT - 3 }, `${duration(span)} ago`),
    svg("text", { x: WIDTH, y: HEIGHT - 3, "text-anchor": "end" }, "now"),
  );
  return h("figure", { class: "card" }, h("figcaption", { class: "row" }, ...legend(samples.at(-1))), picture);
}

/** @type {(samples: Sample[]) => HTMLElement} */
export function queueCharts(samples) {
  const oldest = Math.max(0, ...samples.map(([, values]) => values[6] ?? 0));
  return h(
    "div",
    { class: "charts" },
    chart("Depth", samples, [["ready", 0, "blue"], ["delayed", 1, "violet"], ["dead", 3, "red"]]),
    chart("Rates", samples, [["in", 4, "blue"], ["acked", 5, "green"]], rate),
    chart("Age", samples, [["oldest ready", 6, "amber"]], duration, [3_600_000, 60_000].find((unit) => oldest > 2 * unit) ?? 1000),
  );
}

/** @type {(values: number[]) => SVGElement} */
export function spark(values) {
  const top = Math.max(1, ...values);
  const points = values.map((value, index) => `${(index * 80) / Math.max(1, values.length - 1)},${(18 - (16 * value) / top).toFixed(1)}`);
  return svg("svg", { class: "spark blue", width: 80, height: 20, "aria-hidden": "true" }, svg("polyline", { points: points.join(" ") }));
}
