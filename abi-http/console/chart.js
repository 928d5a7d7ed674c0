// Charts over time. They are laid out in percent, so they fit any width without being drawn again.

import { h, nodes, svg } from "./dom.js";
import { NONE } from "./format.js";
import { table } from "./widgets.js";

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {string[]} labels One for each point, oldest first.
 * @property {{ name: string, color: string, values: (string | null)[] }[]} series Bars are stacked.
 * @property {(value: string) => string} format Gets a value's exact text. Floats only place the marks.
 * @property {"bars" | "line"} [kind]
 * @property {boolean} [whole] Whether the values are counts, so that the axis has no fractions.
 */

const HEIGHT = 170;
const TICKS = 4;

/** @type {Map<string, string>} The label that each chart was last read at, which outlives a redraw. */
const places = new Map();

/**
 * Round values that span `low` to `high`.
 * @param {number} low
 * @param {number} high
 * @param {boolean} whole
 */
function ticksOf(low, high, whole) {
  if (low === high) [low, high] = low ? [low * 0.98, high * 1.02] : [0, 1];
  const rough = Math.max((high - low) / TICKS, whole ? 1 : high / 1000);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((it) => it * power >= rough) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(1, Math.ceil(high / step) - first) + 1 }, (_, at) => (first + at) * step);
}

/** @param {number} tick */
const tickText = (tick) =>
  tick.toLocaleString("en-US", { notation: tick && tick < 1e-4 ? "scientific" : "compact", maximumSignificantDigits: 4 });

/**
 * @param {Chart} chart
 * @param {(value: number) => number} y
 */
function bars({ labels, series }, y) {
  const slot = 100 / labels.length;
  const width = Math.min(slot * 0.68, 6);
  return labels.map((_, at) => {
    let top = 0;
    return series.map(({ color, values }) => {
      const base = top;
      top += Number(values[at]);
      const height = Math.max(1, y(base) - y(top));
      const x = `${slot * (at + 0.5) - width / 2}%`;
      return top > base && svg("rect", { class: `mark ${color}`, x, width: `${width}%`, y: y(base) - height, height, rx: 1.5 });
    });
  });
}

/**
 * @param {Chart} chart
 * @param {(value: number) => number} y
 */
function line({ labels, series: [{ color, values }] }, y) {
  const path = values.map((value, at) => `${at + 0.5},${y(Number(value))}`).join(" L");
  return svg(
    "svg",
    { viewBox: `0 0 ${labels.length} ${HEIGHT}`, preserveAspectRatio: "none", height: HEIGHT },
    svg("path", { class: `area ${color}`, d: `M0.5,${HEIGHT} L${path} V${HEIGHT} Z` }),
    svg("path", { class: `line ${color}`, d: `M${path}` }),
  );
}

/**
 * @param {string[]} labels
 * @param {number[]} ticks
 * @param {(value: number) => number} y
 */
function axes(labels, ticks, y) {
  const last = labels.length - 1;
  /** @type {(at: number, x: string, anchor: string) => Node} */
  const label = (at, x, anchor) => svg("text", { x, y: HEIGHT + 19, "text-anchor": anchor, class: anchor }, labels[at]);
  const middle = Math.floor(last / 2);
  return [
    ticks.map((tick) => [
      svg("line", { class: "grid", x2: "100%", y1: y(tick), y2: y(tick) }),
      svg("text", { x: -8, y: y(tick) + 4, "text-anchor": "end" }, tickText(tick)),
    ]),
    last > 0 ? label(0, "0", "start") : label(0, "50%", "middle"),
    last > 3 && label(middle, `${((middle + 0.5) / labels.length) * 100}%`, "middle"),
    last > 0 && label(last, "100%", "end"),
  ];
}

/**
 * A chart that is read with the pointer, the arrow keys, or as a table.
 * @param {Chart} spec
 */
export function chart(spec) {
  const { title, labels, series, format, kind = "bars", whole = false } = spec;
  const last = labels.length - 1;
  const totals = labels.map((_, at) => series.reduce((total, { values }) => total + Number(values[at]), 0));
  const ticks = ticksOf(kind === "line" ? Math.min(...totals) : 0, Math.max(...totals), whole);
  const [low, high] = [ticks[0], ticks[ticks.length - 1]];
  const y = (/** @type {number} */ value) => HEIGHT * (1 - (value - low) / (high - low));
  const text = (/** @type {string | null} */ value) => (value === null ? NONE : format(value));

  const cursor = svg("rect", { class: "cursor", width: `${100 / labels.length}%`, height: HEIGHT });
  const marks = kind === "line" ? line(spec, y) : bars(spec, y);
  const picture = svg("svg", { height: HEIGHT + 24, "aria-hidden": "true" }, cursor, axes(labels, ticks, y), marks);
  // A slider is what a screen reader lets the arrow keys reach, and it speaks each value.
  const slider = { role: "slider", tabindex: 0, "aria-label": title, "aria-valuemin": 0, "aria-valuemax": last };
  const plot = h("div", { class: `plot ${kind === "line" ? "wide-axis" : ""}`, ...slider }, picture);
  const readout = h("div", { class: "readout", "aria-hidden": "true" });

  let place = last;
  /** @param {number} to */
  function read(to) {
    place = Math.max(0, Math.min(last, to));
    cursor.setAttribute("x", `${(place / labels.length) * 100}%`);
    const values = series.map(({ name, color, values }) => ({ name, color, value: text(values[place]) }));
    plot.ariaValueNow = String(place);
    plot.ariaValueText = `${labels[place]}: ${values.map(({ name, value }) => `${name} ${value}`).join(", ")}`;
    const keys = values.map(({ name, color, value }) => h("span", { class: `key ${color}` }, `${name} `, h("b", {}, value)));
    readout.replaceChildren(...nodes([h("span", {}, labels[place]), keys]));
  }
  read(last);

  /** @param {PointerEvent} event */
  function point(event) {
    const { left, width } = picture.getBoundingClientRect();
    read(Math.floor(((event.clientX - left) / width) * labels.length));
  }
  plot.addEventListener("pointermove", point);
  plot.addEventListener("pointerdown", point);
  plot.addEventListener("pointerleave", () => plot === document.activeElement || read(last));
  plot.addEventListener("focus", () => {
    const was = labels.indexOf(places.get(title) ?? "");
    if (was >= 0 && place === last) read(was);
  });
  plot.addEventListener("keydown", (event) => {
    const to = { ArrowLeft: place - 1, ArrowDown: place - 1, ArrowRight: place + 1, ArrowUp: place + 1, Home: 0, End: last }[event.key];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    read(to);
    places.set(title, labels[place]);
  });

  /** @type {[string, (at: number) => string, "number"][]} */
  const columns = series.map(({ name, values }) => [name, (at) => text(values[at]), "number"]);
  const rows = table([...labels.keys()].reverse(), [["When", (at) => labels[at]], ...columns]);
  // Its cells are short enough to stay side by side.
  rows.classList.remove("stacks");
  return h("div", { class: "chart" }, readout, plot, h("details", {}, h("summary", {}, "Show as a table"), rows));
}
