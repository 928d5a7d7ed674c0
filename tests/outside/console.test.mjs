// The console, in the Chromium on PATH. Run it with tests/outside/run.

/* global document, window, getComputedStyle */

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { createServer, request } from "node:http";
import { delimiter, join } from "node:path";
import { after, test } from "node:test";
import { isDeepStrictEqual, promisify } from "node:util";

import { chromium } from "playwright-core";
import { formatUnits, parseUnits } from "viem";

import { jsonOf, launch, until } from "./support.mjs";

const { ABI, PATH } = process.env;
const PHONE = { viewport: { width: 360, height: 740 } };
const WORKER = `0x${"77".repeat(20)}`;

async function dev(...flags) {
  const lineOf = launch(ABI, ["dev", "--listen", "127.0.0.1:0", ...flags], { read: "stdout", env: { RUST_LOG: "warn" } });
  return (await lineOf(/http:\/\/[\d.:]+/))[0];
}

const executablePath = ["chromium", "chromium-browser", "google-chrome"]
  .flatMap((name) => PATH.split(delimiter).map((folder) => join(folder, name)))
  .find(existsSync);
assert.ok(executablePath, "these tests need chromium on PATH");
const [abi, browser] = await Promise.all([dev(), chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] })]);
after(() => browser.close());

const read = async (path) => jsonOf(await fetch(`${abi}/${path}`));
const post = async (path, body, key) =>
  jsonOf(await fetch(`${abi}/api/v1/${path}`, { method: "POST", headers: key && { authorization: `Bearer ${key}` }, body: JSON.stringify(body) }));
const cli = async (args, env) => (await promisify(execFile)(ABI, args, { env: { ...process.env, ABI_API_URL: abi, ...env } })).stdout;

const figure = (amount) => Number(amount).toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 6 });
const usdg = (amount) => `${figure(amount)} USDG`;
const total = (points, field) => formatUnits(points.reduce((sum, point) => sum + parseUnits(String(point[field]), 6), 0n), 6);

/**
 * Opens the console. The test fails if the page logs an error, breaks its policy, or asks for anything outside `base`.
 * It polls only when `poll` is called, so any other change is the stream's doing.
 */
async function open(t, { base = abi, expected = /^$/, ...options } = {}) {
  const context = await browser.newContext({ timezoneId: "UTC", ...options });
  const page = await context.newPage();
  const faults = [];
  page.on("console", (message) => message.type() === "error" && !expected.test(message.text()) && faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.message));
  context.on("request", (sent) => sent.url().startsWith(`${base}/`) || faults.push(`asked for ${sent.url()}`));
  await page.addInitScript(() => {
    window.setInterval = (poll) => (window.poll = poll);
    document.addEventListener("securitypolicyviolation", (event) => console.error(`broke ${event.violatedDirective}`));
  });
  t.after(async () => {
    await page.unrouteAll({ behavior: "ignoreErrors" });
    await context.close();
    assert.deepEqual(faults, []);
  });

  const card = (name) => page.getByRole("region", { name, exact: true });
  const poll = () => page.evaluate(() => window.poll());
  /** The value beside a label. */
  const value = (label, within = page) => within.locator(`dt:text-is("${label}") + dd`);
  async function visit(route) {
    await page.evaluate(() => document.querySelector("main")?.replaceChildren());
    await page.goto(`${base}/console/#/${route}`);
    await page.waitForFunction(() => document.querySelector("main .card") && !document.querySelector(".loading"));
  }
  /** Changes what the server says, for what it cannot be brought to say. */
  const rewrite = (path, change, status = 200) =>
    page.route(`${base}/${path}`, async (route) => route.fulfill({ status, json: change(await (await route.fetch()).json()) }));
  return { page, card, poll, value, visit, rewrite };
}

const textsOf = async (locator) => (await locator.allTextContents()).map((text) => text.replace(/\s+/g, " ").trim());

/** Waits until the elements have these texts. */
async function shows(locator, ...texts) {
  await until("it shows", async () => isDeepStrictEqual(await textsOf(locator), texts), 15).catch(() => {});
  assert.deepEqual(await textsOf(locator), texts);
}

