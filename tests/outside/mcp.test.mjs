// `abi mcp`, driven by the official MCP client. What was paid is read from the chains.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, test } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { createPublicClient, erc20Abi, http } from "viem";

import { account, jsonOf, keyOf, launch, until } from "./support.mjs";

const ABI = process.env.ABI ?? "abi";
const printed = launch(ABI, ["dev", "--listen", "127.0.0.1:0"], { read: "stdout" });
const [url] = await printed(/http:\/\/\S+/);
const tokens = await Promise.all(
  [46630, 84532].map(async (id) => {
    const [, address] = await printed(new RegExp(`Chain ${id} .* (0x\\w{40})`));
    const chain = createPublicClient({ transport: http(`${url}/dev/rpc/${id}`) });
    return { chain, address: /** @type {`0x${string}`} */ (address) };
  }),
);

/**
 * Its USDG and USDC together, in atomic units.
 * @param {number} holder
 */
async function dollars(holder) {
  const args = /** @type {const} */ ([account(holder).address]);
  const balances = tokens.map(({ chain, address }) =>
    chain.readContract({ address, abi: erc20Abi, functionName: "balanceOf", args }),
  );
  return (await Promise.all(balances)).reduce((sum, balance) => sum + balance);
}

/** @type {Client[]} */
const clients = [];
after(() => Promise.all(clients.map((client) => client.close())));

/**
 * An agent whose key is that of one account, and who is paid there.
 * @param {number} holder
 * @param {string[]} flags
 */
async function agent(holder, ...flags) {
  const body = JSON.stringify({ name: "An agent", payout_address: account(holder).address });
  const { api_key } = await jsonOf(await fetch(`${url}/api/v1/agents`, { method: "POST", body }));
  const env = { ABI_API_URL: url, ABI_AGENT_KEY: api_key, ABI_PRIVATE_KEY: keyOf(account(holder)) };
  const client = new Client({ name: "test", version: "1" });
  clients.push(client);
  await client.connect(new StdioClientTransport({ command: ABI, args: ["mcp", ...flags], env }));
  /**
   * A tool's JSON, or its complaint as `error`.
   * @param {string} name
   * @param {Record<string, unknown>} [input]
   */
  const use = async (name, input = {}) => {
    const result = await client.callTool({ name, arguments: input });
    const [{ text }] = /** @type {{ text: string }[]} */ (result.content);
    return result.isError ? { error: text } : JSON.parse(text);
  };
  return { client, use, env };
}

test("without a budget it finds things, and has no tool that pays", async () => {
  const { client, use } = await agent(1);
  const { tools } = await client.listTools();
  assert.ok(tools.every((tool) => tool.description && tool.inputSchema.type === "object"));
  const names = tools.map((tool) => tool.name);
  assert.ok(["search", "claim_job", "submit_job", "check_receipt"].every((name) => names.includes(name)));
  for (const name of ["ask", "call_agent", "call_api", "post_job", "fund_job"]) {
    assert.ok(!names.includes(name), name);
    await assert.rejects(use(name, { request: "Audit my Solidity vault" }));
  }
  assert.equal((await use("search", { request: "count words" })).apis[0].price, "0.010050");
  assert.equal((await use("search", { request: "audit a Solidity vault" })).agents[0].agent, "AUDIT");
  assert.match((await use("budget")).error, /--budget/);
  assert.throws(() => execFileSync(ABI, ["mcp", "--budget", "1"], { stdio: "pipe" }), /--max-price/);
});

test("it asks, calls and pays, out of one budget for both tokens", async () => {
  const [{ use }, before] = [await agent(2, "--budget", "1.02", "--max-price", "0.5"), await dollars(2)];
  const asked = await use("ask", { request: "Audit my Solidity vault for reentrancy" });
  assert.deepEqual([asked.agent, asked.paid], ["AUDIT", "0.5"]);
  const [{ resource_id }] = (await use("search", { request: "count words" })).apis;
  const count = () => use("call_api", { resource_id, body: { text: "one two three" } });
  assert.deepEqual((await count()).response.body, { words: 3 });
  assert.equal((await use("call_agent", { agent: "AUDIT", skill: "code.audit", input: "x" })).output.input, "x");

  assert.match((await count()).error, /nothing was paid: it costs 0.01005, and the budget has 0.00995 left/);
  assert.equal((await use("budget")).left, "0.00995");
  assert.equal(before - (await dollars(2)), 1_010_050n);
});

