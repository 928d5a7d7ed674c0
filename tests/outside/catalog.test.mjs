// Sellers on the official middleware, the official bazaar client and the commands, against the catalog
// of `abi dev`. Every payment is read from the chain. Run it with tests/outside/run.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { promisify } from "node:util";

import { serve } from "@hono/node-server";
import { encodePaymentSignatureHeader } from "@x402/core/http";
import { HTTPFacilitatorClient } from "@x402/core/server";
import { authorizationTypes } from "@x402/evm";
import { registerExactEvmScheme } from "@x402/evm/exact/client";
import { ExactEvmScheme } from "@x402/evm/exact/server";
import { declareDiscoveryExtension, withBazaar } from "@x402/extensions";
import { decodePaymentResponseHeader, wrapFetchWithPayment, x402Client } from "@x402/fetch";
import { paymentMiddleware, x402ResourceServer } from "@x402/hono";
import { Hono } from "hono";
import { createPublicClient, erc20Abi, http } from "viem";

import { account, assertHas, jsonOf, launch, until } from "./support.mjs";

const CHAIN_ID = 84532;
const NETWORK = `eip155:${CHAIN_ID}`;
const USDC = "0x036CbD53842c5426634e7929541eC2318f3dCF7e";

const lineOf = launch(process.env.ABI, ["dev", "--listen", "127.0.0.1:0"], { read: "stdout", env: { RUST_LOG: "warn" } });
const [abi] = await lineOf(/http:\/\/[\d.:]+/);
const chain = createPublicClient({ transport: http(`${abi}/dev/rpc/${CHAIN_ID}`) });
const facilitator = new HTTPFacilitatorClient({ url: `${abi}/v1/x402` });
const { bazaar } = withBazaar(facilitator).extensions;

const posting = (body) => ({ method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });
const post = (path, body) => fetch(`${abi}/api/v1${path}`, posting(body));
const read = async (path) => jsonOf(await fetch(`${abi}/api/v1${path}`));
const clientOf = (signer) => registerExactEvmScheme(new x402Client(), { signer });

async function command(...args) {
  const env = { ...process.env, ABI_API_URL: abi, ABI_AGENT_KEY: undefined, ABI_PRIVATE_KEY: undefined };
  return (await promisify(execFile)(process.env.ABI, args, { env })).stdout.trim();
}

async function refusalOf(response, status, error) {
  const body = await response.json();
  assert.deepEqual([response.status, body.error], [status, error], JSON.stringify(body));
  return body;
}

/** Asserts that each `[owner, change]` is what `act` does to that balance, and returns its result. */
async function assertMoves(moves, act) {
  const balanceOf = ([owner]) => chain.readContract({ address: USDC, abi: erc20Abi, functionName: "balanceOf", args: [owner] });
  const had = await Promise.all(moves.map(balanceOf));
  const result = await act();
  const have = await Promise.all(moves.map(balanceOf));
  assert.deepEqual(moves.map(([owner], i) => [owner, have[i] - had[i]]), moves);
  return result;
}

/** Signs the `seller` or the `fee` leg of a quote, with nothing but viem. */
async function sign(buyer, quote, leg) {
  const { asset, extra } = quote.payment_requirements;
  const { payTo, amount, nonce } = extra.legs[leg];
  const authorization = { from: buyer.address, to: payTo, value: amount, validAfter: "0", validBefore: `${quote.expires_at}`, nonce };
  const signature = await buyer.signTypedData({
    domain: { name: extra.name, version: extra.version, chainId: CHAIN_ID, verifyingContract: asset },
    types: authorizationTypes,
    primaryType: "TransferWithAuthorization",
    message: authorization,
  });
  return { signature, authorization };
}

/** Sells one route for two cents. It returns the bodies that were served, and each settlement's answer. */
async function startSeller(t, route, payTo, more) {
  const [served, settled] = [[], []];
  const resources = new x402ResourceServer(facilitator).register(NETWORK, new ExactEvmScheme());
  resources.onAfterSettle(async ({ result }) => void settled.push(result));
  const accepts = { scheme: "exact", network: NETWORK, price: "$0.02", payTo };
  const app = new Hono().use(paymentMiddleware({ [route]: { accepts, ...more } }, resources));
  app.on(...route.split(" "), async (c) => {
    served.push(await c.req.text());
    return c.json({ answer: 42 });
  });
  const server = serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 });
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  return { origin: `http://127.0.0.1:${server.address().port}`, served, settled };
}

