// The official Hono middleware around a handler that does nothing, for the benchmark.
// It verifies, answers and then settles, which is its default.

import { createServer } from "node:http";

import { getRequestListener } from "@hono/node-server";
import { HTTPFacilitatorClient } from "@x402/core/server";
import { ExactEvmScheme } from "@x402/evm/exact/server";
import { paymentMiddleware, x402ResourceServer } from "@x402/hono";
import { Hono } from "hono";

const PATH = "/v1/agents/1/call";

/**
 * @param {string} name
 * @returns {string}
 */
function setting(name) {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set`);
  return value;
}

/** @type {`eip155:${string}`} */
const network = `eip155:${setting("CHAIN_ID")}`;
const price = { asset: setting("ASSET"), amount: setting("AMOUNT"), extra: { name: "Global Dollar", version: "1" } };
const accepts = { scheme: "exact", network, price, payTo: setting("PAY_TO"), maxTimeoutSeconds: 300 };

const facilitator = new HTTPFacilitatorClient({ url: setting("FACILITATOR_URL") });
const resources = new x402ResourceServer(facilitator).register(network, new ExactEvmScheme());
// Here and not in the middleware, so that the server is ready to sell once it listens.
await resources.initialize();
const paywall = paymentMiddleware({ [`POST ${PATH}`]: { accepts } }, resources, undefined, undefined, false);

const app = new Hono()
  .get("/health", (c) => c.json({ ok: true }))
  .post(PATH, paywall, (c) => c.json({ output: {} }));

// The listener swaps in its own light Response, which is quicker and sets Content-Length.
const server = createServer(getRequestListener(app.fetch));
// The benchmark opens all its connections at once, and keeps them.
server.keepAliveTimeout = 0;
const { hostname, port } = new URL(`http://${setting("LISTEN")}`);
server.listen({ host: hostname, port: Number(port), backlog: 4096 });
