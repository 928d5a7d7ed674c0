// The job board.

import { Failure, get } from "./api.js";
import { PAGE, offsetOf, pager, searchForm } from "./controls.js";
import { foreign, h } from "./dom.js";
import { count, counted, minute, words } from "./format.js";
import { region } from "./live.js";
import { command } from "./setup.js";
import { amounts, card, empty, heading, meters, money, notice, status, table, tiles, time, titled } from "./widgets.js";

/** @import { Job, JobHealth, JobStats, Route } from "./types.js" */

const FOLLOWED = 8;
const ENDED = ["SETTLED", "SPLIT", "REFUNDED"];

/** @type {Map<string, Job>} The API lists only open jobs. These are the ones that this tab has seen, oldest first. */
const seen = new Map();

/** @param {Job} job */
export function noteJob(job) {
  seen.set(job.job_id, job);
  if (seen.size > PAGE + FOLLOWED) seen.delete([...seen.keys()][0]);
}

/**
 * What became of the jobs that were seen, and are not on the board now.
 * @param {Job[]} board
 */
async function departed(board) {
  const gone = [...seen.values()].filter((job) => !board.some((open) => open.job_id === job.job_id));
  await Promise.all(gone.slice(-FOLLOWED).filter((job) => !ENDED.includes(job.state)).map(async ({ job_id }) => {
    try {
      noteJob(await get(`api/v1/jobs/${job_id}`));
    } catch (error) {
      if (!(error instanceof Failure) || error.passing) throw error;
      seen.delete(job_id);
    }
  }));
  return [...seen.values()].filter((job) => job.state !== "OPEN").slice(-FOLLOWED).reverse();
}

/** @param {Job} job */
const titleOf = (job) => titled(h("a", { href: `#/jobs/${job.job_id}` }, foreign(job.title)), foreign(job.capability));

/** @param {Route} route */
export function jobsPage({ query }) {
  const id = h("input", { name: "id", required: true, pattern: "\\s*\\w+\\s*", placeholder: "job_…", "aria-label": "A job's id", autocomplete: "off" });
  const lookup = searchForm("Jobs", [id, h("button", {}, "Look up")], (values) => (location.hash = `#/jobs/${values.id}`));
  return [heading("Jobs", "Work with its budget in escrow. Look up any job by its id.", lookup), region(() => boardCards(query)).element];
}

/** @param {URLSearchParams} query */
async function boardCards(query) {
  /** @type {[{ jobs: Job[] }, JobStats, JobHealth]} */
  const [board, stats, health] = await Promise.all([
    // One more than a page tells whether there is another.
    get(`api/v1/jobs?limit=${PAGE + 1}&offset=${offsetOf(query)}`),
    get("api/v1/jobs/stats"),
    get("api/v1/jobs/health"),
  ]);
  const jobs = board.jobs.slice(0, PAGE);
  const gone = await departed(jobs);
  jobs.toReversed().forEach(noteJob);
  const states = Object.entries(stats.by_state).filter(([, jobs]) => jobs > 0);
  const post = command('abi jobs post "Count the words" --capability words.count --budget 1');

  return [
    health.overdue && notice("bad", "A job has been due for ten minutes, so the server's workers are not running."),
    health.disputes > 0 && notice("warn", `The operator has ${counted(health.disputes, "dispute")} to decide. “abi ops jobs” lists what waits.`),
    tiles([
      ["Open jobs", count(stats.by_state.OPEN), `Of ${count(stats.jobs)} ever posted`],
      ["In escrow", amounts(stats.currencies, (it) => it.escrowed)],
      ["Paid to workers", amounts(stats.currencies, (it) => it.paid_to_workers)],
      ["Fees earned", amounts(stats.currencies, (it) => it.fees_earned)],
    ]),
    health.stuck_jobs.length > 0 && card({ title: "Payouts that wait" }, table(health.stuck_jobs, [
      ["Job", (it) => h("a", { href: `#/jobs/${it.id}` }, it.id)],
      ["Cause", (it) => words(it.reason)],
    ])),
    card(
      { title: "Open jobs", note: "Newest first", span: states.length ? 8 : 12 },
      jobs.length
        ? table(jobs, [
            ["Job", titleOf],
            ["Verified by", (it) => words(it.verification.mode)],
            ["Deadline", (it) => time(it.deadline / 1000, minute)],
            ["Worker gets", (it) => money(it.worker_payout, it.asset), "number"],
          ])
        : empty("No open jobs", "A job is on the board from when it is funded until it is claimed.", `${post}\n${command("abi jobs fund JOB")}`),
      pager("jobs", query, { shown: jobs.length, more: board.jobs.length > PAGE }),
    ),
    states.length > 0 && card(
      { title: "All jobs by state", span: 4 },
      meters(states.map(([state, jobs]) => ({ label: words(state), value: count(jobs), share: jobs / stats.jobs }))),
    ),
    gone.length > 0 && card({ title: "Off the board", note: "Jobs that this tab has seen" }, table(gone, [
      ["Job", titleOf],
      ["State", (it) => status(it.state)],
      ["Budget", (it) => money(it.budget, it.asset), "number"],
    ])),
  ];
}
