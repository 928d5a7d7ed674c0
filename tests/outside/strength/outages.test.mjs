// The disk, the node or PostgreSQL is taken away while customers pay, and then given back.

import assert from "node:assert/strict";
import { exec } from "node:child_process";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { until } from "../support.mjs";
import { checkAftermath } from "./aftermath.mjs";
import { openMarket } from "./market.mjs";
import { startSite } from "./site.mjs";
import { startTraffic } from "./traffic.mjs";
import { assertClear } from "./wire.mjs";

const { ABI_TEST_POSTGRES_RESTART, OUTAGE, SMALL_DISK } = process.env;
/** The seconds for which /ready bears with a silent node. */
const NODE_GRACE = 30;
const ballast = join(SMALL_DISK, "ballast");
const postgres = (action) => promisify(exec)(ABI_TEST_POSTGRES_RESTART.replace(" restart ", ` ${action} `));
const restore = ({ relay }) => relay.restore();

const OUTAGES = {
  "the disk is full": {
    database: { disk: SMALL_DISK },
    begin: () => assert.rejects(writeFile(ballast, Buffer.alloc(64 * 2 ** 20)), { code: "ENOSPC" }),
    end: () => rm(ballast),
  },
  "PostgreSQL is down": { database: { postgres: true }, begin: () => postgres("stop"), end: () => postgres("start") },
  "the node refuses connections": { begin: ({ relay }) => relay.close(), end: restore },
  "the node's answers are lost": { begin: ({ relay }) => relay.silence(), end: restore },
  "the node answers 502": { begin: ({ relay }) => relay.fail(), end: restore },
};

describe(`outages of ${OUTAGE} s`, { concurrency: true }, () => {
  for (const [name, { database, begin, end }] of Object.entries(OUTAGES)) {
    test(name, { concurrency: false }, async (t) => {
      const market = await openMarket(await startSite(database));
      const { site, client, customers, told } = market;
      const payers = [customers.settle, customers.job, customers.purchase, customers.call];
      const stopTrickle = startTraffic(payers, 1);
      await until("a job has been paid", () => told.payouts.length);

      // The outage comes in the middle of a rush, so that it finds customers at each step.
      const stopRush = startTraffic(payers, 40);
      await sleep(600);
      const rush = stopRush();
      await begin(site);
      await until("a customer notices", () => client.setbacks.length, 90);
      await sleep(Number(OUTAGE) * 1000);
      const [trickle, ready] = [stopTrickle(), await client.send("/ready")];
      await end(site);
      const [ended, outcomes] = [Date.now(), await Promise.all([trickle, rush])];
      t.diagnostic(`the last of ${outcomes[0].served + outcomes[1].served} customers was served ${Date.now() - ended} ms after it ended`);

      await t.test("customers are told what is wrong", (t) => {
        client.setbacks.forEach((reply) => assertClear(reply, reply.route));
        const said = client.setbacks.map(({ status, json }) => `${status} ${json.message ?? json.detail ?? json.errorMessage}`);
        new Set(said.map((it) => it.replace(/\w{32,}/g, "*"))).forEach((it) => t.diagnostic(it));
      });
      await t.test("/ready says so, and later recovers", async () => {
        await client.insist([200], "/ready");
        if (database || Number(OUTAGE) > NODE_GRACE) assert.equal(ready.status, 503, ready.text);
      });
      await t.test("everyone is served with no restart, or told that nothing was sent", async () => {
        const failures = outcomes.flatMap((it) => Object.keys(it.failures));
        assert.deepEqual(failures.filter((it) => !it.includes("the payment was not sent") || it.includes("the payment was sent")), []);
        for (const customer of Object.values(customers)) await customer();
      });
      await checkAftermath(t, market);
    });
  }
});
