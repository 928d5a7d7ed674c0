// Unmodified x402 clients and sellers against `abi dev` and `examples/paid_api`.
// Every verdict is read from the chain. Run it with tests/outside/run.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { promisify } from "node:util";

import { serve } from "@hono/node-server";
import { HTTPFacilitatorClient } from "@x402/core/server";
import { registerExactEvmScheme } from "@x402/evm/exact/client";
import { ExactEvmScheme } from "@x402/evm/exact/server";
import { decodePaymentResponseHeader, wrapFetchWithPayment, x402Client } from "@x402/fetch";
import { paymentMiddleware, x402ResourceServer } from "@x402/hono";
import { Hono } from "hono";
import { createWalletClient, erc20Abi, http, publicActions } from "viem";
import * as v1 from "x402-fetch";

import { account, keyOf, launch } from "./support.mjs";

const USDC = { chainId: 84532, address: "0x036CbD53842c5426634e7929541eC2318f3dCF7e" };
const USDG = { chainId: 46630, address: "0x7E955252E15c84f5768B83c41a71F9eba181802F" };
const CENT = 10_000n;

const seller = account(1).address;

/** Starts a server on a free port, and returns the origin that it prints. */
async function start(program, ...args) {
  const lineOf = launch(program, [...args, "--listen", "127.0.0.1:0"], { read: "stdout", env: { RUST_LOG: "warn" } });
  const [origin] = await lineOf(/http:\/\/[\d.:]+/);
  return origin;
}

const abi = await start(process.env.ABI, "dev");
const api = await start(`${process.env.EXAMPLES}/paid_api`, "--facilitator", `${abi}/v1/x402`);

function chainOf(token, sender) {
  const transport = http(`${abi}/dev/rpc/${token.chainId}`);
  return createWalletClient({ account: sender, transport, pollingInterval: 50 }).extend(publicActions);
}

/** Asserts that `pay` moves exactly `amount` from the buyer to the seller, in the hash it returns. */
async function assertPays(token, buyer, amount, pay) {
  const chain = chainOf(token);
  const balanceOf = (owner) =>
    chain.readContract({ ...token, abi: erc20Abi, functionName: "balanceOf", args: [owner] });
  const balances = () => Promise.all([buyer.address, seller].map(balanceOf));
  const [had, took] = await balances();
  const hash = await pay();
  assert.deepEqual(await balances(), [had - amount, took + amount]);
  const { blockHash } = await chain.getTransactionReceipt({ hash });
  const query = { ...token, abi: erc20Abi, eventName: "Transfer", blockHash };
  const transfers = (await chain.getContractEvents(query)).map((log) => log.args);
  assert.deepEqual(transfers, [{ from: buyer.address, to: seller, value: amount }]);
}

function clientOf(buyer) {
  return registerExactEvmScheme(new x402Client(), { signer: buyer });
}

const hashIn = (response) =>
  decodePaymentResponseHeader(response.headers.get("payment-response")).transaction;

test("@x402/fetch pays a fixed price, and its retry gets the stored answer", async () => {
  const buyer = account(2);
  const sent = [];
  const recording = (request) => (sent.push(request.clone()), fetch(request));
  await assertPays(USDC, buyer, CENT, async () => {
    const response = await wrapFetchWithPayment(recording, clientOf(buyer))(`${api}/hello`);
    const retry = await fetch(sent.at(-1));
    for (const answer of [response, retry]) {
      assert.deepEqual(await answer.json(), { hello: buyer.address });
    }
    return hashIn(retry);
  });
});

test("@x402/fetch pays a price that depends on the body", async () => {
  const buyer = account(3);
  await assertPays(USDC, buyer, 500n, async () => {
    const pay = wrapFetchWithPayment(fetch, clientOf(buyer));
    const response = await pay(`${api}/shout`, { method: "POST", body: "hello" });
    assert.equal(await response.text(), "HELLO");
    return hashIn(response);
  });
});

test("x402-fetch pays with version 1", async () => {
  const buyer = account(4);
  await assertPays(USDC, buyer, CENT, async () => {
    const signer = await v1.createSigner("base-sepolia", keyOf(buyer));
    const response = await v1.wrapFetchWithPayment(fetch, signer)(`${api}/hello`);
    assert.deepEqual(await response.json(), { hello: buyer.address });
    return v1.decodeXPaymentResponse(response.headers.get("x-payment-response")).transaction;
  });
});

test("the Python client pays", async () => {
  const buyer = account(5);
  await assertPays(USDC, buyer, CENT, async () => {
    const args = [`${import.meta.dirname}/buyer.py`, `${api}/hello`, keyOf(buyer)];
    const { stdout } = await promisify(execFile)(process.env.PYTHON, args);
    const { body, receipt } = JSON.parse(stdout);
    assert.deepEqual(body, { hello: buyer.address });
    return receipt.transaction;
  });
});

test("the official resource server settles through the facilitator, in both tokens", async (t) => {
  const usdg = { asset: USDG.address, amount: `${CENT}`, extra: { name: "Global Dollar", version: "1" } };
  const offer = (token, price) => ({
    accepts: { scheme: "exact", network: `eip155:${token.chainId}`, price, payTo: seller },
  });
  const routes = { "GET /84532": offer(USDC, "$0.01"), "GET /46630": offer(USDG, usdg) };
  const facilitator = new HTTPFacilitatorClient({ url: `${abi}/v1/x402` });
  const resources = new x402ResourceServer(facilitator).register("eip155:*", new ExactEvmScheme());
  const app = new Hono().use(paymentMiddleware(routes, resources)).get("*", (c) => c.text("goods"));
  const server = serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
  t.after(() => server.close());
  await once(server, "listening");

  const buyer = account(6);
  const client = clientOf(buyer);
  client.setSpendControls({ allowedAssets: [{ network: "eip155:46630", asset: USDG.address }] });
  for (const token of [USDC, USDG]) {
    await assertPays(token, buyer, CENT, async () => {
      const sent = [];
      const recording = (request) => (sent.push(request.clone()), fetch(request));
      const url = `http://127.0.0.1:${server.address().port}/${token.chainId}`;
      const response = await wrapFetchWithPayment(recording, client)(url);
      assert.equal(await response.text(), "goods");
      assert.equal((await fetch(sent.at(-1))).status, 402, "a replay buys nothing");
      return hashIn(response);
    });
  }
});

test("viem estimates, sends and waits for a transaction on the devnet", async () => {
  const buyer = account(7);
  const chain = chainOf(USDG, buyer);
  await assertPays(USDG, buyer, 7n, async () => {
    const call = { address: USDG.address, abi: erc20Abi, functionName: "transfer", args: [seller, 7n] };
    const hash = await chain.writeContract({ ...call, chain: null });
    assert.equal((await chain.waitForTransactionReceipt({ hash })).status, "success");
    return hash;
  });
});
