// What must hold after any test: the chain agrees with what customers were told, and no secret got out.

import assert from "node:assert/strict";

import { erc20Abi, parseAbiItem } from "viem";

import { secretsIn } from "./client.mjs";
import { PAYER } from "./market.mjs";

const USED = parseAbiItem("event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce)");

/**
 * @param {import("node:test").TestContext} t
 * @param {import("./market.mjs").Market} market
 */
export async function checkAftermath(t, { site, client, told, payout }) {
  const everywhere = { address: site.usdg, fromBlock: 0n };

  await t.test("the chain has each success once, and no other payment", async () => {
    const used = await site.chain.getLogs({ ...everywhere, event: USED, args: { authorizer: PAYER.address } });
    assert.notEqual(used.length, 0);
    assert.deepEqual(used.map((log) => log.args.nonce).sort(), told.nonces.toSorted());
    const left = await site.chain.getContractEvents({ ...everywhere, abi: erc20Abi, eventName: "Transfer", args: { from: site.escrow } });
    assert.deepEqual(left.map(({ args }) => [args.to, args.value]).sort(), told.payouts.map((value) => [payout, value]).sort());
  });

  await t.test("the audit is clean", async (t) => {
    const { stdout, stderr } = await site.audit();
    client.inspect("the audit", stdout + stderr);
    t.diagnostic(stdout.trim().replaceAll("\n", "; "));
    assert.match(stdout, new RegExp(`^${told.nonces.length + told.payouts.length} proven, 0 in flight, 0 discrepancies`));
  });

  await t.test("no reply has a secret", () => assert.deepEqual([...client.leaks], []));

  await t.test("the server lives, and its log has no secret and no panic", async (t) => {
    site.assertAlive();
    /** @type {Record<string, string>} */
    const first = {};
    let count = 0;
    for await (const line of site.logLines()) {
      count++;
      for (const name of secretsIn({ ...site.secrets, "a panic": "panicked at" }, line)) first[name] ??= line.slice(0, 600);
    }
    t.diagnostic(`${count} lines of log, and at most ${site.usage().peakMiB.toFixed(0)} MiB resident`);
    assert.deepEqual(first, {});
  });
}
