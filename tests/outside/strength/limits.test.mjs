// Requests that are too large, too deep or too slow, for each operation that takes a body.

import assert from "node:assert/strict";
import { test } from "node:test";

import { checkAftermath } from "./aftermath.mjs";
import { openMarket } from "./market.mjs";
import { startSite } from "./site.mjs";
import { answerOn, assertClear, dial, exchange, head } from "./wire.mjs";

/** The operations whose limit is not 64 KiB. */
const KIB = { createBlob: 256, createJob: 512, editResource: 128, execute: 1024, submitResource: 128, submitResult: 4096 };

// Of the two databases, it is the stricter about what a text may hold.
const market = await openMarket(await startSite({ postgres: true }));
const { site, client, buyer, worker } = market;
const started = await market.startJob();
const ids = { jobs: started.job.split("/").pop(), providers: buyer.id, resources: market.resource, agents: "ECHO" };
// Its examples are sent, so they must name nothing but the market's own seller.
const document = JSON.parse((await client.send("/openapi.json")).text.replaceAll(/https:\/\/[\w.]+\.example/g, market.origin));

const operations = Object.entries(document.paths).flatMap(([path, methods]) =>
  Object.entries(methods)
    .filter(([, operation]) => operation.requestBody)
    .map(([method, { operationId, requestBody }]) => {
      const { schema, examples } = requestBody.content["application/json"];
      return {
        name: operationId,
        route: `${method.toUpperCase()} ${path.replace(/(\w+)\/\{id\}/, (_, kind) => `${kind}/${ids[kind]}`)}`,
        authorization: `Bearer ${path.startsWith("/v1/x402") ? site.apiKey : buyer.key}`,
        limit: (KIB[operationId] ?? 64) * 1024,
        example: examples.usual.value,
        fields: Object.keys((document.components.schemas[schema?.$ref?.split("/").pop()] ?? schema)?.properties ?? {}),
      };
    }),
);
assert.ok(Object.keys(KIB).every((name) => operations.some((operation) => operation.name === name)));

const FRAMINGS = {
  "with a length": (body) => [{ "content-length": body.length }, body],
  chunked: (body) => {
    const chunks = [...body.match(/.{1,4000}/gs), ""].map((chunk) => `${chunk.length.toString(16)}\r\n${chunk}\r\n`);
    return [{ "transfer-encoding": "chunked" }, chunks.join("")];
  },
};
const NESTINGS = {
  arrays: (depth) => "[".repeat(depth) + "]".repeat(depth),
  objects: (depth) => `${'{"":'.repeat(depth)}0${"}".repeat(depth)}`,
};

async function send({ route, authorization }, body, frame = FRAMINGS["with a length"]) {
  const [framing, framed] = frame(body);
  const answer = await exchange(site.url, head(route, { authorization, ...framing }) + framed);
  client.inspect(route, answer.text);
  return answer;
}

/** A quote is a 402 whatever it is sent, for the sake of those who probe it. */
function assertRefused({ name }, answer, status, what) {
  assert.equal(answer.status, name === "jobQuotePost" ? 402 : status, `${name}, ${what}: ${answer.text.slice(0, 300)}`);
  assertClear(answer, `${name}, ${what},`);
}

/** Each way to put "HOLE" in a value: in its place, or in that of a member, old or new. */
function holesIn(value, fields = []) {
  if (value?.constructor !== Object) return ["HOLE"];
  const keys = new Set([...Object.keys(value), ...fields, "unknown"]);
  return ["HOLE", ...[...keys].flatMap((key) => holesIn(value[key]).map((member) => ({ ...value, [key]: member })))];
}

/** Sends the start of a request, and then a byte each second. */
async function drip(start, byte) {
  const socket = await dial(site.url);
  socket.write(start);
  const timer = setInterval(() => socket.write(byte), 1000);
  return answerOn(socket).finally(() => clearInterval(timer));
}

// These take up to 42 s, so they run beside the rest.
const slowHeaders = drip("GET /health HTTP/1.1\r\nx-slow: ", "a");
const slowBodies = operations.map(({ route, authorization }) => drip(head(route, { authorization, "content-length": 1000 }), " "));

test("a body is read up to its limit, and refused past it", async () => {
  for (const operation of operations) {
    for (const [framing, frame] of Object.entries(FRAMINGS)) {
      const padded = (size) => send(operation, "{}".padEnd(size), frame);
      const [small, full] = [await padded(2), await padded(operation.limit)];
      assert.ok(small.status >= 200 && small.status < 500, `${operation.name}: ${small.text}`);
      assert.equal(full.status, small.status, `${operation.name}, ${framing}: ${full.text}`);
      for (const size of [operation.limit + 1, operation.limit * 4]) assertRefused(operation, await padded(size), 413, `${size} bytes ${framing}`);
    }
    const endless = head(operation.route, { authorization: operation.authorization, "content-length": 2 ** 50 });
    assertRefused(operation, await exchange(site.url, endless), 413, "a length of a petabyte");
  }
});

