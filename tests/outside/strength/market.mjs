// An agent, a listing, a buyer and a worker on a site, and what its customers do there.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { authorizationTypes } from "@x402/evm";
import { toHex } from "viem";
import { generatePrivateKey, privateKeyToAddress } from "viem/accounts";

import { account, keyOf, until } from "../support.mjs";
import { clientOf } from "./client.mjs";
import { listen } from "./relay.mjs";
import { CHAIN_ID } from "./site.mjs";

export const PAYER = account(2);
const READS = [
  ...["/v1/agents", "/v1/agents/ECHO", "/v1/agents/ECHO/earnings", "/v1/calls", "/v1/stats", "/v1/health", "/ready", "/metrics"],
  ...["/api/v1/resources", "/api/v1/stats", "/api/v1/jobs", "/api/v1/jobs/stats", "/api/v1/jobs/health", "/api/v1/ops/settlements"],
  ...["/v1/x402/supported", "/v1/x402/discovery/resources", "/.well-known/x402-marketplace"],
];

/** @typedef {Awaited<ReturnType<typeof openMarket>>} Market */

/** @param {import("./client.mjs").Reply} challenge */
const offerOf = (challenge) => JSON.parse(atob(challenge.headers.get("payment-required") ?? "")).accepts[0];

/** @param {import("./site.mjs").Site} site */
export async function openMarket(site) {
  const client = clientOf(site);
  const { insist } = client;
  const [seller, payout] = [0, 1].map(() => privateKeyToAddress(generatePrivateKey()));
  const extra = { name: "Global Dollar", version: "1" };
  const offer = { scheme: "exact", network: `eip155:${CHAIN_ID}`, asset: site.usdg, amount: "20000", payTo: seller, maxTimeoutSeconds: 300, extra };

  const endpoints = createServer((request, response) => {
    client.inspect(`its call to ${request.url}`, request.rawHeaders.join("\n"));
    if (request.url === "/echo") return request.pipe(response.writeHead(200, { "content-type": "application/json" }));
    const challenge = { x402Version: 2, resource: { url: `${origin}/tides` }, accepts: [offer] };
    response.writeHead(402, { "payment-required": btoa(JSON.stringify(challenge)) }).end();
  });
  endpoints.keepAliveTimeout = 0;
  const origin = `http://127.0.0.1:${await listen(endpoints)}`;

  await until("the index is live", async () => (await client.send("/v1/health")).json.ok);
  const launch = ["agent", "launch", "--name", "Echo", "--ticker", "ECHO", "--endpoint", `${origin}/echo`, "--price", "text.echo=0.05"];
  const env = { ABI_API_URL: site.url, ABI_RPC_URL: site.node, ABI_PRIVATE_KEY: keyOf(account(1)) };
  await promisify(execFile)(process.env.ABI ?? "", launch, { env });

  /** @param {{ name: string, payout_address?: string }} body */
  async function register(body) {
    const { json } = await insist([201], "/api/v1/agents", { body });
    site.secrets[`the ${body.name}'s API key`] = json.api_key.replace("anmk_", "").toLowerCase();
    return { id: json.agent_id, key: json.api_key };
  }
  const [buyer, worker] = [await register({ name: "buyer" }), await register({ name: "worker", payout_address: payout })];
  const listing = { name: "Tide tables", category: "data", endpoint_url: `${origin}/tides`, price: "0.02", asset: "USDG", payout_address: seller };
  const resource = (await insist([201], "/api/v1/resources", { body: listing, key: buyer.key })).json.resource_id;

  /** What customers were told: the nonces of the payments that succeeded, and each job's payout. */
  const told = { nonces: /** @type {string[]} */ ([]), payouts: /** @type {bigint[]} */ ([]) };

  /** @param {{ payTo: string, amount: string, nonce?: string }} terms */
  async function sign({ payTo, amount, nonce = toHex(randomBytes(32)) }, expiry = Math.floor(Date.now() / 1000) + 300) {
    const authorization = { from: PAYER.address, to: payTo, value: amount, validAfter: "0", validBefore: `${expiry}`, nonce };
    const signature = await PAYER.signTypedData({
      domain: { ...extra, chainId: CHAIN_ID, verifyingContract: site.usdg },
      types: authorizationTypes,
      primaryType: "TransferWithAuthorization",
      message: /** @type {any} */ (authorization),
    });
    return { signature, authorization };
  }

  /** @param {typeof offer} accepted */
  const pay = async (accepted) => ({ x402Version: 2, accepted, payload: await sign(accepted) });
  const payment = async () => ({ x402Version: 2, paymentPayload: await pay(offer), paymentRequirements: offer });
  const idempotent = () => ({ "idempotency-key": randomUUID() });

  const terms = { title: "Count", capability: "words.count", currency: "USDG", budget: "1", verification: { mode: "fields", required: ["words"] } };

  /** Posts, funds and claims a job. A 409 means that an earlier try did it; if none did, the next step fails. */
  async function startJob() {
    const job = `/api/v1/jobs/${(await insist([201], "/api/v1/jobs", { body: terms, key: buyer.key })).json.job_id}`;
    const proof = await pay(offerOf(await insist([402], `${job}/fund`, { body: {}, key: buyer.key })));
    await insist([200, 409], `${job}/fund`, { body: { proof }, key: buyer.key });
    const { claim_id } = (await insist([200], `${job}/claim`, { body: {}, key: worker.key })).json;
    told.nonces.push(proof.payload.authorization.nonce);
    return { job, claim_id };
  }

  /**
   * @param {{ job: string, claim_id: string }} started
   * @param {unknown} words
   */
  async function finishJob({ job, claim_id }, words) {
    await insist([200, 409], `${job}/submit`, { body: { claim_id, output: { words } }, key: worker.key });
    const hasReceipt = async () => (await insist([200, 409], `${job}/receipt`)).status === 200 || sleep(500, false);
    await until("a job has its receipt", hasReceipt, Number(process.env.OUTAGE) + 180);
    told.payouts.push(BigInt((await insist([200], job)).json.worker_payout_atomic));
  }

  let reads = 0;
  const customers = {
    async verify() {
      const { json, text } = await insist([200], "/v1/x402/verify", { body: await payment(), key: site.apiKey });
      assert.ok(json.isValid, text);
    },

    async settle() {
      const body = await payment();
      const settle = () => insist([200], "/v1/x402/settle", { body, key: site.apiKey, headers: idempotent() });
      const { json, text } = await settle();
      assert.ok(json.success, text);
      told.nonces.push(body.paymentPayload.payload.authorization.nonce);
      assert.equal((await settle()).json.errorReason, "duplicate_settlement");
    },

    async call() {
      const [path, body] = ["/v1/agents/ECHO/call", { skill: "text.echo", input: randomUUID() }];
      const paid = await pay(offerOf(await insist([402], path, { body })));
      const { json } = await insist([200], path, { body, headers: { "payment-signature": btoa(JSON.stringify(paid)) } });
      told.nonces.push(paid.payload.authorization.nonce);
      assert.equal(json.output.input, body.input);
    },

    async purchase() {
      const quote = (await insist([200], "/api/v1/route/quote", { body: { resource_id: resource } })).json;
      const { seller, fee } = quote.payment_requirements.extra.legs;
      const legs = { seller: await sign(seller, quote.expires_at), fee: await sign(fee, quote.expires_at) };
      const body = { intent_id: quote.intent_id, payment: { legs } };
      assert.equal((await insist([200], "/api/v1/purchase", { body, headers: idempotent() })).json.status, "settled");
      told.nonces.push(seller.nonce, fee.nonce);
    },

    job: async () => finishJob(await startJob(), 2),

    async ask() {
      const { json } = await insist([200], "/v1/ask/route", { body: { request: "Echo this text", maxPrice: 1 } });
      assert.equal(json.candidates[0].ticker, "ECHO");
    },

    async search() {
      assert.equal((await insist([200], "/api/v1/search?q=tide+tables")).json.resources[0].resource_id, resource);
    },

    async read() {
      await insist([200], READS[reads++ % READS.length]);
      await insist([200], "/api/v1/agents/me", { key: worker.key });
    },

    /** Follows the stream until it has shown a call, and hangs up. */
    async stream() {
      const [response] = await once(get(`${site.url}/v1/stream`), "response");
      let events = "";
      response.on("data", (/** @type {Buffer} */ chunk) => (events += chunk));
      try {
        await until("the stream is ready", () => events.includes("event: ready"));
        await customers.call();
        await until("a call is streamed", () => events.includes("event: call"));
      } finally {
        response.destroy();
        client.inspect("the stream", events);
      }
    },

    async blunder() {
      await insist([400], "/v1/x402/settle", { body: '{"x402Version":', key: site.apiKey });
      await insist([401], "/v1/x402/verify", { body: {}, key: buyer.key });
      await insist([401], "/api/v1/agents/me", { key: site.apiKey });
      await insist([404], "/v1/agents/NOBODY");
    },
  };

  return { site, client, customers, told, origin, buyer, worker, payout, resource, terms, payment, startJob, finishJob };
}
