// Only find, insert and update are used: Ponder serves those from memory and writes in bulk,
// while raw SQL would flush its cache.

import { type Context, type Event, ponder } from "ponder:registry";
import * as table from "ponder:schema";
import { type Address, zeroAddress } from "viem";

type Db = Context["db"];
type Totals = Omit<typeof table.agentTotal.$inferSelect, "agentId">;

const DAY = 86_400;
const dayOf = (t: number) => t - (t % DAY);

const NOTHING: Totals = {
  calls: 0,
  callUsdg: 0n,
  swaps: 0,
  volume: 0n,
  revenue: 0n,
  protocolFees: 0n,
  setAside: 0n,
  buybacks: 0n,
};

const logged = ({ block, log, transaction }: Event) => ({
  id: (block.number << 32n) | BigInt(log.logIndex),
  tx: transaction.hash,
  t: Number(block.timestamp),
});

/** Makes one change to the agent's lifetime, the agent's day and the protocol's day. */
async function rollUp(db: Db, agentId: number, t: number, add: (to: Totals) => Partial<Totals>) {
  const day = dayOf(t);
  const first = add(NOTHING);
  await db.update(table.agentTotal, { agentId }).set(add);
  await db.insert(table.agentDay).values({ agentId, day, ...first }).onConflictDoUpdate(add);
  await db.insert(table.protocolDay).values({ day, ...first }).onConflictDoUpdate(add);
}

/** Changes a balance, and returns the change in the number of holders. */
async function credit(db: Db, agentId: number, holder: Address, tokens: bigint) {
  const now = await db
    .insert(table.balance)
    .values({ agentId, holder, tokens })
    .onConflictDoUpdate((row) => ({ tokens: row.tokens + tokens }));
  return Number(now.tokens > 0n) - Number(now.tokens - tokens > 0n);
}

async function agentOfTreasury(db: Db, address: Address) {
  const treasury = await db.find(table.treasury, { address });
  if (!treasury) throw new Error(`${address} was never launched`);
  return treasury.agentId;
}

const remember = (db: Db, name: string, value: bigint) =>
  db.insert(table.setting).values({ name, value }).onConflictDoUpdate({ value });

// Calls.

ponder.on("Usdg:Transfer", async ({ event, context: { db } }) => {
  const { from: payer, to, value: usdg } = event.args;
  if (usdg === 0n || payer === zeroAddress || payer === to) return;
  const treasury = await db.find(table.treasury, { address: to });
  // Ponder stores addresses in lower case, but does not promise that of decoded ones.
  if (!treasury || payer.toLowerCase() === treasury.pool) return;

  const { agentId } = treasury;
  const { id, tx, t } = logged(event);
  await db.insert(table.call).values({ id, tx, t, agentId, payer, usdg });
  await db
    .insert(table.payerDay)
    .values({ agentId, day: dayOf(t), payer, calls: 1, usdg, lastT: t })
    .onConflictDoUpdate((row) => ({ calls: row.calls + 1, usdg: row.usdg + usdg, lastT: t }));
  await rollUp(db, agentId, t, (row) => ({ calls: row.calls + 1, callUsdg: row.callUsdg + usdg }));
});

// Agents.

ponder.on("Registry:Launched", async ({ event, context: { db } }) => {
  const { id: agentId, token, pool, treasury } = event.args;
  await db.insert(table.agent).values({ ...event.args, launchedAt: Number(event.block.timestamp) });
  await db.insert(table.agentTotal).values({ agentId });
  await db.insert(table.treasury).values({ address: treasury, agentId, pool });
  // By now the whole supply has been minted and has seeded the pool.
  const { tokenReserve: supply } = await db.update(table.pool, { address: pool }).set({ agentId });
  await db.insert(table.token).values({ address: token, agentId, supply, holders: 1 });
  await credit(db, agentId, pool, supply);
});

ponder.on("Registry:MetadataSet", async ({ event: { args }, context: { db } }) => {
  await db.update(table.agent, { id: args.id }).set({ metadataUri: args.uri });
});

ponder.on("Registry:Qualified", async ({ event: { args }, context: { db } }) => {
  await db.update(table.agent, { id: args.id }).set({ qualified: true });
});

ponder.on("Staking:StakeChanged", async ({ event: { args }, context: { db } }) => {
  await db.update(table.agent, { id: args.agentId }).set({ staked: args.stakedOnAgent });
});