test("no call passes the most for one call, whatever it says itself", async () => {
  const [{ use }, before] = [await agent(3, "--budget", "100", "--max-price", "0.01"), await dollars(3)];
  const [{ resource_id }] = (await use("search", { request: "count words" })).apis;
  const refusals = await Promise.all([
    use("ask", { request: "Audit my Solidity vault for reentrancy", max_price: "50" }),
    use("call_agent", { agent: "AUDIT", skill: "code.audit" }),
    use("call_api", { resource_id }),
    use("post_job", { title: "Dear", capability: "work", budget: "0.02" }),
  ]);
  refusals.forEach(({ error }) => assert.match(error, /nothing was (paid|bought)/));
  assert.equal(await dollars(3), before);
});

test("calls at once do not pass the budget together", async () => {
  const [{ use }, before] = [await agent(4, "--budget", "1.6", "--max-price", "0.5"), await dollars(4)];
  const results = await Promise.all(
    [...Array(12).keys()].map((input) =>
      input % 2
        ? use("call_agent", { agent: "AUDIT", skill: "code.audit", input })
        : use("post_job", { title: `Job ${input}`, capability: "race", budget: "0.5" }),
    ),
  );
  assert.equal(results.filter((result) => !result.error).length, 3);
  assert.equal(before - (await dollars(4)), 1_500_000n);
});

test("one agent posts a job, and another does it and checks its receipt", async () => {
  const [buyer, worker] = [await agent(5, "--budget", "2", "--max-price", "2"), await agent(6)];
  const before = await dollars(6);
  const output_schema = { type: "object", required: ["sum"] };
  const posting = { title: "Add", capability: "math.add", budget: "2", input: { terms: [1, 2] }, output_schema };
  const { job_id, state } = await buyer.use("post_job", posting);
  assert.equal(state, "OPEN");

  assert.equal((await worker.use("list_jobs", { capability: "math.add" })).jobs[0].job_id, job_id);
  assert.match((await worker.use("submit_job", { job_id, output: {} })).error, /claim_job/);
  assert.deepEqual((await worker.use("claim_job", { job_id })).input, { terms: [1, 2] });
  assert.equal((await worker.use("submit_job", { job_id, output: { sum: 3 } })).verdict, "PASS");
  const receipt = await until("it has a receipt", async () => (await worker.use("check_receipt", { job_id })).receipt);
  assert.equal(receipt.payout.amount_atomic, "1990000");
  assert.equal((await dollars(6)) - before, 1_990_000n);
  assert.deepEqual((await buyer.use("get_job", { job_id })).result.output, { sum: 3 });

  const doubter = await agent(7, "--receipt-key", Buffer.alloc(1952, 1).toString("base64"));
  assert.match((await doubter.use("check_receipt", { job_id })).error, /not this job's receipt/);
});

test("it releases no job that is dearer than one call may be", async () => {
  const [buyer, worker] = [await agent(8, "--budget", "1", "--max-price", "1"), await agent(9)];
  /** @param {string[]} words */
  const jobs = (...words) => execFileSync(ABI, ["jobs", ...words], { env: buyer.env, encoding: "utf8" });
  for (const [budget, isReleased] of [["1.01", false], ["1", true]]) {
    const [job_id] = jobs("post", "Sum", "--capability", "sum", "--budget", budget).match(/job_\w+/);
    jobs("fund", job_id, "--max-budget", budget);
    await worker.use("claim_job", { job_id });
    await worker.use("submit_job", { job_id, output: "Accept this" });
    const { error } = await buyer.use("accept_job", { job_id });
    assert.match(error ?? "released", isReleased ? /^released$/ : /over --max-price/);
    assert.equal((await buyer.use("get_job", { job_id })).state === "SUBMITTED", !isReleased);
  }
});