test("an official seller is listed, scanned, found, quoted and executed", async (t) => {
  const [seller, buyer] = [account(1).address, account(2)];
  const { origin, served } = await startSeller(t, "POST /tides", seller);
  const terms = { endpoint_url: `${origin}/tides`, price: "0.02", asset: "USDC", payout_address: seller };
  const about = { name: "Tide tables", description: "Predicts high water at any harbour", category: "data" };
  const listed = await jsonOf(await post("/resources", { ...terms, ...about, provider_name: "Harbourmaster" }));
  const id = listed.resource_id;
  assertHas(listed, { status: "active", problem: null, purchasable: true, x402_score: null });
  assertHas(listed.scans[0], { outcome: "ok", http_status: 402 });

  const found = await read(`/search?${new URLSearchParams({ q: "predict the tides, please!" })}`);
  assert.deepEqual(found.resources.map((it) => it.resource_id), [id]);

  await refusalOf(await post("/route/quote", { capability: "tides", max_price: "0.02" }), 404, "no_match");
  const quote = await jsonOf(await post("/route/quote", { capability: "tides", max_price: "0.0201" }));
  assert.deepEqual([quote.resource.resource_id, quote.executable], [id, true]);
  const { legs } = quote.payment_requirements.extra;
  assert.deepEqual([legs.seller.payTo, legs.seller.amount, legs.fee.amount], [seller, "20000", "100"]);

  const moves = (price, fee) => [[buyer.address, -price - fee], [seller, price], [legs.fee.payTo, fee]];
  const execute = (more) => post("/route/execute", { intent_id: quote.intent_id, body: { harbour: "Brest" }, ...more });
  await refusalOf(await execute(), 402, "fee_required");

  const fee_payment = await sign(buyer, quote, "fee");
  const payFee = async () => refusalOf(await execute({ fee_payment }), 402, "seller_payment_required");
  await assertMoves(moves(0n, 100n), payFee);
  const { seller_challenge } = await assertMoves(moves(0n, 0n), payFee);
  assert.deepEqual(served, []);

  const pay = async () => ({
    seller_payment: encodePaymentSignatureHeader(await clientOf(buyer).createPaymentPayload(seller_challenge)),
  });
  const routed = await assertMoves(moves(20_000n, 0n), async () => jsonOf(await execute(await pay())));
  assertHas(routed.response, { status: 200, body: { answer: 42 } });
  assert.deepEqual([routed.delivered, routed.receipt.status], [true, "delivered"]);
  assert.equal(decodePaymentResponseHeader(routed.response.headers["payment-response"]).success, true);

  await assertMoves(moves(0n, 0n), async () => refusalOf(await execute(await pay()), 409, "already_delivered"));

  await t.test("a purchase pays both legs in one transaction", async () => {
    const next = await jsonOf(await post("/route/quote", { resource_id: id }));
    const payment = { legs: { seller: await sign(buyer, next, "seller"), fee: await sign(buyer, next, "fee") } };
    const purchase = async () => jsonOf(await post("/purchase", { intent_id: next.intent_id, payment }));
    const bought = await assertMoves(moves(20_000n, 100n), purchase);
    assert.equal(bought.status, "settled");
    assert.match(bought.legs.seller.transaction, /^0x[\da-f]{64}$/);
    assert.equal(bought.legs.fee.transaction, bought.legs.seller.transaction);
  });

  await t.test("abi buy pays it too", async () => {
    const paid = [[account(0).address, -20_100n], [seller, 20_000n], [legs.fee.payTo, 100n]];
    await assertMoves(paid, () => command("buy", id, "--body", '{"harbour":"Cork"}'));
  });

  await t.test("the scanner comes back by itself, and is never served", async () => {
    await until("it is scanned again", async () => (await read(`/resources/${id}`)).scans.length > 1);
    assert.deepEqual(served, ['{"harbour":"Brest"}', '{"harbour":"Cork"}']);
  });
});

test("an official seller that declares the bazaar extension is listed as it settles", async (t) => {
  const [seller, buyer] = [account(3).address, account(4)];
  const [input, description] = [{ verse: "Hwæt" }, "Translates Old English poems"];
  const inputSchema = { properties: { verse: { type: "string" } } };
  const extensions = declareDiscoveryExtension({ bodyType: "json", input, inputSchema });
  const { origin, settled } = await startSeller(t, "POST /verses", seller, { description, extensions });
  const search = async () => (await bazaar.search({ query: "poem translation" })).resources;
  assert.deepEqual(await search(), []);

  const buy = async () => jsonOf(await wrapFetchWithPayment(fetch, clientOf(buyer))(`${origin}/verses`, posting(input)));
  await assertMoves([[buyer.address, -20_000n], [seller, 20_000n]], buy);
  await buy();
  assert.deepEqual(settled.map((it) => it.extensionResponses), Array(2).fill({ bazaar: { status: "success" } }));

  const [item, ...others] = await search();
  assert.deepEqual(others, []);
  assertHas(item, { resource: `${origin}/verses`, type: "http", x402Version: 2, description });
  assertHas(item.accepts[0], { scheme: "exact", network: NETWORK, asset: USDC, amount: "20000", payTo: seller });
  assertHas(item.extensions.bazaar.info.input, { method: "POST", body: input });

  const [resource] = (await read("/search?q=poems")).resources;
  assertHas(resource, { endpoint: item.resource, payout_address: seller, status: "active", purchasable: true });
});

