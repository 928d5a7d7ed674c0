// Reads the public API.

/** @import { Health, Marketplace, Products } from "./types.js" */

/** Relative, since the server may be nested under a prefix. */
export const ROOT = new URL("..", location.href).href;

const PATIENCE_MS = 15_000;
const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;

export class Failure extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may work later. */
  get passing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** @param {string} path */
async function request(path) {
  try {
    const response = await fetch(ROOT + path, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
    return { status: response.status, text: await response.text() };
  } catch {
    throw new Failure(0, "the server did not answer");
  }
}

/**
 * Under `/v1`, every number comes back as its text: amounts there have more digits than a double holds.
 * @template T
 * @param {string} path
 * @returns {Promise<T>}
 */
export async function get(path) {
  const { status, text } = await request(path);
  const quoted = () => text.replace(STRING_OR_NUMBER, (token) => (token.startsWith('"') ? token : `"${token}"`));
  let body;
  try {
    body = JSON.parse(path.startsWith("v1/") ? quoted() : text);
  } catch {
    throw new Failure(status, `the server answered ${status}, and not with JSON`);
  }
  // A health route answers 503 with its usual report, which matters most just then.
  if (status === 200 || (status === 503 && ("ok" in body || "ready" in body))) return body;
  throw new Failure(status, body.detail ?? body.message ?? `the server answered ${status}`);
}

/**
 * The values of one of the metrics that go by network.
 * @param {string} name
 */
export async function metricByNetwork(name) {
  const { text } = await request("metrics");
  const lines = text.matchAll(new RegExp(`^${name}\\{network="([^"]+)"\\} (\\d+)$`, "gm"));
  return new Map([...lines].map(([, network, value]) => [network, value]));
}

/** @returns {Promise<Products>} */
export async function readProducts() {
  /** @type {[Health, Marketplace]} */
  const [health, marketplace] = await Promise.all([get("v1/health"), get(".well-known/x402-marketplace")]);
  return { ...marketplace, index: health.deployed };
}