/** Cards clip what is too wide, so the page's own width proves too little. */
async function assertFits(page) {
  const wide = await page.evaluate(() =>
    [document.documentElement, ...document.querySelectorAll(".card, .heading > div, .tiles > div, .notice")]
      .filter((box) => box.scrollWidth > box.clientWidth)
      .map((box) => box.ariaLabel ?? `${box.tagName} ${box.className}`),
  );
  assert.deepEqual(wide, [], `too wide at ${page.url()}`);
}

async function fundedJob(terms) {
  const { api_key } = await post("agents", { name: "Buyer" });
  const verification = { mode: "fields", required: ["words"] };
  const { job_id } = await post("jobs", { capability: "words.count", currency: "USDC", budget: "1", verification, ...terms }, api_key);
  await cli(["jobs", "fund", job_id], { ABI_AGENT_KEY: api_key });
  return job_id;
}

async function finish(job) {
  const { api_key } = await post("agents", { name: "Worker", payout_address: WORKER });
  const { claim_id } = await post(`jobs/${job}/claim`, {}, api_key);
  await post(`jobs/${job}/submit`, { claim_id, output: { words: 2 } }, api_key);
}

test("every file is served from the binary under the policy, and /console leads to the page", async () => {
  const moved = await fetch(`${abi}/console`, { redirect: "manual" });
  assert.equal(moved.headers.get("location"), "console/");
  const folder = new URL("../../abi-http/console/", import.meta.url);
  const types = { html: "text/html", css: "text/css", js: "text/javascript", svg: "image/svg+xml" };
  for (const name of readdirSync(folder).filter((name) => name !== "types.ts")) {
    const response = await fetch(`${abi}/console/${name.replace("index.html", "")}`);
    const header = (name) => response.headers.get(name);
    assert.equal(await response.text(), readFileSync(new URL(name, folder), "utf8"), name);
    assert.equal(header("content-type").split(";")[0], types[name.split(".")[1]]);
    assert.match(header("content-security-policy"), /^default-src 'none'; script-src 'self'; style-src 'self';/);
    assert.deepEqual([header("x-content-type-options"), header("cache-control")], ["nosniff", "no-cache"]);
  }
});

test("the overview has the API's figures, and draws them to scale", async (t) => {
  const { page, card, value, visit } = await open(t);
  await visit("");
  const [stats, { points }, calls] = await Promise.all(["v1/stats", "v1/stats/history", "v1/calls?limit=6"].map(read));
  await shows(value("Revenue, 30 days"), usdg(stats.agentRevenue30d));
  await shows(value("Fees, 30 days"), usdg(stats.protocolFees30d));
  await shows(value("Calls, 24 hours"), String(stats.calls24h));
  await shows(card("Revenue").locator("td.number"), ...points.map((day) => usdg(day.revenue)).reverse());
  await shows(card("Calls").locator("td.number"), ...points.map((day) => String(day.calls)).reverse());
  await shows(card("Latest payments").locator(".money"), ...calls.items.map((call) => usdg(call.amount)));
  await shows(value("Active listings"), "4 of 4");

  const heights = await card("Revenue").locator(".mark").evaluateAll((bars) => bars.map((bar) => bar.getBBox().height));
  const scales = points.filter((day) => day.revenue).map((day, at) => heights[at] / day.revenue);
  assert.ok(scales[0] > 1 && Math.max(...scales) / Math.min(...scales) < 1.001, `${scales}`);
  await card("Revenue").locator(".plot > svg").hover({ position: { x: 2, y: 50 } });
  await shows(card("Revenue").locator(".readout b"), usdg(points[0].revenue));

  await page.getByRole("button", { name: "7 days" }).click();
  await shows(card("Revenue").locator("header .note"), `${usdg(total(points.slice(-7), "revenue"))} in 7 UTC days`);
});

