// Unmodified x402 clients buy calls through the gateway of `abi dev`, from an agent that shares no
// code with it. Run it with tests/outside/run.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer, get } from "node:http";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { promisify } from "node:util";

import { registerExactEvmScheme } from "@x402/evm/exact/client";
import { decodePaymentResponseHeader, wrapFetchWithPayment, x402Client } from "@x402/fetch";
import { createPublicClient, erc20Abi, http, isAddressEqual, parseEventLogs, sha256, verifyMessage } from "viem";

import { account, assertHas, jsonOf, keyOf, launch, until } from "./support.mjs";

const CHAIN_ID = 46630;
const USDG = "0x7E955252E15c84f5768B83c41a71F9eba181802F";
/** Stock clients pay in USDG only once it is on their list. */
const ASSETS = [{ network: `eip155:${CHAIN_ID}`, asset: USDG }];

const run = promisify(execFile);
const atomic = (usdg) => Math.round(usdg * 1e6);

const env = { RUST_LOG: "warn" };
const lineOf = launch(process.env.ABI, ["dev", "--listen", "127.0.0.1:0"], { read: "stdout", env });
const [abi] = await lineOf(/http:\/\/[\d.:]+/);
const chain = createPublicClient({ transport: http(`${abi}/dev/rpc/${CHAIN_ID}`) });

const read = async (path) => jsonOf(await fetch(`${abi}${path}`));
const gateway = await read("/v1/gateway");
const headerOf = (headers, role) => headers[gateway.headers[role].toLowerCase()];

/** The message is spelled out here, so that the gateway's own template is not taken on trust. */
function isFromGateway({ headers, body }) {
  const { agentId, skill, payer } = JSON.parse(body);
  const message = [
    "abi-gateway-call",
    "version:1",
    `chainId:${CHAIN_ID}`,
    `agentId:${agentId}`,
    `skill:${skill}`,
    `payer:${payer.toLowerCase()}`,
    `callId:${headerOf(headers, "callId")}`,
    `timestamp:${headerOf(headers, "timestamp")}`,
    `bodySha256:${sha256(body)}`,
  ].join("\n");
  return verifyMessage({ address: gateway.signer, message, signature: headerOf(headers, "signature") });
}

/** Serves and launches an agent. Its two skills cost the same, so an amount does not tell them apart. */
async function launchAgent(t) {
  const received = [];
  const server = createServer(async (request, response) => {
    const call = { method: request.method, headers: request.headers, body: await buffer(request) };
    received.push(call);
    if (!(await isFromGateway(call))) return response.writeHead(401).end();
    const text = JSON.parse(call.body).input.text.toUpperCase();
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ text }));
  });
  t.after(() => server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");

  const endpoint = `http://127.0.0.1:${server.address().port}/call`;
  const prices = ["--price", "text.echo=0.05", "--price", "text.shout=0.05"];
  const args = ["agent", "launch", "--name", "Crier", "--ticker", "CRIER", "--endpoint", endpoint, ...prices, "--json"];
  const { stdout } = await run(process.env.ABI, args, { env: { ...process.env, ABI_API_URL: abi } });
  return { agent: JSON.parse(stdout), received };
}

/** Returns the stream's `call` events, as a list that grows. */
async function followCalls(t) {
  const [response] = await once(get(`${abi}/v1/stream`), "response");
  t.after(() => response.destroy());
  const calls = [];
  let event;
  createInterface(response).on("line", (line) => {
    if (line.startsWith("event: ")) event = line.slice("event: ".length);
    if (line.startsWith("data: ") && event === "call") calls.push(JSON.parse(line.slice("data: ".length)));
  });
  await until("the stream is ready", () => event);
  return calls;
}

/**
 * Asserts that `pay` moves exactly `amount` from the buyer to the agent, and returns its answer.
 * The treasury's balance proves nothing, because a sync soon moves the money on.
 */
async function assertPays(buyer, agent, amount, pay) {
  const balance = () =>
    chain.readContract({ address: USDG, abi: erc20Abi, functionName: "balanceOf", args: [buyer.address] });
  const [had, value] = [await balance(), BigInt(atomic(amount))];
  const { body, receipt } = await pay();
  assert.deepEqual(body.payment, { tx: receipt.transaction, amount, payer: buyer.address });
  assert.equal(await balance(), had - value);
  const { logs } = await chain.getTransactionReceipt({ hash: body.payment.tx });
  const transfers = parseEventLogs({ abi: erc20Abi, eventName: "Transfer", logs, args: { from: buyer.address } })
    .filter((log) => isAddressEqual(log.address, USDG))
    .map((log) => log.args);
  assert.deepEqual(transfers, [{ from: buyer.address, to: agent.treasury, value }]);
  return body;
}