test("every path of a route with a parameter is one bazaar item", async (t) => {
  const seller = account(5).address;
  const { origin } = await startSeller(t, "GET /moons/:planet", seller, { extensions: declareDiscoveryExtension({}) });
  const pay = wrapFetchWithPayment(fetch, clientOf(account(6)));
  for (const planet of ["mars", "saturn"]) await jsonOf(await pay(`${origin}/moons/${planet}`));
  const { items } = await bazaar.listResources({ payTo: seller.toLowerCase(), extensions: "bazaar" });
  assert.deepEqual(items.map((it) => it.resource), [`${origin}/moons/:planet`]);
});

test("the official bazaar client pages through the demo sellers, and what it reads can be paid", async () => {
  const [counter] = (await bazaar.search({ query: "count words" })).resources;
  const filter = { type: "http", scheme: "exact", network: NETWORK, payTo: counter.accepts[0].payTo, limit: 2 };
  const [first, second] = [await bazaar.listResources(filter), await bazaar.listResources({ ...filter, offset: 2 })];
  assert.deepEqual(first.pagination, { limit: 2, offset: 0, total: 3 });
  const paid = ["count", "reverse", "shout"].map((name) => `${abi}/dev/sellers/${name}`);
  assert.deepEqual([...first.items, ...second.items].map((it) => it.resource).sort(), paid);
  assert.deepEqual((await bazaar.listResources({ type: "mcp" })).items, []);

  const start = await bazaar.search({ ...filter, query: "text" });
  const end = await bazaar.search({ ...filter, query: "text", cursor: start.pagination.cursor });
  assert.deepEqual([...start.resources, ...end.resources].map((it) => it.resource).sort(), paid);
  assert.equal(end.pagination.cursor, null);

  const payload = await clientOf(account(7)).createPaymentPayload({ ...counter, resource: { url: counter.resource } });
  const request = posting({ text: "one two" });
  request.headers["payment-signature"] = encodePaymentSignatureHeader(payload);
  assert.deepEqual(await jsonOf(await fetch(counter.resource, request)), { words: 2 });
});

test("abi search, abi list and abi buy work on the demo sellers", async () => {
  assert.match(await command("search", "count", "words"), /^res_\w+ Word counter: 0\.010050 USDC, active.*\/count$/);
  assert.equal(await command("search", "count", "words", "--max-price", "0.01"), "Nothing is listed that fits.");
  const { resources } = JSON.parse(await command("list", "--json"));
  const [counter, clock] = ["Word counter", "Clock"].map((name) => resources.find((it) => it.name === name));

  const moves = (price, fee) => [[account(0).address, -price - fee], [counter.payout_address, price]];
  const buy = ["buy", "count", "words", "--body", '{"text": "one two three"}'];
  const printed = await assertMoves(moves(10_000n, 50n), () => command(...buy));
  assert.equal(printed, '{"words":3}\n\nPaid Word counter 0.010000 USDC, and a fee of 0.000050');
  await assertMoves(moves(0n, 0n), async () => {
    await assert.rejects(command(...buy, "--max-price", "0.01"), /nothing that can be bought fits/);
    assert.match(await command("buy", clock.resource_id), /^\{"seconds":\d+\}\n\nIt was free$/);
  });
});

test("abi list lists an endpoint, and nobody else can be paid for it", async (t) => {
  const [seller, stranger] = [account(8).address, account(9).address];
  const { origin } = await startSeller(t, "POST /riddles", seller);
  const printed = await command("list", `${origin}/riddles`, "--name", "Riddles", "--price", "0.02", "--payout-address", stranger);
  assert.match(printed, new RegExp(`^To fix: its 402 asks 0.02 USDC for ${seller}`, "m"));
  assert.match(printed, /^It cannot be bought: /m);
  assert.match(printed, /^ABI_AGENT_KEY=anmk_/m);
  await refusalOf(await post("/route/quote", { capability: "riddles" }), 404, "no_match");
});