test("an agent's page has its prices, earnings, split, reliability and partners", async (t) => {
  const { page, card, value, visit } = await open(t);
  await visit("agents");
  const { items } = await read("v1/agents");
  await shows(page.locator("tbody a"), ...items.toSorted((a, b) => b.revenue30d - a.revenue30d).map((agent) => agent.name));
  await page.getByRole("link", { name: "SCOUT" }).click();

  const [agent, { points }, network] = await Promise.all(["", "/earnings", "/network"].map((part) => read(`v1/agents/scout${part}`)));
  await shows(value("Revenue, 30 days"), usdg(agent.revenue30d));
  await shows(card("Prices").locator(".money"), ...agent.pricing.map(({ price }) => usdg(price)));
  await shows(card("Split").locator(".money"), ...["operator", "buyback", "protocolFee"].map((part) => usdg(total(points, part))));
  await shows(page.getByRole("list", { name: "Paid by" }).locator(".money"), ...[network.external, ...network.customers].map((it) => usdg(it.usdg)));
  await shows(page.getByRole("list", { name: "Pays" }).locator("a"), ...network.suppliers.map((it) => it.ticker));
  await shows(value("Answered"), "Needs 10 calls");
  const near = async (locator, number, by) => assert.ok(Math.abs(parseFloat(await locator.textContent()) - number) < by);
  await near(value("Repeat payers"), agent.reliability.repeatPayerShare7d * 100, 0.1);
  await near(card("Token price").locator(".readout b"), agent.price, 1e-6);
});

test("an amount keeps the digits that a double would lose", async (t) => {
  const { page, value, visit } = await open(t);
  const body = JSON.stringify({ ...(await read("v1/stats")), agentRevenue30d: "@" }).replace('"@"', "9007199254740993.000001");
  await page.route(`${abi}/v1/stats`, (route) => route.fulfill({ body }));
  await visit("");
  await shows(value("Revenue, 30 days"), "9,007,199,254,740,993.000001 USDG");
});

test("a payment by abi ask appears without a reload or a poll, and the focus stays where it was", async (t) => {
  const { page, card, visit } = await open(t);
  await visit("");
  await shows(page.locator("#connection"), "Live");
  page.on("load", () => assert.fail("the page was loaded again"));
  const chart = page.getByRole("slider", { name: "Calls by day" });
  await chart.press("Home");
  const [place, before] = [await chart.getAttribute("aria-valuetext"), await card("Calls").locator("header .note").textContent()];

  const { payment } = JSON.parse(await cli(["ask", "Audit my Solidity vault for reentrancy", "--max-price", "1", "--json"]));
  const newest = card("Latest payments").getByRole("listitem").first();
  await shows(newest.locator(".what, .id, .money"), "AUDIT code.audit", payment.payer, payment.tx, "0.50 USDG");
  assert.notEqual(await card("Calls").locator("header .note").textContent(), before);
  assert.equal(await page.locator(":focus").getAttribute("aria-valuetext"), place);
});

test("the catalog is searched, and a listing has its score's parts and its scans", async (t) => {
  const { page, card, value, visit, rewrite } = await open(t);
  await visit("catalog");
  const names = card("Results").locator("tbody a");
  await page.getByLabel("Order").selectOption("price");
  await shows(names, ...(await read("api/v1/resources?sort=price")).resources.map((it) => it.name));
  await page.getByRole("searchbox").fill("zeppelin");
  await shows(page.locator(".empty strong"), "Nothing matches");
  await page.getByRole("searchbox").fill("count words");
  await shows(names, "Word counter");

  // The scanner goes on, so the page gets the answers of one moment.
  const [{ resource_id: id }] = (await read("api/v1/search?q=count+words")).resources;
  const [listing, score] = await Promise.all([read(`api/v1/resources/${id}`), read(`api/v1/resources/${id}/score`)]);
  await rewrite(`api/v1/resources/${id}`, () => listing);
  await rewrite(`api/v1/resources/${id}/score`, () => score);
  await names.click();
  await shows(value("Price with fee"), "0.01005 USDC");
  await shows(value("X402 Score"), String(score.score ?? "–"));
  const parts = score.components.map(({ weight, value }) => `${Math.round(weight * value * 10) / 10} of ${weight}`);
  await shows(card("Score breakdown").locator("li > :nth-child(2)"), ...parts);
  await shows(card("Scan history").locator("td.number"), ...listing.scans.map((scan) => `${scan.latency_ms.toLocaleString("en-US")} ms`));

  await page.goBack();
  await shows(names, "Word counter");
  assert.equal(await page.getByRole("searchbox").inputValue(), "count words");
});

