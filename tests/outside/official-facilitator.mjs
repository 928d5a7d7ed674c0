// The official TypeScript facilitator behind a bare HTTP server, for the benchmark.
// Tuned as an operator would: nonces are counted locally and receipts polled every 100 ms.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import { x402Facilitator } from "@x402/core/facilitator";
import { toFacilitatorEvmSigner } from "@x402/evm";
import { registerExactEvmScheme } from "@x402/evm/exact/facilitator";
import { createWalletClient, defineChain, http, nonceManager, publicActions } from "viem";
import { privateKeyToAccount } from "viem/accounts";

/**
 * @param {string} name
 * @returns {string}
 */
function setting(name) {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set`);
  return value;
}

const chain = defineChain({
  id: Number(setting("CHAIN_ID")),
  name: "benchmark",
  nativeCurrency: { name: "Ether", symbol: "ETH", decimals: 18 },
  rpcUrls: { default: { http: [setting("RPC_URL")] } },
});
const key = /** @type {`0x${string}`} */ (setting("RELAYER_KEY"));
const account = privateKeyToAccount(key, { nonceManager });
const client = createWalletClient({ account, chain, transport: http(), pollingInterval: 100 });
// The package's own type for `verifyTypedData` is looser than viem's.
const actions = /** @type {any} */ (client.extend(publicActions));
const signer = toFacilitatorEvmSigner({ ...actions, address: account.address });
const facilitator = registerExactEvmScheme(new x402Facilitator(), {
  signer,
  networks: `eip155:${chain.id}`,
});

/**
 * @param {import("node:http").IncomingMessage} request
 * @returns {Promise<[status: number, body: unknown]>}
 */
async function answer(request) {
  if (request.url === "/supported") return [200, facilitator.getSupported()];
  if (request.url !== "/verify" && request.url !== "/settle") return [404, { error: "not found" }];
  const { paymentPayload, paymentRequirements } = /** @type {any} */ (await json(request));
  const method = request.url === "/verify" ? "verify" : "settle";
  return [200, await facilitator[method](paymentPayload, paymentRequirements)];
}

const server = createServer(async (request, response) => {
  const [status, body] = await answer(request).catch((error) => [500, { error: String(error) }]);
  response.statusCode = Number(status);
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify(body));
});
// The benchmark opens all its connections at once, and keeps them.
server.keepAliveTimeout = 0;
const { hostname, port } = new URL(`http://${setting("LISTEN")}`);
server.listen({ host: hostname, port: Number(port), backlog: 4096 });
