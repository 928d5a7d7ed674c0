// Every fenced block of the manual is run, parsed, or found in an example that cargo compiles. A block that this
// file cannot check fails it. The Rust in the crates' own READMEs is left to their doctests.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

import { account, jsonOf, keyOf, launch, scratch, until } from "./support.mjs";

/** @typedef {{ page: string, line: number, language: string, text: string }} Block */
/** @typedef {{ cwd: string, env: Record<string, string>, job: string }} Shell What a page's commands leave behind. */

const ROOT = `${import.meta.dirname}/../..`;
const ABI = resolve(process.env.ABI ?? join(ROOT, "target/debug/abi"));
const PAGES = ["README.md", "abi-cli/README.md", ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)].filter(
  (name) => name.endsWith(".md"),
);

/**
 * The commands that are not run here, by page and line, and what covers them. Their `abi` flags are checked all the same.
 * @type {[RegExp, string][]}
 */
const NOT_RUN = [
  [/^README.md cargo install --locked --path abi-cli$/, "tests/packaging/run installs it"],
  [/^README.md cargo test --workspace$/, ".ci/run begins with it"],
  [/^docs\/benchmark.md tests\/bench\/run /, "a benchmark takes up to ten minutes, and .ci/run only compiles it"],
  [/^docs\/scaling.md ABI_DB=postgres:/, "it needs PostgreSQL, on which .ci/run runs the integration tests"],
  [/^docs\/operating.md abi ops mute /, "it needs a payout that is stuck, as the integration tests of jobs make one"],
  [/^docs\/anm.md |^docs\/operating.md abi ops reissue /, "it needs an Animica node, which tests/outside/animica/run has"],
];

const read = (/** @type {string} */ path) => readFileSync(join(ROOT, path), "utf8");

// Nothing of the user's own environment, such as a key or a server, reaches a command.
for (const name of Object.keys(process.env)) if (/^(ABI_|ANTHROPIC_)|_proxy$/i.test(name)) delete process.env[name];
mkdirSync(join(scratch, "bin"));
symlinkSync(ABI, join(scratch, "bin/abi"));

const DEV_DB = join(scratch, "dev.db");
const printed = launch(ABI, ["dev", "--listen", "127.0.0.1:0", "--db", DEV_DB], { read: "stdout", env: { RUST_LOG: "warn" } });
const [dev] = await printed(/http:\/\/[\d.:]+/);
const [, usdc] = await printed(/Chain 84532 .* (0x\w{40})/);
const [, usdg] = await printed(/Chain 46630 .* (0x\w{40})/);
const get = async (/** @type {string} */ path) => jsonOf(await fetch(dev + path));

/** Each variable's key is that of an account of its own, which `abi dev` has funded. */
const KEYS = Object.fromEntries(
  ["PRIVATE", "RELAYER", "GATEWAY", "FEE", "ESCROW", "RECEIPT", "ANM_FEE", "ANM_ESCROW"].map((name, index) => [
    `ABI_${name}_KEY`,
    keyOf(account(index + 1)),
  ]),
);
const PAYEE = account(20).address;
const resource = (await get("/api/v1/resources")).resources[0].resource_id;

/** @returns {Shell} */
function newShell() {
  const env = { PATH: `${join(scratch, "bin")}:${process.env.PATH}`, ABI_API_URL: dev };
  return { cwd: mkdtempSync(join(scratch, "page-")), env, job: "" };
}

/**
 * Runs a line, which must succeed, and keeps the variables that it exports and the last job that it names.
 * @param {Shell} shell
 * @param {string} command
 */
async function run(shell, command) {
  const { cwd, env } = shell;
  const script = `exec 2>&1; set -eo pipefail\n${command}\nenv -0 >.env`;
  const { stdout } = await promisify(execFile)("bash", ["-c", script], { cwd, env, timeout: 40_000 }).catch((error) =>
    assert.fail(`${command}\nexited with ${error.code}:\n${error.stdout}`),
  );
  const variables = readFileSync(join(cwd, ".env"), "utf8").matchAll(/([^=\0]+)=([^\0]*)\0/g);
  shell.env = Object.fromEntries([...variables].map(([, name, value]) => [name, value]));
  shell.job = stdout.match(/job_\w{8,}/)?.[0] ?? shell.job;
  return stdout;
}