test("a job goes from the board to its timeline and its receipt", async (t) => {
  const job = await fundedJob({ title: "Count the words" });
  const { page, card, poll, value, visit } = await open(t);
  await visit("jobs");
  await shows(card("Open jobs").locator("a, .money"), "Count the words", "0.995 USDC");
  await shows(value("In escrow"), "1.00 USDC");
  await card("Open jobs").getByRole("link").click();
  await shows(card("Timeline").locator("strong, .next"), "Posted", "Funded", "Waiting for an agent to claim it");
  await shows(card("Receipt").locator("strong"), "No receipt yet");

  await finish(job);
  await poll();
  await shows(card("Timeline").locator("strong, .next"), "Posted", "Funded", "Claimed", "Output submitted", "Verification passed", "Worker paid");
  const { receipt } = await read(`api/v1/jobs/${job}/receipt`);
  await shows(card("Receipt").locator(".money, .id"), "1.00 USDC", "0.995 USDC", "0.005 USDC", receipt.payout.transaction, receipt.output_sha256);
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name: "Download the receipt" }).click()]);
  const [{ public_key }] = (await read(".well-known/x402-marketplace")).receipt_keys;
  await cli(["receipt", "verify", await download.path(), "--key", public_key]);

  await page.goBack();
  await shows(card("Off the board").locator("a, .badge"), "Count the words", "Settled");
  await page.getByLabel("A job's id").fill(job);
  await page.keyboard.press("Enter");
  await shows(page.locator("h1"), "Count the words");
});

test("settlements show the relayers' gas, and what a 503 reports, in any currency", async (t) => {
  const { page, card, poll, value, visit, rewrite } = await open(t, { ...PHONE, expected: /status of 503/ });
  const ready = await read("ready");
  await rewrite("ready", () => ready);
  await visit("settlements");
  for (const { network, relayers } of ready.networks) {
    const shown = await card(network).locator("td .money").getAttribute("title");
    assert.equal(parseUnits(shown.replaceAll(",", ""), 18), BigInt(relayers[0].balance));
    assert.match(await value("Gas spent today, UTC", card(network)).textContent(), /^\d+\.\d+ ETH$/);
  }

  const account = `anim1${"q".repeat(61)}`;
  const anm = { network: "animica:1", asset: "ANM", amount: "1500000001", payer: account, payTo: account, status: "pending", acceptedAt: 1e9 };
  const dollars = { ...anm, network: "eip155:46630", asset: "0x7E955252E15c84f5768B83c41a71F9eba181802F", amount: "250000" };
  const networks = [
    { network: "eip155:84532", height: 1, problem: "gas is above the ceiling", relayers: [{ address: WORKER, balance: "1000", low: true }] },
    { network: "animica:1", height: 2, problem: null, relayers: [] },
  ];
  await rewrite("ready", () => ({ ...ready, ready: false, networks }), 503);
  await rewrite("api/v1/ops/settlements", (real) => ({ ...real, ok: false, in_flight: 2, pending: [dollars], stuck: [anm] }), 503);
  await poll();
  await shows(card("Stuck").locator(".id, .money"), account, account, "1.500000001 ANM");
  await shows(card("In flight").locator(".money"), "0.25 Global Dollar");
  await shows(card("eip155:84532").locator(".badge, .notice"), "Takes no payments", "gas is above the ceiling", "Low: fund it");
  assert.match(await card("animica:1").textContent(), /no relayers/);
  await assertFits(page);
});

