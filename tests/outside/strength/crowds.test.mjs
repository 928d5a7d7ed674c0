// Crowds of connections that do nothing, while a seller settles a payment.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { until } from "../support.mjs";
import { checkAftermath } from "./aftermath.mjs";
import { openMarket } from "./market.mjs";
import { startSite } from "./site.mjs";
import { dial, exchange, head } from "./wire.mjs";

const MIB = 2 ** 20;

/** On a new connection, since one from before the crowd would prove nothing. */
async function settle({ site, payment, told }) {
  const request = await payment();
  const body = JSON.stringify(request);
  const headers = { authorization: `Bearer ${site.apiKey}`, "content-length": body.length };
  const { status, text } = await exchange(site.url, head("POST /v1/x402/settle", headers) + body);
  assert.ok(status === 200 && JSON.parse(text).success, `the seller got ${status}: ${text}`);
  told.nonces.push(request.paymentPayload.payload.authorization.nonce);
}

/** Opens `count` connections, has each `begin`, and settles a payment before it lets them go. */
async function settleAmong(t, market, count, begin) {
  const { site } = market;
  const [before, sockets] = [site.usage().openFiles, []];
  const join = async () => {
    const socket = await dial(site.url);
    sockets.push(socket.resume());
    await begin(socket);
  };
  try {
    while (sockets.length < count) await Promise.all(Array.from({ length: 100 }, join));
    // Connections are accepted in order, so the server has now seen the whole crowd.
    await exchange(site.url, head("GET /health"));
    const { residentMiB, openFiles } = site.usage();
    t.diagnostic(`${residentMiB.toFixed(0)} MiB resident, ${openFiles} open files`);
    await settle(market);
  } finally {
    sockets.forEach((socket) => socket.destroy());
    // If the server has ended, this says why, in place of the broken connection.
    await sleep(500);
    await until("the server has closed them", () => site.usage().openFiles < before + 50);
  }
}

const IDLERS = {
  "that were never used": () => {},
  "that have made a request": (socket) => {
    socket.write(head("GET /health", { connection: "keep-alive" }));
    return once(socket, "data");
  },
};

test("idle connections", async (t) => {
  const market = await openMarket(await startSite());
  for (const [kind, begin] of Object.entries(IDLERS)) {
    for (const count of [9_900, 10_000]) {
      await t.test(`a seller is served among ${count} ${kind}`, (t) => settleAmong(t, market, count, begin));
    }
  }
  await checkAftermath(t, market);
});

test("a seller is served among 1,000 uploads that stop a byte short of 1 MiB", async (t) => {
  const market = await openMarket(await startSite());
  const upload = Buffer.from(head("POST /api/v1/route/execute", { "content-length": MIB }) + " ".repeat(MIB - 1));
  await settleAmong(t, market, 1000, (socket) => new Promise((resolve) => socket.write(upload, resolve)));
  await checkAftermath(t, market);
});
