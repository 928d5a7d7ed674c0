//! An agent's token: its price, its trades and its holders.

use super::{Index, totals};
use crate::{
    AgentId, DAY, Error, HOUR, MONTH, WEEK,
    records::{self, ACTIVITY, BUYBACKS, HOLDERS, NOW, series_of},
    report::{Activity, Addr, Buyback, Chart, Hash, Holder, Holders, PricePoint, percent},
    store::Order,
    table::{Table, under},
};

const CHART_STEPS: u64 = 72;

/// How far back a chart goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Timeframe {
    /// An hour.
    Hour,
    /// 24 hours.
    Day,
    /// 7 days.
    Week,
    /// 30 days.
    Month,
}

impl Timeframe {
    /// Each of them.
    pub const ALL: [Self; 4] = [Self::Hour, Self::Day, Self::Week, Self::Month];

    /// As the API spells it.
    pub fn name(self) -> &'static str {
        ["1H", "1D", "1W", "1M"][self as usize]
    }
}

impl Index {
    /// The price of an agent's token at 72 times, the last of which is now.
    pub async fn prices(&self, agent: &str, timeframe: Timeframe) -> Result<Chart, Error> {
        let view = self.view()?;
        let series = series_of(view.directory.find(agent)?.id());
        let span = match timeframe {
            Timeframe::Hour => HOUR,
            Timeframe::Day => DAY,
            Timeframe::Week => WEEK,
            Timeframe::Month => MONTH,
        };
        let edges: Vec<_> =
            (0..=CHART_STEPS).rev().map(|back| view.edge(back * span / CHART_STEPS)).collect();
        let steps = totals::steps(self.store(), series, edges.clone()).await?;
        let points = edges[1..].iter().zip(&steps);
        let points = points
            .map(|(edge, step)| PricePoint { t: edge.saturating_sub(1), price: step.price.into() });
        Ok(Chart {
            points: points.collect(),
            volumes: steps.iter().map(|it| it.volume.into()).collect(),
        })
    }

    /// An agent's newest buybacks.
    pub async fn buybacks(&self, agent: &str, limit: u16) -> Result<Vec<Buyback>, Error> {
        let shown = self.newest(&BUYBACKS, agent, limit).await?.map(|it| Buyback {
            tx: Hash(it.place.transaction),
            usdg_in: it.usdg.into(),
            tokens_burned: it.tokens.into(),
            t: it.place.time,
        });
        Ok(shown.collect())
    }

    /// An agent's newest trades, buybacks and splits of revenue.
    pub async fn activity(&self, agent: &str, limit: u16) -> Result<Vec<Activity>, Error> {
        let shown = self.newest(&ACTIVITY, agent, limit).await?.map(|it| Activity {
            kind: it.kind,
            tx: Hash(it.place.transaction),
            t: it.place.time,
            account: Addr(it.account),
            usdg: it.usdg.into(),
            tokens: it.tokens.into(),
            price: it.price.into(),
        });
        Ok(shown.collect())
    }

    /// The largest holders of an agent's token.
    pub async fn holders(&self, agent: &str, limit: u16) -> Result<Holders, Error> {
        let view = self.view()?;
        let launch = &view.directory.find(agent)?.record.launch;
        let [current] = totals::before(self.store(), series_of(launch.id), [NOW]).await?;
        let largest =
            HOLDERS.scan(self.store(), under(launch.id), Order::Falling, limit.into()).await?;
        let labels =
            [(launch.pool, "Pool"), (launch.treasury, "Treasury"), (launch.operator, "Operator")];
        let items = largest.into_iter().map(|((_, (balance, address)), ())| Holder {
            address: Addr(address),
            balance: balance.into(),
            share: percent(balance, current.totals.supply),
            label: labels
                .iter()
                .find(|(labelled, _)| *labelled == address)
                .map(|(_, label)| (*label).into()),
        });
        Ok(Holders { total: current.totals.holders, items: items.collect() })
    }

    async fn newest(
        &self,
        table: &Table<(AgentId, u64), records::Activity>,
        agent: &str,
        limit: u16,
    ) -> Result<impl Iterator<Item = records::Activity> + use<>, Error> {
        let id = self.view()?.directory.find(agent)?.id();
        let rows = table.scan(self.store(), under(id), Order::Falling, limit.into()).await?;
        Ok(rows.into_iter().map(|(_, activity)| activity))
    }
}
