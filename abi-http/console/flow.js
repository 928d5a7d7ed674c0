// Who pays an agent, and whom it pays, as bands whose width is the money.

import { foreign, h, svg } from "./dom.js";
import { counted, sum } from "./format.js";
import { agentLink } from "./payments.js";
import { empty, money } from "./widgets.js";

/** @import { Agent, Child, Network, Partner } from "./types.js" */
/** @typedef {{ name: Child, calls: string | number, usdg: string }} Party */

const NAMED = 6;
const WIDEST = 26;

/**
 * The largest by name, and the rest as one.
 * @param {Partner[]} partners
 * @returns {Party[]}
 */
function parties(partners) {
  const named = partners.slice(0, NAMED).map((it) => ({ ...it, name: agentLink(it.agentId, it.ticker) }));
  const rest = partners.slice(NAMED);
  const calls = rest.reduce((all, it) => all + Number(it.calls), 0);
  return rest.length ? [...named, { name: counted(rest.length, "other agent"), calls, usdg: sum(rest.map((it) => it.usdg)) }] : named;
}

/**
 * @param {Agent} agent
 * @param {Network} network
 */
export function flow(agent, { customers, suppliers, external, self }) {
  const others = [{ ...external, name: counted(external.payers, "outside payer") }, { ...self, name: "Itself" }];
  const incoming = [...others, ...parties(customers)].filter((it) => Number(it.calls) > 0);
  const outgoing = parties(suppliers);
  if (!incoming.length && !outgoing.length) return empty("No payments in this period", "Its customers and suppliers appear here.");
  const most = Math.max(...[...incoming, ...outgoing].map((it) => Number(it.usdg)));

  /** @type {(title: string, side: Party[], none: string) => Node} */
  const list = (title, side, none) =>
    h("div", { class: "side" }, h("h3", {}, title), h("ul", { "aria-label": title }, side.length
      ? side.map((it) => h("li", {}, h("span", {}, it.name, " ", h("span", { class: "note" }, counted(it.calls, "call"))), money(it.usdg, "USDG")))
      : h("li", { class: "note" }, none)));

  // A list's rows share its height evenly, so each band meets its own row.
  /** @type {(side: Party[], color: string, rowsAt: number) => Node} */
  const bands = (side, color, rowsAt) =>
    h("div", { class: "bands" }, svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, side.map((it, at) => {
      const y = ((at + 0.5) / side.length) * 100;
      const width = Math.max(1.5, (Number(it.usdg) / most) * WIDEST);
      return svg("path", { class: color, d: `M${rowsAt},${y} C50,${y} 50,50 ${100 - rowsAt},50`, "stroke-width": width });
    })));

  return h(
    "div",
    { class: "flow" },
    list("Paid by", incoming, "Nobody"),
    bands(incoming, "first", 0),
    h("div", { class: "hub" }, foreign(agent.ticker)),
    bands(outgoing, "second", 100),
    list("Pays", outgoing, "No other agent"),
  );
}
