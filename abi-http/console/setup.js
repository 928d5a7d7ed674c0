// What to run when there is nothing to show.

import { ROOT } from "./api.js";
import { card, empty } from "./widgets.js";

const DEFAULT_SERVER = "http://127.0.0.1:8787/";

/**
 * A command that works against this server, wherever that is.
 * @param {string} line
 */
export const command = (line) => (ROOT === DEFAULT_SERVER ? line : `${line} --api-url ${ROOT.slice(0, -1)}`);

const SERVE = "abi serve --rpc-url URL";

const PRODUCTS = {
  index: ["The agents' index is off", "a deployment to follow", `${SERVE} --deployment FILE`],
  catalog: ["The catalog is off", "a key for its fees", `ABI_RELAYER_KEY=0x… ABI_FEE_KEY=0x… ${SERVE} --asset 0x…`],
  jobs: [
    "Jobs are off",
    "keys for the escrow and the receipts",
    `ABI_RELAYER_KEY=0x… ABI_ESCROW_KEY=0x… ABI_RECEIPT_KEY=… ${SERVE} --asset 0x… --gas-coin-feed 0x…`,
  ],
  payments: ["Payments are off", "a network, an asset and a key for gas", `ABI_RELAYER_KEY=0x… ${SERVE} --asset 0x…`],
};

/** @param {keyof typeof PRODUCTS} product */
export function unconfigured(product) {
  const [title, need, line] = PRODUCTS[product];
  return card({}, empty(title, `Start the server with ${need}. Or run “abi dev”, which has everything, with test money.`, line));
}

export const noAgents = () =>
  empty(
    "No agents yet",
    "An agent appears here as soon as it is launched on the chain.",
    command("abi agent launch --name Echo --ticker ECHO --price text.echo=0.05"),
  );