/**
 * Runs a line that does not end by itself, until it has printed `sign` and `check` has passed.
 * @param {Shell} shell
 * @param {string} command
 * @param {RegExp} sign
 * @param {(match: RegExpMatchArray) => Promise<unknown>} [check]
 */
async function runUntil({ cwd, env }, command, sign, check) {
  const child = spawn("bash", ["-c", `exec env ${command}`], { cwd, env });
  const ended = once(child, "close");
  let output = "";
  for (const pipe of [child.stdout, child.stderr]) pipe.on("data", (chunk) => (output += chunk));
  try {
    const match = await until(`${command} prints ${sign}`, () => {
      assert.equal(child.exitCode, null, `${command}\nended:\n${output}`);
      return output.match(sign);
    });
    await check?.(match);
  } finally {
    child.kill();
    await ended;
  }
}

/** The id of a new job of 1,000 USDC, whose worker has delivered. The buyer then accepts or disputes it. */
async function deliveredJob(/** @type {"accept" | "dispute"} */ verdict) {
  const [buyer, worker] = [newShell(), newShell()];
  await run(buyer, "export $(abi jobs register Buyer | tail -n 1); abi jobs post Sum --capability sum --budget 1000");
  const { job } = buyer;
  await run(buyer, `abi jobs fund ${job} --max-budget 1000`);
  await run(worker, `export $(abi jobs register Worker --payout-address ${PAYEE} | tail -n 1)`);
  await run(worker, `abi jobs claim ${job}; abi jobs submit ${job} 1`);
  await run(buyer, `abi jobs ${verdict} ${job} ${verdict === "dispute" ? "Wrong" : ""}`);
  return job;
}

/**
 * Fills in the placeholders of a command, a file or a document.
 * @param {Shell} shell
 * @param {string} text
 */
async function fill(shell, text) {
  const chain = /abi deploy|--deployment/.test(text) ? 46630 : 84532;
  /** @type {[RegExp, (match: RegExpMatchArray) => string | Promise<string>][]} */
  const placeholders = [
    [/127\.0\.0\.1:8787/g, () => new URL(dev).host],
    [/(?<=--rpc-url |ABI_RPC_URL=)URL/g, () => `${dev}/dev/rpc/${chain}`],
    [/(?<=--asset )0x…/g, () => usdc],
    [/(?<=(ABI_\w+_KEY)(?:=|": "))(0x)?…/g, ([, name]) => KEYS[name]],
    [/anmk_…/g, async () => (await run(shell, "abi jobs register Reader")).match(/anmk_\w+/)?.[0] ?? ""],
    [/0x…/g, () => PAYEE],
    [/https:\/\/\w+\.example/g, () => `${dev}/nowhere`],
    [/http:\/\/127\.0\.0\.1:(4022|8545)/g, () => `${dev}/nowhere`],
    [/\bJOB\b/g, async () => shell.job || deliveredJob(text.startsWith("abi ops") ? "dispute" : "accept")],
    [/\bRESOURCE\b/g, () => resource],
    [/(?<=--key )KEY/g, async () => (await get("/.well-known/x402-marketplace")).receipt_keys[0].public_key],
  ];
  for (const [pattern, value] of placeholders) {
    for (const match of [...text.matchAll(pattern)].reverse()) {
      text = text.slice(0, match.index) + (await value(match)) + text.slice(match.index + match[0].length);
    }
  }
  const urls = text.match(/\w+:\/\/[\w.:-]+/g) ?? [];
  assert.deepEqual(urls.filter((url) => url !== dev), [], `only the test's own server may be named in ${text}`);
  return text;
}

/** The subcommands and flags of an `abi` command must be in its help. */
async function checkFlags(/** @type {string} */ command) {
  const [, words] = command.replace(/'[^']*'|"[^"]*"/g, "X").match(/(?:^| )abi (.*)/) ?? [];
  if (!words) return;
  const path = words.match(/^(jobs|ops|agent|receipt) \S+|^\S+/)?.[0] ?? "";
  const help = await run(newShell(), `abi help ${path}`);
  for (const flag of words.match(/--[\w-]+/g) ?? []) assert.match(help, new RegExp(`${flag}(?![\\w-])`), command);
}

