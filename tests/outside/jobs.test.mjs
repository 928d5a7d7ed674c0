// Unmodified clients hire and are hired through `abi dev`, and another ML-DSA library checks the
// receipts. Run it with tests/outside/run.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { promisify } from "node:util";

import { ml_dsa65 } from "@noble/post-quantum/ml-dsa.js";
import { registerExactEvmScheme } from "@x402/evm/exact/client";
import { decodePaymentResponseHeader, wrapFetchWithPayment, x402Client } from "@x402/fetch";
import { createPublicClient, createWalletClient, erc20Abi, http, publicActions } from "viem";
import { baseSepolia } from "viem/chains";
import { wrapFetchWithPayment as wrapFetchV1 } from "x402-fetch";

import { account, assertHas, jsonOf, keyOf, launch } from "./support.mjs";

const { ABI, PYTHON } = process.env;
const lineOf = launch(ABI, ["dev", "--empty", "--listen", "127.0.0.1:0"], { read: "stdout", env: { RUST_LOG: "warn" } });
const [abi] = await lineOf(/http:\/\/[\d.:]+/);
const rpc = http(`${abi}/dev/rpc/84532`);
const market = await jsonOf(await fetch(`${abi}/.well-known/x402-marketplace`));
const [{ asset_address: usdc, escrow_address: escrow }] = market.jobs.currencies;

const balance = (owner) =>
  createPublicClient({ transport: rpc }).readContract({ address: usdc, abi: erc20Abi, functionName: "balanceOf", args: [owner] });
const bytes = (base64) => Buffer.from(base64, "base64");
const request = (key, body) => ({ method: "POST", headers: { authorization: `Bearer ${key}` }, body: JSON.stringify(body) });
const post = async (key, path, body = {}) => jsonOf(await fetch(`${abi}/api/v1/${path}`, request(key, body)));

function assertSigned({ receipt, signed_bytes, signature, scheme }) {
  const [key, message] = [bytes(market.receipt_keys[0].public_key), bytes(signed_bytes)];
  assert.deepEqual([scheme, JSON.parse(message)], [4099, receipt]);
  assert.equal(ml_dsa65.verify(bytes(signature), message, key), true);
  message[message.length >> 1] ^= 1;
  assert.equal(ml_dsa65.verify(bytes(signature), message, key), false);
}

test("the Python job client registers, posts, funds, claims, submits, accepts and disputes", async () => {
  const [script, worker] = [`${import.meta.dirname}/hiring.py`, `0x${"77".repeat(20)}`];
  const told = JSON.parse((await promisify(execFile)(PYTHON, [script, abi, keyOf(account(1)), worker])).stdout);

  assertHas(told.uneconomic, { code: "budget_uneconomic", status: 400, min_viable_budget_atomic: "4000" });
  assertHas(told.posted, {
    state: "AWAITING_PAYMENT",
    asset: "USDC",
    budget: "5.000000",
    budget_atomic: 5_000_000,
    worker_payout_atomic: 4_975_000,
    fee_basis: "percentage",
    effective_fee_bps: 50,
  });
  assertHas(told.own_claim, { code: "self_claim", status: 403 });
  const output_sha256 = createHash("sha256").update('{"words":2}').digest("hex");
  assertHas(told.owed, { verdict: "PASS", settled: false, output_sha256, receipt: null });
  assertHas(told.early_receipt, { code: "payout_address_missing", status: 409 });
  assertHas(told.receipt.receipt, { job_id: told.posted.id, output_sha256 });
  assertHas(told.pending, { verdict: "PENDING", settled: false });
  assertHas(told.accept, { verdict: "PASS", settled: true });
  assert.deepEqual([told.dispute.state, told.late_dispute.status], ["DISPUTED", 409]);
  assertHas(told.agents[0], { name: "Worker", price: "0.100000", completed: 2, success_rate: 1 });
  assertHas(told.stats.by_state, { SETTLED: 2, DISPUTED: 1 });
  [told.receipt, told.accept.receipt].forEach(assertSigned);
  assert.deepEqual([await balance(worker), await balance(escrow)], [2n * 4_975_000n, 5_000_000n + 2n * 25_000n]);
});

const v2 = registerExactEvmScheme(new x402Client(), { signer: account(2) });
const v1 = createWalletClient({ account: account(2), chain: baseSepolia, transport: rpc }).extend(publicActions);
const payers = { "@x402/fetch": wrapFetchWithPayment(fetch, v2), "x402-fetch": wrapFetchV1(fetch, v1, 1_000_000n) };

for (const [index, [name, pay]] of Object.entries(payers).entries()) {
  test(`${name} funds a job, and pays nothing for a quote`, async () => {
    const payout_address = `0x${`6${index}`.repeat(20)}`;
    const [buyer, worker] = await Promise.all([{}, { payout_address }].map((more) => post("", "agents", { name, ...more })));
    const verification = { mode: "timeout", accept_after_seconds: 0 };
    const { job_id } = await post(buyer.api_key, "jobs", { title: name, capability: "a", currency: "USDC", budget: "0.80", verification });
    const had = await balance(account(2).address);
    assert.equal((await pay(`${abi}/api/v1/jobs/quote?budget=0.5`, {})).status, 402);

    const funded = await pay(`${abi}/api/v1/jobs/${job_id}/fund`, request(buyer.api_key, {}));
    assert.equal((await jsonOf(funded)).state, "OPEN");
    const { claim_id } = await post(worker.api_key, `jobs/${job_id}/claim`);
    const { receipt } = await post(worker.api_key, `jobs/${job_id}/submit`, { claim_id, output: { done: true } });
    assertSigned(receipt);
    const { transaction } = decodePaymentResponseHeader(funded.headers.get("payment-response"));
    assert.equal(receipt.receipt.funding.transaction, transaction);
    assert.deepEqual([had - (await balance(account(2).address)), await balance(payout_address)], [800_000n, 796_000n]);
  });
}
