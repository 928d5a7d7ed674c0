// Keeps the page current: at once when the stream tells of something, and by polling for what it leaves out.

import { Failure, ROOT } from "./api.js";
import { h, part } from "./dom.js";
import { failed } from "./widgets.js";

const POLL_MS = 5000;
/** A busy server sends thousands of events a second. */
const BURST_MS = 1000;
const EVENTS = ["ready", "call", "swap", "buyback", "agent.launched", "epoch.finalized", "reorg"];
const FOCUSABLE = "a, button, summary, [tabindex]";

/** @type {Set<Region>} */
const regions = new Set();
/** @type {EventSource | undefined} */
let stream;
let streams = false;

/** @typedef {() => Promise<(HTMLElement | false | null)[]>} Draw Reads the API, and gives cards. */

/** Cards that are drawn again and again. Forms stay outside, so that typing is never disturbed. */
class Region {
  element = h("div", { class: "region" }, h("p", { class: "loading" }, "Loading…"));
  stale = false;
  /** @type {Node[]} Each card as it was drawn, before the reader touched it. */
  #drawn = [];
  #good = false;
  #turn = 0;
  #busy = false;
  #again = false;
  #draw;

  /** @param {Draw} draw */
  constructor(draw) {
    this.#draw = draw;
  }

  /** For when the reader has asked for something else, so that what is shown is no longer an answer. */
  reload() {
    this.#good = false;
    return this.#run();
  }

  refresh() {
    if (this.#busy) this.#again = true;
    else this.#run();
  }

  async #run() {
    const turn = ++this.#turn;
    [this.#busy, this.#again] = [true, false];
    const outcome = await this.#draw().catch((/** @type {Error} */ error) => error);
    if (turn !== this.#turn || !regions.has(this)) return;
    this.#busy = false;
    this.stale = outcome instanceof Failure && outcome.passing && this.#good;
    if (Array.isArray(outcome)) this.#show(outcome.filter((card) => card instanceof HTMLElement));
    else if (!this.stale) this.#show([failed(outcome)]);
    this.#good = Array.isArray(outcome) || this.stale;
    showConnection();
    if (this.#again) this.#run();
  }

  /**
   * Leaves alone the cards that have not changed, with their selection and focus.
   * @param {HTMLElement[]} cards
   */
  #show(cards) {
    const old = [...this.element.children];
    const drawn = cards.map((card) => card.cloneNode(true));
    cards.forEach((card, at) => {
      if (!old[at]) this.element.append(card);
      else if (!drawn[at].isEqualNode(this.#drawn[at] ?? null)) replace(old[at], card);
    });
    old.slice(cards.length).forEach((card) => card.remove());
    this.#drawn = drawn;
  }
}

/**
 * Replaces a card, and carries over what is open and what has the focus.
 * @param {Element} old
 * @param {HTMLElement} card
 */
function replace(old, card) {
  const open = [...old.querySelectorAll("details")].map((details) => details.open);
  card.querySelectorAll("details").forEach((details, at) => (details.open = open[at] ?? false));
  const focused = document.activeElement;
  const at = [...old.querySelectorAll(FOCUSABLE)].findIndex((element) => element === focused);
  old.replaceWith(card);
  if (at < 0) return;
  const heirs = /** @type {HTMLElement[]} */ ([...card.querySelectorAll(FOCUSABLE)]);
  // Rows move, so a link is followed to where it went.
  const same = [heirs[at], ...heirs].find((heir) => heir?.getAttribute("href") === focused?.getAttribute("href"));
  (same ?? heirs[at] ?? part("main")).focus({ preventScroll: true });
}

/** @param {Draw} draw */
export function region(draw) {
  const made = new Region(draw);
  regions.add(made);
  made.refresh();
  return made;
}

export function leavePage() {
  regions.clear();
}

function showConnection() {
  const stale = [...regions].some((it) => it.stale);
  const live = stream?.readyState === EventSource.OPEN;
  const [text, tone] = stale ? ["Offline", "bad"] : live ? ["Live", "good"] : ["Polling", ""];
  const badge = part("#connection");
  if (badge.textContent !== text) Object.assign(badge, { textContent: text, className: `badge ${tone}` });
  part("#stale").hidden = !stale;
}

let resting = false;
let missed = false;

function onEvent() {
  missed = resting;
  if (resting) return;
  resting = true;
  regions.forEach((it) => it.refresh());
  setTimeout(() => {
    resting = false;
    if (missed) onEvent();
  }, BURST_MS);
}

/** A browser has six connections to a host, so a hidden tab gives its own up. */
function connect() {
  if (document.hidden) return stream?.close();
  if (!streams || (stream && stream.readyState !== EventSource.CLOSED)) return;
  stream = new EventSource(`${ROOT}v1/stream`);
  for (const name of EVENTS) stream.addEventListener(name, onEvent);
  stream.onopen = stream.onerror = showConnection;
}

function poll() {
  connect();
  if (!document.hidden) regions.forEach((it) => it.refresh());
}

/** @param {boolean} hasStream Only a server with an index has one. */
export function follow(hasStream) {
  streams = hasStream;
  connect();
  showConnection();
}

setInterval(poll, POLL_MS);
document.addEventListener("visibilitychange", poll);
