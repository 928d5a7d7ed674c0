// A steady mix of customers, on each database. It prints what the server used in each minute.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { checkAftermath } from "./aftermath.mjs";
import { openMarket } from "./market.mjs";
import { startSite } from "./site.mjs";
import { startTraffic } from "./traffic.mjs";

const [SECONDS, RATE] = [process.env.LOAD_SECONDS, process.env.LOAD_RATE].map(Number);
const MIX = "verify settle read call search purchase read ask verify job read stream blunder".split(" ");

/** Takes the latencies since the last time. */
function figuresOf({ site, client }) {
  const sorted = client.latencies.splice(0).sort((a, b) => a - b);
  const [p50, p99] = [0.5, 0.99].map((share) => sorted[Math.floor(sorted.length * share)]?.toFixed(0));
  const { residentMiB, openFiles } = site.usage();
  return `${residentMiB.toFixed(1)} MiB resident, ${openFiles} open files, ${sorted.length} requests, p50 ${p50} ms, p99 ${p99} ms`;
}

describe(`${RATE} customers a second for ${SECONDS} s`, { concurrency: true }, () => {
  for (const [name, database] of Object.entries({ SQLite: {}, PostgreSQL: { postgres: true } })) {
    test(name, { concurrency: false }, async (t) => {
      const market = await openMarket(await startSite(database));
      const stop = startTraffic(MIX.map((kind) => market.customers[kind]), RATE);
      for (let elapsed = 0; elapsed < SECONDS; elapsed += 60) {
        await sleep(Math.min(60, SECONDS - elapsed) * 1000);
        console.log(`${name}, minute ${elapsed / 60 + 1}: ${figuresOf(market)}`);
      }
      const { served, failures } = await stop();
      t.diagnostic(`${served} customers, ${market.told.nonces.length} payments and ${market.told.payouts.length} jobs`);

      await t.test("every customer is served at the first try", () => {
        assert.deepEqual(failures, {});
        assert.deepEqual([...new Set(market.client.setbacks.map(({ route, text }) => `${route}: ${text}`))], []);
      });
      await checkAftermath(t, market);
    });
  }
});
