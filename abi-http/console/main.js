// Shows the page that the URL's hash names.

import { agentPage } from "./agent.js";
import { agentsPage } from "./agents.js";
import { readProducts } from "./api.js";
import { catalogPage } from "./catalog.js";
import { h, nodes, part } from "./dom.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { follow, leavePage, region } from "./live.js";
import { overviewPage } from "./overview.js";
import { resourcePage } from "./resource.js";
import { settlementsPage } from "./settlements.js";
import { unconfigured } from "./setup.js";
import "./theme.js";
import { card, empty, heading } from "./widgets.js";

/** @import { Child, Products, Route } from "./types.js" */
/** @typedef {(route: Route) => Child} Page */

/** @type {Map<string, { title: string, list: Page, detail?: Page, needs?: "index" | "catalog" | "jobs" }>} */
const SECTIONS = new Map([
  ["", { title: "Overview", list: overviewPage }],
  ["agents", { title: "Agents", list: agentsPage, detail: agentPage, needs: "index" }],
  ["catalog", { title: "Catalog", list: catalogPage, detail: resourcePage, needs: "catalog" }],
  ["jobs", { title: "Jobs", list: jobsPage, detail: jobPage, needs: "jobs" }],
  ["settlements", { title: "Settlements", list: settlementsPage }],
]);

/** An id goes into the path of a request, so it may hold no dot or slash. */
const HASH = /^#?\/?(\w*)(?:\/([\w-]+))?\/?(?:\?(.*))?$/;

const main = part("main");

/** @param {Products} products */
function show(products) {
  const [, name, id = "", query] = location.hash.match(HASH) ?? [];
  const section = SECTIONS.get(name);
  const page = id ? section?.detail : section?.list;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${name}` ? "page" : null;
  }
  leavePage();
  document.title = `${section?.title ?? "No such page"} · abi console`;

  /** @type {Child} */
  let content;
  if (!section || !page) {
    const home = h("a", { href: "#/" }, "Go to the overview");
    content = [heading("No such page"), card({}, empty("There is nothing at this address", home))];
  } else if (section.needs && !products[section.needs]) {
    content = [heading(section.title), unconfigured(section.needs)];
  } else {
    content = page({ id, query: new URLSearchParams(query), products });
  }
  main.replaceChildren(...nodes(content));
}

// As a region, this is tried again until the server answers.
const start = region(async () => {
  const products = await readProducts();
  addEventListener("hashchange", () => {
    show(products);
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  });
  show(products);
  follow(products.index);
  return [];
});
main.replaceChildren(start.element);
part("#skip").addEventListener("click", () => main.focus());
