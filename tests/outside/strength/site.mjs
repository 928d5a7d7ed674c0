// One `abi serve` with every product on, under a memory cap, against a chain of `abi dev`.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { createReadStream, mkdtempSync, openSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

import { createWalletClient, http, parseEther, publicActions } from "viem";
import { generatePrivateKey, privateKeyToAddress } from "viem/accounts";

import { account, jsonOf, launch, scratch, until } from "../support.mjs";
import { startRelay } from "./relay.mjs";

const { ABI = "", ABI_TEST_POSTGRES = "", MEMORY_MIB } = process.env;
export const CHAIN_ID = 46630;
const KEYS = ["ABI_RELAYER_KEY", "ABI_GATEWAY_KEY", "ABI_FEE_KEY", "ABI_ESCROW_KEY", "ABI_RECEIPT_KEY"];

/** @typedef {Awaited<ReturnType<typeof startSite>>} Site */

/** @param {string} usdg */
const configuration = (usdg) => `
listen = "127.0.0.1:0"
allow_outbound = ["127.0.0.1"]
agents.deployment = "deployment.json"
gateway.key = { env = "ABI_GATEWAY_KEY" }
jobs.gas_coin_price = "5"

[[network]]
chain_id = ${CHAIN_ID}
rpc_urls = { env = "RPC_URL" }
assets = ["${usdg}"]
final_confirmations = 1
`;

/** @param {{ postgres?: boolean, disk?: string }} database By default, SQLite in the scratch folder. */
export async function startSite({ postgres, disk } = {}) {
  const lineOf = launch(ABI, ["dev", "--empty", "--listen", "127.0.0.1:0"], { read: "stdout", env: { RUST_LOG: "error" } });
  const [dev] = await lineOf(/http:\/\/[\d.:]+/);
  const node = `${dev}/dev/rpc/${CHAIN_ID}`;
  const chain = createWalletClient({ account: account(0), transport: http(node, { timeout: 120_000 }) }).extend(publicActions);
  const [relay, deployment] = [await startRelay(node), await jsonOf(await fetch(`${dev}/v1/deployment`))];

  const home = mkdtempSync(join(scratch, "site-"));
  writeFileSync(join(home, "deployment.json"), JSON.stringify(deployment));
  writeFileSync(join(home, "abi.toml"), configuration(deployment.usdg));
  const keys = Object.fromEntries(KEYS.map((name) => [name, generatePrivateKey()]));
  await chain.sendTransaction({ chain: null, to: privateKeyToAddress(keys.ABI_RELAYER_KEY), value: parseEther("50") });
  const [apiKey, password] = [randomUUID(), randomUUID()];
  const db = postgres ? ABI_TEST_POSTGRES.replace("@", `:${password}@`) : join(disk ?? home, "abi.db");
  const env = { ...process.env, ...keys, ABI_API_KEY: apiKey, ABI_DB: db, RPC_URL: relay.url, RUST_LOG: "debug" };
  const books = ["--config", "abi.toml", ...(postgres ? ["--db-schema", `s${randomBytes(8).toString("hex")}`] : [])];

  const log = join(home, "log");
  const output = openSync(log, "a");
  const capped = [`--data=${Number(MEMORY_MIB) * 2 ** 20}`, ABI, "serve", "--no-rate-limit", ...books];
  const server = spawn("prlimit", capped, { cwd: home, env, stdio: ["ignore", output, output] });
  server.unref();
  process.on("exit", () => server.kill("SIGKILL"));

  function assertAlive() {
    if (server.exitCode === null && server.signalCode === null) return;
    assert.fail(`the server ended with ${server.signalCode ?? server.exitCode}:\n${readFileSync(log, "utf8").slice(-600)}`);
  }
  const [, address] = await until("the server listens", () => {
    assertAlive();
    return readFileSync(log, "utf8").match(/"listening","address":"([\d.:]+)"/);
  });

  /** @type {Record<string, string>} By name, in lower case and with no prefix. */
  const secrets = { ...relay.secrets, ABI_API_KEY: apiKey, "the database password": password };
  for (const name of KEYS) secrets[name] = keys[name].slice(2);

  return {
    url: `http://${address}`,
    usdg: /** @type {`0x${string}`} */ (deployment.usdg),
    escrow: privateKeyToAddress(keys.ABI_ESCROW_KEY),
    apiKey,
    node,
    chain,
    relay,
    secrets,
    assertAlive,
    logLines: () => createInterface(createReadStream(log)),
    /** Rejects unless it exits with 0. */
    audit: () => promisify(execFile)(ABI, ["audit", ...books], { cwd: home, env, maxBuffer: Infinity }),
    usage() {
      assertAlive();
      const status = readFileSync(`/proc/${server.pid}/status`, "utf8");
      const [residentMiB, peakMiB] = [/VmRSS:\s*(\d+)/, /VmHWM:\s*(\d+)/].map((it) => Number(status.match(it)?.[1]) / 1024);
      return { residentMiB, peakMiB, openFiles: readdirSync(`/proc/${server.pid}/fd`).length };
    },
  };
}
