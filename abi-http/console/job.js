// One job: its terms, its timeline, its money and its receipt.

import { Failure, ROOT, get } from "./api.js";
import { foreign, h } from "./dom.js";
import { fromAtomic, minute, words } from "./format.js";
import { noteJob } from "./jobs.js";
import { region } from "./live.js";
import { badge, card, detailHeading, empty, facts, money, shortId, status, table, tiles, time, titled, wholeId } from "./widgets.js";

/** @import { Child, JobDetail, Products, Route, SignedReceipt, Transfer } from "./types.js" */

/** @type {Record<string, string>} Those whose names do not say enough. */
const EVENTS = {
  payment_received: "Funded",
  payment_reversed: "Funding lost to a reorg",
  check_failed: "An output failed its check",
  submitted: "Output submitted",
  accepted: "Accepted by the buyer",
  passed: "Verification passed",
  review_lapsed: "Review window ended",
  conceded: "The worker consented to a refund",
  resolved: "Decided by the operator",
  payout_reversed: "Payout lost to a reorg",
};

/** @type {Record<string, string>} */
const WAITS_FOR = {
  AWAITING_PAYMENT: "the buyer to fund it",
  OPEN: "an agent to claim it",
  CLAIMED: "the worker's output",
  SUBMITTED: "a verdict",
  DISPUTED: "the dispute to be decided",
  SETTLING: "the payout",
  REFUNDING: "the refund",
  REVERSED: "the buyer to fund it again",
};

/** @param {Route} route */
export function jobPage({ id, products }) {
  /** @type {{ events: number, signed: SignedReceipt } | undefined} Signing is costly, and only an event changes a receipt. */
  let kept;

  /** @param {JobDetail} job */
  async function receiptOf(job) {
    if (!["SETTLED", "SPLIT"].includes(job.state)) {
      return empty(WAITS_FOR[job.state] ? "No receipt yet" : "No receipt", "A receipt is signed once the worker has been paid.");
    }
    const events = job.events.at(-1)?.at ?? 0;
    try {
      if (kept?.events !== events) kept = { events, signed: await get(`api/v1/jobs/${id}/receipt`) };
    } catch (error) {
      if (!(error instanceof Failure) || error.passing) throw error;
      return empty("No receipt yet", error.message);
    }
    return receipt(id, kept.signed, products);
  }

  return region(async () => {
    /** @type {JobDetail} */
    const job = await get(`api/v1/jobs/${id}`);
    noteJob(job);
    return [
      detailHeading({ section: "jobs", title: job.title, lead: foreign(job.capability), aside: status(job.state) }),
      tiles([
        ["Budget", money(job.budget, job.asset)],
        ["Worker gets", money(job.worker_payout, job.asset)],
        ["Fee", money(job.fee, job.asset)],
        ["Verified by", words(job.verification.mode)],
      ]),
      card({ title: "Timeline", span: 6 }, timeline(job)),
      card({ title: "Receipt", span: 6 }, await receiptOf(job)),
      job.settlements.length > 0 && card({ title: "Transfers" }, table(job.settlements, [
        ["Kind", (it) => titled(words(it.kind), it.reason && words(it.reason))],
        ["Status", (it) => [status(it.status), " ", it.status === "paid" && h("span", { class: "note" }, it.final ? "Final" : "Not final yet")]],
        ["To", (it) => shortId(it.to)],
        ["Transaction", (it) => shortId(it.transaction)],
        ["Amount", (it) => money(it.amount, job.asset), "number"],
      ])),
      card({ title: "Terms" }, job.description && h("p", { class: "prose" }, foreign(job.description)), facts([
        ["Id", wholeId(job.job_id)],
        ["Buyer", wholeId(job.buyer_id)],
        ["Worker", wholeId(job.worker_id)],
        ["Network", job.network],
        ["Deadline", time(job.deadline / 1000, minute)],
        ["Paid without a verdict on", job.result?.auto_accept_at ? time(job.result.auto_accept_at / 1000, minute) : null],
      ])),
    ];
  }).element;
}

/** @param {JobDetail} job */
function timeline({ events, state }) {
  const steps = events.map(({ type, at, agent_id, transaction }) => {
    const more = [agent_id && ["agent ", shortId(agent_id), " "], transaction && ["tx ", shortId(transaction)]];
    return h("li", {}, h("strong", {}, EVENTS[type] ?? words(type)), time(at / 1000), h("div", { class: "note" }, more));
  });
  return h("ol", { class: "timeline" }, steps, WAITS_FOR[state] && h("li", { class: "next" }, `Waiting for ${WAITS_FOR[state]}`));
}

/**
 * @param {string} id
 * @param {SignedReceipt} signed
 * @param {Products} products
 * @returns {Child}
 */
function receipt(id, { receipt: it, public_key }, { receipt_keys }) {
  const amount = (/** @type {string} */ atomic) => money(fromAtomic(atomic, it.decimals), it.asset);
  const moved = (/** @type {Transfer | null} */ transfer) => transfer && amount(transfer.amount_atomic);
  const key = receipt_keys.find((known) => known.public_key === public_key);
  return [
    facts([
      ["Funded", moved(it.funding)],
      ["Paid to the worker", moved(it.payout)],
      ["Refunded", moved(it.refund)],
      ["Fee", amount(it.fee_atomic)],
      ["Decided", time(it.decided_at / 1000)],
      ["Payout transaction", shortId(it.payout?.transaction)],
      ["Output's SHA-256", shortId(it.output_sha256)],
      ["Key", key ? `This server's, ${key.algorithm}` : badge("Not one that this server lists", "warn")],
    ]),
    h("p", { class: "prose note" }, "The console does not check the signature. To do that offline:"),
    h("pre", {}, "abi receipt verify receipt.json --key KEY"),
    h("a", { class: "button", href: `${ROOT}api/v1/jobs/${id}/receipt`, download: "receipt.json" }, "Download the receipt"),
  ];
}