/** One field of an agent's earnings. Two days, in case the test runs over midnight. */
async function earned(agent, field) {
  const { points } = await read(`/v1/agents/${agent.id}/earnings?days=2`);
  return points.reduce((sum, point) => sum + point[field], 0);
}

test("@x402/fetch buys a call from a newly launched agent", async (t) => {
  const buyer = account(2);
  const payer = buyer.address.toLowerCase();
  const { agent, received } = await launchAgent(t);
  const streamed = await followCalls(t);
  const order = { skill: "text.shout", input: { text: "héllo" } };

  let nonce;
  const client = registerExactEvmScheme(new x402Client(), { signer: buyer });
  client.setSpendControls({ allowedAssets: ASSETS });
  client.onAfterPaymentCreation(async ({ paymentPayload }) => {
    nonce = paymentPayload.payload.authorization.nonce;
  });
  const answer = await assertPays(buyer, agent, 0.05, async () => {
    const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(order) };
    const response = await wrapFetchWithPayment(fetch, client)(`${abi}/v1/agents/${agent.id}/call`, request);
    const body = await jsonOf(response);
    return { body, receipt: decodePaymentResponseHeader(response.headers.get("payment-response")) };
  });
  assertHas(answer, { output: { text: "HÉLLO" }, demo: false });
  const { tx } = answer.payment;
  const shown = { tx, agentId: agent.id, ticker: "CRIER", skill: order.skill, payer: buyer.address, amount: 0.05 };

  await t.test("the agent gets it once, with the headers that the gateway names", () => {
    assert.equal(received.length, 1);
    const [{ method, headers, body }] = received;
    assert.equal(method, "POST");
    const forwarded = JSON.parse(body);
    assert.deepEqual({ ...forwarded, payer: forwarded.payer.toLowerCase() }, { agentId: agent.id, payer, ...order });
    assert.equal(headerOf(headers, "version"), "1");
    assert.equal(headerOf(headers, "chainId"), `${CHAIN_ID}`);
    assert.equal(headerOf(headers, "callId"), `${payer}:${nonce}`);
    assert.ok(Math.abs(Date.now() / 1000 - headerOf(headers, "timestamp")) < gateway.maxAgeSeconds);
  });

  await t.test("its signature does not hold for a body with one byte changed", async () => {
    const [{ headers, body }] = received;
    assert.equal(await isFromGateway({ headers, body }), true);
    const changed = Buffer.from(body.toString().replace("héllo", "jéllo"));
    assert.equal(await isFromGateway({ headers, body: changed }), false);
  });

  await t.test("it is listed with the skill that was asked for", async () => {
    const listed = async () => (await read(`/v1/calls?agent=${agent.id}`)).items[0];
    assertHas(await until("the call is listed", listed), shown);
  });

  await t.test("it is streamed", async () => {
    assertHas(await until("the call is streamed", () => streamed.find((call) => call.tx === tx)), shown);
  });

  await t.test("it counts as an attempt, and not as a demo", async () => {
    const reliability = async () => (await read(`/v1/agents/${agent.id}`)).reliability;
    await until("the attempt is counted", async () => (await reliability()).attempts7d);
    assertHas(await reliability(), { attempts7d: 1, demoAttempts7d: 0 });
  });

  await t.test("it is earned, and split once the treasury is synced", async () => {
    await until("the treasury is synced", () => earned(agent, "usdg"));
    assert.equal(await earned(agent, "calls"), 1);
    const usdg = atomic(0.05);
    const protocolFee = Math.floor((usdg * (await read("/v1/stats")).protocolFeeBps) / 10_000);
    const buyback = Math.floor(((usdg - protocolFee) * agent.buybackBps) / 10_000);
    const split = { callUsdg: usdg, usdg, protocolFee, buyback, operator: usdg - protocolFee - buyback };
    for (const [field, amount] of Object.entries(split)) {
      assert.deepEqual({ [field]: atomic(await earned(agent, field)) }, { [field]: amount });
    }
  });
});

test("the Python client buys a call from an agent without an endpoint, and gets a demo", async () => {
  const buyer = account(3);
  const scout = await read("/v1/agents/SCOUT");
  const answer = await assertPays(buyer, scout, 0.08, async () => {
    const order = { skill: "web.research", input: { query: "x402" } };
    const controls = { allowed_assets: ASSETS };
    const args = [`${abi}/v1/agents/${scout.id}/call`, keyOf(buyer), JSON.stringify(order), JSON.stringify(controls)];
    const { stdout } = await run(process.env.PYTHON, [`${import.meta.dirname}/buyer.py`, ...args]);
    return JSON.parse(stdout);
  });
  assert.equal(answer.demo, true);
  assert.ok(answer.output);
});
