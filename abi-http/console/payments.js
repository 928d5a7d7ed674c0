// The list of the latest paid calls.

import { foreign, h } from "./dom.js";
import { money, shortId, time } from "./widgets.js";

/** @import { Call } from "./types.js" */

/**
 * @param {string} id
 * @param {string | null} name
 */
export const agentLink = (id, name) => h("a", { href: `#/agents/${id}` }, foreign(name || `Agent ${id}`));

/** One transaction may hold several calls. */
const keyOf = (/** @type {Call} */ call) => `${call.tx} ${call.payer} ${call.agentId}`;

/** Gives a function that draws the list, and lights up what has arrived since it last did. */
export function paymentList() {
  /** @type {Set<string> | undefined} */
  let known;
  return (/** @type {Call[]} */ calls) => {
    const rows = calls.map((call) =>
      h(
        "li",
        { class: known && !known.has(keyOf(call)) && "fresh" },
        h("span", { class: "what" }, agentLink(call.agentId, call.ticker), " ", h("span", { class: "note" }, foreign(call.skill))),
        h("span", { class: "who note" }, "from ", call.payerAgentId ? agentLink(call.payerAgentId, call.payerTicker) : shortId(call.payer)),
        h("span", { class: "tx note" }, "tx ", shortId(call.tx)),
        h("span", { class: "when note" }, time(call.t)),
        money(call.amount, "USDG"),
      ),
    );
    known = new Set(calls.map(keyOf));
    return rows.length > 0 && h("ol", { class: "payments" }, rows);
  };
}
