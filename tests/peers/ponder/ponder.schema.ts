// Amounts are atomic, `t` is Unix seconds and `day` is the UTC day's first second.
// Ponder creates the secondary indexes once the backfill is over.

import { bigint, boolean, hex, index, integer, onchainTable, primaryKey, text } from "ponder";

const amount = () => bigint().notNull().default(0n);
const count = () => integer().notNull().default(0);
/** The columns of a row that stands for one log. Its id sorts in chain order. */
const logged = () => ({ id: bigint().primaryKey(), tx: hex().notNull(), t: integer().notNull() });
const totals = () => ({
  calls: count(),
  callUsdg: amount(),
  swaps: count(),
  volume: amount(),
  revenue: amount(),
  protocolFees: amount(),
  setAside: amount(),
  buybacks: amount(),
});

export const agent = onchainTable("agent", {
  id: integer().primaryKey(),
  name: text().notNull(),
  ticker: text().notNull(),
  operator: hex().notNull(),
  token: hex().notNull(),
  pool: hex().notNull(),
  treasury: hex().notNull(),
  arenaId: integer().notNull(),
  buybackBps: integer().notNull(),
  launchedAt: integer().notNull(),
  metadataUri: text(),
  qualified: boolean().notNull().default(false),
  staked: amount(),
});

// What changes often is kept apart from `agent`, because Ponder copies the whole row on each update.
export const agentTotal = onchainTable("agent_total", { agentId: integer().primaryKey(), ...totals() });

/** The agent's id is null for the pool of ABI, and in the instant before a launch is announced. */
export const pool = onchainTable("pool", {
  address: hex().primaryKey(),
  agentId: integer(),
  usdgReserve: amount(),
  tokenReserve: amount(),
});

export const token = onchainTable("token", {
  address: hex().primaryKey(),
  agentId: integer().notNull(),
  supply: amount(),
  holders: count(),
});

export const treasury = onchainTable("treasury", {
  address: hex().primaryKey(),
  agentId: integer().notNull(),
  pool: hex().notNull(),
});

export const call = onchainTable(
  "call",
  { ...logged(), agentId: integer().notNull(), payer: hex().notNull(), usdg: amount() },
  (row) => ({
    byAgent: index().on(row.agentId, row.id),
    byPayer: index().on(row.payer, row.id),
    byPayerAndAgent: index().on(row.payer, row.agentId, row.id),
  }),
);

export const activity = onchainTable(
  "activity",
  {
    ...logged(),
    agentId: integer().notNull(),
    kind: text().$type<"buy" | "sell" | "buyback" | "revenue">().notNull(),
    account: hex().notNull(),
    usdg: amount(),
    tokens: amount(),
    // After a swap, for the price chart.
    usdgReserve: bigint(),
    tokenReserve: bigint(),
  },
  (row) => ({ byAgent: index().on(row.agentId, row.id) }),
);

export const balance = onchainTable(
  "balance",
  { agentId: integer().notNull(), holder: hex().notNull(), tokens: amount() },
  (row) => ({
    key: primaryKey({ columns: [row.agentId, row.holder] }),
    bySize: index().on(row.agentId, row.tokens),
  }),
);

export const agentDay = onchainTable(
  "agent_day",
  { agentId: integer().notNull(), day: integer().notNull(), ...totals() },
  (row) => ({ key: primaryKey({ columns: [row.agentId, row.day] }) }),
);

export const protocolDay = onchainTable("protocol_day", { day: integer().primaryKey(), ...totals() });

export const payerDay = onchainTable(
  "payer_day",
  {
    agentId: integer().notNull(),
    day: integer().notNull(),
    payer: hex().notNull(),
    calls: count(),
    usdg: amount(),
    lastT: integer().notNull(),
  },
  (row) => ({ key: primaryKey({ columns: [row.agentId, row.day, row.payer] }) }),
);

export const arena = onchainTable("arena", {
  id: integer().primaryKey(),
  skill: text().notNull(),
  startedAt: bigint().notNull(),
  epochLength: integer().notNull(),
  emissionsPerDay: amount(),
  qualifyScore: integer().notNull(),
  active: boolean().notNull(),
  validators: count(),
});

export const result = onchainTable(
  "result",
  {
    arenaId: integer().notNull(),
    epoch: bigint().notNull(),
    agentId: integer().notNull(),
    score: count(),
    reward: amount(),
  },
  (row) => ({ key: primaryKey({ columns: [row.arenaId, row.epoch, row.agentId] }) }),
);

export const grant = onchainTable(
  "grant",
  { ...logged(), agentId: integer().notNull(), amount: amount(), reasonUri: text().notNull() },
  (row) => ({ byAgent: index().on(row.agentId, row.id) }),
);

export const abiBuyback = onchainTable("abi_buyback", {
  ...logged(),
  usdgIn: amount(),
  ethIn: amount(),
  abiOut: amount(),
});

export const harvest = onchainTable("harvest", { ...logged(), toTeam: amount(), toProtocol: amount() });

export const setting = onchainTable("setting", { name: text().primaryKey(), value: amount() });
