// The catalog, and its search.

import { get } from "./api.js";
import { PAGE, offsetOf, pager, remember, searchForm } from "./controls.js";
import { foreign, h } from "./dom.js";
import { count, counted, milliseconds, percent, words } from "./format.js";
import { region } from "./live.js";
import { command } from "./setup.js";
import { amounts, card, empty, heading, meter, money, status, table, tiles, titled } from "./widgets.js";

/** @import { CatalogStats, Categories, Resource, Resources, Route } from "./types.js" */

const FILTERS = ["q", "category", "sort", "online"];
const SORTS = [["", "Best first"], ["score", "Highest score"], ["price", "Cheapest"], ["latency", "Fastest"], ["newest", "Newest"]];
const TYPING_MS = 250;

/** @param {Resource} resource */
export const priceOf = ({ pricing }) => (pricing.asset ? money(pricing.total_price, pricing.asset) : "Free");

/** @param {Route} route */
export function catalogPage({ query }) {
  const totals = region(async () => {
    /** @type {CatalogStats} */
    const { resources, by_status, volumes } = await get("api/v1/stats");
    return [tiles([
      ["Listings", count(resources), "In the catalog"],
      ["Active", count(by_status.active), "Their last scan worked"],
      ["Purchases", amounts(volumes, (it) => it.seller_volume), "Not counting routed calls"],
      ["Router fees", amounts(volumes, (it) => it.fee_volume), "On purchases and routed calls"],
    ])];
  });
  const found = h("span", { class: "unseen", role: "status" });
  const results = region(() => resultCards(query, found));
  const title = heading("Catalog", "x402 APIs that anyone has listed, scored by the scanner.");
  return [title, totals.element, filters(query, () => results.reload()), results.element, found];
}

/**
 * @param {URLSearchParams} query
 * @param {() => void} changed
 */
function filters(query, changed) {
  /** @type {(name: string, options: string[][]) => Node[]} */
  const optionsOf = (name, options) => options.map(([value, text]) => h("option", { value, selected: query.get(name) === value }, text));
  const text = h("input", { type: "search", name: "q", value: query.get("q"), placeholder: "Search, such as “count words”", "aria-label": "Search the catalog" });
  const category = h("select", { name: "category", "aria-label": "Category" }, optionsOf("category", [["", "All categories"]]));
  const sort = h("select", { name: "sort", "aria-label": "Order" }, optionsOf("sort", SORTS));
  const online = h("input", { type: "checkbox", name: "online", value: "true", checked: query.get("online") === "true" });

  /** @type {Promise<Categories>} */ (get("api/v1/categories")).then(
    ({ categories }) => category.append(...optionsOf("category", categories.map((it) => [it.category, `${words(it.category)} (${count(it.count)})`]))),
    // The results say what is wrong, and the search works without categories.
    () => {},
  );

  const form = searchForm("Catalog", [text, category, sort, h("label", {}, online, "Active only")], (values) => {
    remember(query, { online: "", offset: "", ...values });
    changed();
  });
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let pause;
  form.addEventListener("input", (event) => {
    clearTimeout(pause);
    pause = setTimeout(() => form.isConnected && form.requestSubmit(), event.target === text ? TYPING_MS : 0);
  });
  return form;
}

/**
 * @param {URLSearchParams} query
 * @param {HTMLElement} found Tells a screen reader how many there are.
 */
async function resultCards(query, found) {
  const given = [...query].filter(([name]) => FILTERS.includes(name));
  const search = new URLSearchParams([...given, ["limit", String(PAGE)], ["offset", String(offsetOf(query))]]);
  /** @type {Resources} */
  const { resources, pagination } = await get(`api/v1/resources?${search}`);
  const total = counted(pagination.total, "listing");
  if (found.textContent !== total) found.textContent = total;

  if (!resources.length) {
    const list = command('abi list https://api.example/tides --name "Tide tables" --price 0.02 --payout-address ADDRESS');
    const narrowed = pagination.offset > 0 || given.some(([name]) => name !== "sort");
    return [card({}, narrowed
      ? empty("Nothing matches", ["Try other words, or ", h("a", { href: "#/catalog" }, "clear the search"), "."])
      : empty("Nothing is listed yet", "Anyone may list an x402 API. It is scanned at once.", list))];
  }
  const rows = table(resources, [
    ["Listing", (it) => titled(h("a", { href: `#/catalog/${it.resource_id}` }, foreign(it.name)), foreign(it.description))],
    ["Status", (it) => status(it.status)],
    ["Score", ({ x402_score: score }) => score !== null && h("span", { class: "score" }, String(score), meter(score / 100))],
    ["Uptime", (it) => percent(it.uptime_30d), "number"],
    ["Latency", (it) => milliseconds(it.latency_p50_ms), "number"],
    ["Price with fee", priceOf, "number"],
  ]);
  return [card({ title: "Results", note: total }, rows, pager("catalog", query, { shown: resources.length, more: pagination.has_more }))];
}
