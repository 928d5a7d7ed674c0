// Compiles every */contracts/*.sol and writes the bytecode that the crates embed, so that
// their users need no compiler. With --check it writes nothing, and fails if a file is stale.
//
//     node tests/outside/solc.mjs [--check]

import { existsSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import solc from "solc";

/** @typedef {"bytecode" | "deployedBytecode"} Part */
/** @typedef {{ evmVersion: string, outputs: Record<string, Part> }} Plan */

/** Code that runs a constructor: for deploying, or for an eth_call with no `to`. */
const CREATION = "bytecode";
/** Code as it sits at an address: for anvil_setCode. */
const RUNTIME = "deployedBytecode";

/**
 * For each crate, the `<Contract>[.suffix].hex` files, and which code each holds.
 * @type {Record<string, Plan>}
 */
const PLANS = {
  // Runs on real chains, some of which lack PUSH0 and MCOPY.
  "abi-chain": { evmVersion: "paris", outputs: { Lens: CREATION } },
  examples: { evmVersion: "prague", outputs: { Board: CREATION } },
  "abi-devnet": {
    evmVersion: "prague",
    outputs: {
      Usdg: RUNTIME,
      Usdc: RUNTIME,
      Multicall: RUNTIME,
      WalletFactory: RUNTIME,
      GasBurner: RUNTIME,
      TwoFacedWallet: RUNTIME,
      OwnKeyDelegate: RUNTIME,
      RefusingDelegate: RUNTIME,
      "Usdg.creation": CREATION,
      Coin: CREATION,
      Pool: CREATION,
      Registry: CREATION,
      Staking: CREATION,
      Arenas: CREATION,
      ProtocolTreasury: CREATION,
      PonsFeeSplitter: CREATION,
    },
  },
};

const root = `${import.meta.dirname}/../..`;

/**
 * Compiles one folder. A warning counts as an error.
 * @param {string} folder
 * @param {Plan} plan
 * @returns {Map<string, string>} The wanted content of each .hex file, by its name.
 */
function compile(folder, { evmVersion, outputs }) {
  const files = readdirSync(folder).filter((file) => file.endsWith(".sol"));
  const sources = Object.fromEntries(
    files.map((file) => [file, { content: readFileSync(join(folder, file), "utf8") }]),
  );
  const settings = {
    evmVersion,
    viaIR: true,
    optimizer: { enabled: true, runs: 10_000 },
    // Without metadata, editing a comment leaves the bytecode as it was.
    metadata: { appendCBOR: false, bytecodeHash: "none" },
    outputSelection: { "*": { "*": ["evm.bytecode.object", "evm.deployedBytecode.object"] } },
  };
  const result = JSON.parse(solc.compile(JSON.stringify({ language: "Solidity", sources, settings })));

  /** @type {{ formattedMessage: string }[]} */
  const problems = result.errors ?? [];
  if (problems.length > 0) throw new Error(problems.map((problem) => problem.formattedMessage).join("\n"));

  const contracts = Object.assign({}, ...Object.values(result.contracts));
  return new Map(
    Object.entries(outputs).map(([name, part]) => {
      const contract = contracts[name.split(".")[0]];
      if (!contract) throw new Error(`${folder} has no contract ${name}`);
      return [`${name}.hex`, contract.evm[part].object];
    }),
  );
}

const check = process.argv.includes("--check");

for (const crate of readdirSync(root)) {
  const folder = join(root, crate, "contracts");
  if (!existsSync(folder)) continue;
  const plan = PLANS[crate];
  if (!plan) throw new Error(`${crate} has contracts: add it to PLANS`);

  for (const [file, hex] of compile(folder, plan)) {
    const path = join(folder, file);
    if (existsSync(path) && readFileSync(path, "utf8") === hex) continue;
    if (check) {
      console.error(`${crate}/contracts/${file} differs from its source: run node tests/outside/solc.mjs`);
      process.exitCode = 1;
    } else {
      writeFileSync(path, hex);
      console.log(`wrote ${crate}/contracts/${file}`);
    }
  }
}