/**
 * Runs the commands of a block. In a `console` block, they must print what it shows, in which … is any text.
 * @param {Block} block
 * @param {Shell} shell
 * @param {import("node:test").TestContext} t
 */
async function checkCommands({ page, language, text }, shell, t) {
  const joined = text.replace(/\\\n\s*/g, "");
  const entries = language === "console" ? joined.split(/^\$ /m) : joined.split("\n");
  for (const [first, ...shown] of entries.filter((entry) => entry.trim()).map((entry) => entry.trim().split("\n"))) {
    const line = first.replace(/\s+# .*/, "");
    const excuse = NOT_RUN.find(([pattern]) => pattern.test(`${page} ${line}`));
    if (excuse) {
      unused.delete(excuse);
      t.diagnostic(`not run, since ${excuse[1]}: ${line}`);
      await checkFlags(line);
      continue;
    }
    assert.match(line, /\babi\b|^(curl|export) /, "say in NOT_RUN why this cannot be run");
    // It is running already, on a port that was free.
    if (line === "abi dev &") continue;

    const command = await fill(shell, line);
    if (/\babi serve\b/.test(command)) {
      const isReady = async (/** @type {string[]} */ [, address]) =>
        until(`${command} is ready`, async () => (await fetch(`http://${address}/ready`)).ok);
      await runUntil(shell, `${command} --listen 127.0.0.1:0`, /"listening".*?"address":"([\d.:]+)"/, isReady);
    } else if (command.startsWith("curl -N")) {
      await runUntil(shell, command, /event: ready/);
    } else if (command.startsWith("abi ops withdraw")) {
      const withdraw = () => run(shell, `ABI_DB=${DEV_DB} ${command}`).catch(() => undefined);
      await until("the fee of the job that was just resolved is final, and can be withdrawn", withdraw);
    } else {
      const ready = command.replace(/^curl/, "curl --fail --silent").replace(/^abi ops/, `ABI_DB=${DEV_DB} abi ops`);
      const output = (await run(shell, ready)).trim();
      const pattern = shown.join("\n").replace(/[$()*+.?[\\\]^{|}]/g, "\\$&").replaceAll("…", ".*");
      if (language === "console") assert.match(output.replaceAll(dev, "http://127.0.0.1:8787"), new RegExp(`^${pattern}$`));
      // As the reader is told to.
      for (const [, relayer] of output.matchAll(/(0x\w{40}): fund it with gas/g)) {
        const params = [relayer, "0xde0b6b3a7640000"];
        const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "anvil_setBalance", params });
        await jsonOf(await fetch(`${dev}/dev/rpc/84532`, { method: "POST", body }));
      }
    }
  }
}

/**
 * A configuration must pass `abi doctor`, with Base and its USDC played by the chain that has the agents.
 * @param {Block} block
 */