test("what strangers wrote stays text, and every page fits a phone and a desktop", async (t) => {
  const markup = "<img src=x onerror=alert(1)><script>alert(1)</script>";
  const name = `${markup}\u202e${"W".repeat(60)}`;
  const description = `${name} <a href="javascript:alert(1)">here</a> ${"M".repeat(700)}`;
  const skill = `<b>${"w".repeat(100)}`;
  const launched = ["--name", name.slice(0, 60), "--ticker", "WWWWWWWWWWWW", "--role", name, "--description", description, "--price", `${skill}=0.01`];
  const agent = JSON.parse(await cli(["agent", "launch", ...launched, "--json"]));
  await cli(["call", String(agent.id), skill]);
  await until("the call is indexed", async () => (await read(`v1/calls?agent=${agent.id}`)).items.length);
  const endpoint_url = `${abi}/dev/sellers/${"x".repeat(300)}`;
  const tags = ["<img src=x onerror=alert(1)>", "w".repeat(40)];
  const terms = { name, description, endpoint_url, tags, category: "data", asset: "NONE", documentation_url: `${abi}/openapi.json` };
  const { resource_id: listing } = await post("resources", { ...terms, provider_name: name });
  const [unclaimed, settled] = [await fundedJob({ title: name, description }), await fundedJob({ title: name, description })];
  await finish(settled);

  for (const options of [PHONE, {}]) {
    const { page, value, visit, rewrite } = await open(t, options);
    const named = ["agents", `agents/${agent.id}`, "catalog", `catalog/${listing}`, "jobs", `jobs/${unclaimed}`, `jobs/${settled}`];
    for (const route of [...named, "", "agents/scout", "settlements"]) {
      await visit(route);
      const text = await page.locator("main").textContent();
      if (named.includes(route)) assert.ok(text.includes(`${markup}\ufffdWWW`), route);
      if (route === "") assert.ok(text.includes(skill));
      assert.doesNotMatch(text + (await page.title()), /\u202e/);
      assert.equal(await page.locator("main :is(img, script, [onerror], [style], a[href^=javascript])").count(), 0);
      await page.locator("details").evaluateAll((tables) => tables.forEach((table) => (table.open = true)));
      await assertFits(page);
    }

    await visit(`catalog/${listing}`);
    assert.equal(await value("Documentation").getByRole("link").getAttribute("rel"), "noopener noreferrer");
    // The server refuses such a URL, and the page must not count on that.
    await rewrite(`api/v1/resources/${listing}`, (real) => ({ ...real, documentation_url: "javascript:alert(1)" }));
    await page.reload();
    await shows(value("Documentation"), "javascript:alert(1)");
    assert.equal(await value("Documentation").getByRole("link").count(), 0);
  }
});

test("the keyboard reaches the pages, and the values of a chart", async (t) => {
  const { page, visit } = await open(t);
  await visit("");
  const focused = page.locator(":focus");
  async function tabTo(name) {
    for (let presses = 0; presses < 25; presses++) {
      await page.keyboard.press("Tab");
      if (await page.evaluate((name) => (document.activeElement.ariaLabel ?? document.activeElement.textContent) === name, name)) {
        return assert.equal(await focused.evaluate((it) => getComputedStyle(it).outlineStyle), "solid");
      }
    }
    assert.fail(`Tab does not reach ${name}`);
  }
  await tabTo("Skip to content");
  await tabTo("Agents");
  await page.keyboard.press("Enter");
  await shows(page.locator("[aria-current=page]"), "Agents");
  assert.equal(await focused.evaluate((it) => it.tagName), "MAIN");
  await page.locator("tbody").waitFor();
  await tabTo("SCOUT");
  await page.keyboard.press("Enter");
  await shows(page.locator("h1"), "SCOUT");

  await tabTo("7 days");
  await page.keyboard.press("Space");
  await shows(page.locator(":focus[aria-pressed=true]"), "7 days");
  await tabTo("Earnings by day, in USDG");
  await page.keyboard.press("ArrowLeft");
  const [day] = (await read("v1/agents/scout/earnings?days=2")).points;
  const spoken = `Operator ${figure(day.operator)}, Buyback ${figure(day.buyback)}, Protocol fee ${figure(day.protocolFee)}`;
  assert.equal((await focused.getAttribute("aria-valuetext")).split(": ")[1], spoken);
});

