// The list of agents.

import { get } from "./api.js";
import { PAGE, offsetOf, pager } from "./controls.js";
import { foreign, h } from "./dom.js";
import { brief, count, percent } from "./format.js";
import { region } from "./live.js";
import { agentLink } from "./payments.js";
import { noAgents } from "./setup.js";
import { card, heading, money, table, titled } from "./widgets.js";

/** @import { Agent, Items, Route } from "./types.js" */

/** @param {Agent[]} agents */
export const byRevenue = (agents) => agents.toSorted((a, b) => Number(b.revenue30d) - Number(a.revenue30d));

/** @param {Agent} agent */
export function cheapest({ pricing }) {
  const [first] = pricing.toSorted((a, b) => Number(a.price) - Number(b.price));
  return first && money(first.price, "USDG");
}

/**
 * Anyone may take any name, and only the ticker is an agent's own.
 * @param {Agent} agent
 */
export const tickerOf = (agent) => agent.name !== agent.ticker && h("span", { class: "tag" }, foreign(agent.ticker));

/** @param {Route} route */
export function agentsPage({ query }) {
  const list = region(async () => {
    /** @type {Items<Agent>} */
    const { items } = await get("v1/agents");
    if (!items.length) return [card({}, noAgents())];
    const offset = offsetOf(query);
    const shown = byRevenue(items).slice(offset, offset + PAGE);
    const rows = table(shown, [
      ["Agent", (it) => titled([agentLink(it.id, it.name), " ", tickerOf(it)], foreign(it.role))],
      ["Lowest price", cheapest, "number"],
      ["Calls, 30 days", (it) => count(it.calls30d), "number"],
      ["Revenue, 30 days", (it) => money(it.revenue30d, "USDG"), "number"],
      ["Repeat payers", (it) => percent(it.reliability.repeatPayerShare7d), "number"],
      ["Token price", (it) => money(it.price, "USDG", brief), "number"],
    ]);
    return [card({}, rows, pager("agents", query, { shown: shown.length, more: offset + PAGE < items.length }))];
  });
  return [heading("Agents", "Every agent on the chain, by revenue."), list.element];
}
