// Payments in flight or gone wrong, and the gas that the relayers have left.

import { get, metricByNetwork } from "./api.js";
import { h } from "./dom.js";
import { brief, count, fromAtomic, words } from "./format.js";
import { region } from "./live.js";
import { unconfigured } from "./setup.js";
import { badge, card, empty, facts, heading, money, notice, shortId, status, table, tiles, time, titled, wholeId } from "./widgets.js";

/** @import { Chain, Currency, Products, Readiness, Route, Settlement, Settlements, Supported } from "./types.js" */

/** The API does not name a chain's coin. On these it is ether. */
const ETHER_CHAINS = ["1", "10", "4663", "8453", "42161", "46630", "84532", "11155111"].map((id) => `eip155:${id}`);
const [WEI_DECIMALS, GWEI_DECIMALS] = [18, 9];

/** @param {Route} route */
export function settlementsPage({ products }) {
  /** @type {Currency[] | undefined} */
  let currencies;

  const payments = region(async () => {
    /** @type {Settlements} */
    const { in_flight, pending, stuck, reversed, refunds_owed_tx: owed } = await get("api/v1/ops/settlements");
    if (pending.length + stuck.length + reversed.length) currencies ??= await currenciesOf(products);
    const list = (/** @type {Settlement[]} */ rows) => settlementTable(rows, currencies ?? []);
    return [
      tiles([
        ["In flight", count(in_flight), "Reserved, queued or sent"],
        ["Stuck", count(stuck.length), "No outcome in ten minutes"],
        ["Reversed", count(reversed.length), "Paid, then lost to a reorg"],
        ["Refunds owed", count(owed.length), "Router fees to send back"],
      ]),
      stuck.length > 0 && card({ title: "Stuck" }, list(stuck)),
      card(
        { title: "In flight", note: pending.length > 0 && "Oldest first" },
        pending.length ? list(pending) : empty("Nothing is on its way", "A payment is here from when it is accepted until a block proves it."),
      ),
      reversed.length > 0 && card({ title: "Reversed", note: "Their sellers were told of money that is gone" }, list(reversed)),
      owed.length > 0 && card({ title: "Refunds owed" }, table(owed, [["The fee's transaction", wholeId]])),
    ];
  });

  // On its own, since it still answers when the database does not.
  const networks = region(async () => {
    /** @type {[Readiness, Map<string, string>]} */
    const [ready, spent] = await Promise.all([get("ready"), metricByNetwork("abi_gas_spent_today_gwei")]);
    return [
      !ready.database && notice("bad", "The database does not answer, so no payment is taken."),
      ready.scanner === false && notice("bad", "The catalog's scanner cannot read the listings."),
      ...ready.networks.map((chain) => networkCard(chain, spent.get(chain.network))),
      ready.networks.length === 0 && unconfigured("payments"),
    ];
  });
  return [heading("Settlements", "Payments on their way to a chain, and the gas that takes them there."), payments.element, networks.element];
}

/**
 * The names that buyers use come first, and then the tokens' own.
 * @param {Products} products
 * @returns {Promise<Currency[]>}
 */
async function currenciesOf({ catalog, jobs }) {
  /** @type {Supported} */
  const { kinds } = await get("v1/x402/supported");
  const tokens = kinds.flatMap(({ network, extra }) =>
    (extra?.assets ?? []).map((it) => ({ network, asset: it.name, asset_address: it.asset, decimals: Number(it.decimals) })),
  );
  return [...(catalog?.payment_lanes ?? []), ...(jobs?.currencies ?? []), ...tokens];
}

/**
 * @param {Settlement[]} rows
 * @param {Currency[]} currencies
 */
function settlementTable(rows, currencies) {
  /** @param {Settlement} payment */
  function amountOf({ amount, asset, network }) {
    const known = currencies.find((it) => it.network === network && it.asset_address.toLowerCase() === asset.toLowerCase());
    return known ? money(fromAtomic(amount, known.decimals), known.asset) : [`${count(amount)} atomic units of `, shortId(asset)];
  }
  return table(rows, [
    ["Accepted", (it) => titled(time(it.acceptedAt), it.network)],
    ["Status", (it) => titled(status(it.status), it.reason && words(it.reason))],
    ["From", (it) => shortId(it.payer)],
    ["To", (it) => shortId(it.payTo)],
    ["Transaction", (it) => shortId(it.transaction)],
    ["Amount", amountOf, "number"],
  ]);
}

/**
 * @param {Chain} chain
 * @param {string | undefined} spentGwei
 */
function networkCard({ network, height, problem, relayers }, spentGwei) {
  const coin = ETHER_CHAINS.includes(network) ? "ETH" : "coin";
  const gas = (/** @type {string} */ atomic) =>
    network.startsWith("eip155:") ? money(fromAtomic(atomic, WEI_DECIMALS), coin, brief) : `${count(atomic)} atomic units`;
  return card(
    { title: network, note: problem ? badge("Takes no payments", "bad") : badge("Taking payments", "good"), span: 6 },
    problem && notice("bad", problem),
    facts([
      ["Height", count(height)],
      ["Gas spent today, UTC", relayers.length > 0 && spentGwei && money(fromAtomic(spentGwei, GWEI_DECIMALS), coin, brief)],
    ]),
    relayers.length
      ? table(relayers, [
          ["Relayer", (it) => [shortId(it.address), " ", it.low && badge("Low: fund it", "warn")]],
          ["Gas left", (it) => gas(it.balance), "number"],
        ])
      : h("p", { class: "prose note" }, "This network has no relayers, so there is no gas to watch."),
  );
}