test("the theme is the system's until the reader picks the other, and both can be read", async (t) => {
  const { page, visit } = await open(t, { colorScheme: "dark" });
  async function assertTheme(dark) {
    const colors = await page.locator(".card").first().evaluate((card) => [
      getComputedStyle(card).backgroundColor,
      ...["h2", ".note", "a"].map((kind) => getComputedStyle(document.querySelector(`.card ${kind}`)).color),
    ]);
    const [ground, ...inks] = colors.map((color) =>
      color.match(/\d+/g).reduce((sum, part, at) => sum + [0.2126, 0.7152, 0.0722][at] * ((part / 255 + 0.055) / 1.055) ** 2.4, 0.05),
    );
    for (const ink of inks) assert.ok((dark ? ink / ground : ground / ink) >= 4.5, `${colors}`);
  }
  await visit("");
  await assertTheme(true);
  await page.getByRole("button", { name: "Dark theme", pressed: true }).click();
  await page.reload();
  await page.locator(".payments").waitFor();
  await assertTheme(false);
});

test("it works under a prefix, and keeps its figures while the server is away", async (t) => {
  let away = false;
  const proxy = createServer((asked, answer) => {
    if (away) return answer.writeHead(502).end("Bad Gateway");
    const sent = request(abi + asked.url.replace(/^\/pay/, ""), (got) => got.pipe(answer.writeHead(got.statusCode, got.headers)));
    answer.on("close", () => sent.destroy());
    sent.on("error", () => answer.destroy()).end();
  });
  // It outlives the page, which would log the end of its stream as an error.
  await once(proxy.unref().listen(0, "127.0.0.1"), "listening");
  const base = `http://127.0.0.1:${proxy.address().port}/pay`;
  const { page, poll, value } = await open(t, { base, expected: /status of (404|502)/ });
  t.after(() => proxy.close().closeAllConnections());
  await page.goto(`${base}/console#/agents/scout`);
  await shows(page.locator("#connection, h1"), "Live", "SCOUT");
  const revenue = await value("Revenue, 30 days").textContent();

  away = true;
  await poll();
  await page.getByRole("alert").waitFor();
  await shows(value("Revenue, 30 days"), revenue);
  away = false;
  await poll();
  await page.getByRole("alert").waitFor({ state: "hidden" });

  for (const [route, title] of [["agents/999", "Not found"], ["agents/..", "There is nothing at this address"]]) {
    await page.goto(`${base}/console/#/${route}`);
    await shows(page.locator(".empty strong"), title);
  }
});

test("with no data, each page says what to run, and that works", async (t) => {
  const base = await dev("--empty");
  const { page, visit } = await open(t, { base, ...PHONE });
  for (const [route, ...titles] of [
    ["", "No revenue in this period", "No calls in this period", "No payments yet", "No agents yet"],
    ["catalog", "Nothing is listed yet"],
    ["jobs", "No open jobs"],
    ["settlements", "Nothing is on its way"],
    ["agents", "No agents yet"],
  ]) {
    await visit(route);
    await shows(page.locator(".empty strong"), ...titles);
    await assertFits(page);
  }
  await cli((await page.locator(".empty pre").textContent()).split(" ").slice(1));
  await page.getByRole("link", { name: "Echo" }).click();
  await shows(page.locator(".empty strong"), "No earnings in this period", "No payments in this period", "Not traded yet", "No payments yet", "No payers");
});

test("with nothing configured, each page names the setting that it lacks", async (t) => {
  const lineOf = launch(ABI, ["serve", "--listen", "127.0.0.1:0"], { read: "stderr", env: { RUST_LOG: "info" } });
  const [address] = await lineOf(/127\.0\.0\.1:\d+/);
  const { page, visit } = await open(t, { base: `http://${address}`, ...PHONE });
  const settings = { "": /--deployment/, "agents/1": /--deployment/, catalog: /ABI_FEE_KEY/, jobs: /ABI_ESCROW_KEY/, settlements: /ABI_RELAYER_KEY/ };
  for (const [route, setting] of Object.entries(settings)) {
    await visit(route);
    assert.match(await page.locator(".empty pre").textContent(), setting);
    await assertFits(page);
  }
});
