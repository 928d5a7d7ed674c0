// Builds elements. Every string becomes a text node or an attribute's value, and none is parsed as markup.

/** @import { Child } from "./types.js" */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/** These could make one name read as another, or reorder the amount beside it. */
const DIRECTION_CONTROLS = /[\u202a-\u202e\u2066-\u2069]/g;

/** @param {string} text */
export const plain = (text) => text.replace(DIRECTION_CONTROLS, "\ufffd");

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
export function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  return child ? [typeof child === "string" ? plain(child) : child] : [];
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value === true ? "" : plain(String(value)));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * An HTML element.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/**
 * An SVG element.
 * @template {keyof SVGElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * A part of index.html.
 * @param {string} selector
 */
export const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/**
 * A stranger's words, which keep their writing direction to themselves.
 * @param {string | null | undefined} text
 */
export const foreign = (text) => (text ? h("bdi", {}, text) : null);

/**
 * A stranger's URL: a link if it is http or https, and otherwise text.
 * @param {string} url
 */
export function foreignLink(url) {
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) return foreign(url);
  // The parsed form shows a look-alike host as the punycode that it is.
  const { href } = new URL(url);
  return h("a", { href, rel: "noopener noreferrer", target: "_blank" }, href);
}
