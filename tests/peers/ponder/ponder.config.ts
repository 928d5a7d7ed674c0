// Ponder as the benchmark's rival indexer, tuned as an operator with their own node would.

import { readFileSync } from "node:fs";

import { createConfig, factory } from "ponder";
import type { Address } from "viem";

import * as abis from "./abis";

type Deployment = Record<"chainId" | "startBlock", number> &
  Record<"usdg" | "abiPool" | "registry" | "staking" | "arenas" | "protocolTreasury" | "ponsFeeSplitter", Address>;

function setting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set`);
  return value;
}

const deployment = JSON.parse(readFileSync(setting("DEPLOYMENT"), "utf8")) as Deployment;
const range = { chain: "main", startBlock: deployment.startBlock, endBlock: Number(setting("END_BLOCK")) } as const;

const ofEachAgent = (parameter: "token" | "pool" | "treasury") =>
  factory({ address: deployment.registry, event: abis.launched, parameter });

export default createConfig({
  database: { kind: "postgres", connectionString: setting("DATABASE_URL") },
  chains: {
    main: {
      id: deployment.chainId,
      // Ponder starts each entry at 20 requests a second, and fetches every block that has a log.
      rpc: Array<string>(128).fill(setting("RPC_URL")),
      // It would otherwise start at 500 blocks, and grow slowly.
      ethGetLogsBlockRange: 100_000,
      // It would otherwise leave the newest blocks out of its backfill.
      reorgWindow: 0,
    },
  },
  contracts: {
    // A topic cannot be filtered by a factory, so this takes every transfer of USDG.
    Usdg: { ...range, abi: abis.coin, address: deployment.usdg },
    Registry: { ...range, abi: abis.registry, address: deployment.registry },
    Token: { ...range, abi: abis.coin, address: ofEachAgent("token") },
    Pool: { ...range, abi: abis.pool, address: ofEachAgent("pool") },
    Treasury: { ...range, abi: abis.treasury, address: ofEachAgent("treasury") },
    AbiPool: { ...range, abi: abis.pool, address: deployment.abiPool },
    Staking: { ...range, abi: abis.staking, address: deployment.staking },
    Arenas: { ...range, abi: abis.arenas, address: deployment.arenas },
    ProtocolTreasury: { ...range, abi: abis.protocolTreasury, address: deployment.protocolTreasury },
    PonsFeeSplitter: { ...range, abi: abis.ponsFeeSplitter, address: deployment.ponsFeeSplitter },
  },
});