test("no depth of nesting, in any field, is a fault of the server's", async (t) => {
  let count = 0;
  for (const operation of operations) {
    for (const template of holesIn(operation.example, operation.fields).map((it) => JSON.stringify(it))) {
      for (const [shape, nest] of Object.entries(NESTINGS)) {
        const deepestThatFits = Math.floor((operation.limit - template.length) / nest(1).length);
        for (const depth of [120, 129, Math.min(deepestThatFits, 100_000)]) {
          const answer = await send(operation, template.replace('"HOLE"', nest(depth)));
          const what = `${operation.name}, with ${depth} ${shape} in ${template},`;
          assert.ok(answer.status >= 200 && answer.status < 500, `${what} got ${answer.status}: ${answer.text.slice(0, 300)}`);
          if (answer.status >= 400) assertClear(answer, what);
          count++;
        }
      }
    }
    assertRefused(operation, await send(operation, NESTINGS.arrays(100_000)), operation.limit < 200_000 ? 413 : 400, "100,000 arrays");
  }
  t.diagnostic(`${count} requests to ${operations.length} operations`);
});

for (const [shape, nest] of Object.entries(NESTINGS)) {
  const nested = (depth) => JSON.parse(nest(depth));

  test(`a blob, an input and an output may be 32 ${shape} deep, and no more`, async () => {
    const job = await market.startJob();
    for (const [depth, status] of [[32, 201], [33, 400]]) {
      await client.insist([status], "/v1/blobs", { body: nested(depth) });
      await client.insist([status], "/api/v1/jobs", { body: { ...market.terms, input: nested(depth) }, key: buyer.key });
    }
    for (const depth of [33, 100_000]) {
      const body = `{"claim_id":"${job.claim_id}","output":${nest(depth)}}`;
      await client.insist([400], `${job.job}/submit`, { body, key: worker.key });
    }
    await market.finishJob(job, nested(31));
  });

  test(`the facilitator reads ${shape} in extra to a depth of 127, and refuses 129`, async () => {
    for (const [depth, status] of [[127, 200], [129, 400]]) {
      const body = JSON.parse(JSON.stringify(await market.payment()));
      body.paymentRequirements.extra = { ...body.paymentRequirements.extra, deep: nested(depth - 3) };
      await client.insist([status], "/v1/x402/verify", { body, key: site.apiKey });
    }
  });

  test(`a good payment with 10,000 ${shape} for the bazaar is settled or refused`, async () => {
    const payment = await market.payment();
    Object.assign(payment.paymentPayload, { resource: { url: `${market.origin}/deep` }, extensions: { bazaar: { info: "HOLE" } } });
    const body = JSON.stringify(payment).replace('"HOLE"', nest(10_000));
    const { json } = await client.insist([200, 400], "/v1/x402/settle", { body, key: site.apiKey });
    if (json.success) market.told.nonces.push(payment.paymentPayload.payload.authorization.nonce);
  });

  test(`a payment header of 4,000 ${shape} is refused`, async () => {
    const headers = { "payment-signature": btoa(`{"x402Version":2,"payload":${nest(4000)}}`) };
    await client.insist([400, 402], "/v1/agents/ECHO/call", { body: { skill: "text.echo" }, headers });
  });
}

test("headers are read up to 32 KiB, and refused past it", async () => {
  const statusOf = async (route, headers) => (await exchange(site.url, head(route, headers))).status;
  const room = 32 * 1024 - head("GET /health", { "x-big": "" }).length;
  for (const [size, status] of [[room, 200], [room + 1, 431], [2 ** 20, 431]]) {
    assert.equal(await statusOf("GET /health", { "x-big": "a".repeat(size) }), status, `${size} bytes`);
  }
  assert.equal(await statusOf("GET /health", Object.fromEntries(Array.from({ length: 1000 }, (_, i) => [`x-${i}`, 1]))), 431);
  assert.ok([414, 431].includes(await statusOf(`GET /health?q=${"a".repeat(2 ** 20)}`)));
});

test("no query parameter of 30,000 bytes is a fault of the server's", async () => {
  const words = Array.from({ length: 6000 }, (_, i) => (50_000 + i).toString(36)).join("+");
  for (const [path, { get }] of Object.entries(document.paths)) {
    const filled = path.replace(/(\w+)\/\{id\}/, (_, kind) => `${kind}/${ids[kind] ?? 1}`).replaceAll(/\{\w+\}/g, "1");
    for (const { name } of get?.parameters?.filter((parameter) => parameter.in === "query") ?? []) {
      for (const value of ["9".repeat(30_000), "%00".repeat(10_000), words]) {
        const answer = await exchange(site.url, head(`GET ${filled}?${name}=${value}`));
        const what = `${path}?${name}=${value.slice(0, 9)}…`;
        assert.ok(answer.status >= 200 && answer.status < 500, `${what} got ${answer.status}: ${answer.text.slice(0, 300)}`);
        if (answer.status >= 400) assertClear(answer, what);
      }
    }
  }
});

test("slow headers and slow bodies are cut off", async () => {
  assert.equal((await slowHeaders).status, 408);
  for (const [index, operation] of operations.entries()) assertRefused(operation, await slowBodies[index], 408, "a slow body");
});

test("afterwards", async (t) => {
  for (const customer of Object.values(market.customers)) await customer();
  await checkAftermath(t, market);
});
