// Controls that keep their state in the URL, so that a view can be shared, and Back returns to it.

import { h } from "./dom.js";
import { count } from "./format.js";

/**
 * @param {URLSearchParams} query
 * @param {Record<string, string>} changes An empty value removes its parameter.
 */
export function remember(query, changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  const path = location.hash.split("?")[0] || "#/";
  history.replaceState(null, "", query.size ? `${path}?${query}` : path);
}

/** @typedef {{ name: string, label: string, options: [value: string, text: string][], usual: string }} Choice */

/** @type {Choice} */
export const PERIOD = {
  name: "days",
  label: "Period",
  options: [["7", "7 days"], ["30", "30 days"], ["90", "90 days"]],
  usual: "30",
};

/**
 * @param {URLSearchParams} query
 * @param {Choice} choice
 */
export const chosen = (query, { name, options, usual }) => options.find(([value]) => value === query.get(name))?.[0] ?? usual;

/**
 * A row of buttons, of which one is pressed.
 * @param {URLSearchParams} query
 * @param {Choice} choice
 * @param {() => void} changed
 */
export function chooser(query, choice, changed) {
  const buttons = choice.options.map(([value, text]) => {
    const button = h("button", { type: "button", "aria-pressed": String(value === chosen(query, choice)) }, text);
    button.addEventListener("click", () => {
      remember(query, { [choice.name]: value });
      changed();
    });
    return button;
  });
  return h("span", { class: "chooser", role: "group", "aria-label": choice.label }, buttons);
}

export const PAGE = 25;

/** @param {URLSearchParams} query */
export const offsetOf = (query) => Number(query.get("offset")?.match(/^\d{1,6}$/)?.[0] ?? 0);

/**
 * Links to the pages before and after this one.
 * @param {string} section
 * @param {URLSearchParams} query
 * @param {{ shown: number, more: boolean }} page
 */
export function pager(section, query, { shown, more }) {
  const offset = offsetOf(query);
  if (!offset && !more) return null;
  /** @type {(text: string, to: number) => Node} */
  const link = (text, to) => {
    const there = new URLSearchParams(query);
    there.set("offset", String(to));
    return h("a", { class: "button", href: `#/${section}?${there}` }, text);
  };
  const range = h("span", { class: "note" }, shown > 0 && `${count(offset + 1)} to ${count(offset + shown)}`);
  return h("div", { class: "pager" }, range, offset > 0 && link("Previous", Math.max(0, offset - PAGE)), more && link("Next", offset + PAGE));
}

/**
 * A form that is handled here, and never sent.
 * @param {string} label
 * @param {Node[]} fields
 * @param {(values: Record<string, string>) => void} submitted
 */
export function searchForm(label, fields, submitted) {
  const form = h("form", { class: "toolbar", role: "search", "aria-label": label }, fields);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submitted(Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()])));
  });
  return form;
}
