import { Hono } from "hono";
import { count, inArray, sum } from "ponder";
import { db } from "ponder:api";
import { activity, agent, agentTotal, call } from "ponder:schema";

// What the benchmark compares between indexers. Swaps are those of agents' pools, a buyback's included.
export default new Hono().get("/totals", async (context) => {
  const [agents] = await db.select({ count: count() }).from(agent);
  const [calls] = await db.select({ count: count(), usdg: sum(call.usdg) }).from(call);
  const [revenue] = await db.select({ usdg: sum(agentTotal.revenue) }).from(agentTotal);
  const [swaps] = await db.select({ count: count() }).from(activity).where(inArray(activity.kind, ["buy", "sell"]));
  return context.json({
    agents: agents?.count,
    calls: calls?.count,
    callUsdg: calls?.usdg ?? "0",
    revenue: revenue?.usdg ?? "0",
    swaps: swaps?.count,
  });
});
