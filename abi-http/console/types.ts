// What the console reads of the API's answers. Only the type checker sees this file.

/** A number under `/v1`, as its exact text. */
type Digits = string;
/** A decimal amount under `/api/v1`. */
type Amount = string;

export type Items<T> = { items: T[] };
export type Points<T> = { points: T[] };
export type Health = { ok: boolean; deployed: boolean; lag: Digits | null; error: string | null };
export type Stats = Record<"agentRevenue30d" | "protocolFees30d" | "calls24h" | "callVolume24h" | "payers24h", Digits>;
export type Day = Record<"t" | "revenue" | "calls", Digits>;
export type Earnings = Record<"t" | "calls" | "usdg" | "protocolFee" | "buyback" | "operator", Digits>;
export type Price = Record<"t" | "price", Digits>;
export type Call = Record<"tx" | "t" | "agentId" | "payer" | "amount", string> &
  Record<"ticker" | "skill" | "payerAgentId" | "payerTicker", string | null>;
export type Spending = Record<"calls" | "usdg", Digits>;
export type Partner = Spending & { agentId: Digits; ticker: string };
export type Network = { customers: Partner[]; suppliers: Partner[]; external: Spending & { payers: Digits }; self: Spending };
export type Payer = Spending & { address: string; agentId: Digits | null; ticker: string | null };

export type Agent = Record<"name" | "ticker" | "role" | "description" | "operator" | "treasury" | "token", string> &
  Record<"id" | "price" | "change24h" | "marketCap" | "holders" | "launchedAt" | "buybackBps", Digits> &
  Record<"revenue30d" | "revenueLifetime" | "calls24h" | "calls30d", Digits> & {
    endpoint: string | null;
    qualified: boolean;
    lastScore: Digits | null;
    pricing: { skill: string; price: Digits; description?: string | null }[];
    reliability: Record<"attempts7d" | "demoAttempts7d", Digits> &
      Record<"successRate7d" | "p50LatencyMs" | "repeatPayerShare7d", Digits | null>;
  };

export type Currency = { asset: string; asset_address: string; network: string; decimals: number };
export type Marketplace = {
  catalog: { payment_lanes: Currency[] } | null;
  jobs: { currencies: Currency[] } | null;
  receipt_keys: { public_key: string; algorithm: string; retired: boolean }[];
};

export type CatalogStats = {
  resources: number;
  by_status: Record<string, number>;
  volumes: { asset: string; fees_paid: number; seller_volume: Amount; fee_volume: Amount }[];
};
export type Categories = { categories: { category: string; count: number }[] };
export type Resource = Record<"resource_id" | "name" | "category" | "endpoint" | "method" | "status", string> &
  Record<"description" | "documentation_url" | "payout_address" | "problem" | "not_purchasable_because", string | null> &
  Record<"x402_score" | "uptime_30d" | "latency_p50_ms", number | null> & {
    tags: string[];
    verified: boolean;
    purchasable: boolean;
    uptime_observations: number;
    created_at: number;
    analytics: { transactions: number };
    pricing: Record<"seller_price" | "marketplace_fee" | "total_price", Amount> & Record<"asset" | "network", string | null>;
  };
export type Resources = { resources: Resource[]; pagination: { total: number; offset: number; has_more: boolean } };
export type Scan = { at: number; outcome: string; http_status: number | null; latency_ms: number | null };
export type ResourceDetail = Resource & { scans: Scan[]; scan_days: { day: number; scans: number; ok_scans: number }[] };
export type Score = Record<"observations" | "min_observations", number> & {
  score: number | null;
  label: string;
  components: { name: string; weight: number; value: number }[];
};

export type JobStats = {
  jobs: number;
  by_state: Record<string, number>;
  currencies: ({ asset: string } & Record<"escrowed" | "paid_to_workers" | "fees_earned", Amount>)[];
};
export type JobHealth = Record<"disputes" | "awaiting_payout_address", number> & {
  overdue: boolean;
  stuck_jobs: { id: string; reason: string }[];
};
export type Job = Record<"job_id" | "title" | "capability" | "state" | "asset" | "network" | "buyer_id", string> &
  Record<"budget" | "fee" | "worker_payout", Amount> &
  Record<"created_at" | "deadline", number> &
  Record<"description" | "worker_id", string | null> & { verification: { mode: string } };
export type JobEvent = { type: string; at: number } & Record<"agent_id" | "transaction", string | null>;
export type Movement = Record<"kind" | "status" | "amount", string> &
  Record<"to" | "transaction" | "reason", string | null> & { final: boolean };
export type JobDetail = Job & { events: JobEvent[]; settlements: Movement[]; result: { auto_accept_at: number | null } | null };
export type Transfer = Record<"amount_atomic" | "transaction", string>;
export type SignedReceipt = Record<"public_key" | "signature", string> & {
  receipt: Record<"asset" | "fee_atomic", string> &
    Record<"decimals" | "decided_at", number> &
    Record<"funding" | "payout" | "refund", Transfer | null> & { output_sha256: string | null };
};

export type Chain = {
  network: string;
  height: number;
  problem: string | null;
  relayers: { address: string; balance: string; low: boolean }[];
};
export type Readiness = { ready: boolean; database: boolean; scanner: boolean | null; networks: Chain[] };
export type Settlement = Record<"amount" | "asset" | "network" | "payer" | "payTo" | "status", string> & {
  acceptedAt: number;
  reason?: string | null;
  transaction?: string | null;
};
export type Settlements = Record<"pending" | "stuck" | "reversed", Settlement[]> & { in_flight: number; refunds_owed_tx: string[] };
export type Supported = { kinds: { network: string; extra?: { assets?: { asset: string; decimals: Digits; name: string }[] } }[] };

/** What the server is configured to run. */
export type Products = Marketplace & { index: boolean };
export type Route = { id: string; query: URLSearchParams; products: Products };
export type Child = Node | string | null | undefined | false | Child[];
