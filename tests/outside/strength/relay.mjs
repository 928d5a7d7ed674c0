// An RPC provider whose URL holds secrets, and which can be taken away.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, request as forward } from "node:http";

/**
 * Listens on loopback without keeping the tests from ending, and returns the port.
 * @param {import("node:http").Server} server
 */
export async function listen(server, port = 0) {
  server.on("connection", (socket) => socket.unref());
  await once(server.listen(port, "127.0.0.1").unref(), "listening");
  return /** @type {import("node:net").AddressInfo} */ (server.address()).port;
}

/** @param {string} node The URL of the chain behind it. */
export async function startRelay(node) {
  const secrets = { "the RPC URL's path": randomUUID(), "the RPC URL's query": randomUUID() };
  const path = `/v2/${Object.values(secrets).join("?key=")}`;
  /** @type {"up" | "silent" | "failing"} */
  let state = "up";

  const server = createServer((request, response) => {
    if (request.url !== path) return response.writeHead(401).end();
    // As the error pages of many proxies do, this one quotes the URL.
    if (state === "failing") return response.writeHead(502).end(`no upstream for ${request.url}`);
    const headers = { "content-type": "application/json" };
    const onward = forward(node, { method: "POST", headers }, (answer) => {
      if (state === "silent") answer.resume();
      else answer.pipe(response.writeHead(answer.statusCode ?? 502, headers));
    });
    request.pipe(onward).on("error", () => response.destroy());
  });
  server.keepAliveTimeout = 0;
  const port = await listen(server);

  return {
    url: `http://127.0.0.1:${port}${path}`,
    secrets,
    /** Refuses connections. */
    close: () => server.close().closeAllConnections(),
    /** Passes requests on, and loses the answers. */
    silence: () => void (state = "silent"),
    /** Answers 502. */
    fail: () => void (state = "failing"),
    async restore() {
      state = "up";
      if (!server.listening) await listen(server, port);
    },
  };
}
