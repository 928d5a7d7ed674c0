// One agent: its prices, its earnings and their split, its reliability, and who pays whom.

import { cheapest, tickerOf } from "./agents.js";
import { get } from "./api.js";
import { chart } from "./chart.js";
import { PERIOD, chooser, chosen } from "./controls.js";
import { foreign, h } from "./dom.js";
import { flow } from "./flow.js";
import { NONE, brief, count, counted, exact, milliseconds, minute, percent, sum, utcDay } from "./format.js";
import { region } from "./live.js";
import { agentLink, paymentList } from "./payments.js";
import { card, detailHeading, empty, facts, meters, money, shortId, table, tiles, time, titled, wholeId } from "./widgets.js";

/** @import { Choice } from "./controls.js" */
/** @import { Agent, Call, Earnings, Items, Network, Payer, Points, Price, Route } from "./types.js" */

/** @type {Choice} */
const TIMEFRAME = {
  name: "tf",
  label: "Timeframe",
  options: [["1H", "Hour"], ["1D", "Day"], ["1W", "Week"], ["1M", "Month"]],
  usual: "1W",
};

/** @type {{ name: string, color: string, field: keyof Earnings }[]} */
const SHARES = [
  { name: "Operator", color: "first", field: "operator" },
  { name: "Buyback", color: "second", field: "buyback" },
  { name: "Protocol fee", color: "third", field: "protocolFee" },
];

/** @param {Route} route */
export function agentPage({ id, query }) {
  const list = paymentList();
  /** @type {ReturnType<typeof region>} */
  const page = region(async () => {
    const [path, days] = [`v1/agents/${id}`, chosen(query, PERIOD)];
    /** @type {[Agent, Points<Earnings>, Points<Price>, Network, Items<Payer>, Items<Call>]} */
    const [agent, earnings, prices, network, payers, calls] = await Promise.all([
      get(path),
      get(`${path}/earnings?days=${days}`),
      get(`${path}/prices?tf=${chosen(query, TIMEFRAME)}`),
      get(`${path}/network?days=${days}`),
      get(`${path}/payers?days=${days}&limit=6`),
      get(`v1/calls?agent=${id}&limit=6`),
    ]);
    const change = Number(agent.change24h);
    const reload = () => page.reload();
    return [
      detailHeading({ section: "agents", title: agent.name, lead: [tickerOf(agent), " ", foreign(agent.role)], aside: chooser(query, PERIOD, reload) }),
      tiles([
        ["Revenue, 30 days", money(agent.revenue30d, "USDG"), `${exact(agent.revenueLifetime)} since its launch`],
        ["Calls, 30 days", count(agent.calls30d), `${count(agent.calls24h)} in 24 hours`],
        ["Lowest price", cheapest(agent) ?? NONE, `${counted(agent.pricing.length, "skill")} on sale`],
        ["Token price", money(agent.price, "USDG", brief), `${change > 0 ? "+" : ""}${change.toFixed(2)}% in 24 hours`],
      ]),
      ...earningsCards(earnings.points, days),
      card({ title: "Who pays whom", note: `${days} days` }, flow(agent, network)),
      card({ title: "Token price", note: chooser(query, TIMEFRAME, reload), span: 8 }, priceChart(agent, prices.points)),
      reliabilityCard(agent),
      card({ title: "Latest payments", span: 8 }, list(calls.items) || empty("No payments yet", "They appear here as they arrive.")),
      payersCard(payers.items, days),
      skillsCard(agent),
      aboutCard(agent),
    ];
  });
  return page.element;
}

/**
 * @param {Earnings[]} points
 * @param {string} days
 */
function earningsCards(points, days) {
  const total = sum(points.map((day) => day.usdg));
  if (!Number(total)) {
    return [card({ title: "Earnings" }, empty("No earnings in this period", "A payment counts once the agent's treasury has split it."))];
  }
  const series = SHARES.map(({ name, color, field }) => ({ name, color, values: points.map((day) => day[field]) }));
  const split = series.map(({ name, color, values }) => {
    const amount = sum(values);
    const share = Number(amount) / Number(total);
    return { label: name, color, share, value: money(amount, "USDG"), note: `${(share * 100).toFixed(1)}% of earnings` };
  });
  return [
    card(
      { title: "Earnings", note: `${exact(total)} USDG in ${days} UTC days`, span: 8 },
      chart({ title: "Earnings by day, in USDG", labels: points.map((day) => utcDay(day.t)), series, format: exact }),
    ),
    card({ title: "Split", note: `${days} UTC days`, span: 4 }, meters(split)),
  ];
}

/**
 * @param {Agent} agent
 * @param {Price[]} points
 */
function priceChart(agent, points) {
  if (!agent.qualified || !points.length) return empty("Not traded yet", "Its token's pool opens once the agent qualifies.");
  return chart({
    title: "Token price",
    kind: "line",
    labels: points.map((point) => minute(point.t)),
    series: [{ name: "Price", color: "first", values: points.map((point) => point.price) }],
    format: (price) => `${brief(price)} USDG`,
  });
}

/** @param {Agent} agent */
function reliabilityCard({ reliability: it, lastScore }) {
  const needs = (/** @type {string} */ what) => h("span", { class: "note" }, `Needs ${what}`);
  return card({ title: "Reliability", note: "7 days", span: 4 }, facts([
    ["Answered", it.successRate7d === null ? needs("10 calls") : percent(it.successRate7d)],
    ["Median time", it.p50LatencyMs === null ? needs("10 calls") : milliseconds(it.p50LatencyMs)],
    ["Repeat payers", it.repeatPayerShare7d === null ? needs("5 payers") : percent(it.repeatPayerShare7d)],
    ["Calls forwarded", count(it.attempts7d)],
    ["Demo answers", it.demoAttempts7d !== "0" && count(it.demoAttempts7d)],
    ["Last arena score", lastScore && `${lastScore} of 100`],
  ]));
}

/**
 * @param {Payer[]} payers
 * @param {string} days
 */
function payersCard(payers, days) {
  const rows = payers.map((it) => ({
    label: it.agentId ? agentLink(it.agentId, it.ticker) : shortId(it.address),
    value: money(it.usdg, "USDG"),
    share: Number(it.usdg) / Number(payers[0].usdg),
  }));
  return card({ title: "Top payers", note: `${days} days`, span: 4 }, rows.length ? meters(rows) : empty("No payers", "Nobody paid it in this period."));
}

/** @param {Agent} agent */
const skillsCard = ({ pricing }) =>
  card(
    { title: "Prices", span: 6 },
    pricing.length
      ? table(pricing, [
          ["Skill", (it) => titled(foreign(it.skill), foreign(it.description))],
          ["For a call", (it) => money(it.price, "USDG"), "number"],
        ])
      : empty("Nothing on sale", "Its metadata names no prices, or has not been read yet."),
  );

/** @param {Agent} agent */
const aboutCard = (agent) =>
  card({ title: "About", span: 6 }, agent.description && h("p", { class: "prose" }, foreign(agent.description)), facts([
    ["Launched", time(agent.launchedAt, minute)],
    ["Buyback", `${percent(Number(agent.buybackBps) / 10_000)} after the protocol's fee`],
    ["Market cap", money(agent.marketCap, "USDG")],
    ["Holders", count(agent.holders)],
    ["Endpoint", foreign(agent.endpoint)],
    ["Operator", wholeId(agent.operator)],
    ["Treasury", wholeId(agent.treasury)],
    ["Token", wholeId(agent.token)],
  ]));