async function checkToml({ text }) {
  const shell = newShell();
  const write = (/** @type {string} */ name, /** @type {string} */ content) => writeFileSync(join(shell.cwd, name), content);
  mkdirSync(join(shell.cwd, "deployments"));
  write("deployments/46630.json", JSON.stringify(await get("/v1/deployment")));
  write("api-keys", "sixteen-characters-or-more");
  write("abi.toml", await fill(shell, text.replace(/0x833589\w{34}/g, usdg).replace(/\b8453\b/g, "46630").replace(/ +#.*/g, "")));
  const rpc = `${dev}/dev/rpc/46630`;
  const named = Object.entries(KEYS).filter(([name]) => text.includes(`"${name}"`));
  shell.env = { ...shell.env, ...Object.fromEntries(named), BASE_RPC_URLS: rpc, INDEX_RPC_URLS: rpc };
  if (text.includes("[animica]")) {
    // With no Animica node here, it gets only as far as connecting.
    const report = await run(shell, `ABI_RECEIPT_KEY=${KEYS.ABI_RECEIPT_KEY} abi doctor --config abi.toml || true`);
    assert.match(report, /^ok +settings.*^FAIL start-up: animica/ms);
  } else {
    await run(shell, "abi doctor --config abi.toml");
  }
}

/** @type {(value: unknown) => unknown} */
const shape = (value) =>
  value && typeof value === "object" ? Object.fromEntries(Object.entries(value).map(([key, it]) => [key, shape(it)])) : typeof value;

/**
 * JSON is used as the page says, and known by one of its keys.
 * @param {Block} block
 */
async function checkJson({ page, text }) {
  const shell = newShell();
  const deployment = await get("/v1/deployment");
  const value = JSON.parse(await fill(shell, text.replaceAll("<ABI>", deployment.abiToken).replaceAll("<USDG>", usdg)));
  if (value.mcpServers) {
    const { command, args, env } = value.mcpServers.abi;
    const client = new Client({ name: "test", version: "1" });
    await client.connect(new StdioClientTransport({ command, args, env: { ...shell.env, ...env } }));
    try {
      const answer = await client.callTool({ name: "ask", arguments: { request: "Audit my Solidity vault" } });
      assert.match(JSON.stringify(answer), /paid\W+0\.5/);
      const rows = read("docs/mcp.md").split(/^## /m)[1].match(/^\|[^|]*/gm);
      const listed = (await client.listTools()).tools.map(({ name }) => `\`${name}\``);
      assert.deepEqual(rows?.join().match(/`\w+`/g)?.sort(), listed.sort(), "the tools in docs/mcp.md");
    } finally {
      await client.close();
    }
  } else if (value.abiRoute) {
    writeFileSync(join(shell.cwd, "site.json"), JSON.stringify({ ...deployment, ...value }));
    await run(shell, `abi doctor --rpc-url ${dev}/dev/rpc/46630 --deployment site.json`);
  } else if (value.payment) {
    const answer = JSON.parse(await run(shell, "abi call SCOUT web.research --json"));
    assert.deepEqual(shape({ ...answer, output: value.output }), shape(value));
  } else if (value.pricing) {
    await jsonOf(await fetch(`${dev}/v1/blobs`, { method: "POST", body: JSON.stringify(value) }));
    const agent = await get("/v1/agents/scout");
    assert.deepEqual(Object.keys(value).filter((key) => !(key in agent)), []);
  } else {
    assert.fail(`say here how to use this JSON of ${page}`);
  }
}

const unindented = (/** @type {string} */ text) => `\n${text.replace(/^ +/gm, "")}`;

/** @param {Block} block */
function checkRust({ text }) {
  const examples = [...read("examples/Cargo.toml").matchAll(/^path = "(.*)"/gm)].map(([, path]) => read(`examples/${path}`));
  assert.ok(examples.some((source) => unindented(source).includes(unindented(text))), "it is in no file under examples/");
}

/** @type {Record<string, (block: Block, shell: Shell, t: import("node:test").TestContext) => unknown>} */
const CHECKS = { sh: checkCommands, console: checkCommands, toml: checkToml, json: checkJson, rust: checkRust, mermaid() {} };
const FENCED = /^ *(`{3,}|~{3,})(.*)\n([^]*?)^ *\1 *$/gm;
const unused = new Set(NOT_RUN);

for (const page of PAGES) {
  const source = read(page);
  const shell = newShell();
  for (const { index, 2: language, 3: text } of source.matchAll(FENCED)) {
    const block = { page, line: source.slice(0, index).split("\n").length, language, text };
    test(`${page}:${block.line}, ${language}`, async (t) => {
      assert.ok(Object.hasOwn(CHECKS, language), "no check knows that language");
      await CHECKS[language](block, shell, t);
    });
  }
}

test("no fence is missed, and no excuse is left over", () => {
  for (const page of PAGES) assert.doesNotMatch(read(page).replace(FENCED, ""), /```|~~~/, page);
  assert.deepEqual([...unused], []);
});

test("each link leads to a file, and to a heading in it", () => {
  const anchor = (/** @type {string} */ heading) => heading.toLowerCase().replace(/^#+ |[^\w -]/g, "").replaceAll(" ", "-");
  for (const page of PAGES) {
    for (const [link, path, fragment] of read(page).matchAll(/\]\((?!https?:)([^#)]*)#?([^)]*)\)/g)) {
      const target = path ? join(dirname(page), path) : page;
      assert.ok(existsSync(join(ROOT, target)), `${page}: ${link}`);
      if (fragment) assert.ok(read(target).match(/^#+ .*/gm)?.map(anchor).includes(fragment), `${page}: ${link}`);
    }
  }
});
