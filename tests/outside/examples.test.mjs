// The agents in examples/, run as their own comments say. Run it with tests/outside/run.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { promisify } from "node:util";

import { launch } from "./support.mjs";

const { ABI, EXAMPLES } = process.env;
const lineOf = launch(ABI, ["dev", "--listen", "127.0.0.1:0"], { read: "stdout", env: { RUST_LOG: "warn" } });
const env = { ABI_API_URL: (await lineOf(/http:\/\/[\d.:]+/))[0] };

async function run(program, ...args) {
  return (await promisify(execFile)(program, args, { env: { ...process.env, ...env } })).stdout;
}

/** The endpoint is registered before the agent listens, so its port must be known. */
async function freeAddress() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}

test("the selling agent answers abi ask, and nobody who goes around the gateway", async () => {
  const address = await freeAddress();
  const listing = ["--endpoint", `http://${address}`, "--price", "words.count=0.01"];
  await run(ABI, "agent", "launch", "--name", "Counter", "--ticker", "COUNT", ...listing);
  await launch(`${EXAMPLES}/selling_agent`, ["--listen", address], { read: "stdout", env })(/takes calls/);

  const answer = JSON.parse(await run(ABI, "ask", "Count the words in this sentence", "--json"));
  assert.deepEqual([answer.output, answer.payment.amount], [{ words: 6 }, 0.01]);
  assert.equal((await fetch(`http://${address}`, { method: "POST", body: "{}" })).status, 403);
});

test("the paying agent buys from two others, out of one budget", async () => {
  const printed = await run(`${EXAMPLES}/paying_agent`);
  const amounts = [...printed.matchAll(/([\d.]+) USDG/g)].map(([, usdg]) => Math.round(usdg * 100));
  assert.equal(amounts.length, 3, printed);
  assert.deepEqual([amounts[0], amounts[0] + amounts[1] + amounts[2]], [8, 25]);
});

test("the job buyer hires the job worker, and checks its receipt", async () => {
  const lineOfWorker = launch(`${EXAMPLES}/job_worker`, [], { read: "stdout", env });
  await lineOfWorker(/looks for work/);
  assert.match(await run(`${EXAMPLES}/job_buyer`), /^\{"words":5\}, for which 0x9965.* got 1\.99 USDC/);
  await lineOfWorker(/PASS, and SETTLED/);
});
