//! Prometheus metrics. They are for alerts; the ledger is for accounts.

use std::{fmt, time::Instant};

use abi_agents::Index;
use abi_core::{Amount, U256};
use abi_x402::settlement::{Health, Settler};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, text},
    metrics::{
        MetricType,
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::problem::Problem;

pub(super) struct Metrics {
    registry: Registry,
    pub(super) verify: Calls,
    pub(super) settle: Calls,
}

/// The calls of one route.
pub(super) struct Calls {
    good: Counter,
    outcomes: Family<[(&'static str, String); 1], Counter>,
    seconds: Histogram,
}

impl Metrics {
    pub(super) fn new(settler: &Settler, index: Option<Index>) -> Self {
        let mut registry = Registry::with_prefix("abi");
        registry.register_collector(Box::new(Networks(settler.clone(), index)));
        let verify = Calls::register(&mut registry, "verify");
        let settle = Calls::register(&mut registry, "settle");
        Self { registry, verify, settle }
    }

    pub(super) fn render(&self) -> String {
        let mut page = String::new();
        text::encode(&mut page, &self.registry).expect("writing to a string cannot fail");
        page
    }
}

impl Calls {
    fn register(registry: &mut Registry, route: &str) -> Self {
        let outcomes = Family::<_, Counter>::default();
        let seconds = Histogram::new(exponential_buckets(0.005, 2.0, 14));
        registry.register(route, "Calls, by outcome", outcomes.clone());
        registry.register(format!("{route}_seconds"), "The time to answer", seconds.clone());
        let good = outcomes.get_or_create_owned(&[("outcome", "ok".to_owned())]);
        Self { good, outcomes, seconds }
    }

    /// `outcome` is the reply's reason code, if it has one. Codes are ours, so they are few.
    pub(super) fn record(&self, began: Instant, outcome: Result<Option<&str>, &Problem>) {
        self.seconds.observe(began.elapsed().as_secs_f64());
        match outcome.unwrap_or_else(|problem| Some(problem.code())) {
            Some(code) => self.outcomes.get_or_create(&[("outcome", code.to_owned())]).inc(),
            None => self.good.inc(),
        };
    }
}

struct Networks(Settler, Option<Index>);

impl fmt::Debug for Networks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Networks")
    }
}

fn gwei(amount: Amount) -> u64 {
    (amount.0 / U256::from(1_000_000_000)).saturating_to()
}

impl Collector for Networks {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        if let Some(health) = self.1.as_ref().map(Index::health) {
            for (name, help, value) in [
                ("index_ok", "Whether the indexer's last pass went well.", health.ok.into()),
                ("index_lag_blocks", "What is left to index.", health.lag.unwrap_or_default()),
            ] {
                encoder
                    .encode_descriptor(name, help, None, MetricType::Gauge)?
                    .encode_gauge(&value)?;
            }
        }
        let networks = self.0.health();
        let mut by_network = |name, help, value: fn(&Health) -> u64| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            networks.iter().try_for_each(|health| {
                let labels = [("network", health.network.as_str())];
                family.encode_family(&labels)?.encode_gauge(&value(health))
            })
        };
        by_network("network_up", "Whether it takes payments.", |health| {
            (health.node_answers && health.closed.is_none()).into()
        })?;
        by_network("network_height", "The newest known block.", |health| health.height)?;
        by_network("settlements_in_flight", "Reserved, queued or sent.", |h| h.in_flight as u64)?;
        by_network("settlements_reversed", "Lost to a reorg since start-up.", |h| h.reversals)?;
        by_network("gas_spent_today_gwei", "In this UTC day.", |h| gwei(h.gas_spent_today))?;

        let mut by_relayer = |name, help, value: fn(Amount, bool) -> u64| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for health in &networks {
                for (sender, low) in &health.senders {
                    let relayer = sender.account.to_string();
                    let labels = [("network", health.network.as_str()), ("relayer", &relayer)];
                    family.encode_family(&labels)?.encode_gauge(&value(sender.balance, *low))?;
                }
            }
            Ok(())
        };
        by_relayer("relayer_balance_gwei", "What it has for gas.", |balance, _| gwei(balance))?;
        by_relayer("relayer_low", "Whether it should be funded soon.", |_, low| low.into())
    }
}