ponder.on("Token:Transfer", async ({ event, context: { db } }) => {
  const { from, to, value } = event.args;
  const { address } = event.log;
  const token = await db.find(table.token, { address });
  // A launch moves its tokens before it is announced, and is accounted for there.
  if (!token) return;

  const burned = to === zeroAddress ? value : 0n;
  let joined = await credit(db, token.agentId, from, -value);
  if (to !== zeroAddress) joined += await credit(db, token.agentId, to, value);
  if (joined === 0 && burned === 0n) return;
  await db.update(table.token, { address }).set({ holders: token.holders + joined, supply: token.supply - burned });
});

// Markets.

for (const contract of ["Pool", "AbiPool"] as const) {
  ponder.on(`${contract}:Seeded`, async ({ event, context: { db } }) => {
    await db.insert(table.pool).values({ address: event.log.address, ...event.args });
  });

  ponder.on(`${contract}:Swap`, async ({ event, context: { db } }) => {
    const { trader: account, isBuy, usdg, tokens, usdgReserve, tokenReserve } = event.args;
    const { address } = event.log;
    const { agentId } = await db.update(table.pool, { address }).set({ usdgReserve, tokenReserve });
    if (agentId === null) return;

    const { id, tx, t } = logged(event);
    const kind = isBuy ? "buy" : "sell";
    await db.insert(table.activity).values({ id, tx, t, agentId, kind, account, usdg, tokens, usdgReserve, tokenReserve });
    await rollUp(db, agentId, t, (row) => ({ swaps: row.swaps + 1, volume: row.volume + usdg }));
  });
}

// Treasuries.

ponder.on("Treasury:Revenue", async ({ event, context: { db } }) => {
  const { protocolFee, buyback, operatorShare } = event.args;
  const usdg = protocolFee + buyback + operatorShare;
  const account = event.log.address;
  const agentId = await agentOfTreasury(db, account);
  const { id, tx, t } = logged(event);
  await db.insert(table.activity).values({ id, tx, t, agentId, kind: "revenue", account, usdg });
  await rollUp(db, agentId, t, (row) => ({
    revenue: row.revenue + usdg,
    protocolFees: row.protocolFees + protocolFee,
    setAside: row.setAside + buyback,
  }));
});

ponder.on("Treasury:Buyback", async ({ event, context: { db } }) => {
  const { usdgIn: usdg, tokensBurned: tokens } = event.args;
  const account = event.log.address;
  const agentId = await agentOfTreasury(db, account);
  const { id, tx, t } = logged(event);
  await db.insert(table.activity).values({ id, tx, t, agentId, kind: "buyback", account, usdg, tokens });
  await rollUp(db, agentId, t, (row) => ({ buybacks: row.buybacks + usdg }));
});

// Arenas.

ponder.on("Arenas:ArenaSet", async ({ event: { args }, context: { db } }) => {
  await db.insert(table.arena).values({ id: args.id, ...args.arena }).onConflictDoUpdate(args.arena);
});

ponder.on("Arenas:EpochFinalized", async ({ event, context: { db } }) => {
  const { id: arenaId, epoch, agentIds, scores, rewards } = event.args;
  const results = agentIds.map((agentId, i) => ({ arenaId, epoch, agentId, score: scores[i], reward: rewards[i] }));
  await db.insert(table.result).values(results);
});

// The protocol.

ponder.on("Registry:ProtocolFeeSet", async ({ event: { args }, context: { db } }) => {
  await remember(db, "protocolFeeBps", BigInt(args.bps));
});

ponder.on("ProtocolTreasury:GrantBudget", async ({ event: { args }, context: { db } }) => {
  await remember(db, "weeklyGrantCap", args.weeklyCap);
  await remember(db, "grantFunds", args.funds);
});

ponder.on("ProtocolTreasury:Granted", async ({ event, context: { db } }) => {
  const { agentId, amount, reasonURI: reasonUri } = event.args;
  await db.insert(table.grant).values({ ...logged(event), agentId, amount, reasonUri });
});

ponder.on("ProtocolTreasury:AbiBought", async ({ event, context: { db } }) => {
  await db.insert(table.abiBuyback).values({ ...logged(event), ...event.args });
});

ponder.on("PonsFeeSplitter:Harvested", async ({ event, context: { db } }) => {
  await db.insert(table.harvest).values({ ...logged(event), ...event.args });
});
