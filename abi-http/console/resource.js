// One listing: its terms, how its score adds up, and what the scanner saw.

import { get } from "./api.js";
import { priceOf } from "./catalog.js";
import { chart } from "./chart.js";
import { foreign, foreignLink, h } from "./dom.js";
import { NONE, clock, count, counted, exact, milliseconds, minute, percent, utcDay, words } from "./format.js";
import { region } from "./live.js";
import { card, detailHeading, empty, facts, meters, notice, status, table, tiles, time, wholeId } from "./widgets.js";

/** @import { ResourceDetail, Route, Score } from "./types.js" */

const DAY = 86_400;
const DAYS = 30;

/** @type {Record<string, string>} */
const MEANINGS = {
  uptime: "The share of 30 days' scans that worked",
  latency: "Full marks up to 200 ms, and none from 5 s",
  conformance: "Whether its 402 is valid, and names these terms",
  verified_origin: "Whether its provider has proved control of the origin",
  documentation: "A description, a link, and a schema or example",
};

/** @param {Route} route */
export const resourcePage = ({ id }) =>
  region(async () => {
    /** @type {[ResourceDetail, Score]} */
    const [it, score] = await Promise.all([get(`api/v1/resources/${id}`), get(`api/v1/resources/${id}/score`)]);
    const { asset, seller_price, marketplace_fee } = it.pricing;
    return [
      detailHeading({ section: "catalog", title: it.name, lead: words(it.category), aside: status(it.status) }),
      it.problem !== null && notice("warn", "The last scan found a problem: ", foreign(it.problem)),
      tiles([
        ["X402 Score", score.score === null ? NONE : String(score.score), score.label],
        ["Price with fee", priceOf(it), asset && `${exact(seller_price)} and a fee of ${exact(marketplace_fee)}`],
        ["Uptime, 30 days", percent(it.uptime_30d), counted(it.uptime_observations, "scan")],
        ["Median latency", milliseconds(it.latency_p50_ms), "Of recent scans that worked"],
      ]),
      scoreCard(score),
      aboutCard(it),
      ...scanCards(it),
    ];
  }).element;

/** @param {Score} score */
function scoreCard({ score, components, observations, min_observations }) {
  const parts = components.map(({ name, weight, value }) => ({
    label: words(name),
    value: `${Number((weight * value).toFixed(1))} of ${weight}`,
    share: value,
    note: MEANINGS[name],
  }));
  const early = `A score needs ${min_observations} scans, and this listing has had ${observations}. These parts are known already.`;
  return card({ title: "Score breakdown", note: score !== null && `${score} of 100`, span: 6 }, score === null && h("p", { class: "prose" }, early), meters(parts));
}

/** @param {ResourceDetail} it */
const aboutCard = (it) =>
  card({ title: "About", span: 6 }, it.description && h("p", { class: "prose" }, foreign(it.description)), facts([
    ["Endpoint", wholeId(`${it.method} ${it.endpoint}`)],
    ["Documentation", it.documentation_url && foreignLink(it.documentation_url)],
    ["Tags", it.tags.length > 0 && it.tags.map((tag) => [h("span", { class: "tag" }, foreign(tag)), " "])],
    ["Origin", it.verified ? "Verified" : "Not verified"],
    ["Purchasable", it.purchasable ? "Yes" : ["No: ", foreign(it.not_purchasable_because)]],
    ["Sales", count(it.analytics.transactions)],
    ["Network", it.pricing.network],
    ["Paid to", wholeId(it.payout_address)],
    ["Listed", time(it.created_at, minute)],
    ["Id", wholeId(it.resource_id)],
  ]));

/** @param {ResourceDetail} resource */
function scanCards({ scans, scan_days }) {
  if (!scans.length) return [card({ title: "Scan history" }, empty("Not scanned yet", "The scanner calls each endpoint every few minutes."))];

  // The API leaves out the days that had no scan.
  const newest = scan_days[0]?.day ?? scans[0].at;
  const starts = Array.from({ length: DAYS }, (_, at) => newest - (DAYS - 1 - at) * DAY);
  const days = starts.map((start) => scan_days.find(({ day }) => day === start) ?? { scans: 0, ok_scans: 0 });
  const recent = scans.toReversed();
  const latencies = (/** @type {boolean} */ worked) =>
    recent.map((it) => ((it.outcome === "ok") === worked && it.latency_ms !== null ? String(it.latency_ms) : null));
  /** @type {(worked: (string | null)[], failed: (string | null)[]) => Parameters<typeof chart>[0]["series"]} */
  const outcomes = (worked, failed) => [{ name: "Worked", color: "second", values: worked }, { name: "Failed", color: "failure", values: failed }];

  return [
    card({ title: "Scans by day", note: `${DAYS} UTC days`, span: 6 }, chart({
      title: "Scans by day",
      labels: starts.map(utcDay),
      series: outcomes(days.map((it) => String(it.ok_scans)), days.map((it) => String(it.scans - it.ok_scans))),
      format: count,
      whole: true,
    })),
    card({ title: "Latency", note: "Recent scans, in ms", span: 6 }, chart({
      title: "Latency of recent scans",
      labels: recent.map((it) => clock(it.at)),
      series: outcomes(latencies(true), latencies(false)),
      format: milliseconds,
      whole: true,
    })),
    card({ title: "Scan history", note: "Newest first" }, table(scans, [
      ["When", (it) => time(it.at)],
      ["Outcome", (it) => status(it.outcome)],
      ["Answer", (it) => (it.http_status ? `HTTP ${it.http_status}` : "None")],
      ["Latency", (it) => milliseconds(it.latency_ms), "number"],
    ])),
  ];
}
