// `abi serve` prices ABI through Uniswap's own V4 contracts, on anvil. Run it with tests/outside/run.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { createWalletClient, erc20Abi, http, maxUint256, parseEther, publicActions, zeroAddress, zeroHash } from "viem";
import { foundry } from "viem/chains";

import { account, keyOf, launch, scratch, until } from "./support.mjs";

// A pool keeps the square root of its price, which is atoms of currency1 for an atom of currency0.
const Q96 = 1n << 96n;
const ETH_AT_160_000_ABI = Q96 * 400n;
// USDG has 6 decimals: 2,500e6 / 1e18 = (1 / 20,000)², and 1,600e6 / 1e18 = (1 / 25,000)².
const ETH_AT_2_500_USDG = Q96 / 20_000n;
const ETH_AT_1_600_USDG = Q96 / 25_000n;

const owner = account(0);
const anvil = launch(process.env.ANVIL, ["--host", "127.0.0.1", "--port", "0"], { read: "stdout" });
const rpcUrl = `http://${(await anvil(/Listening on (\S+)/))[1]}`;
const client = createWalletClient({ account: owner, chain: foundry, transport: http(rpcUrl), pollingInterval: 50 });
const chain = client.extend(publicActions);

const env = { ...process.env, ABI_PRIVATE_KEY: keyOf(owner) };
await promisify(execFile)(process.env.ABI, ["deploy", "--rpc-url", rpcUrl], { cwd: scratch, env });
const deployment = JSON.parse(readFileSync(join(scratch, "deployments/31337.json"), "utf8"));

async function mined(sending) {
  const receipt = await chain.waitForTransactionReceipt({ hash: await sending });
  assert.equal(receipt.status, "success");
  return receipt;
}

const send = (contract, functionName, args, value) =>
  mined(chain.writeContract({ ...contract, functionName, args, value }));

async function deploy(folder, name, ...args) {
  const { abi, bytecode } = createRequire(import.meta.url)(`@uniswap/${folder}/${name}.sol/${name}.json`);
  const { contractAddress } = await mined(chain.deployContract({ abi, bytecode: bytecode.object, args }));
  return { abi, address: contractAddress };
}

const manager = await deploy("v4-core/out", "PoolManager", owner.address);
const stateView = await deploy("v4-periphery/foundry-out", "StateView", manager.address);

/** Ether is the zero address, so it always sorts first. */
function etherPool(token, fee, tickSpacing) {
  return { currency0: zeroAddress, currency1: token, fee, tickSpacing, hooks: zeroAddress };
}

// The route crosses the first from currency1 to currency0, and the second the other way.
const abiPool = etherPool(deployment.abiToken, 12_345, 200);
const usdgPool = etherPool(deployment.usdg, 450, 9);
await send(manager, "initialize", [abiPool, ETH_AT_160_000_ABI]);
await send(manager, "initialize", [usdgPool, ETH_AT_2_500_USDG]);

/** Serves the deployment with a route in place of its own pool. */
async function serve(name, pools) {
  const abiRoute = { stateView: stateView.address, pools };
  writeFileSync(join(scratch, `${name}.json`), JSON.stringify({ ...deployment, abiPool: zeroAddress, abiRoute }));
  const files = ["--db", `${name}.db`, "--deployment", `${name}.json`];
  const args = ["serve", "--listen", "127.0.0.1:0", "--rpc-url", rpcUrl, ...files];
  const lineOf = launch(process.env.ABI, args, { read: "stderr", env: { RUST_LOG: "info" } });
  const { address } = JSON.parse((await lineOf(/"message":"listening"/)).input);
  const get = async (path) => (await fetch(`http://${address}${path}`)).json();
  await until("it is healthy", async () => (await get("/v1/health")).ok);
  return { get, lineOf };
}

/** Waits for any price but the last one, so that a wrong price fails at once and is shown. */
async function assertNextPrice({ get }, last, expected) {
  const price = await until(`abiPrice is no longer ${last}`, async () => {
    const { abiPrice } = await get("/v1/stats");
    return abiPrice !== last && abiPrice;
  });
  assert.ok(Math.abs(price / expected - 1) < 1e-9, `abiPrice is ${price}, not ${expected}`);
  return price;
}

/** Gives the USDG pool liquidity, then sells ether into it until the price is exactly `sqrtPrice`. */
async function sellEtherDownTo(sqrtPrice) {
  const provider = await deploy("v4-core/out", "PoolModifyLiquidityTest", manager.address);
  const trader = await deploy("v4-core/out", "PoolSwapTest", manager.address);
  // More than either step takes. The routers give back the rest.
  const ether = parseEther("100");

  // About 20 ETH and 50,000 USDG, over nearly every price.
  const position = { tickLower: -810_000, tickUpper: 810_000, liquidityDelta: 10n ** 15n, salt: zeroHash };
  await send({ abi: erc20Abi, address: deployment.usdg }, "approve", [provider.address, maxUint256]);
  await send(provider, "modifyLiquidity", [usdgPool, position, "0x"], ether);

  const sale = { zeroForOne: true, amountSpecified: -ether, sqrtPriceLimitX96: sqrtPrice };
  await send(trader, "swap", [usdgPool, sale, { takeClaims: false, settleUsingBurn: false }, "0x"], ether);
}

test("the price of ABI is that of its route, and follows a swap", async () => {
  const server = await serve("route", [abiPool, usdgPool]);
  const first = await assertNextPrice(server, 0, 2_500 / 160_000);

  const served = await server.get("/v1/deployment");
  assert.equal(served.registry.toLowerCase(), deployment.registry.toLowerCase());
  assert.ok(!("abiPool" in served), "a contract at the zero address is left out");

  await sellEtherDownTo(ETH_AT_1_600_USDG);
  await assertNextPrice(server, first, 1_600 / 160_000);
});

test("a route through a pool that was never initialized has no price", async () => {
  // Another fee makes it another pool, which StateView reports as zeros and not as an error.
  const { get, lineOf } = await serve("broken", [{ ...abiPool, fee: 3000 }, usdgPool]);
  await lineOf(/"message":"could not read the price of ABI"/);
  assert.equal((await get("/v1/stats")).abiPrice, 0);
});
