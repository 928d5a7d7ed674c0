// HTTP by hand, for requests that a well-behaved client would not send.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";

/** @param {string} url */
export async function dial(url) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1");
  await once(socket, "connect");
  // A server that has answered early may reset the rest of the upload.
  return socket.on("error", () => {});
}

/**
 * @param {string} route Such as "GET /health".
 * @param {Record<string, string | number>} headers
 */
export function head(route, headers = {}) {
  const lines = Object.entries({ host: "127.0.0.1", connection: "close", ...headers }).map((header) => header.join(": "));
  return [`${route} HTTP/1.1`, ...lines, "\r\n"].join("\r\n");
}

/**
 * What the server says before it closes the connection. The status is 0 if that is nothing.
 * @param {import("node:net").Socket} socket
 */
export async function answerOn(socket) {
  let all = "";
  const patience = setTimeout(() => socket.destroy(), 120_000);
  await new Promise((resolve) => socket.on("data", (chunk) => (all += chunk)).on("close", resolve));
  clearTimeout(patience);
  return { status: Number(all.slice(9, 12)), text: all.slice(all.indexOf("\r\n\r\n") + 4) };
}

/**
 * Sends a request on a connection of its own.
 * @param {string} url
 * @param {string} request
 */
export async function exchange(url, request) {
  const socket = await dial(url);
  socket.write(request);
  return answerOn(socket);
}

/**
 * Asserts that an error has a code, and says what is wrong.
 * @param {{ status: number, text: string }} answer
 * @param {string} what
 */
export function assertClear({ status, text }, what) {
  const { error, errorReason, message, detail, errorMessage } = text.startsWith("{") ? JSON.parse(text) : /** @type {any} */ ({});
  assert.ok((error ?? errorReason) && (message ?? detail ?? errorMessage), `${what} got an unclear ${status}: ${text.slice(0, 300)}`);
}
