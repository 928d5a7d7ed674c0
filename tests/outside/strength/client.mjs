// Calls a site as the docs say to, and notes how long each call took and what it gave away.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

const PATIENCE_MS = (Number(process.env.OUTAGE) + 120) * 1000;
/** The codes that say to try again, whatever their status. */
const WAIT = ["settlement_pending", "payment_in_use"];

/**
 * @typedef {ReturnType<typeof clientOf>} Client
 * @typedef {{ body?: unknown, key?: string, headers?: Record<string, string> }} Sent A body makes it a POST.
 * @typedef {{ route: string, status: number, headers: Headers, text: string, json: any }} Reply
 */

/**
 * The names of the secrets that are in a text.
 * @param {Record<string, string>} secrets
 * @param {string} text
 */
export function secretsIn(secrets, text) {
  const lower = text.toLowerCase();
  return Object.keys(secrets).filter((name) => lower.includes(secrets[name]));
}

/** @param {import("./site.mjs").Site} site */
export function clientOf(site) {
  /** @type {number[]} */
  const latencies = [];
  /** @type {Set<string>} */
  const leaks = new Set();
  /** @type {Reply[]} Those that said to try again. */
  const setbacks = [];

  /**
   * @param {string} route
   * @param {string} text
   */
  const inspect = (route, text) => secretsIn(site.secrets, text).forEach((name) => leaks.add(`${name}, by ${route}`));

  /**
   * @param {string} path
   * @param {Sent} sent
   * @returns {Promise<Reply>}
   */
  async function send(path, { body, key, headers } = {}) {
    const [method, began] = [body === undefined ? "GET" : "POST", performance.now()];
    const response = await fetch(site.url + path, {
      method,
      headers: { ...(key && { authorization: `Bearer ${key}` }), ...headers },
      body: typeof body === "string" ? body : JSON.stringify(body),
      signal: AbortSignal.timeout(120_000),
    });
    const text = await response.text();
    latencies.push(performance.now() - began);
    const route = `${method} ${path.replace(/\w{32,}/g, "*")}`;
    const decoded = [...response.headers].map(([name, value]) => (name.includes("payment") ? atob(value) : value));
    inspect(route, [text, ...decoded].join("\n"));
    const json = response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : undefined;
    return { route, status: response.status, headers: response.headers, text, json };
  }

  /**
   * Repeats a call for as long as it is told to, and then it must have one of these statuses.
   * @param {number[]} statuses
   * @param {string} path
   * @param {Sent} [sent]
   */
  async function insist(statuses, path, sent) {
    const deadline = Date.now() + PATIENCE_MS;
    for (;;) {
      const reply = await send(path, sent);
      const said = `${reply.route} answered ${reply.status}: ${reply.text.slice(0, 500)}`;
      if (reply.status !== 503 && !WAIT.includes(reply.json?.errorReason ?? reply.json?.error)) {
        assert.ok(statuses.includes(reply.status), said);
        return reply;
      }
      setbacks.push(reply);
      assert.ok(Date.now() < deadline, `it never recovered: ${said}`);
      await sleep(1000);
    }
  }

  return { send, insist, inspect, latencies, leaks, setbacks };
}
