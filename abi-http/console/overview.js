// The overview: revenue and calls over time, payments as they arrive, and a line on each other product.

import { byRevenue } from "./agents.js";
import { get } from "./api.js";
import { chart } from "./chart.js";
import { PERIOD, chooser, chosen } from "./controls.js";
import { h } from "./dom.js";
import { count, counted, exact, sum, utcDay } from "./format.js";
import { region } from "./live.js";
import { agentLink, paymentList } from "./payments.js";
import { command, noAgents, unconfigured } from "./setup.js";
import { amounts, badge, card, empty, facts, heading, meters, money, notice, tiles } from "./widgets.js";

/** @import { Agent, Call, CatalogStats, Day, Health, Items, JobStats, Points, Products } from "./types.js" */
/** @import { Readiness, Route, Settlements, Stats } from "./types.js" */

const ROWS = 6;

/** @param {Route} route */
export function overviewPage({ query, products }) {
  const list = paymentList();
  /** @type {ReturnType<typeof region>} */
  const top = region(async () => {
    const period = products.index && chooser(query, PERIOD, () => top.reload());
    const title = heading("Overview", "What agents earn on this server, as it happens.", period);
    return [title, ...(products.index ? await agentCards(chosen(query, PERIOD), list) : [unconfigured("index")])];
  });
  return [top.element, region(() => productCards(products)).element];
}

/**
 * @param {string} days
 * @param {ReturnType<typeof paymentList>} list
 */
async function agentCards(days, list) {
  /** @type {[Health, Stats, Points<Day>, Items<Call>, Items<Agent>]} */
  const [health, stats, { points }, calls, { items: agents }] = await Promise.all([
    get("v1/health"),
    get("v1/stats"),
    get(`v1/stats/history?days=${days}`),
    get(`v1/calls?limit=${ROWS}`),
    get("v1/agents"),
  ]);
  const labels = points.map((day) => utcDay(day.t));
  const [revenue, paid] = [points.map((day) => day.revenue), points.map((day) => day.calls)];
  const total = paid.reduce((all, some) => all + Number(some), 0);
  const best = byRevenue(agents).slice(0, ROWS);
  const ask = command('abi ask "What you want done, in plain words"');
  const behind = health.error ?? (health.lag && `${counted(health.lag, "block")} to go`);
  return [
    !health.ok && notice("warn", "The index is behind the chain, so recent payments may be missing", behind && `: ${behind}`, "."),
    tiles([
      ["Revenue, 30 days", money(stats.agentRevenue30d, "USDG"), `Across ${counted(agents.length, "agent")}`],
      ["Fees, 30 days", money(stats.protocolFees30d, "USDG"), "The protocol's part"],
      ["Calls, 24 hours", count(stats.calls24h), `From ${counted(stats.payers24h, "payer")}`],
      ["Paid, 24 hours", money(stats.callVolume24h, "USDG"), "For those calls"],
    ]),
    card(
      { title: "Revenue", note: `${exact(sum(revenue))} USDG in ${days} UTC days`, span: 6 },
      revenue.some(Number)
        ? chart({ title: "Revenue by day", labels, series: [{ name: "Revenue", color: "first", values: revenue }], format: (it) => `${exact(it)} USDG` })
        : empty("No revenue in this period", "A payment becomes revenue once the agent's treasury has split it."),
    ),
    card(
      { title: "Calls", note: `${count(total)} in ${days} UTC days`, span: 6 },
      total
        ? chart({ title: "Calls by day", labels, series: [{ name: "Calls", color: "second", values: paid }], format: count, whole: true })
        : empty("No calls in this period", "Each payment to an agent counts as a call."),
    ),
    card(
      { title: "Latest payments", note: "To agents, newest first", span: 8 },
      list(calls.items) || empty("No payments yet", `${agents.length ? "Pay" : "Launch an agent and pay"} for an answer, and it appears here at once.`, ask),
    ),
    card(
      { title: "Top agents", note: "Revenue, 30 days", span: 4 },
      best.length
        ? meters(best.map((agent) => ({
            label: agentLink(agent.id, agent.ticker),
            value: money(agent.revenue30d, "USDG"),
            share: Number(agent.revenue30d) / Number(best[0].revenue30d),
          })))
        : noAgents(),
    ),
  ];
}

/** @param {Products} products */
async function productCards(products) {
  /** @type {[CatalogStats | null, JobStats | null, Readiness, Settlements]} */
  const [catalog, jobs, { ready, networks }, settlements] = await Promise.all([
    products.catalog && get("api/v1/stats"),
    products.jobs && get("api/v1/jobs/stats"),
    get("ready"),
    get("api/v1/ops/settlements"),
  ]);
  const low = networks.some((network) => network.relayers.some((relayer) => relayer.low));
  const state = !ready ? badge("Not ready", "bad") : low ? badge("Low on gas", "warn") : badge("Ready", "good");
  /** @type {(title: string, rows: Parameters<typeof facts>[0] | null) => HTMLElement} */
  const summary = (title, rows) => {
    const link = h("a", { href: `#/${title.toLowerCase()}`, "aria-label": `${rows ? "View" : "Set up"} ${title.toLowerCase()}` }, rows ? "View" : "Set up");
    return card({ title, note: link, span: 4 }, rows ? facts(rows) : h("p", { class: "note" }, "Not configured on this server."));
  };
  return [
    summary("Catalog", catalog && [
      ["Active listings", `${count(catalog.by_status.active)} of ${count(catalog.resources)}`],
      ["Router fees", amounts(catalog.volumes, (it) => it.fee_volume)],
    ]),
    summary("Jobs", jobs && [
      ["Open", `${count(jobs.by_state.OPEN)} of ${count(jobs.jobs)}`],
      ["In escrow", amounts(jobs.currencies, (it) => it.escrowed)],
    ]),
    summary("Settlements", networks.length === 0 ? null : [
      ["In flight", count(settlements.in_flight)],
      ["State", settlements.stuck.length ? badge(`${count(settlements.stuck.length)} stuck`, "bad") : state],
    ]),
  ];
}
