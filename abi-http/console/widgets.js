// The parts that pages are made of.

import { Failure } from "./api.js";
import { h, plain, svg } from "./dom.js";
import { NONE, exact, inFull, second, words } from "./format.js";

/** @import { Child } from "./types.js" */
/** @typedef {"good" | "warn" | "bad" | "info" | ""} Tone */

/**
 * @param {string} title
 * @param {Child} [lead]
 * @param {Child} [aside]
 */
export const heading = (title, lead, aside) =>
  h("header", { class: "heading" }, h("div", {}, h("h1", {}, h("bdi", {}, title)), lead && h("p", {}, lead)), aside);

/**
 * The heading of one agent, listing or job, which names the tab too.
 * @param {{ section: string, title: string, lead?: Child, aside?: Child }} parts
 */
export function detailHeading({ section, title, lead, aside }) {
  const header = heading(title, lead, aside);
  header.firstElementChild?.prepend(h("a", { class: "back", href: `#/${section}` }, words(section)));
  if (location.hash.startsWith(`#/${section}/`)) document.title = `${plain(title)} · abi console`;
  return header;
}

/**
 * @param {{ title?: string, note?: Child, span?: 4 | 6 | 8 | 12 }} options `span` is in twelfths of the page.
 * @param {Child[]} children
 */
export const card = ({ title, note, span = 12 }, ...children) =>
  h(
    "section",
    { class: `card span-${span}`, "aria-label": title },
    title && h("header", {}, h("h2", {}, title), note && h("span", { class: "note" }, note)),
    children,
  );

/** @param {[label: string, value: Child, note?: Child][]} figures */
export const tiles = (figures) =>
  h("dl", { class: "tiles" }, figures.map(([label, value, note]) =>
    h("div", {}, h("dt", {}, label), h("dd", { class: "figure" }, value), note && h("dd", { class: "note" }, note)),
  ));

/** @param {[label: string, value: Child][]} rows Those with no value are left out. */
export const facts = (rows) =>
  h("dl", { class: "facts" }, rows.map(([label, value]) => value && h("div", {}, h("dt", {}, label), h("dd", {}, value))));

/**
 * In a narrow card, each row of three or more cells becomes a block of labelled values.
 * @template T
 * @param {T[]} rows
 * @param {[label: string, cell: (row: T) => Child, kind?: "number"][]} columns
 */
export const table = (rows, columns) =>
  h(
    "table",
    { class: columns.length > 2 && "stacks" },
    h("thead", {}, h("tr", {}, columns.map(([label, , kind]) => h("th", { scope: "col", class: kind }, label)))),
    h("tbody", {}, rows.map((row) =>
      h("tr", {}, columns.map(([label, cell, kind]) => h("td", { class: kind, "data-label": label }, cell(row) || NONE))),
    )),
  );

/**
 * A name, over a line that says more.
 * @param {Child} name
 * @param {Child} more
 */
export const titled = (name, more) => [h("div", { class: "name" }, name), more && h("div", { class: "note clamp" }, more)];

/**
 * @param {string} amount
 * @param {string} currency
 */
export const money = (amount, currency, format = exact) =>
  h("span", { class: "money", title: format !== exact && exact(amount) }, format(amount), " ", h("small", {}, currency));

/**
 * One line for each currency, since they do not add up.
 * @template {{ asset: string }} T
 * @param {T[]} currencies
 * @param {(currency: T) => string} amountOf
 */
export const amounts = (currencies, amountOf) =>
  currencies.length ? currencies.map((it) => h("div", {}, money(amountOf(it), it.asset))) : NONE;

/**
 * An address, hash or id of any chain. Its middle is only hidden, so that a copy has all of it.
 * @param {string | null | undefined} id
 */
export function shortId(id) {
  if (!id || id.length <= 16) return wholeId(id);
  const middle = h("span", { class: "unseen" }, id.slice(8, -6));
  return h("code", { class: "id short", title: id }, h("span", {}, id.slice(0, 8)), middle, id.slice(-6));
}

/** @param {string | null | undefined} id */
export const wholeId = (id) => (id ? h("code", { class: "id" }, id) : null);

/** @param {string | number} seconds */
export const time = (seconds, format = second) => h("time", { title: inFull(seconds) }, format(seconds));

/**
 * @param {string} text
 * @param {Tone} [tone]
 */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @type {[Tone, string[]][]} */
const TONES = [
  ["good", ["active", "ok", "paid", "settled"]],
  ["info", ["open", "claimed", "submitted", "settling", "pending", "reserved"]],
  ["warn", ["degraded", "invalid", "owed", "disputed", "refunding", "awaiting_payment"]],
  ["bad", ["offline", "invalid_x402", "down", "reversed", "failed", "stuck"]],
];

/** @param {string} code The state of a listing, scan, job or payment. */
export const status = (code) =>
  badge(code === "ok" ? "OK" : words(code), TONES.find(([, codes]) => codes.includes(code.toLowerCase()))?.[0]);

/** @param {number} share From 0 to 1. The figure itself must stand beside it. */
export const meter = (share, color = "first") =>
  svg(
    "svg",
    { class: "meter", "aria-hidden": "true" },
    svg("rect", { class: "track", width: "100%", height: "100%", rx: 3 }),
    svg("rect", { class: color, width: `${(share || 0) * 100}%`, height: "100%", rx: 3 }),
  );

/** @param {{ label: Child, value: Child, share: number, note?: Child, color?: string }[]} rows */
export const meters = (rows) =>
  h("ul", { class: "meters" }, rows.map(({ label, value, share, note, color }) =>
    h("li", {}, h("span", {}, label), h("span", {}, value), meter(share, color), note && h("span", { class: "note" }, note)),
  ));

/**
 * @param {string} title
 * @param {Child} advice
 * @param {string} [command] What would fill the gap.
 */
export const empty = (title, advice, command) =>
  h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, advice), command && h("pre", {}, command));

/**
 * @param {Tone} tone
 * @param {Child[]} text
 */
export const notice = (tone, ...text) => h("p", { class: `notice ${tone}` }, text);

/** @param {Error} error */
export function failed(error) {
  if (!(error instanceof Failure)) console.error(error);
  const cause = `${error.message.charAt(0).toUpperCase()}${error.message.slice(1)}.`;
  if (error instanceof Failure && error.status === 404) {
    return card({}, empty("Not found", [cause, " ", h("a", { href: "#/" }, "Go to the overview")]));
  }
  return card({}, empty("This could not be loaded", `${cause} The console keeps trying.`));
}
