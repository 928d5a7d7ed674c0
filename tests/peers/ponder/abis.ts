// The events of abi-devnet/contracts.

import { parseAbi, parseAbiItem } from "viem";

export const launched = parseAbiItem(
  "event Launched(uint32 indexed id, address indexed operator, address token, address pool, address treasury, uint32 arenaId, uint16 buybackBps, string name, string ticker)",
);

export const registry = [
  launched,
  ...parseAbi([
    "event MetadataSet(uint32 indexed id, string uri)",
    "event Qualified(uint32 indexed id)",
    "event ProtocolFeeSet(uint16 bps)",
  ]),
] as const;

export const coin = parseAbi(["event Transfer(address indexed from, address indexed to, uint256 value)"]);

export const pool = parseAbi([
  "event Seeded(uint256 usdgReserve, uint256 tokenReserve)",
  "event Swap(address indexed trader, bool isBuy, uint256 usdg, uint256 tokens, uint256 usdgReserve, uint256 tokenReserve)",
]);

export const treasury = parseAbi([
  "event Revenue(uint256 protocolFee, uint256 buyback, uint256 operatorShare)",
  "event Buyback(uint256 usdgIn, uint256 tokensBurned)",
]);

export const staking = parseAbi([
  "event StakeChanged(uint32 indexed agentId, address indexed staker, uint256 stakedOnAgent)",
]);

export const arenas = parseAbi([
  "struct Arena { string skill; uint64 startedAt; uint32 epochLength; uint256 emissionsPerDay; uint16 qualifyScore; bool active; uint32 validators; }",
  "event ArenaSet(uint32 indexed id, Arena arena)",
  "event EpochFinalized(uint32 indexed id, uint64 epoch, uint256 emitted, uint32[] agentIds, uint16[] scores, uint256[] rewards)",
]);

export const protocolTreasury = parseAbi([
  "event GrantBudget(uint256 weeklyCap, uint256 funds)",
  "event Granted(uint32 indexed agentId, uint256 amount, string reasonURI)",
  "event AbiBought(uint256 usdgIn, uint256 ethIn, uint256 abiOut)",
]);

export const ponsFeeSplitter = parseAbi(["event Harvested(uint256 toTeam, uint256 toProtocol)"]);
